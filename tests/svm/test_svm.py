"""Kernel machines against their optimality conditions, a textbook solver, and libsvm."""

from itertools import combinations

import mlrs
import numpy as np
import pytest
from mlrs.svm import SVC, SVR
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import datasets
from sklearn import svm as libsvm
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss

from tests.support.format_1 import as_format_1
from tests.support.memory import linux_only
from tests.support.registry import assert_same

KERNELS = {
    "linear": lambda A, B, gamma: A @ B.T,
    "poly": lambda A, B, gamma: (gamma * A @ B.T + 0.5) ** 3,
    "rbf": lambda A, B, gamma: np.exp(-gamma * cdist(A, B, "sqeuclidean")),
    "sigmoid": lambda A, B, gamma: np.tanh(gamma * A @ B.T + 0.5),
}


def noisy(rng, n, d, classes=2, density=1.0):
    """Rows on a grid, a tenth of them repeated with labels that may conflict."""
    X = np.round(rng.normal(size=(n, d)), 1) * (rng.random((n, d)) < density)
    X[: n // 10] = X[n - n // 10 :]
    signal = X @ rng.normal(size=d) / np.sqrt(d * density) + 0.5 * rng.normal(size=n)
    return X, signal.argsort().argsort() * classes // n, signal


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def dual_coefficients(model, n):
    """The signed dual variable of every training row, for a model of one machine."""
    beta = np.zeros(n)
    beta[model.support_] = dense(model.dual_coef_)[0]
    return beta


def assert_optimal(model, K, y, C, epsilon=0.0, tol=1e-3):
    """Checks the box, the sum and the KKT conditions from a kernel that the test computed."""
    beta = dual_coefficients(model, len(y))
    low, high = (-C, C) if isinstance(model, SVR) else (C * np.minimum(y, 0), C * np.maximum(y, 0))
    assert np.all((low <= beta) & (beta <= high))
    assert abs(beta.sum()) < 1e-9 * max(1, np.abs(beta).max())
    error = y - K @ beta - model.intercept_
    assert np.all((error - np.where(beta < 0, -epsilon, epsilon))[beta < high] < 1.1 * tol)
    assert np.all((error + np.where(beta > 0, -epsilon, epsilon))[beta > low] > -1.1 * tol)


def objective(model, K, y, epsilon=0.0):
    beta = dual_coefficients(model, len(y))
    return beta @ K @ beta / 2 - y @ beta + epsilon * np.abs(beta).sum()


def textbook_smo(K, y, C):
    """Platt's step on every pair in turn, until none moves."""
    alpha = np.zeros(len(y))
    moved = True
    while moved:
        moved = False
        for i, j in combinations(range(len(y)), 2):
            E = K[[i, j]] @ (alpha * y) - y[[i, j]]
            eta = max(K[i, i] + K[j, j] - 2 * K[i, j], 1e-12)
            if y[i] == y[j]:
                low = max(0, alpha[i] + alpha[j] - C)
                high = min(C, alpha[i] + alpha[j])
            else:
                low = max(0, alpha[j] - alpha[i])
                high = min(C, C + alpha[j] - alpha[i])
            step = min(max(alpha[j] + y[j] * (E[0] - E[1]) / eta, low), high) - alpha[j]
            alpha[j] += step
            alpha[i] -= y[i] * y[j] * step
            moved |= abs(step) > 1e-7
    return alpha * y


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("seed", range(4))
def test_matches_textbook_smo(kernel, seed):
    X, labels, _ = noisy(np.random.default_rng(seed), 20, 3)
    y = 2.0 * labels - 1
    K = KERNELS[kernel](X, X, 0.3)
    model = SVC(kernel=kernel, gamma=0.3, coef0=0.5, tol=1e-8).fit(X, y)
    beta = textbook_smo(K, y, 1.0)
    assert objective(model, K, y) == pytest.approx(beta @ K @ beta / 2 - y @ beta, rel=1e-7)


# Shapes that reach one working set, many, the cache, skipped zeros and the inverted index.
SHAPES = [(60, 3, 1.0), (1200, 4, 1.0), (700, 120, 1.0), (700, 60, 0.1), (500, 900, 0.01)]


@pytest.mark.parametrize("container", [np.float64, np.float32, sparse.csr_array])
@pytest.mark.parametrize(("n", "d", "density"), SHAPES)
@pytest.mark.parametrize("kernel", KERNELS)
def test_optimal_and_as_good_as_libsvm(rng, kernel, n, d, density, container):
    X, labels, signal = noisy(rng, n, d, density=density)
    X = X.astype(np.float32).astype(float)
    weights = rng.choice([0.5, 1, 2], n)
    gamma = 0.5 / (d * density)
    K = KERNELS[kernel](X, X, gamma)
    params = {"kernel": kernel, "gamma": gamma, "coef0": 0.5}
    for name, y, epsilon in ("SVC", 2.0 * labels - 1, 0.0), ("SVR", signal, 0.1):
        model = getattr(mlrs, name)(**params).fit(container(X), y, sample_weight=weights)
        assert_optimal(model, K, y, weights, epsilon)
        values = (model.decision_function if name == "SVC" else model.predict)(container(X))
        assert_same([values], [K @ dual_coefficients(model, n) + model.intercept_], tolerance=1e-4)
        if kernel != "sigmoid" and container is np.float64:  # the sigmoid's dual is not convex
            theirs = getattr(libsvm, name)(kernel="precomputed").fit(K, y, sample_weight=weights)
            expected = objective(theirs, K, y, epsilon)
            assert objective(model, K, y, epsilon) == pytest.approx(expected, rel=2e-5)


def test_maximum_margin_known_by_hand():
    """The nearest points of the two hulls are (1, 1) and (3, 3)."""
    X = [[1, 1], [0, 1], [1, -2], [3, 3], [5, 2], [3, 6]]
    model = SVC(kernel="linear", C=np.inf, tol=1e-9).fit(X, [0, 0, 0, 1, 1, 1])
    assert model.support_.tolist() == [0, 3]
    assert_same(
        [model.coef_, model.intercept_, model.dual_coef_],
        [[[0.5, 0.5]], [-2], [[-0.25, 0.25]]],
        1e-9,
    )


def test_intercept_is_the_midpoint_when_no_vector_is_free():
    model = SVC(kernel="linear", C=0.01).fit([[0], [3]], [0, 1])
    assert model.decision_function([[1.5]]) == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_multiclass_layout_is_libsvms(rng, kernel, container):
    X = container(rng.normal(size=(200, 5)))
    y = rng.integers(4, size=200)
    params = {"kernel": kernel, "tol": 1e-7, "class_weight": "balanced"}
    ours = SVC(**params).fit(X, y)
    theirs = libsvm.SVC(**params).fit(X, y)
    names = [
        "support_",
        "n_support_",
        "support_vectors_",
        "dual_coef_",
        "intercept_",
        "class_weight_",
    ]
    for name in names + ["coef_"] * (kernel == "linear"):
        assert type(getattr(ours, name)) is type(getattr(theirs, name))
        assert_same([dense(getattr(ours, name))], [dense(getattr(theirs, name))], 2e-3)
    for shape, break_ties in ("ovo", False), ("ovr", False), ("ovr", True):
        for model in ours, theirs:
            model.set_params(decision_function_shape=shape, break_ties=break_ties)
        assert_same(
            [ours.decision_function(X), ours.predict(X)],
            [theirs.decision_function(X), theirs.predict(X)],
            1e-4,
        )


def test_precomputed_and_callable_kernels(rng):
    X, y, _ = noisy(rng, 400, 4, classes=3)
    queries = rng.normal(size=(50, 4))
    params = {"tol": 1e-9, "decision_function_shape": "ovo"}

    def kernel(A, B):
        return KERNELS["rbf"](A, B, 0.5)

    expected = SVC(gamma=0.5, **params).fit(X, y).decision_function(queries)
    table = SVC(kernel="precomputed", **params).fit(kernel(X, X), y)
    called = SVC(kernel=kernel, **params).fit(X, y)
    assert_same(
        [table.decision_function(kernel(queries, X)), called.decision_function(queries)],
        [expected] * 2,
        1e-7,
    )
    with pytest.raises(ValueError, match="square matrix"):
        SVC(kernel="precomputed").fit(X, y)


def test_a_callable_kernel_takes_any_objects():
    def shared_letters(A, B):
        return [[len(set(a) & set(b)) for b in B] for a in A]

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "wyz"], [0, 0, 1, 1])
    assert model.predict(["ab", "yz"]).tolist() == [0, 1]


