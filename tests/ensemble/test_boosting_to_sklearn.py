"""Boosted models through `to_sklearn`: the converted model agrees, or the fit is refused."""

import pickle

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlrs import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    to_sklearn,
)
from numpy.testing import assert_allclose, assert_array_equal
from sklearn._loss.loss import HalfTweedieLoss
from sklearn.base import clone, is_classifier
from sklearn.inspection import partial_dependence

from tests.support.conversion import COLOURS, STEPS, assert_converts, assert_refused, tool

EXACT = GradientBoostingClassifier(n_estimators=6), GradientBoostingRegressor(n_estimators=6)
BINNED = HistGradientBoostingClassifier(max_iter=6), HistGradientBoostingRegressor(max_iter=6)


def name_of(model):
    return type(model).__name__


def problem(model, rng, n_classes=2):
    """Rows in mixed units and with ties, and targets that suit every loss."""
    X = rng.normal(size=(400, 4)).round(2)
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.3 * rng.normal(size=400)
    classes = np.digitize(signal, [-0.5, 0.7][: n_classes - 1])
    return X * [1, 1e-6, 1e6, 1], classes if is_classifier(model) else np.exp(signal / 2)


def scores(model, X):
    return model.decision_function(X) if is_classifier(model) else model.predict(X)


def assert_stages_agree(model, X):
    converted = pickle.loads(pickle.dumps(assert_converts(model, X)))
    for method in "staged_predict", "staged_predict_proba", "staged_decision_function":
        if hasattr(model, method):
            ours, theirs = (list(getattr(one, method)(X)) for one in (model, converted))
            assert_allclose(theirs, ours, atol=1e-9)
    return converted


@pytest.mark.parametrize(
    ("model", "params", "n_classes"),
    [
        *((model, {}, n_classes) for model in (EXACT[0], BINNED[0]) for n_classes in (2, 3)),
        (EXACT[0], {"loss": "exponential"}, 2),
        (EXACT[0], {"init": "zero", "subsample": 0.5}, 3),
        *((EXACT[1], {"loss": loss}, 2) for loss in ("absolute_error", "huber", "quantile")),
        *((BINNED[1], {"loss": loss}, 2) for loss in ("absolute_error", "poisson", "gamma")),
        (BINNED[1], {"loss": "quantile", "quantile": 0.8}, 2),
        (BINNED[1], {"loss": HalfTweedieLoss(power=1.5)}, 2),
        (BINNED[0], {"early_stopping": True, "subsample": 0.5}, 3),
    ],
)
def test_every_stage_agrees(model, params, n_classes, rng):
    X, y = problem(model, rng, n_classes)
    model = clone(model).set_params(random_state=0, **params)
    converted = assert_stages_agree(model.fit(X[:300], y[:300], rng.random(300)), X)
    assert_array_equal(converted.train_score_, model.train_score_)


@pytest.mark.parametrize("model", EXACT, ids=name_of)
def test_exact_trees_keep_their_leaves_and_importances_and_can_be_added_to(model, rng):
    X, y = problem(model, rng, 3)
    model = clone(model).fit(X, y)
    converted = to_sklearn(model)
    assert_array_equal(converted.apply(X), model.apply(X))
    assert_allclose(converted.feature_importances_, model.feature_importances_)
    converted.set_params(warm_start=True, n_estimators=8).fit(X, y)
    assert (np.diff(converted.train_score_) < 0).all()


@pytest.mark.parametrize("init", [mlrs.Ridge(), mlrs.DecisionTreeRegressor(max_depth=2)])
def test_an_initial_estimator_is_converted_too(init, rng):
    X, y = problem(EXACT[1], rng)
    X = X.astype(np.float32).astype(np.float64)
    assert_converts(clone(EXACT[1]).set_params(init=init).fit(X, y), X, 1e-5)


def test_the_trial_sees_an_initial_estimator_that_float32_spoils(rng):
    X = 5e6 + rng.integers(16, size=(200, 2))
    model = clone(EXACT[1]).set_params(init=mlrs.Ridge()).fit(X, X.sum(1) - X.sum(1).mean())
    with pytest.raises(ValueError, match="loses too many digits"):
        to_sklearn(model)


@pytest.mark.parametrize(("model", "size"), [(EXACT[1], "n_estimators"), (BINNED[1], "max_iter")])
def test_stages_keep_their_own_learning_rates(model, size, rng):
    X, y = problem(model, rng)
    model = clone(model).fit(X, y)
    model.set_params(warm_start=True, learning_rate=0.5, **{size: 9}).fit(X, y)
    assert_stages_agree(model, X)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
@pytest.mark.parametrize("model", [EXACT[1], BINNED[1]], ids=name_of)
def test_targets_of_any_scale_agree(model, scale, rng):
    X, y = problem(model, rng)
    model = clone(model).fit(X, y * scale)
    assert_allclose(to_sklearn(model).predict(X), model.predict(X), rtol=1e-12)


def test_a_slice_of_the_stages_converts(rng):
    X, y = problem(EXACT[1], rng)
    model = clone(EXACT[1]).fit(X, y)
    model.estimators_ = model.estimators_[:3]
    assert assert_stages_agree(model, X).n_estimators_ == 3


@pytest.mark.parametrize("model", BINNED, ids=name_of)
def test_missing_values_infinities_and_close_values_take_the_same_paths(model, rng):
    X, y = problem(model, rng)
    X[:, 0] = 1 + 1e-10 * X[:, 0]
    X[:, 3] = np.where(y > np.median(y) - 0.1, np.nan, X[:, 3])
    for value in np.nan, np.inf, -np.inf:
        X[:, 1:][rng.random((400, 3)) < 0.1] = value
    X[300::3, 0] = np.nan
    assert_stages_agree(clone(model).fit(X[:300], y[:300]), X)


