"""Logistic regression on hostile data, judged by its objective."""

import warnings

import dask.array as da
import mlrs
import numpy as np
import pytest
from distributed import Client
from mlrs.linear_model import LogisticRegression
from numpy.testing import assert_allclose
from scipy import linalg, sparse
from sklearn.exceptions import ConvergenceWarning

from tests.support import hostile, oracles
from tests.support.margins import assert_optimal, cases, kept


@pytest.mark.parametrize("seed", hostile.seeds(8))
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0), (3, 0.5)])
def test_logistic_regression_reaches_the_optimum(seed, n_classes, l1_ratio):
    for table, X in cases(seed):
        y = table.labels(n_classes)
        model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y, table.weights)
        assert_optimal(model, oracles.Logistic(*kept(table, y), l1_ratio, 1 - l1_ratio), 1e-5)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", hostile.seeds(3))
def test_logistic_regression_with_no_penalty_depends_only_on_the_span(seed, n_classes):
    rng = np.random.default_rng(seed)
    table = hostile.plain(rng, 200, 6)
    y = table.labels(n_classes)
    X = table.X * np.logspace(0, -11, 6) @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    expected = LogisticRegression(C=np.inf).fit(table.X, y).predict_proba(table.X)
    assert_allclose(LogisticRegression(C=np.inf).fit(X, y).predict_proba(X), expected, atol=2e-3)


def test_logistic_regression_with_no_penalty_on_a_smooth_spectrum_with_offsets():
    table = hostile.draw(136, n_rows=(100, 200), n_cols=(4, 10))
    assert table.traits[:2] == ("smooth_spectrum", "offsets")
    model = LogisticRegression(C=np.inf).fit(table.X, table.labels())
    assert_optimal(model, oracles.Logistic(*kept(table, table.labels()), 0, 0), 1e-3)


def test_logistic_regression_with_no_penalty_on_polynomial_columns(rng):
    t = rng.uniform(size=300)
    y = 2 * np.sin(25 * t) + rng.logistic(size=300) > 0
    bases = np.polynomial.legendre.legvander(2 * t - 1, 15), np.vander(t, 16, increasing=True)
    fits = [LogisticRegression(C=np.inf).fit(X[:, 1:], y).predict_proba(X[:, 1:]) for X in bases]
    assert_allclose(*fits, atol=2e-3)


@pytest.mark.parametrize("sentinel", [999_999_999, -999_999_999])
def test_gradient_descent_does_not_stop_at_an_outlier(rng, sentinel):
    table = hostile.plain(rng, 40, 2)
    table.X[0, 0] = sentinel
    model = LogisticRegression(solver="gd", tol=1e-3, max_iter=10**5).fit(table.X, table.labels())
    assert_optimal(model, oracles.Logistic(*kept(table, table.labels()), 0, 1), 1e-4)


@pytest.mark.parametrize("seed", hostile.seeds(60))
def test_the_warning_of_separation_agrees_with_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X = (30 * rng.normal(size=(rng.integers(6, 30), rng.integers(1, 3)))).round()
    scores = X @ rng.normal(size=(X.shape[1], rng.integers(2, 6))) / 15
    sampled = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    sampled[:2] = 0, 1
    y = np.unique(sampled, return_inverse=True)[1]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        LogisticRegression(C=np.inf).fit(X, y)
    assert ["separable" in str(w.message) for w in caught] == [True] * oracles.is_separable(X, y)


def test_an_outlier_on_the_wrong_side_is_not_separation():
    X = [[0], [1], [2], [3], [4], [5], [1e9]]
    y = [0, 0, 1, 0, 1, 1, 0]
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], [0.5] * 6 + [0], atol=1e-6)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model.fit(X, [0, 0, 0, 1, 1, 1, 1])


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_sentinels_absent_from_one_class_do_not_stop_the_solver(rng, l1_ratio):
    table = hostile.plain(rng, 60, 1)
    y = table.labels(3)
    X = np.where(((np.arange(60) % 8 == 0) & (y != 0))[:, None], 999_999_999, y[:, None] + table.X)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    problem = oracles.Logistic(oracles.with_ones(X), y, np.ones(60), l1_ratio, 1 - l1_ratio)
    assert_optimal(model, problem, 1e-5)


