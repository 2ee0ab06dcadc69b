"""The nu-machines, held to their optimality conditions on kernels computed from the formulas."""

import warnings

import numpy as np
import pytest
from mlrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM, to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import linprog
from sklearn import svm
from sklearn.exceptions import ConvergenceWarning

GAMMA = 0.3
KERNELS = {
    "rbf": lambda a, b: np.exp(-GAMMA * ((a[:, None] - b) ** 2).sum(axis=2)),
    "linear": lambda a, b: a @ b.T,
    "poly": lambda a, b: (GAMMA * a @ b.T + 1) ** 2,
    "sigmoid": lambda a, b: np.tanh(GAMMA * a @ b.T + 1),
}
NU = 0.6
TOL = 1e-5


def problem(hazard="none", n=300):
    """Rows, targets and weights. There are too many rows for one working set."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n, 4)) + 1
    y = X[:, 0] - X[:, 1] + 0.4 * rng.normal(size=n)
    weights = np.ones(n)
    if hazard == "ties":
        X, y = X.round(), y.round() + 0.25
    elif hazard == "weights":
        weights = rng.integers(4, size=n) / 2
        X[weights == 0] *= 1e6
    elif hazard == "offset":
        X += 8
    elif hazard == "wild row":
        X[0] *= 1e3
    return X, y, weights


def solve(cls, kernel, X, y, weights):
    """A fitted machine, each row's coefficient, and the decision values by the formula."""
    matrix = KERNELS.get(kernel, KERNELS["rbf"])(X, X)
    model = cls(nu=NU, kernel=kernel, gamma=GAMMA, coef0=1, degree=2, tol=TOL)
    rows = matrix if kernel == "precomputed" else X
    model.fit(rows, y, weights)
    beta = np.zeros(len(X))
    beta[model.support_] = model.dual_coef_[0]
    values = matrix @ beta + model.intercept_
    found = model.predict(rows) if cls is NuSVR else model.decision_function(rows)
    rounding = 1e-11 * (abs(matrix) @ abs(beta))
    assert (abs(found - values) <= 1e-8 + rounding).all()
    return beta, values, 2 * TOL + rounding


def assert_optimal(alpha, slack, weights, tol, nu=NU):
    """A row with room to spare has no coefficient, and one in violation has all that it may."""
    assert ((alpha >= 0) & (alpha <= weights * (1 + 1e-9))).all()
    assert (slack <= tol)[alpha > 0].all()
    assert (slack >= -tol)[alpha < weights * (1 - 1e-9)].all()
    assert_allclose(alpha.sum(), nu * weights.sum())
    assert weights[slack < -tol].sum() <= nu * weights.sum() + 1e-9
    assert weights[alpha > 0].sum() >= nu * weights.sum() - 1e-9


every_kernel = pytest.mark.parametrize("kernel", [*KERNELS, "precomputed"])
every_hazard = pytest.mark.parametrize("hazard", ["none", "ties", "weights", "offset", "wild row"])


@every_kernel
@every_hazard
def test_one_class_is_optimal(kernel, hazard):
    X, _, weights = problem(hazard)
    beta, values, tol = solve(OneClassSVM, kernel, X, None, weights)
    assert_optimal(beta, values, weights, tol)


@every_kernel
@every_hazard
def test_classifier_is_optimal(kernel, hazard):
    X, y, weights = problem(hazard)
    signs = np.sign(y)
    if (kernel, hazard) == ("sigmoid", "offset"):
        with pytest.warns(ConvergenceWarning, match="raise nu"):
            solve(NuSVC, kernel, X, signs, weights)
        return
    beta, values, tol = solve(NuSVC, kernel, X, signs, weights)
    c = abs(beta).sum() / (NU * weights.sum())
    assert abs(beta.sum()) <= 1e-9 * c
    assert_optimal(signs * beta / c, signs * values - 1, weights, tol)


@every_kernel
@every_hazard
def test_regressor_is_optimal(kernel, hazard):
    X, y, weights = problem(hazard)
    beta, values, tol = solve(NuSVR, kernel, X, y, weights)
    assert abs(beta.sum()) <= 1e-9
    errors = y - values
    assert (np.sign(beta) * errors >= -tol).all()
    epsilon = abs(errors)[beta != 0].min()
    # A tube that has shrunk to nothing may need less than its share of support vectors.
    nu = NU if epsilon > 2 * TOL else min(NU, abs(beta).sum() / weights.sum())
    assert_optimal(abs(beta), epsilon - abs(errors), weights, tol, nu)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix, np.float32])