def raw_table(rng):
    """Categories of each type between numbers, with gaps."""
    codes = rng.integers(40, size=(1500, 4))
    table = pd.DataFrame(
        {
            "size": rng.normal(size=1500),
            "town": [f"{'aB'[code % 2]}{code} " for code in codes[:, 0]],
            "age": rng.normal(size=1500),
            "shop": pd.Categorical(7 * codes[:, 1] - 30),
            "grade": pd.Categorical(codes[:, 2] % 5 / 10),
            "member": pd.Categorical(codes[:, 3] % 2 == 0),
        }
    )
    y = rng.normal(size=40)[codes[:, :2]].sum(1) + codes[:, 2] % 5 % 2 + codes[:, 3] % 2
    y += table["size"] - table["age"]
    table = table.mask(rng.random(table.shape) < [0.1, 0.1, 0, 0.1, 0, 0])
    return table, y.to_numpy()


@pytest.mark.parametrize("model", BINNED, ids=name_of)
def test_the_categories_of_a_raw_table_agree(model, rng):
    table, y = raw_table(rng)
    y = np.digitize(y, [0, 1.5]) if is_classifier(model) else y
    model = clone(model).set_params(max_bins=16, max_iter=15).fit(table[:1400], y[:1400])
    assert model.feature_importances_.all()
    converted = assert_stages_agree(model, table)
    assert_array_equal(converted.is_categorical_, model.is_categorical_)
    clone(converted).fit(table[:1400], y[:1400])


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int64])
def test_255_levels_in_an_array_agree(dtype, rng):
    codes = np.arange(255 * 24) % 255
    levels = codes if dtype == np.int64 else codes / 10
    X = np.column_stack([rng.integers(9, size=len(codes)), levels]).astype(dtype)
    model = clone(BINNED[1]).set_params(categorical_features=[1])
    assert_converts(model.fit(X, rng.normal(size=255)[codes]), X)


@pytest.mark.parametrize("colour", ["RED", " red", "green"])
def test_a_level_that_is_not_spelt_as_in_the_fit_is_an_error(colour):
    converted = assert_converts(clone(BINNED[1]).fit(COLOURS, range(4)), COLOURS)
    with pytest.raises(ValueError, match="unknown categories"):
        converted.predict(pd.DataFrame({"colour": [colour]}))


def test_a_polars_frame_agrees():
    table = pl.DataFrame({"size": np.arange(90.0) % 7, "colour": ["red", "blue", None] * 30})
    assert_converts(clone(BINNED[1]).fit(table, np.arange(90) % 3), table)


def test_a_categorical_column_with_no_level_agrees():
    table = pd.DataFrame({"size": np.arange(90.0), "note": np.nan})
    model = clone(BINNED[1]).set_params(categorical_features=["note"])
    assert_converts(model.fit(table, table["size"]), table)


def squared_error(y, raw_prediction):
    return raw_prediction - y, np.ones_like(y)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (EXACT[0], COLOURS, r"\['colour'\] are categorical"),
        (EXACT[1], 1 + 1e-9 * STEPS, "float32"),
        (HistGradientBoostingRegressor(squared_error), STEPS, "custom loss"),
        (BINNED[1], pd.DataFrame({"code": pd.Categorical(["a", 1, "a", 1])}), "neither all text"),
        (BINNED[1], pd.DataFrame({"day": pd.date_range("2020", periods=4)}), "times as seconds"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)


def test_more_than_255_levels_are_refused():
    table = pd.DataFrame({"town": pd.Categorical(np.arange(2560) % 256)})
    with pytest.raises(ValueError, match="'town' has 256 levels"):
        to_sklearn(clone(BINNED[1]).fit(table, np.arange(2560) % 2))


def test_a_custom_loss_converts_under_the_name_of_one_with_its_link(rng):
    X, y = problem(BINNED[1], rng)
    model = clone(BINNED[1]).set_params(loss=squared_error).fit(X, y)
    assert_converts(model.set_params(loss="squared_error"), X)
    with pytest.raises(ValueError, match="another link"):
        to_sklearn(model.set_params(loss="poisson"))


def test_recursive_partial_dependence_works_unless_rows_had_weights(rng):
    X, y = problem(BINNED[1], rng)
    model = clone(BINNED[1]).set_params(interaction_cst="no_interactions").fit(X, y)
    ours = partial_dependence(model, X, [0], method="brute")["average"]
    theirs = partial_dependence(to_sklearn(model), X, [0], method="recursion")["average"]
    assert_allclose(np.diff(theirs), np.diff(ours), atol=1e-9)
    with pytest.raises(NotImplementedError, match="sample weights"):
        partial_dependence(to_sklearn(model.fit(X, y, rng.random(400))), X, [0])


@pytest.mark.parametrize(
    ("model", "n_classes"), [*((model, 2) for model in (*EXACT, *BINNED)), (BINNED[0], 3)]
)
def test_shap_values_add_up_to_our_scores(model, n_classes, rng):
    X, y = problem(model, rng, n_classes)
    if model in BINNED:
        X[rng.random(X.shape) < 0.1] = np.nan
    model = clone(model).fit(X[:300], y[:300])
    explainer = tool("shap").TreeExplainer(to_sklearn(model))
    values = explainer.shap_values(X)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, scores(model, X), atol=1e-9)
