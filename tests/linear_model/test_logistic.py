"""Logistic regression against its optimality conditions, and scikit-learn at a tight tolerance."""

import numpy as np
import pytest
from mlrs.linear_model import LogisticRegression
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn import datasets, linear_model
from sklearn.exceptions import ConvergenceWarning


def overlapping(rng, n=200, d=4, k=2):
    X = rng.normal(size=(n, d))
    return X, (X @ rng.normal(size=(d, k)) / np.sqrt(d) + rng.gumbel(size=(n, k))).argmax(axis=1)


def kkt_violation(model, X, y, weights=None):
    """The largest gradient that the penalty does not explain, against each column's norm."""
    weights = np.ones(len(y)) if weights is None else weights
    coef = model.coef_.astype(float)
    scores = X @ coef.T + model.intercept_
    if len(coef) == 1:
        residuals = special.expit(scores) - y[:, None]
    else:
        residuals = special.softmax(scores, axis=1) - np.eye(len(coef))[y]
    residuals *= weights[:, None]
    centred = X - model.fit_intercept * X.mean(axis=0)
    l1 = model.l1_ratio / model.C
    l2 = (1 - model.l1_ratio) / model.C
    gradient = residuals.T @ centred + l2 * coef
    gradient = np.where(coef == 0, (abs(gradient) - l1).clip(0), gradient + l1 * np.sign(coef))
    of_intercept = model.fit_intercept * abs(residuals.sum(axis=0)).max() / np.sqrt(len(y))
    return max(of_intercept, (abs(gradient) / (1 + np.linalg.norm(centred, axis=0))).max())


@pytest.mark.parametrize("k", [2, 3, 4])
@pytest.mark.parametrize("penalty", [{}, {"C": np.inf}, {"l1_ratio": 1}, {"l1_ratio": 0.5}])
@pytest.mark.parametrize("seed", range(4))
def test_reaches_the_optimum(k, penalty, seed):
    rng = np.random.default_rng(seed)
    X, y = overlapping(rng, k=k)
    X = X.round() * 10.0 ** rng.integers(-2, 4, size=4)
    weights = rng.integers(3, size=len(y))
    model = LogisticRegression(**{"C": 0.3, "fit_intercept": seed > 0} | penalty)
    model.fit(sparse.csr_array(X) if seed % 2 else X, y, weights)
    assert kkt_violation(model, X, y, weights) < 2e-5


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_wide_data_reaches_the_optimum(rng, k, l1_ratio, container):
    X, y = overlapping(rng, n=80, d=700, k=k)
    X[abs(X) < 1.5] = 0
    model = LogisticRegression(l1_ratio=l1_ratio, C=2, tol=1e-6).fit(container(X), y)
    assert kkt_violation(model, X, y) < 1e-5
    assert (model.coef_ == 0).mean() > 0.5 if l1_ratio else model.coef_.all()


@pytest.mark.parametrize("k", [2, 3])
def test_many_correlated_columns_reach_the_optimum(rng, k):
    """Blocks of the Hessian are costly here, and are made only after many CG steps."""
    X, y = overlapping(rng, n=700, d=300, k=k)
    X = X * np.arange(1, 301) ** -0.6 @ rng.normal(size=(300, 300))
    assert kkt_violation(LogisticRegression(tol=1e-6).fit(X, y), X, y) < 1e-5