@pytest.mark.parametrize("cls", [OneClassSVM, NuSVC, NuSVR])
def test_scikit_learn_agrees_on_plain_data(cls, layout, kernel):
    X, y, _ = problem(n=90)
    X = layout(np.where(X > 1.6, X, 0) if layout is sparse.csr_matrix else X)
    y = np.digitize(y, [-0.6, 0.6]) if cls is NuSVC else y
    params = {"kernel": kernel, "nu": 0.85, "tol": 1e-6}
    ours = cls(**params).fit(X, y)
    method = "predict" if cls is NuSVR else "decision_function"
    for theirs in getattr(svm, cls.__name__)(**params).fit(X, y), to_sklearn(ours):
        ours.decision_function_shape = theirs.decision_function_shape = "ovo"
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("unit", "weight"), [(1e-8, 1), (1e8, 1), (1, 1e-8)])
def test_units_change_no_prediction(kernel, unit, weight):
    X, y, _ = problem()
    for cls in OneClassSVM, NuSVC:
        expected = cls(kernel=kernel).fit(X, y > 0).decision_function(X)
        found = cls(kernel=kernel).fit(X * unit, y > 0, weight).decision_function(X * unit)
        assert_allclose(found / found.std(), expected / expected.std(), atol=0.01)


def test_a_huge_offset_changes_only_what_it_should():
    X, y, _ = problem("ties")
    for model in OneClassSVM(gamma=GAMMA), NuSVC(kernel="linear"):
        expected = model.fit(X, y > 0).decision_function(X)
        found = model.fit(X + 1e9, y > 0).decision_function(X + 1e9)
        assert_allclose(found, expected, atol=5e-3)
    # Far from the origin, the linear machine cuts off the rows that are nearest to it.
    X, _, _ = problem()
    model = OneClassSVM(kernel="linear", nu=0.1).fit(X + 1e6)
    assert_array_equal(np.sort(model.support_), np.sort(X.sum(axis=1).argsort()[:30]))


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_an_outlier_in_the_start_leaves_no_trace(kernel):
    X, _, _ = problem()
    X = abs(X)
    values = []
    for size in 1e2, 1e15:
        X[0] = size
        values.append(OneClassSVM(kernel=kernel, gamma=GAMMA).fit(X).decision_function(X[1:]))
    assert_allclose(*values, atol=5e-3)


@pytest.mark.parametrize("size", [1e5, 1e7, 1e9])
def test_a_wild_row_on_the_boundary_does_not_set_the_threshold(size):
    # The wild row's coefficient is tiny but free, and its decision value is all rounding.
    for seed in range(10):
        X = np.random.default_rng(seed).normal(size=(40, 6))
        X[0] *= size
        model = OneClassSVM(kernel="poly", nu=0.5).fit(X)
        assert model.fit_status_ == 0
        alpha = np.zeros(len(X))
        alpha[model.support_] = model.dual_coef_[0]
        kernel = (X[1:] @ X.T / (6 * X.var())) ** 3
        slack = (kernel @ alpha + model.intercept_) / np.median(np.diag(kernel, 1))
        assert_optimal(alpha[1:], slack, np.ones(39), 5e-3, nu=20 / 39)


def test_the_machines_are_those_of_some_c_and_epsilon():
    X, y, _ = problem()
    # This margin is narrow, so it needs more than the unscaled tolerance.
    model = NuSVC(nu=0.17, gamma=GAMMA).fit(X, y > 0)
    twin = SVC(C=abs(model.dual_coef_).max(), gamma=GAMMA, tol=1e-6).fit(X, y > 0)
    assert_allclose(model.decision_function(X), twin.decision_function(X), atol=0.02)
    model = NuSVR(tol=1e-6).fit(X, y)
    epsilon = abs(y - model.predict(X))[model.support_].min()
    assert_allclose(
        model.predict(X), SVR(epsilon=epsilon, tol=1e-6).fit(X, y).predict(X), atol=1e-4
    )


def test_nu_must_suit_the_classes():
    X, y, _ = problem()
    with pytest.raises(ValueError, match="specified nu is infeasible"):
        NuSVC().fit(X, y > 2)
    balanced = NuSVC(class_weight="balanced", probability=True, random_state=0).fit(X, y > 2)
    assert balanced.predict(X)[y > 2].mean() > 0.9
    assert balanced.predict_proba(X)[y > 2, 1].mean() > 0.5
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        NuSVC(nu=0.01, kernel="linear").fit(X, y > 0)


def test_a_class_with_no_weight_is_never_predicted():
    X = np.array([[0], [1], [5], [6], [10], [11]])
    model = NuSVC().fit(X, [0, 0, 1, 1, 2, 2], [0, 0, 1, 1, 1, 1])
    assert model.predict(X[2:]).tolist() == [1, 1, 2, 2]


