"""Least squares against exact rational arithmetic, optimality conditions and scikit-learn."""

from fractions import Fraction

import mlrs
import numpy as np
import pytest
from mlrs.linear_model import LinearRegression, Ridge
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import PolynomialFeatures
from statsmodels.datasets import longley

from tests.support.memory import linux_only


def exact(X, y, weights=None, alpha=0, intercept=True):
    """The coefficients, any intercept last, by elimination on the normal equation in fractions."""
    A = np.column_stack([X, np.ones(len(X))] if intercept else [X])
    rational = np.vectorize(lambda value: Fraction(float(value)), otypes=[object])
    A = rational(A)
    y = rational(y)
    w = rational(np.ones(len(X)) if weights is None else weights)
    system = (A.T * w) @ np.column_stack([A, y])
    for j in range(X.shape[1]):
        system[j, j] += Fraction(alpha)
    for j in range(len(system)):
        system[j] /= system[j, j]
        for i in set(range(len(system))) - {j}:
            system[i] -= system[i, j] * system[j]
    return system[:, -1].astype(float)


def terms(model):
    return np.append(model.coef_, [model.intercept_] if model.fit_intercept else [])


def noisy(rng, n=60, d=5):
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + 3 + rng.normal(size=n)


@pytest.mark.parametrize("solver", ["auto", "qr"])
@pytest.mark.parametrize(("low", "high", "degree"), [(-9, -3, 10), (0, 20, 5), (1e5, 3e6, 2)])
@pytest.mark.parametrize("noise", [0, 1e4])
def test_ill_conditioned_polynomials_are_exact(rng, solver, low, high, degree, noise):
    X = np.vander(np.linspace(low, high, 50), degree + 1, increasing=True)[:, 1:]
    y = 1 + X.sum(axis=1) + noise * rng.normal(size=50)
    model = LinearRegression(solver=solver).fit(X, y)
    assert model.rank_ == degree
    assert_allclose(terms(model), exact(X, y), rtol=1e-13)


@pytest.mark.parametrize("gap", [1, 1e-2, 1e-3, 1e-5, 1e-9])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_accuracy_holds_as_two_columns_approach_collinearity(rng, gap, container):
    X, y = noisy(rng, n=1500, d=3)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    X += [1e6, 0, 0] if gap > 1e-5 else 0
    assert_allclose(terms(LinearRegression().fit(container(X), y)), exact(X, y), rtol=1e-9)