@pytest.mark.parametrize(
    "load", [datasets.load_breast_cancer, datasets.load_wine, datasets.load_digits]
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_raw_columns_converge_by_default(load, dtype):
    X, y = load(return_X_y=True)
    X = X[y < 3]
    y = y[y < 3]
    ours = LogisticRegression().fit(X.astype(dtype), y)
    theirs = linear_model.LogisticRegression(solver="newton-cholesky", tol=1e-10).fit(X, y)
    assert ours.coef_.dtype == ours.predict_proba(X.astype(dtype)).dtype == dtype
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("offset", "dtype"), [(1e6, "f8"), (1.7e9, "f8"), (1e4, "f4")])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_an_offset_moves_only_the_intercept(rng, k, container, offset, dtype, l1_ratio):
    X, y = overlapping(rng, d=1, k=k)
    X = ((64 * X).round() / 64).astype(dtype)
    near, far = (
        LogisticRegression(l1_ratio=l1_ratio).fit(container(X + shift), y) for shift in (0, offset)
    )
    assert_allclose(far.coef_, near.coef_, atol=1e-5)
    assert_allclose(far.predict_proba(X + offset), near.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("scale", [1e-4, 1e-30, 1e30])
def test_without_a_penalty_units_do_not_matter(rng, k, scale):
    X, y = overlapping(rng, d=2, k=k)
    plain, scaled = (LogisticRegression(C=np.inf).fit(X * [s, 1], y) for s in (1, scale))
    assert_allclose(scaled.coef_ * [scale, 1], plain.coef_, atol=1e-6)


def test_separable_classes_warn(rng):
    X, y = overlapping(rng)
    rare = np.column_stack([X, (np.arange(len(y)) < 9) & (y == 1)])
    line = ([[1], [2], [3], [4]], [0, 0, 1, 1])
    iris = datasets.load_iris(return_X_y=True)
    for rows, labels in line, (rare, y), iris:
        with pytest.warns(ConvergenceWarning, match="separable.*no finite optimum"):
            model = LogisticRegression(penalty=None).fit(rows, labels)
        assert model.n_iter_[0] < 40
        assert np.isfinite(model.predict_log_proba(rows)).all()


@pytest.mark.parametrize("seed", range(30))
def test_a_column_that_separates_its_own_rows_is_noticed(seed):
    rng = np.random.default_rng(seed)
    X, y = overlapping(rng, d=2)
    X[:, 1] = (2 * y - 1) * abs(X[:, 1]) * (rng.random(len(y)) < 0.2)
    with pytest.warns(ConvergenceWarning, match="separable"):
        LogisticRegression(C=np.inf).fit(X, y)


@pytest.mark.parametrize("C", [1, np.inf])
@pytest.mark.parametrize("value", [1e4, 1e9, 1e12])
def test_one_outlier_causes_neither_a_separation_warning_nor_an_early_stop(rng, C, value):
    X = rng.normal(size=(200, 1))
    y = (2 * X[:, 0] + rng.logistic(size=200) > 0).astype(int)
    wild = LogisticRegression(C=C).fit(np.vstack([X, [value]]), np.append(y, 1))
    assert_allclose(wild.coef_, LogisticRegression(C=C).fit(X, y).coef_, rtol=1e-4)


@pytest.mark.parametrize("k", [2, 3])
def test_collinear_columns_without_a_penalty(rng, k):
    X, y = overlapping(rng, k=k)
    X = np.hstack([X, np.eye(3)[rng.integers(3, size=len(y))], X[:, :1], 0 * X[:, :1]])
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert kkt_violation(model, X, y) < 1e-5
    assert abs(model.coef_).max() < 5


def test_the_three_spellings_of_the_penalty_agree(rng):
    X, y = overlapping(rng)
    for spellings in (
        [{"C": 0.25}, {"alpha": 4}, {"penalty": "l2", "C": 0.25}, {"alpha": 4, "l1_ratio": None}],
        [{"C": 0.1, "l1_ratio": 1}, {"penalty": "l1", "C": 0.1}, {"alpha": 10, "l1_ratio": 1}],
        [{"l1_ratio": 0.3}, {"penalty": "elasticnet", "l1_ratio": 0.3, "solver": "saga"}],
        [{"C": np.inf}, {"penalty": None}, {"alpha": 0}],
    ):
        fits = [LogisticRegression(**spelling).fit(X, y).coef_ for spelling in spellings]
        assert all(np.array_equal(fit, fits[0]) for fit in fits)
    with pytest.raises(ValueError, match="not both"):
        LogisticRegression(C=2, alpha=1).fit(X, y)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize(
    "params",
    [
        {"solver": "liblinear", "intercept_scaling": 0.5},
        {"solver": "liblinear", "l1_ratio": 1, "C": 0.2},
        {"solver": "lbfgs", "class_weight": "balanced"},
        {"solver": "newton-cg", "class_weight": {0: 3}},
    ],
)
def test_matches_scikit_learn(rng, params):
    X, y = overlapping(rng)
    X = X + 2
    weights = rng.random(len(y))
    ours = LogisticRegression(**params).fit(X, y, weights)
    theirs = linear_model.LogisticRegression(**params, tol=1e-10, max_iter=10**4).fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)


