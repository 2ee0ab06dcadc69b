"""Naive Bayes through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest

from tests.support.conversion import (
    COLOURS,
    STEPS,
    assert_agrees_on_classes,
    assert_converts,
    assert_refused,
    data,
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [mlrs.ComplementNB(norm=True), mlrs.BernoulliNB(binarize=3, fit_prior=False)],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (mlrs.CategoricalNB(), COLOURS, r"codes.*\['blue', 'red'\]"),
        (mlrs.CategoricalNB(), STEPS - 1, r"codes.*\[-1, 0, 1\]"),
        (mlrs.GaussianNB(var_smoothing=0), STEPS % 2, "Raise var_smoothing"),
        (mlrs.MultinomialNB(alpha=0), np.eye(4), "Raise alpha"),
        (mlrs.BernoulliNB(alpha=0), STEPS, "Raise alpha"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)


@pytest.mark.parametrize("absent", range(3))
def test_a_class_of_no_weight_is_still_never_predicted(absent):
    X, y, queries = data(mlrs.GaussianNB())
    assert_converts(mlrs.GaussianNB(priors=[0.2, 0.3, 0.5]).fit(X, y, y != absent), queries)


def test_a_constant_feature_is_still_left_out_of_gaussian_bayes():
    X, y, queries = data(mlrs.GaussianNB())
    X[:, 3], queries[:, 3] = 7, 1e6
    model = mlrs.GaussianNB().fit(X, y)
    with pytest.warns(UserWarning, match="shift predict_joint_log_proba"):
        assert_converts(model, queries)
    assert not model.var_[:, 3].any()