def test_one_class_takes_the_extremes():
    X, _, _ = problem(n=40)
    model = OneClassSVM(nu=1).fit(X)
    assert_array_equal(model.dual_coef_, 1)
    assert_allclose(model.score_samples(X).max(), model.offset_)
    assert OneClassSVM().fit(np.ones((6, 2))).predict([[1, 1], [3, 3]]).tolist() == [1, -1]


@pytest.mark.parametrize("cls", [NuSVC, NuSVR])
def test_a_linear_machine_converges_on_raw_columns(cls):
    X, y, weights = problem("weights")
    X *= [1e-1, 1, 1e4, 1e6]
    y = np.sign(y) if cls is NuSVC else y
    model = cls(nu=NU, kernel="linear", tol=1e-7).fit(X, y, weights)
    alpha = np.zeros(len(X))
    alpha[model.support_] = abs(model.dual_coef_[0])
    if cls is NuSVC:
        alpha /= (alpha[model.support_] / weights[model.support_]).max()
        slack = y * model.decision_function(X) - 1
    else:
        errors = abs(y - model.predict(X))
        slack = errors[model.support_].min() - errors
    assert_optimal(alpha, slack, weights, 1e-6)


def test_a_very_narrow_margin_is_resolved_in_few_steps():
    rng = np.random.default_rng(0)
    n_solved = 0
    for _ in range(20):
        X = rng.normal(size=(12, 1))
        signs = np.resize([-1, 1], 12)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model = NuSVC(nu=NU, gamma=GAMMA).fit(X, signs)
        assert model.n_iter_[0] < 300
        if model.fit_status_ == 0:
            alpha = np.zeros(12)
            alpha[model.support_] = abs(model.dual_coef_[0])
            c = alpha.sum() / (NU * 12)
            assert_optimal(alpha / c, signs * model.decision_function(X) - 1, np.ones(12), 2e-3)
            n_solved += c > 1e3
    assert n_solved > 0


def test_a_margin_that_is_slow_to_show_is_waited_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1200, 7))
    signs = np.sign(X[:, 0] + rng.normal(size=1200))
    model = NuSVC(nu=0.05).fit(X, signs)
    alpha = np.zeros(len(X))
    alpha[model.support_] = abs(model.dual_coef_[0])
    alpha *= 0.05 * len(X) / alpha.sum()
    assert_optimal(alpha, signs * model.decision_function(X) - 1, np.ones(len(X)), 2e-3, nu=0.05)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix])
def test_a_linear_machine_warns_just_where_the_reduced_hulls_meet(layout):
    rng = np.random.default_rng(0)
    X = np.hstack([np.eye(5)[rng.integers(5, size=300)] for _ in range(4)])
    signs = np.sign(X[:, 0] - X[:, 1] + rng.normal(size=300))
    # The hulls meet up to the largest fraction of the box whose terms can cancel.
    sums = (signs[:, None] * X).T
    least_nu = -linprog(-np.ones(300), A_eq=sums, b_eq=np.zeros(20), bounds=(0, 1)).fun / 300
    model = NuSVC(kernel="linear", nu=1.01 * least_nu).fit(layout(X), signs)
    with pytest.warns(ConvergenceWarning, match="raise nu"):
        model.set_params(nu=0.99 * least_nu).fit(layout(X), signs)
    assert model.n_iter_[0] < 5000


@pytest.mark.parametrize("kernel", ["linear", "poly"])
def test_a_sentinel_ends_in_an_answer_or_a_warning(kernel):
    X, y, weights = problem()
    X[::40, 0] = 999_999_999
    signs = np.sign(y)
    model = NuSVC(nu=NU, kernel=kernel)
    if kernel == "poly":
        with pytest.warns(ConvergenceWarning):
            model.fit(X, signs)
    else:
        model.fit(X, signs)
        alpha = np.zeros(len(X))
        alpha[model.support_] = abs(model.dual_coef_[0])
        assert_optimal(alpha / alpha.max(), signs * model.decision_function(X) - 1, weights, 2e-3)
    assert model.n_iter_[0] < 50_000


def test_a_regressor_on_one_column_with_sentinels_is_optimal():
    # Its weight is tiny beside the terms that it is the sum of, and yet is not zero.
    X, y, weights = problem(n=20)
    X = X[:, :1]
    X[:3] = 999_999_999
    y[:3] += [4, 5, 6]
    model = NuSVR(nu=NU, kernel="linear").fit(X, y)
    alpha = np.zeros(len(X))
    alpha[model.support_] = abs(model.dual_coef_[0])
    errors = abs(y - model.predict(X))
    assert_optimal(alpha, errors[model.support_].min() - errors, weights, 2e-3)