def test_a_cache_of_float32_changes_no_bit(rng):
    X, y, _ = noisy(rng, 1501, 100)
    X = X.astype(np.float32)
    X[7] *= 50  # Too far out for dot products.
    small, large = (SVC(cache_size=size, shrinking=False).fit(X, y) for size in (2.5, 200))
    assert_same([small.dual_coef_], [large.dual_coef_])


def test_cache_and_shrinking_change_only_the_time(rng):
    X, labels, _ = noisy(rng, 1500, 100)
    y = 2.0 * labels - 1
    K = KERNELS["rbf"](X, X, 0.01)
    for params in {"cache_size": 0.01}, {"cache_size": 4.5}, {"shrinking": False}:
        assert_optimal(SVC(gamma=0.01, C=10, **params).fit(X, y), K, y, 10)


def test_pairs_that_share_a_small_cache_give_the_same_bits(rng):
    X, y, _ = noisy(rng, 1800, 100, classes=3)
    with mlrs.thread_limit(1):
        alone = SVC(cache_size=3.5).fit(X, y)
    assert_same([SVC(cache_size=3.5).fit(X, y).dual_coef_], [alone.dual_coef_])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("rows", [1, 3, 4, 5, 68])
def test_a_few_rows_have_the_bits_that_they_have_among_many(rng, dtype, rows):
    X = rng.normal(size=(900, 40)).astype(dtype)
    model = SVC(decision_function_shape="ovo").fit(X, rng.integers(4, size=900))
    assert_same([model.decision_function(X[:rows])], [model.decision_function(X)[:rows]])


