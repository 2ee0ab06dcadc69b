"""Forests through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest
from mlrs import to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import is_regressor
from sklearn.datasets import load_diabetes, load_iris
from sklearn.preprocessing import StandardScaler

from tests.support.conversion import (
    STEPS,
    assert_agrees_on_several_outputs,
    assert_converts,
    assert_refused,
    tool,
)
from tests.support.registry import problem


@pytest.mark.parametrize(
    "model",
    [mlrs.RandomForestClassifier(3, random_state=0), mlrs.ExtraTreesRegressor(3, random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs_agree(model):
    assert_agrees_on_several_outputs(model)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (mlrs.RandomForestRegressor(2, categorical_features=[0]), STEPS, r"\[0\] are categorical"),
        (mlrs.ExtraTreesRegressor(2, random_state=0), 1 + 1e-9 * STEPS, "float32"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)


@pytest.mark.parametrize("kind", [mlrs.RandomForestClassifier, mlrs.ExtraTreesRegressor])
def test_missing_values_take_the_same_paths(kind, rng):
    X = rng.normal(size=(300, 3))
    X[rng.random(X.shape) < 0.3] = np.nan
    y = np.isnan(X[:, 0]) ^ (X[:, 1] > 0)
    model = kind(10, random_state=0).fit(X[:200], y[:200])
    converted = assert_converts(model, X)
    assert_array_equal(converted.apply(X), model.apply(X))
    assert_allclose(converted.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_decimals_that_lie_on_a_threshold_keep_their_side(dtype, rng):
    X = (rng.integers(-300, 300, size=(2000, 2)) / 100).astype(dtype)
    model = mlrs.RandomForestRegressor(5, random_state=0).fit(X[:200], rng.normal(size=200))
    assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


def test_a_forest_agrees_on_rescaled_whole_numbers_in_float32(rng):
    X = StandardScaler().fit_transform(rng.integers(60, size=(300, 3)).astype(np.float32))
    assert_converts(mlrs.RandomForestRegressor(10, random_state=0).fit(X, rng.normal(size=300)), X)


@pytest.mark.parametrize("kind", [mlrs.RandomForestRegressor, mlrs.ExtraTreesRegressor])
def test_a_forest_agrees_on_rescaled_whole_numbers_in_float64(kind):
    X, y = load_diabetes(return_X_y=True)
    model = kind(10, random_state=0).fit(X, y)
    assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


def test_a_forest_keeps_its_out_of_bag_score_and_invents_no_bags():
    model = mlrs.RandomForestClassifier(40, oob_score=True, random_state=0)
    converted = to_sklearn(model.fit(*problem(model)))
    assert converted.oob_score_ == model.oob_score_
    assert not hasattr(converted, "estimators_samples_")


@pytest.mark.parametrize("kind", [mlrs.RandomForestClassifier, mlrs.ExtraTreesRegressor])
def test_shap_values_add_up_to_our_prediction(kind):
    X, y = load_iris(return_X_y=True)
    model = kind(20, random_state=0).fit(X[::2], y[::2])
    explainer = tool("shap").TreeExplainer(to_sklearn(model))
    values = explainer.shap_values(X)
    ours = model.predict(X) if is_regressor(model) else model.predict_proba(X)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, ours, atol=1e-9)