@pytest.mark.parametrize("seed", range(24))
def test_matches_exact_arithmetic(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(-2, 3, size=(30, 4)) * 10.0 ** rng.integers(-6, 7, size=4)
    X[20:] = X[:10]
    y = rng.integers(5, size=30)
    weights = rng.integers(3, size=30)
    alpha = [0, 0.3, 50][seed % 3]
    intercept = seed % 4 > 0
    model = Ridge(alpha, fit_intercept=intercept)
    model.fit(sparse.csr_array(X) if seed % 2 else X, y, weights)
    assert_allclose(terms(model), exact(X, y, weights, alpha, intercept), rtol=1e-10)


@pytest.mark.parametrize("scale", [1e7, 1e-7, 1e140, 1e-200])
@pytest.mark.parametrize("n", [100, 5000])
def test_rank_does_not_depend_on_units(rng, scale, n):
    X = rng.normal(size=(n, 2))
    model = LinearRegression().fit(X * [scale, 1], X.sum(axis=1))
    assert model.rank_ == 2
    assert_allclose(model.coef_, [1 / scale, 1], rtol=1e-12)
    assert model.score(X * [scale, 1], X.sum(axis=1)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("shift", "dtype"), [(7, np.float64), (1e9, np.float64), (7, np.float32), (1e7, np.float32)]
)
@pytest.mark.parametrize("n", [100, 5000])
def test_a_shifted_copy_gives_the_minimum_norm_solution(rng, shift, dtype, n):
    # In float32 the shift has to be exact, since its rounding would be data.
    a = rng.normal(size=n) if dtype == np.float64 else rng.integers(100, size=n)
    model = LinearRegression().fit(np.column_stack([a, a + shift]).astype(dtype), 2 * a)
    assert model.rank_ == 1
    assert_allclose(model.coef_, [1, 1], rtol=1e-4 if dtype == np.float32 else 1e-7)


def test_a_tiny_column_does_not_disturb_the_minimum_norm_solution(rng):
    a, b = rng.normal(size=(2, 200))
    X = np.column_stack([a, a + 7, 1e-12 * b, np.full(200, 0.1), np.zeros(200)])
    assert_allclose(LinearRegression().fit(X, 2 * a + b).coef_, [1, 1, 1e12, 0, 0], rtol=1e-9)


@pytest.mark.parametrize("shape", [(300, 12), (300, 30), (8, 12), (20, 200), (1, 3)])
@pytest.mark.parametrize("intercept", [True, False])
def test_deficient_and_wide_data_match_the_pseudo_inverse(rng, shape, intercept):
    X = np.hstack([np.eye(3)[rng.integers(3, size=shape[0])], rng.normal(size=shape)])
    X, Y = np.hstack([X, 3 * X[:, -1:]]), rng.normal(size=(len(X), 2))
    model = LinearRegression(fit_intercept=intercept).fit(X, Y)
    A, B = (M - intercept * M.mean(axis=0) for M in (X, Y))
    expected, _, rank, singular = np.linalg.lstsq(A, B, rcond=1e-10)
    assert_allclose(model.coef_, expected.T, atol=1e-10)
    assert_allclose(model.singular_, singular, atol=1e-10)
    assert model.rank_ == rank


@pytest.mark.parametrize("seed", range(60))
def test_collinear_columns_give_what_a_qr_factor_does(seed):
    rng = np.random.default_rng(seed)
    free = rng.normal(size=(900, 4))
    # One-hot, combined, constant, all but a copy, and so small that its square vanishes.
    extras = [
        np.eye(5)[rng.choice(5, 900, p=[0.01, 0.04, 0.15, 0.3, 0.5])],
        free[:, :2] @ rng.integers(1, 4, size=(2, 2)) + 7,
        np.full((900, 2), [0, 0.3]),
        [free[:, :1] + gap * rng.normal(size=(900, 1)) for gap in (1e-2, 1e-10)][seed % 2],
        1e-200 * rng.normal(size=(900, 1)) * (seed % 6 != 0),
    ]
    X = np.hstack([free, extras[0], *(part for part in extras[1:] if rng.random() < 0.4)])
    X = X * 10.0 ** rng.integers(-1, 2, size=X.shape[1]) * (1e-9 if seed % 5 == 0 else 1)
    X[:, 3] *= 1e-12 if seed % 7 == 0 else 1
    X = X.astype("f4") if seed % 4 == 1 else X
    Y = rng.normal(size=(900, 2))
    weights = rng.integers(3, size=900) if seed % 3 else None
    ours, theirs = (
        LinearRegression(fit_intercept=seed % 8 > 1, solver=solver).fit(
            sparse.csr_array(X) if seed % 9 == 0 else X, Y, weights
        )
        for solver in ("auto", "qr")
    )
    error = 1e-4 if X.dtype == "f4" else 1e-10
    scales = abs(X).max(axis=0)
    assert ours.rank_ == theirs.rank_
    assert_allclose(ours.coef_ * scales, theirs.coef_ * scales, rtol=error, atol=error)
    assert_allclose(ours.intercept_, theirs.intercept_, rtol=error, atol=error)
    assert_allclose(ours.singular_, theirs.singular_, atol=error * theirs.singular_[0])


def test_ill_conditioned_float32_is_refined(rng):
    X, y = noisy(rng, n=1500, d=3)
    X[:, 1] = X[:, 0] + 1e-5 * X[:, 1]
    X = X.astype("f4")
    y = y.astype("f4")
    assert_allclose(terms(LinearRegression().fit(X, y)), exact(X, y), rtol=1e-6)


def test_wide_rows_that_repeat_or_nearly_do(rng):
    for gap in 0, 1e-6:
        X = rng.normal(size=(20, 200))
        y = rng.normal(size=20)
        X[1] = X[0] + gap * X[1]
        expected = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean(), rcond=1e-10)[0]
        assert_allclose(LinearRegression().fit(X, y).coef_, expected, rtol=1e-6)


@pytest.mark.parametrize("solver", ["auto", "normal", "qr"])
def test_lazy_singular_values_are_those_of_the_last_fit(rng, solver, tmp_path):
    model = LinearRegression(solver=solver)
    for X in rng.normal(size=(2, 200, 40)) + 1:
        model.set_params(fit_intercept=True).fit(X, X[:, 0]).set_params(fit_intercept=False)
        mlrs.save(model, tmp_path / "model")
        for fitted in model, mlrs.load(tmp_path / "model"):
            assert_allclose(fitted.singular_, np.linalg.svd(X - X.mean(axis=0))[1])
    assert not hasattr(LinearRegression(), "singular_")
    assert not hasattr(model.set_params(positive=True).fit(X, X[:, 0]), "singular_")