def test_probabilities_are_calibrated():
    X, y = datasets.make_blobs(4000, centers=[[0, 0], [2, 0], [0, 2]], random_state=0)
    model = SVC(probability=True, random_state=0).fit(X[:1000], y[:1000])
    found = model.predict_proba(X[1000:])
    truth = np.exp(-cdist(X[1000:], [[0, 0], [2, 0], [0, 2]], "sqeuclidean") / 2)
    truth /= truth.sum(axis=1, keepdims=True)
    assert found.sum(axis=1) == pytest.approx(1)
    assert log_loss(y[1000:], found) < 1.1 * log_loss(y[1000:], truth)
    assert_same([np.exp(model.predict_log_proba(X[1000:]))], [found], 1e-12)


def test_two_class_probabilities_are_the_sigmoid(rng):
    X, y, _ = noisy(rng, 100, 3)
    model = SVC(probability=True, random_state=0).fit(X, y)
    first = 1 / (1 + np.exp(-model.probA_ * model.decision_function(X) + model.probB_))
    assert_same([model.predict_proba(X)[:, 0]], [first], 1e-7)
    assert not hasattr(SVC(), "predict_proba")


@pytest.mark.parametrize("probability", [False, True])
def test_a_class_of_no_weight_keeps_its_index(probability):
    X = [[0], [1], [5], [6], [10], [11]]
    y = [0, 0, 1, 1, 2, 2]
    for weights in {"sample_weight": [0, 0, 1, 1, 1, 1]}, {}:
        model = SVC(probability=probability, class_weight=None if weights else {0: 0}).fit(
            X, y, **weights
        )
        assert model.predict([[0], [5], [11]]).tolist() == [1, 1, 2]
        assert not probability or model.predict_proba(X)[:, 0].max() < 1e-5


def test_support_indexes_the_callers_rows():
    X = [[-9], [-8], [-1], [1], [8]]
    weights = [0, 0, 1, 1, 1]
    assert SVC(kernel="linear").fit(X, [0, 0, 0, 1, 1], weights).support_.tolist() == [2, 3]
    assert SVR(kernel="linear").fit(X, [0, 0, 0, 1, 4.5], weights).support_.min() >= 2


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_huge_polynomial_kernel_is_solved(dtype):
    X = np.array([[0, 30001], [1, 30001]], dtype)
    assert SVC(kernel="poly", degree=2, gamma=1).fit(X, [0, 1]).predict(X).tolist() == [0, 1]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e5), (np.float64, 1e9)])
def test_an_offset_changes_nothing(rng, kernel, dtype, offset):
    X, y, _ = noisy(rng, 400, 5)
    X = np.round(4 * X) / 4
    moved = (X + offset).astype(dtype)
    values = [SVC(kernel=kernel, tol=1e-6).fit(Z, y).decision_function(Z) for Z in (X, moved)]
    assert_same(values[:1], values[1:], 1e-4)


@pytest.mark.parametrize("container", [np.float32, np.float64, sparse.csr_array])
@pytest.mark.parametrize("n_distant", [3, 150])
def test_the_rbf_kernel_is_accurate_within_distant_clusters(rng, container, n_distant):
    X, labels, _ = noisy(rng, 300, 20, density=0.2)
    X = np.round(4 * X) / 4
    y = 2.0 * labels - 1
    X[1 : 1 + n_distant, 0] += 2.0**21
    model = SVC(gamma=0.3, C=5).fit(container(X), y)
    K = KERNELS["rbf"](X, X, 0.3)
    assert_optimal(model, K, y, 5)
    assert_same(
        [model.decision_function(container(X))],
        [K @ dual_coefficients(model, 300) + model.intercept_],
        1e-4,
    )