@pytest.mark.xdist_group("dask")
def test_dask_fit_with_an_outlier_alone_in_the_first_partition():
    table = hostile.make(0, ["offsets"], 41, 2)
    table.X[0] = 999_999_999
    y = table.labels()
    chunks = (1, 40)
    model = LogisticRegression()
    here = {"host": "127.0.0.1", "protocol": "tcp", "worker_dashboard_address": "127.0.0.1:0"}
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, dashboard_address=None, scheduler_kwargs=no_dashboard, **here):
        mlrs.dask.fit(model, da.from_array(table.X, (chunks, 2)), da.from_array(y, (chunks,)))
    assert_optimal(model, oracles.Logistic(*kept(table, y), 0, 1), 1e-5)


def assert_no_gain_is_left(model, X, y, weights):
    """The exact Newton decrement of each class's own weights is negligible, under L2."""
    A = np.c_[X, np.ones(len(X))]
    l2 = np.r_[np.full(X.shape[1], 1 / model.C), 0]
    probabilities = model.predict_proba(X)
    for label, coef in zip(model.classes_[-len(model.coef_) :], model.coef_, strict=True):
        p = probabilities[:, label]
        wrong = np.delete(probabilities, label, axis=1).sum(axis=1)
        gradient = A.T @ (weights * np.where(y == label, -wrong, p)) + l2 * np.r_[coef, 0]
        root = np.vstack([np.sqrt(weights * p * wrong)[:, None] * A, np.diag(np.sqrt(l2))])
        whitened = linalg.solve_triangular(np.linalg.qr(root, mode="r"), gradient, trans="T")
        assert whitened @ whitened <= 1e-7 * model.loss_curve_[-1] * weights.sum()


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("hazard", ["none", "duplicates", "mixed units", "wild row"])
def test_wide_rows_reach_the_optimum(rng, hazard, n_classes):
    X = rng.normal(size=(30, 200))
    y = np.arange(30) % n_classes
    if hazard == "duplicates":
        X[15:] = X[1:16]
    elif hazard == "mixed units":
        X[:, :3] *= 1e7
    elif hazard == "wild row":
        X[4] *= 1e6
    weights = rng.integers(1, 4, 30).astype(float)
    model = LogisticRegression().fit(X, y, weights)
    assert_no_gain_is_left(model, X, y, weights)
    assert len(model.loss_curve_) == model.n_iter_[0]


@pytest.mark.parametrize("n_cols", [200, 400])
def test_a_large_common_factor_takes_few_steps(rng, n_cols):
    Z = rng.normal(size=(600, n_cols))
    y = (Z[:, 0] - Z[:, 1] + rng.normal(size=600) > 0).astype(int)
    X = Z + 1e5 * rng.normal(size=(600, 1))
    model = LogisticRegression().fit(X, y)
    assert model.n_iter_[0] <= 30
    assert_no_gain_is_left(model, X, y, np.ones(600))


def test_a_weak_penalty_reaches_the_optimum_unless_tol_is_loosened(rng):
    X = rng.normal(size=(400, 150))
    y = (X.sum(axis=1) > 0).astype(int)
    exact = LogisticRegression(C=1e4).fit(X, y)
    assert_no_gain_is_left(exact, X, y, np.ones(400))

    loose = LogisticRegression(C=1e4, tol=1e-2).fit(X, y)
    assert loose.n_iter_[0] < 0.7 * exact.n_iter_[0]
    assert loose.loss_curve_[-1] - exact.loss_curve_[-1] <= 1e-4 * np.log(2)


@pytest.mark.parametrize("estimator", [LogisticRegression, mlrs.LogisticRegressionCV])
def test_empty_sparse_columns_have_no_weight(rng, estimator):
    narrow = rng.normal(size=(60, 8))
    y = np.arange(60) % 3
    X = np.zeros((60, 400))
    X[:, 7::50] = narrow
    model = estimator().fit(sparse.csr_array(X), y)
    assert_allclose(model.coef_[:, 7::50], estimator().fit(narrow, y).coef_, atol=1e-5)
    assert np.count_nonzero(model.coef_) == 3 * 8