def test_tol_sets_the_rank_threshold_on_scaled_columns(rng):
    X, y = noisy(rng, d=3)
    X[:, 1] = X[:, 0] + 1e-3 * X[:, 1]
    X[:, 2] *= 1e-9
    assert [LinearRegression(tol=tol).fit(X, y).rank_ for tol in (1e-6, 1e-2)] == [3, 2]


@pytest.mark.parametrize("shape", [(60, 5), (20, 200)])
@pytest.mark.parametrize("alpha", [1e-9, 2.0, [0.1, 10]])
def test_ridge_matches_scikit_learn(rng, shape, alpha):
    X = rng.normal(size=shape)
    Y = rng.normal(size=(shape[0], 2))
    weights = rng.random(shape[0])
    ours = Ridge(alpha).fit(X, Y, weights)
    theirs = linear_model.Ridge(np.squeeze(alpha)[()], solver="svd").fit(X, Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-9)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-9)


@pytest.mark.parametrize("name", ["LinearRegression", "Ridge"])
@pytest.mark.parametrize("y_shape", [(30,), (30, 1), (30, 2)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_shapes_and_dtypes_are_scikit_learns(rng, name, y_shape, dtype):
    X = rng.normal(size=(30, 3)).astype(dtype)
    y = rng.normal(size=y_shape)
    ours, theirs = (cls().fit(X, y) for cls in (globals()[name], getattr(linear_model, name)))
    for get in (lambda m: m.coef_, lambda m: m.intercept_, lambda m: m.predict(X)):
        assert (get(ours).shape, get(ours).dtype) == (get(theirs).shape, get(theirs).dtype)


@pytest.mark.parametrize("seed", range(12))
def test_positive_matches_nnls(seed):
    rng = np.random.default_rng(seed)
    X, y = noisy(rng, n=[80, 9][seed % 2], d=12)
    X += 2 * X[:, :1]
    X[:, 3] = X[:, 4]
    alpha = [0, 0.5, 0][seed % 3]
    model = Ridge(alpha, positive=True).fit(X, y)
    A = np.vstack([X - X.mean(axis=0), np.sqrt(alpha) * np.eye(12)])
    b = np.append(y - y.mean(), np.zeros(12))
    assert model.coef_.min() >= 0
    assert np.linalg.norm(A @ model.coef_ - b) == pytest.approx(optimize.nnls(A, b)[1], abs=1e-9)
    assert np.mean(model.predict(X) - y) == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_positive_reaches_the_optimum_on_polynomials_of_repeated_rows(seed):
    rng = np.random.default_rng(seed)
    distinct = np.exp(rng.normal(size=(50, 1)) + 0.2 * rng.normal(size=(50, 7)))
    X = PolynomialFeatures(3).fit_transform(distinct)[rng.integers(50, size=300), 1:]
    y = rng.normal(size=300)
    best = optimize.nnls((X - X.mean(axis=0)) / X.std(axis=0), y - y.mean(), maxiter=10**5)[1]
    for learn in LinearRegression(positive=True).fit, LinearRegression(positive=True).partial_fit:
        assert np.linalg.norm(y - learn(X, y).predict(X)) <= best * (1 + 1e-8)


@pytest.mark.parametrize(
    "model", [LinearRegression(), Ridge(0.1), Ridge(positive=True), Ridge(fit_intercept=False)]
)
def test_wide_sparse_data_meets_the_optimality_conditions(rng, model):
    X = sparse.random_array((3000, 1500), density=0.004, rng=rng)
    X = sparse.hstack([X, 1e3 * rng.normal(size=(3000, 1)) + 1e4], format="csr")
    y = rng.normal(size=3000)
    residuals = y - model.fit(X, y).predict(X)
    gradient = X.T @ residuals - getattr(model, "alpha", 0) * model.coef_
    gradient[(model.coef_ == 0) & (gradient < 0)] = 0
    assert np.max(model.n_iter_) > 10
    assert_allclose(gradient / np.sqrt(X.power(2).sum(axis=0) + 1), 0, atol=1e-5)


def test_the_normal_equation_warns_where_it_is_inaccurate(rng):
    X, y = noisy(rng)
    assert_allclose(terms(LinearRegression(solver="normal").fit(X, y)), exact(X, y), rtol=1e-11)
    X[:, 1] = X[:, 0]
    with pytest.warns(ConvergenceWarning, match="ill-conditioned"):
        singular = LinearRegression(solver="normal").fit(X, y)
    assert_allclose(singular.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-9)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_gradient_descent_converges_on_raw_columns(rng, container):
    X, y = noisy(rng)
    X = X * [1e4, 1, 1e-3, 1, 1] + [0, 1e5, 0, 0, 0]
    model = LinearRegression(solver="gd").fit(container(X), y)
    assert_allclose(terms(model), exact(X, y), rtol=1e-7)
    assert np.diff(model.loss_curve_).max() < 1e-12
    assert model.loss_curve_[-1] == pytest.approx(np.mean((model.predict(X) - y) ** 2) / 2)


def test_gradient_descent_takes_the_textbook_step(rng):
    X, y = noisy(rng)
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = LinearRegression(solver="gd", learning_rate=0.1, max_iter=1).fit(X, y)
    assert_allclose(model.coef_, 0.1 * X.T @ y / len(y))
    with pytest.raises(ValueError, match=r"diverged in step \d+.*learning_rate"):
        LinearRegression(solver="gd", learning_rate=3).fit(X, y)


@pytest.mark.parametrize("density", [0.05, 0.4, 1])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [1, 11, 12, 53])
def test_every_kernel_of_the_normal_equation_agrees(rng, density, container, d):
    X, y = noisy(rng, n=700, d=d)
    X *= rng.random(X.shape) < density
    expected = np.linalg.lstsq(np.column_stack([X, np.ones(700)]), y)[0]
    assert_allclose(terms(LinearRegression(solver="normal").fit(container(X), y)), expected)


@linux_only
def test_tall_data_is_not_copied(run_script):
    peaks = run_script("""
        import numpy as np
        from tests.support.memory import peak_during
        from mlrs import PCA, GaussianNB, LinearRegression, LogisticRegression, Ridge

        X = np.random.default_rng(0).normal(size=(200_000, 100))
        y = (X[:, 0] + X[::-1, 1] > 0).astype(int)
        for model in LinearRegression(), Ridge(), LogisticRegression(), PCA(), GaussianNB():
            print(peak_during(lambda: model.fit(X, y)))
    """)
    assert max(map(float, peaks.split())) < 25  # of 153 MiB


def by_scaled_svd(X, y, alpha):
    """The ridge coefficients in float64, each times the norm of its column, and those norms."""
    centred = X.astype(float) - X.mean(0, dtype=float)
    norms = np.hypot(np.linalg.norm(centred, axis=0), np.sqrt(alpha))
    stacked = np.vstack([centred, np.sqrt(alpha) * np.eye(len(norms))]) / norms
    return np.linalg.lstsq(stacked, np.append(y - y.mean(), 0 * norms))[0], norms


@pytest.mark.parametrize("hazard", ["none", "units", "offset", "sentinels", "wild row", "twins"])
def test_many_float32_columns_get_the_float64_answer(rng, hazard):
    X = rng.normal(size=(1000, 200))
    y = X @ rng.normal(size=200) + rng.normal(size=1000)
    if hazard == "units":
        X *= 10 ** rng.uniform(-12, 12, 200)
    elif hazard == "offset":
        X += 1e5
    elif hazard == "sentinels":
        X[::17, 3] = 999_999_999
    elif hazard == "wild row":
        X[5] *= 1e6
    elif hazard == "twins":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    X = X.astype(np.float32)
    expected, norms = by_scaled_svd(X, y, 1e-3)
    atol = 1e-12 * np.linalg.norm(expected)
    assert_allclose(Ridge(1e-3).fit(X, y).coef_ * norms, expected, rtol=1e-7, atol=atol)

    continued = Ridge(1e-3).fit(X[:900], y[:900]).partial_fit(X[900:], y[900:])
    assert_allclose(continued.coef_ * norms, expected, rtol=1e-5, atol=1e5 * atol)


def test_repeated_wide_rows_are_fitted_to_their_mean_target(rng):
    X = rng.normal(size=(8, 600))[[0, 1, 2, 0, 3, 4, 1, 5, 6, 7, 0]]
    y = rng.normal(size=11)
    weights = rng.uniform(0.5, 2, 11)
    found = LinearRegression().fit(X, y, weights)
    expected = linear_model.LinearRegression().fit(X, y, weights)
    assert_allclose(terms(found), terms(expected), atol=1e-12)
    assert found.rank_ == 7
    assert_allclose(found.singular_, expected.singular_, atol=1e-10)


@pytest.mark.parametrize("smallest", [0.1, 1e-7])
def test_singular_values_of_data_too_wide_to_keep(rng, smallest):
    expected = np.geomspace(1, smallest, 20)
    left, right = (np.linalg.qr(rng.normal(size=(n, 20)))[0] for n in (20, 60_000))
    model = LinearRegression(fit_intercept=False).fit(left * expected @ right.T, left[0])
    assert_allclose(model.singular_, expected, rtol=1e-7)


def test_empty_sparse_columns_and_targets_in_parallel_change_nothing(rng):
    X = sparse.random_array((1500, 1400), density=0.03, rng=rng, format="csr")
    spread = sparse.csr_array((X.data, 50 * X.indices, X.indptr), shape=(1500, 70_000))
    y = rng.normal(size=(1500, 3))
    weights = rng.integers(3, size=1500)
    found = Ridge(tol=1e-6).fit(spread, y, weights)
    expected = Ridge().fit(X.toarray(), y, weights)
    assert found.n_iter_[0] > 5
    assert_allclose(found.coef_[:, ::50], expected.coef_, atol=1e-9)
    assert_allclose(found.intercept_, expected.intercept_, atol=1e-9)
    assert np.count_nonzero(found.coef_) == expected.coef_.size
    with mlrs.thread_limit(1):
        assert np.array_equal(Ridge(tol=1e-6).fit(spread, y, weights).coef_, found.coef_)


def test_wide_sparse_data_in_uneven_units_gets_the_same_fit(rng):
    X = sparse.random_array((3000, 1200), density=0.005, rng=rng)
    y = rng.normal(size=3000)
    uneven = X * 10 ** rng.uniform(-3, 3, 1200)
    even, found = (LinearRegression().fit(A, y).predict(A) for A in (X, uneven))
    assert_allclose(found, even, atol=1e-6)


@pytest.mark.parametrize("n", [60, 3000])
@pytest.mark.parametrize(
    ("of_x", "of_y"), [(1e-300, 1), ([1e-300, 1, 1, 1e300, 1], 1), (1e-140, 1e-200), (1, 1e200)]
)
def test_units_at_the_ends_of_the_range_change_nothing_else(rng, n, of_x, of_y):
    X, y = noisy(rng, n)
    found = LinearRegression().fit(X * of_x, y * of_y).coef_
    assert_allclose(found * of_x / of_y, LinearRegression().fit(X, y).coef_, rtol=1e-12)


@pytest.mark.parametrize("shape", [(60, 5), (300, 40), (5, 30)])
@pytest.mark.parametrize("collinear", [False, True])
def test_many_targets_are_each_fitted_as_if_alone(rng, shape, collinear):
    X = rng.normal(size=shape)
    Y = rng.normal(size=(shape[0], 700))
    X[:, 0] = X[:, 1] if collinear else X[:, 0]
    expected = np.linalg.lstsq(X - X.mean(axis=0), Y - Y.mean(axis=0), rcond=1e-10)[0].T
    for learn in LinearRegression().fit, LinearRegression().partial_fit:
        assert_allclose(learn(X, Y).coef_, expected, atol=1e-11)


@linux_only
def test_memory_is_linear_in_the_targets(run_script):
    peaks = run_script("""
        import numpy as np
        from tests.support.memory import peak_during
        from mlrs import LinearRegression, Ridge

        X, Y = np.split(np.random.default_rng(0).normal(size=(50, 20_004)), [4], axis=1)
        for learn in Ridge().fit, LinearRegression(solver="qr").fit, Ridge().partial_fit:
            print(peak_during(lambda: learn(X, Y)))
    """)
    assert max(map(float, peaks.split())) < 80  # Y is 8 MiB, and a square of targets 3,000.


def uneven_sparse(rng, n, d):
    columns = rng.integers(0, d, 8 * n)
    values = rng.random(8 * n) * 10 ** rng.uniform(0, 5, d)[columns]
    return sparse.csr_array((values, (np.arange(n).repeat(8), columns)), (n, d))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("repeats", [0, 1])
def test_sparse_data_that_stalls_conjugate_gradients_gets_the_minimum_norm_fit(
    rng, intercept, repeats
):
    X = uneven_sparse(rng, 400, 1700)
    y = rng.normal(size=400)
    X = X[np.arange(400) % (400 - repeats)]
    A = X.toarray() - intercept * X.mean(axis=0)
    expected = np.linalg.lstsq(A, y - intercept * y.mean(), rcond=1e-12)[0]
    found = LinearRegression(fit_intercept=intercept, max_iter=400).fit(X, y).coef_
    assert np.linalg.norm(found - expected) <= 1e-7 * np.linalg.norm(expected)


def zipf_counts(rng, n, d, per_row):
    """The counts of words, of which the k-th commonest has a frequency of about 1 / k."""
    words = (d ** rng.random(n * per_row)).astype(int) - 1
    return sparse.csr_array((np.ones(len(words)), (np.arange(n).repeat(per_row), words)), (n, d))


def test_dependent_sparse_columns_under_a_weak_penalty_get_the_right_coefficients(rng):
    X = sparse.hstack([zipf_counts(rng, 4000, levels, 1) for levels in (700, 400, 5)]).tocsr()
    X = sparse.hstack([X, 3 * X[:, :40] + X[:, 700:740]]).tocsr()
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=4000)
    means = X.mean(axis=0)
    values, vectors = np.linalg.eigh((X.T @ X).toarray() - 4000 * np.outer(means, means))
    values, vectors = values[values > 1e-6], vectors[:, values > 1e-6]
    for alpha in 1e-2, 1e-3, 1e-4, 1e-8:
        expected = vectors @ (vectors.T @ (X.T @ (y - y.mean())) / (values + alpha))
        found = Ridge(alpha).fit(X, y)
        assert found.n_iter_[0] > 5
        assert np.linalg.norm(found.coef_ - expected) <= 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize(("intercept", "scale"), [(True, 1), (False, 1e100), (True, 1e-100)])
