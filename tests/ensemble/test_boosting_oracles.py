"""Boosting agrees with scikit-learn's, and with a naive booster."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs.ensemble._boosting.dataset import draw
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import ensemble, linear_model
from sklearn._loss import loss as sklearn_losses
from sklearn.model_selection import train_test_split

from tests.ensemble.boosting_support import scores, table, weights_for


def fit_both(kind, X, y, params, **fit_params):
    name = kind + ("Regressor" if y.dtype.kind == "f" else "Classifier")
    return [
        getattr(library, name)(random_state=0, **params).fit(X, y, **fit_params)
        for library in (mlrs, ensemble)
    ]


def assert_same_histogram_models(X, y, params, **fit_params):
    params = {"max_iter": 6, "max_leaf_nodes": 8} | params
    ours, theirs = fit_both("HistGradientBoosting", X, y, params, **fit_params)
    assert ours.n_iter_ == theirs.n_iter_
    # scikit-learn's gradients are float32.
    assert_allclose(ours.train_score_, theirs.train_score_, atol=1e-5)
    if not ours.do_early_stopping_:
        assert_allclose(scores(ours, X), scores(theirs, X), atol=1e-5)
    assert_allclose(ours.validation_score_, theirs.validation_score_, atol=1e-5)
    return ours, theirs


@pytest.mark.parametrize(
    ("n_classes", "loss"),
    [
        (2, {}),
        (4, {}),
        (0, {}),
        (0, {"loss": "poisson"}),
        (0, {"loss": "gamma"}),
        (0, {"loss": "absolute_error"}),
        (0, {"loss": "quantile", "quantile": 0.8}),
    ],
    ids=str,
)
def test_histogram_losses(n_classes, loss):
    # Gradients of few distinct values would tie in gain without weights.
    X, y = table(n_classes)
    ours, theirs = assert_same_histogram_models(X, y, loss, sample_weight=weights_for(y))
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-5)
    if n_classes:
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"learning_rate": 0.7},
        {"max_leaf_nodes": None, "max_depth": 3},
        {"max_leaf_nodes": None, "min_samples_leaf": 50},
        {"l2_regularization": 30.0},
        {"monotonic_cst": [1, -1, 0, 1, 0]},
        {"interaction_cst": "pairwise"},
        {"interaction_cst": "no_interactions"},
        {"interaction_cst": [{0, 2}, (2, 3)]},
        {"loss": sklearn_losses.HalfTweedieLoss(power=1.5)},
    ],
    ids=lambda params: "-".join(params),
)
def test_histogram_options(params):
    assert_same_histogram_models(*table(), params)


def test_histogram_class_weights():
    X, y = table(2)
    params = {"class_weight": {0: 3, 1: 0.5}}
    assert_same_histogram_models(X, y, params, sample_weight=weights_for(y))


def test_a_loss_of_scikit_learns_that_needs_a_line_search():
    X, y = table()
    params = {"loss": sklearn_losses.PinballLoss(quantile=0.3)}
    ours, named = [
        mlrs.HistGradientBoostingRegressor(max_iter=3, **own).fit(X, y)
        for own in (params, {"loss": "quantile", "quantile": 0.3})
    ]
    assert_array_equal(ours.predict(X), named.predict(X))


def test_histogram_missing_values_and_infinities():
    X, y = table()
    X[y > 1.5, 4] = np.nan
    X[::7, 0] = np.nan
    X[X[:, 1] > 1.5, 1] = np.inf
    X[X[:, 2] < -1.5, 2] = -np.inf
    assert_same_histogram_models(pd.DataFrame(X).add_prefix("x"), y, {})


def test_histogram_categories():
    X, y = table(n=1500)
    X[:, 0] = np.array([3, 0, 4, 1, 2])[np.digitize(X[:, 0], [-1, -0.3, 0.3, 1])]
    assert_same_histogram_models(X, y, {"categorical_features": [0], "max_leaf_nodes": 4})


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (0, {}),
        (0, {"validation_fraction": None, "tol": 0.02}),
        (0, {"validation_fraction": 200, "scoring": None, "tol": 0.01}),
        (2, {"scoring": "roc_auc"}),
        (3, {"tol": 0.01}),
        (3, {"scoring": lambda model, X, y, **_: model.predict_proba(X)[y == 1, 1].mean()}),
    ],
)
def test_histogram_early_stopping(n_classes, params):
    X, y = table(n_classes, n=2000)
    # With few values, no threshold lies in a gap that a held-out row could fall into.
    X = X.round()
    params = params | {"early_stopping": True, "n_iter_no_change": 2, "learning_rate": 0.6}
    params |= {"max_iter": 40, "max_leaf_nodes": 4}
    ours, _ = assert_same_histogram_models(
        X, y if n_classes else 5 * y, params, sample_weight=weights_for(y)
    )
    assert ours.n_iter_ < 40


@pytest.mark.skipif(
    "X_val" not in ensemble.HistGradientBoostingRegressor().get_metadata_routing().fit.requests,
    reason="scikit-learn takes X_val from version 1.7",
)
@pytest.mark.parametrize("scoring", ["loss", "neg_mean_absolute_error"])
def test_histogram_validation_rows(scoring):
    X, y = table()
    X_val, y_val = table(n=200, seed=1)
    params = {"early_stopping": True, "scoring": scoring}
    validation = {"X_val": X_val.round(), "y_val": y_val, "sample_weight_val": weights_for(y_val)}
    assert_same_histogram_models(X.round(), y, params, **validation)


def test_a_single_class():
    X, _ = table()
    ours, theirs = fit_both("HistGradientBoosting", X, np.full(len(X), "a"), {"max_iter": 2})
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-12)
    with pytest.raises(ValueError, match="1 class"):
        mlrs.GradientBoostingClassifier().fit(X, np.full(len(X), "a"))


@pytest.mark.parametrize("n_classes", [None, 2, 7])
def test_the_same_rows_are_held_out(n_classes):
    for seed in range(30):
        n = 70 + 7 * seed
        labels = n_classes and np.random.default_rng(seed).permutation(np.arange(n) % n_classes)
        rows = np.arange(n)
        _, held = train_test_split(rows, test_size=10 + seed, stratify=labels, random_state=seed)
        assert set(draw(rows, labels, 10 + seed, seed)) == set(held)


@pytest.mark.parametrize(
    ("n_classes", "params"),
    [
        (2, {}),
        (2, {"loss": "exponential"}),
        (2, {"loss": "exponential", "init": linear_model.LogisticRegression(tol=1e-12)}),
        (3, {}),
        (3, {"init": "zero"}),
        (3, {"init": linear_model.LogisticRegression(tol=1e-12)}),
        (0, {}),
        (0, {"loss": "absolute_error"}),
        (0, {"loss": "huber", "alpha": 0.7}),
        (0, {"loss": "quantile", "alpha": 0.2}),
        (0, {"init": linear_model.Ridge()}),
        (0, {"max_depth": None, "max_leaf_nodes": 6}),
        (0, {"min_samples_split": 0.3, "min_samples_leaf": 0.1}),
        (0, {"min_weight_fraction_leaf": 0.15}),
        (0, {"min_impurity_decrease": 0.005}),
        (0, {"ccp_alpha": 0.005}),
    ],
    ids=str,
)
def test_exact_losses_and_options(n_classes, params):
    X, y = table(n_classes)
    params = {"n_estimators": 6, "min_samples_leaf": 15} | params
    ours, theirs = fit_both("GradientBoosting", X, y, params, sample_weight=weights_for(y))
    # scikit-learn fits an initial estimator in float32.
    tolerance = 2e-3 if hasattr(params.get("init"), "fit") else 1e-9
    assert_allclose(scores(ours, X), scores(theirs, X), atol=tolerance)
    assert_allclose(ours.train_score_, theirs.train_score_, atol=tolerance)
    assert ours.apply(X).shape == theirs.apply(X).shape
    last = [model.estimators_[-1, -1].predict(X) for model in (ours, theirs)]
    assert_allclose(*last, atol=10 * tolerance)
    if "init" not in params:
        method = "predict_proba" if n_classes else "predict"
        assert_allclose(getattr(ours.init_, method)(X), getattr(theirs.init_, method)(X))
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-9)
        assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-9)


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_exact_early_stopping(n_classes):
    X, y = table(n_classes)
    params = {"n_iter_no_change": 2, "tol": 0.01, "learning_rate": 0.4, "min_samples_leaf": 30}
    y = y if n_classes else 5 * y
    ours, theirs = fit_both("GradientBoosting", X.round(), y, params, sample_weight=weights_for(y))
    assert ours.n_estimators_ == theirs.n_estimators_ < 100
    assert_allclose(ours.train_score_, theirs.train_score_)


def naive_tree(X, rows, gradients, hessians, depth):
    """The rows of each leaf, from a search of every split by its Newton gain."""

    def score(own):
        return gradients[own].sum() ** 2 / hessians[own].sum()

    candidates = [
        (rows[column <= value], rows[column > value])
        for column in (X[rows].T if depth else [])
        for value in np.unique(column)
    ]
    candidates = [sides for sides in candidates if min(map(len, sides)) >= 20]
    if not candidates:
        return [rows]
    best = max(candidates, key=lambda sides: sum(map(score, sides)))
    return [leaf for side in best for leaf in naive_tree(X, side, gradients, hessians, depth - 1)]


@pytest.mark.parametrize("kind", ["HistGradientBoosting", "GradientBoosting"])
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_a_naive_booster(kind, task):
    classifies = task == "Classifier"
    X, y = table(2 * classifies, n=300)
    weights = weights_for(y)
    mean = np.average(y, weights=weights)
    expected = np.full(len(y), np.log(mean / (1 - mean)) if classifies else mean)
    for _ in range(4):
        predicted = expit(expected) if classifies else expected
        gradients = weights * (predicted - y)
        hessians = weights * predicted * (1 - predicted) if classifies else weights
        # Exact trees are split by least squares, and only their leaves take a Newton step.
        curvature = hessians if kind.startswith("Hist") else weights
        for leaf in naive_tree(X, np.arange(len(y)), gradients, curvature, 2):
            expected[leaf] -= 0.5 * gradients[leaf].sum() / hessians[leaf].sum()

    stages = {"max_iter" if kind.startswith("Hist") else "n_estimators": 4}
    model = getattr(mlrs, kind + task)(
        learning_rate=0.5, max_depth=2, min_samples_leaf=20, **stages
    )
    assert_allclose(scores(model.fit(X, y, weights), X), expected, atol=1e-6)
