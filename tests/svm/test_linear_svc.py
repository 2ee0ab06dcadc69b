"""LinearSVC against its optimality conditions, and against liblinear run to convergence."""

import numpy as np
import pytest
from mlrs.svm import LinearSVC
from scipy import sparse
from sklearn import datasets
from sklearn import svm as liblinear
from sklearn.exceptions import ConvergenceWarning

from tests.support.registry import assert_same

OBJECTIVES = [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]


def classes(rng, n, d, density, k):
    X = rng.normal(size=(n, d)) * (rng.random((n, d)) < density)
    X[: n // 10] = X[n - n // 10 :]
    return X, (X @ rng.normal(size=(d, k)) + rng.normal(size=(n, k))).argmax(axis=1)


# The first two shapes use the exact Hessian, summed densely and sparsely. The last does not.
@pytest.mark.filterwarnings("ignore:Liblinear failed to converge")
@pytest.mark.parametrize(("n", "d", "density"), [(200, 6, 1), (300, 50, 0.1), (150, 600, 0.05)])
@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("objective", OBJECTIVES, ids=str)
def test_reaches_liblinears_optimum(rng, objective, k, n, d, density):
    X, y = classes(rng, n, d, density, k)
    weights = rng.choice([0, 1, 2.0], n)
    params = {
        "C": 0.2,
        "class_weight": {0: 2},
        "intercept_scaling": 3,
        "tol": 1e-7,
        "max_iter": 50_000,
        "random_state": 0,
        **objective,
    }
    kept = weights > 0  # liblinear's Crammer-Singer solver mishandles rows of no weight
    theirs = liblinear.LinearSVC(**params).fit(X[kept], y[kept], sample_weight=weights[kept])
    for form in X, sparse.csr_array(X):
        ours = LinearSVC(**params).fit(form, y, sample_weight=weights)
        assert_same([ours.decision_function(form)[kept]], [theirs.decision_function(X)[kept]], 2e-3)


def relative_gradient(model, X, y):
    """The gradient of the default objective, relative to the size of the terms that sum to it."""
    A = np.c_[X, np.ones(len(X))]
    signs = 2 * y - 1
    w = np.append(model.coef_, model.intercept_)
    pull = 2 * model.C * signs * np.maximum(0, 1 - signs * (A @ w))
    return np.abs(w - pull @ A) / (np.abs(w) + np.abs(pull) @ np.abs(A) + 1e-300)


@pytest.mark.parametrize("scale", [1, 1e6])
def test_raw_columns_reach_the_optimum(scale):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    X[:, 3] *= scale
    assert relative_gradient(LinearSVC().fit(X, y), X, y).max() < 1e-5


def test_newton_takes_over_from_a_slow_coordinate_descent(rng):
    X, y = classes(rng, 400, 3000, 0.01, 2)
    X[:, 0] = 100 + rng.normal(size=400)
    model = LinearSVC(tol=1e-7).fit(sparse.csr_array(X), y)
    assert model.n_iter_ < 120
    assert np.median(relative_gradient(model, X, y)) < 1e-5


def test_predictions_follow_edited_coefficients():
    model = LinearSVC(fit_intercept=False).fit([[-1, 0], [1, 0]], ["a", "b"])
    assert model.intercept_ == 0
    model.coef_ = -model.coef_
    assert model.predict([[3, 0]]) == "a"
    assert model.sparsify().predict([[3, 0]]) == model.densify().predict([[3, 0]])


def test_running_out_of_steps_warns(rng):
    with pytest.warns(ConvergenceWarning, match="increase the number"):
        LinearSVC(max_iter=1).fit(*classes(rng, 100, 5, 1, 2))


def test_l1_hinge_is_refused():
    with pytest.raises(ValueError, match="Unsupported set of arguments"):
        LinearSVC("l1", "hinge").fit([[0], [1]], [0, 1])


@pytest.mark.parametrize(
    "params", [{}, {"loss": "hinge"}, {"penalty": "l1"}, {"multi_class": "crammer_singer"}]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_only_one_class_has_weight(rng, params, n_classes):
    """As in a small bag of BaggingClassifier."""
    X = rng.normal(size=(60, 2))
    y = np.arange(60) % n_classes
    model = LinearSVC(**params).fit(X, y, sample_weight=1.0 * (y == 1))
    assert set(model.predict(X)) == {1}


@pytest.mark.parametrize("loss", ["squared_hinge", "hinge"])
def test_wide_columns_in_mixed_units_give_the_fit_of_their_span(loss):
    rng = np.random.default_rng(0)
    X = (rng.normal(size=(40, 400)) + rng.choice([0, 100], 400)) * 10 ** rng.uniform(-3, 3, 400)
    X[1] = X[0]
    y = np.arange(40) % 2
    weights = rng.integers(3, size=40) + (np.arange(40) < 2)
    basis = np.linalg.qr(X.T)[0]
    found, expected = (
        LinearSVC(loss=loss, C=1e-4, tol=1e-6).fit(rows, y, sample_weight=weights)
        for rows in (X, X @ basis)
    )
    error = found.coef_ - expected.coef_ @ basis.T
    assert np.linalg.norm(error) <= 1e-5 * np.linalg.norm(expected.coef_)