@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 0), (1, 1e9)])
def test_regression_follows_the_units_of_y(rng, scale, offset):
    X, _, y = noisy(rng, 200, 3)
    moved = SVR(C=scale, epsilon=0.1 * scale).fit(X, y * scale + offset).predict(X)
    assert_same([(moved - offset) / scale], [SVR().fit(X, y).predict(X)], 1e-2)


def test_regression_with_no_support_vectors():
    model = SVR(epsilon=5).fit([[0], [1]], [2, 4])
    assert (len(model.support_), model.predict([[7]])) == (0, 3)


def test_running_out_of_steps_warns(rng):
    X, y, _ = noisy(rng, 100, 3)
    with pytest.warns(ConvergenceWarning, match="terminated early"):
        model = SVC(max_iter=5).fit(X, y)
    assert (model.fit_status_, model.n_iter_.tolist()) == (1, [5])


def test_an_altered_model_is_refused(rng):
    X, y, _ = noisy(rng, 50, 3)
    model = SVC().fit(X, y)
    model.n_support_ = model.n_support_ + 1
    with pytest.raises(ValueError, match="n_support_"):
        model.predict(X)


@linux_only
def test_memory_stays_near_the_cache_size(run_script):
    peak = run_script("""
        import numpy as np, mlrs
        from tests.support.memory import peak_during
        rng = np.random.default_rng(0)
        y = rng.integers(2, size=200_000)
        X = rng.standard_normal((len(y), 100), np.float32)
        X += y[:, None].astype(np.float32)
        model = mlrs.SVC(cache_size=20)
        print(peak_during(lambda: model.fit(X, y)))
    """)
    assert float(peak) < 20 + 30  # X is 76 MiB


def test_too_many_classes_are_refused_at_once():
    n = 1_000_000
    with pytest.raises(MemoryError, match=r"GiB.*LinearSVC"):
        SVC().fit(np.arange(n, dtype=float)[:, None], np.arange(n))


def test_a_cache_size_of_a_narrow_type():
    assert SVC(cache_size=np.int16(200)).fit([[0], [1]], [0, 1]).predict([[1]]).tolist() == [1]


def test_targets_that_differ_only_by_rounding(rng):
    X = rng.normal(size=(200, 3))
    y = rng.choice([0.3, 0.1 + 0.2], 200)
    model = SVR(kernel="linear", epsilon=0, max_iter=1000).fit(X, y)
    assert model.fit_status_ == 0
    assert model.predict(X) == pytest.approx(y, abs=1e-14)


@pytest.mark.parametrize("container", [np.float32, np.float64, sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize(("density", "offset"), [(0.1, 0), (1, 1e6)])
@pytest.mark.parametrize(("cls", "classes"), [(SVC, 2), (SVC, 4), (SVR, 4)])
def test_format_1_gets_the_coefficients_that_its_dual_gives(
    rng, cls, classes, density, offset, container
):
    X, y, _ = noisy(rng, 80, 10, classes, density)
    X = container(X + offset)
    model = cls(kernel="linear").fit(X, y)
    coef = model.coef_
    predictions = model.predict(X)
    model = as_format_1(model, _kernel=tuple(model._kernel.values()), _callable_on=None)
    assert type(model.coef_) is type(coef)
    assert_same([dense(model.coef_), model.predict(X)], [dense(coef), predictions], 1e-6)


@pytest.mark.parametrize("kernel", ["poly", "rbf", "sigmoid"])
def test_a_few_long_rows_are_predicted_as_they_are_among_many(kernel):
    X, y, _ = noisy(np.random.default_rng(0), 130, 300, classes=3)
    model = SVC(kernel=kernel, coef0=0.5, decision_function_shape="ovo").fit(X, y)
    X[1] *= 1e6
    expected = model.decision_function(X)
    for n_rows in (1, 3):
        found = model.decision_function(X[:n_rows])
        np.testing.assert_allclose(found, expected[:n_rows], rtol=1e-9, atol=1e-11)


def test_a_huge_c_on_separable_rows_gives_the_hard_margin():
    """SMO alone finds the hard margin. Under a finite C, the method of multipliers takes over."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 30))
    y = np.sign(X @ rng.normal(size=30))
    hard = SVC(kernel="linear", C=np.inf, tol=1e-6).fit(X, y)
    huge = SVC(kernel="linear", C=1e12, tol=1e-6).fit(X, y)
    assert huge.n_iter_ < hard.n_iter_
    np.testing.assert_allclose(huge.coef_, hard.coef_, atol=1e-3)