@pytest.mark.parametrize("k", [2, 3])
def test_a_warm_start_continues_from_the_last_fit(rng, k):
    X, y = overlapping(rng, k=k)
    model = LogisticRegression(warm_start=True, max_iter=1)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model.fit(X + 100, y)
    cold = LogisticRegression().fit(X + 100, y)
    assert model.set_params(max_iter=100).fit(X + 100, y).n_iter_ < cold.n_iter_
    assert model.fit(X + 100, y).n_iter_ == 1
    assert_allclose(model.coef_, cold.coef_, atol=1e-6)


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_gradient_descent_reaches_the_optimum_or_reports_divergence(rng, k, l1_ratio):
    X, y = overlapping(rng, k=k)
    X = X * [100, 1, 1, 1] + 50
    model = LogisticRegression(solver="gd", l1_ratio=l1_ratio, tol=1e-7, max_iter=10**5).fit(X, y)
    assert kkt_violation(model, X, y) < 1e-4
    assert np.diff(model.loss_curve_).max() < 1e-12
    with pytest.raises(ValueError, match="diverged"):
        model.set_params(learning_rate=1e3).fit(X, y)


def test_a_class_of_no_weight_is_never_predicted(rng):
    X, y = overlapping(rng, k=3)
    model = LogisticRegression().fit(X, y, y != 1)
    assert model.predict_proba(X)[:, 1].max() < 1e-6
    with pytest.raises(ValueError, match="only one class"):
        model.fit(X, y, y == 1)


def test_probabilities_keep_their_digits_in_the_tails():
    model = LogisticRegression().fit([[-1], [1]], [0, 1])
    X = np.array([[-5000.0], [-60], [0], [60], [5000]])
    scores = model.decision_function(X)
    expected = special.log_expit(np.column_stack([-scores, scores]))
    assert_allclose(model.predict_log_proba(X), expected, rtol=1e-13, atol=1e-250)
    assert_allclose(model.predict_proba(X), np.exp(expected), rtol=1e-13)


@pytest.mark.parametrize(("scale", "shift"), [(10, 0), (1, 1e4)])
def test_a_warm_start_that_is_far_off_is_dropped(scale, shift):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    moved = scale * X + shift
    warm = LogisticRegression(warm_start=True).fit(X, y).fit(moved, y)
    assert_allclose(warm.coef_, LogisticRegression().fit(moved, y).coef_)


@pytest.mark.parametrize(
    "params", [{"C": 1e4}, {"C": 100, "solver": "liblinear"}, {"C": 100, "fit_intercept": False}]
)
@pytest.mark.parametrize("l1_ratio", [1, 0.5])
def test_l1_converges_on_correlated_raw_columns(params, l1_ratio):
    X, y = datasets.load_breast_cancer(return_X_y=True)
    model = LogisticRegression(l1_ratio=l1_ratio, **params).fit(X, y)
    assert model.n_iter_ < 25
    assert model.solver == "liblinear" or kkt_violation(model, X, y) < 1e-6


def test_a_tolerance_above_one_stops_early(rng):
    X, y = overlapping(rng, k=3)
    assert LogisticRegression(tol=2.0).fit(X, y).n_iter_ < LogisticRegression().fit(X, y).n_iter_