def test_text_with_repeated_rows_gets_the_minimum_norm_fit_in_few_steps(rng, intercept, scale):
    X = zipf_counts(rng, 400, 3000, 80)[np.arange(420) % 400]
    y = rng.normal(size=420)
    weights = rng.integers(3, size=420)
    A = X.toarray() - intercept * np.average(X.toarray(), axis=0, weights=weights)
    z = y - intercept * np.average(y, weights=weights)
    roots = np.sqrt(weights)
    expected = np.linalg.lstsq(A * roots[:, None], z * roots, rcond=1e-10)[0]
    found = LinearRegression(fit_intercept=intercept).fit(X * scale, y, weights)
    assert 5 < found.n_iter_ < 50  # Without deflation it takes 70 or more.
    assert np.linalg.norm(found.coef_ * scale - expected) <= 1e-8 * np.linalg.norm(expected)


def test_an_outlying_target_does_not_stop_conjugate_gradients_early(rng):
    X = sparse.random_array((3000, 1200), density=0.005, rng=rng).tolil()
    y = rng.normal(size=3000)
    X[:, 0] = 0
    X[0, 0] = 1
    y[0] = 999_999_999
    expected = LinearRegression().fit(X[1:], y[1:]).predict(X[1:])
    assert_allclose(LinearRegression().fit(X, y).predict(X[1:]), expected, atol=1e-4)


# Wampler's first two problems, whose certified coefficients are exact.
@pytest.mark.parametrize("ratio", [1, Fraction(1, 10)])
def test_wamplers_polynomials(ratio):
    X = np.vander(np.arange(21), 6, increasing=True)
    certified = [ratio**power for power in range(6)]
    y = (X.astype(object) @ certified).astype(float)
    found = LinearRegression().fit(X[:, 1:], y)
    assert_allclose([found.intercept_, *found.coef_], np.array(certified, float), rtol=1e-13)


def test_longleys_data():
    X, y = (part.to_numpy() for part in (longley.load_pandas().exog, longley.load_pandas().endog))
    model = LinearRegression().fit(X, y)
    # NIST certifies these for the intercept and the first coefficient.
    assert_allclose(terms(model)[[-1, 0]], [-3482258.63459582, 15.0618722713733], rtol=1e-13)
    assert_allclose(terms(model), exact(X, y), rtol=1e-14)
