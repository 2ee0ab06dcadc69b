"""Least squares and PCA on hostile tables, judged by the objective against a plain SVD."""

import numpy as np
import pytest
from mlrs import PCA, LinearRegression, Ridge
from numpy.testing import assert_allclose
from scipy import linalg, optimize, sparse
from sklearn.base import clone

from tests.support import hostile

SHAPES = {
    "small": {"n_rows": (3, 60), "n_cols": (1, 12)},
    "tall": {"n_rows": (600, 1500), "n_cols": (4, 24)},
    "wide": {"n_rows": (4, 40), "n_cols": (40, 150)},
}


def centred(table):
    """The weighted, centred X and y of the rows that have weight, and their means."""
    rows = np.c_[table.X, table.y][table.kept]
    weights = table.row_weights[table.kept]
    origin = np.median(rows, axis=0)
    offset = np.average(rows - origin, axis=0, weights=weights)
    rows = (rows - origin - offset) * np.sqrt(weights)[:, None]
    return rows[:, :-1], rows[:, -1], origin + offset


def by_svd(table, model):
    """The coefficients and intercept that an SVD of the scaled columns gives, or SciPy's NNLS."""
    A, b, means = centred(table)
    if not model.fit_intercept:
        total = np.sqrt(table.row_weights.sum())
        A = np.r_[A, [total * means[:-1]]]
        b = np.r_[b, total * means[-1]]
        means = 0 * means
    if alpha := getattr(model, "alpha", 0):
        A, b = np.r_[A, np.sqrt(alpha) * np.eye(A.shape[1])], np.r_[b, np.zeros(A.shape[1])]
    scales = np.linalg.norm(A, axis=0)
    scales[scales == 0] = 1
    scaled = (optimize.nnls if model.positive else np.linalg.lstsq)(A / scales, b)[0]
    return scaled / scales, means[-1] - means[:-1] @ (scaled / scales)


def root_objective(table, model, coef, intercept):
    """The root of the objective, and the rounding that it has from terms of x·β that cancel."""
    X = table.X[table.kept]
    y = table.y[table.kept]
    roots = np.sqrt(table.row_weights[table.kept])
    penalty = getattr(model, "alpha", 0) * coef @ coef
    rounding = np.finfo(float).eps * np.linalg.norm(roots * (abs(X) @ abs(coef)))
    return np.sqrt(np.sum((roots * (y - X @ coef - intercept)) ** 2) + penalty), rounding


def assert_no_worse_than_an_svd(table, model):
    found, own_rounding = root_objective(table, model, model.coef_, model.intercept_)
    best, rounding = root_objective(table, model, *by_svd(table, model))
    size = np.linalg.norm(table.y * np.sqrt(table.row_weights))
    # Each is measured with rounding, which is no excuse beyond what an offset of 1e9 brings.
    slack = 1e-7 * size + min(own_rounding, 1e-5 * size) + min(rounding, 0.1 * size)
    assert found <= best + slack, table.traits


def in_batches(model, table, seed):
    """The model of a `fit` or a `partial_fit` to some rows, and of further batches."""
    n_batches = [1, 2, 5, 17][seed % 4]
    batches = np.array_split(np.flatnonzero(table.kept), min(n_batches, table.kept.sum()))
    for number, rows in enumerate(batches):
        extra = [] if isinstance(model, PCA) else [table.y[rows], table.row_weights[rows]]
        learn = model.fit if number == 0 and seed % 3 == 0 else model.partial_fit
        learn(table.X[rows], *extra)
    return model


MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(positive=True),
    Ridge(),
    Ridge(1e-8),
]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_no_fit_is_worse_than_an_svd(shape, model):
    for seed in range(24):
        table = hostile.draw(seed, **SHAPES[shape])
        X = sparse.csr_array(table.X) if seed % 5 == 0 else table.X
        assert_no_worse_than_an_svd(table, clone(model).fit(X, table.y, table.weights))
        assert_no_worse_than_an_svd(table, in_batches(clone(model), table, seed))


@pytest.mark.parametrize("alpha", [1e-8, 1])
def test_ridge_ignores_the_rounding_between_huge_duplicate_columns(alpha):
    """A row of sentinels separates them by 1e-12, which is cheap to use and cannot be evaluated."""
    table = hostile.draw(606, **SHAPES["tall"])
    assert table.traits == ("units", "duplicated_columns", "sentinels")
    assert_no_worse_than_an_svd(table, Ridge(alpha).fit(table.X, table.y))


@pytest.mark.parametrize("sentinel", [1e11 - 1, 1e12 - 1, 1e13 - 1])
@pytest.mark.parametrize("shape", [(14, 67), (39, 11)], ids=["wide", "tall"])
def test_a_row_of_sentinels_hides_no_direction_from_ridge(shape, sentinel):
    """The other rows have singular values near the penalty, and tiny beside that row."""
    n_rows, n_cols = shape
    for seed in range(8):
        rng = np.random.default_rng(seed)
        left, _, right = np.linalg.svd(rng.normal(size=shape), full_matrices=False)
        X = left * np.logspace(2, -2 - seed, min(shape)) @ right
        y = rng.normal(size=n_rows)

        # The sentinels force the coefficients to sum to zero, and then their row fits exactly.
        summing_to_zero = linalg.null_space(np.ones((1, n_cols)))
        A = (X[1:] - X[1:].mean(axis=0)) @ summing_to_zero
        b = y[1:] - y[1:].mean()
        beta = np.linalg.solve(A.T @ A + np.eye(n_cols - 1), A.T @ b)
        least = np.sum((b - A @ beta) ** 2) + beta @ beta

        X[0] = sentinel
        batched = Ridge().partial_fit(X[:4], y[:4]).partial_fit(X[4:], y[4:])
        rounding = np.finfo(float).eps * sentinel
        # Without the rows, a direction under the resolution of all the columns is left out.
        resolution = 4 * max(shape) ** 0.5 * rounding * n_cols**0.5
        for model, slack in (Ridge().fit(X, y), 4 * rounding), (batched, resolution / 2):
            residuals = y - X.astype(np.longdouble) @ model.coef_ - model.intercept_
            objective = residuals @ residuals + model.coef_ @ model.coef_
            assert objective <= least * (1 + 1e-6 + slack**2)


@pytest.mark.parametrize("shape", SHAPES)
def test_copies_share_a_coefficient_whatever_the_units_of_the_rest(shape):
    for seed in range(16):
        table = hostile.draw(seed, among=("units", "one_hot", "duplicated_rows"), **SHAPES[shape])
        multiples = 2.0 ** np.array([0, 0, 1, -50, 3 * seed])
        X = np.c_[table.X[:, 1:], table.X[:, :1] * multiples]
        table = hostile.replace(table, X=X)
        for model in (
            LinearRegression().fit(X, table.y),
            in_batches(LinearRegression(), table, seed),
        ):
            of_copies = model.coef_[-5:]
            expected = multiples * (of_copies @ multiples) / (multiples @ multiples)
            assert_allclose(of_copies, expected, rtol=1e-6, atol=1e-9 * np.linalg.norm(model.coef_))


@pytest.mark.parametrize("seed", range(6))
def test_repeated_rows_leave_no_spurious_direction_in_any_batches(seed):
    table = hostile.make(seed, ["duplicated_rows"], n_rows=240, n_cols=100)
    A, b, _ = centred(table)
    expected, _, rank, _ = np.linalg.lstsq(A, b, rcond=1e-10)
    model = in_batches(LinearRegression(), table, seed)
    assert model.rank_ == rank
    assert_allclose(model.coef_, expected, atol=1e-10)
    assert np.count_nonzero(in_batches(PCA(), table, seed).singular_values_) == rank


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(1e-3)], ids=repr)
@pytest.mark.parametrize("shape", SHAPES)
def test_the_same_values_predict_alike_in_either_dtype(shape, model):
    among = "offsets", "one_hot", "duplicated_columns", "duplicated_rows", "sentinels"
    for seed in range(15):
        table = hostile.draw(seed, among=among, **SHAPES[shape])
        X = table.X.astype("f4")
        in_float32, in_float64 = (
            clone(model).fit(A, table.y).predict(A) for A in (X, X.astype("f8"))
        )
        assert np.linalg.norm(in_float32 - in_float64) <= 2e-5 * np.linalg.norm(in_float64), (
            table.traits
        )


@pytest.mark.parametrize("offset", [1e7, -16_000_000])
def test_large_integers_in_float32_are_not_taken_for_rounding(offset):
    steps = np.arange(48)
    X = np.c_[offset + steps, steps].astype("f4")
    model = LinearRegression().fit(X, 1.4 * steps)
    assert_allclose(model.coef_, [0.7, 0.7])
    assert_allclose(model.predict(X), 1.4 * steps, atol=1e-5)
    pca = PCA(1).fit(X)
    assert_allclose(pca.explained_variance_, [2 * steps.var(ddof=1)], rtol=1e-6)
    assert_allclose(pca.transform(X)[:, 0], np.sqrt(2) * (steps - steps.mean()), atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_pca_reconstruction_error_is_no_worse_than_an_svd(shape):
    among = [name for name in hostile.TRAITS if name != "zero_weights"]
    for seed in range(21):
        table = hostile.draw(seed, among=among, **SHAPES[shape])
        A, _, means = centred(table)
        values = np.linalg.svd(A, compute_uv=False)
        k = 1 + seed % min(3, len(values))
        # What cannot be told from the rounding of the values themselves is not variance.
        rounding = 1e-15 * np.sqrt(len(A)) * np.linalg.norm(means[:-1]) + 1e-12 * values[0]
        for model in PCA(k).fit(table.X), in_batches(PCA(), table, seed):
            axes = model.components_[:k]
            left = np.linalg.norm(A - A @ axes.T @ axes)
            assert left <= (1 + 1e-8) * np.linalg.norm(values[k:]) + rounding, table.traits
            assert_allclose(model.singular_values_[:k], values[:k], rtol=1e-8, atol=rounding)


@pytest.mark.parametrize("shape", [(200, 12), (10, 40)])
@pytest.mark.parametrize("seed", range(6))
def test_a_column_in_huge_units_does_not_hide_the_variance_of_the_rest(seed, shape):
    table = hostile.make(seed, ["units"], *shape)
    X = np.c_[table.X, table.X[:, :3]]
    rank = min(shape[0] - 1, shape[1])
    model = PCA(rank, whiten=True).fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(rank), atol=1e-12)
    assert_allclose(np.cov(model.transform(X).T), np.eye(rank), atol=1e-9)


def documents(rng):
    """Rows like those of short texts, too many and too wide for a direct method to go first."""
    frequencies = 1 / np.arange(10, 6010)
    words = rng.choice(6000, size=(300, 12), p=frequencies / frequencies.sum())
    X = np.zeros((300, 6000))
    np.put_along_axis(X, words, rng.uniform(0.1, 0.5, words.shape), axis=1)
    return X, rng.normal(size=300)


def assert_sparse_fit_is_the_dense_one(model, X, y):
    used = X.any(axis=0)
    expected = clone(model).fit(X[:, used], y).coef_
    found = model.fit(sparse.csr_array(X), y).coef_[used]
    assert np.linalg.norm(found - expected) <= 1e-3 * np.linalg.norm(expected)


@pytest.mark.parametrize("alpha", [1e-3, 1e-5, 1e-7, 1e-10])
def test_a_weak_penalty_still_decides_among_the_exact_fits_of_sparse_rows(alpha, rng):
    assert_sparse_fit_is_the_dense_one(Ridge(alpha), *documents(rng))


@pytest.mark.parametrize("alpha", [0.01, 1])
@pytest.mark.parametrize("size", [1e6, 1e9])
def test_a_wild_sparse_row_does_not_hide_its_columns(size, alpha, rng):
    X, y = documents(rng)
    X[5] *= size
    assert_sparse_fit_is_the_dense_one(Ridge(alpha), X, y)


@pytest.mark.parametrize("size", [1e8, 1e10])
def test_sparse_ridge_finds_the_difference_of_two_large_columns(size, rng):
    X, y = documents(rng)
    start = size * rng.random(len(y))
    assert_sparse_fit_is_the_dense_one(Ridge(), np.c_[X, start, start + y], y)


def test_conjugate_gradients_that_are_on_course_may_use_all_their_steps(rng):
    X, y = documents(rng)
    X = sparse.csr_array(X)
    n_steps = LinearRegression().fit(X, y).n_iter_
    assert LinearRegression(max_iter=3 * n_steps).fit(X, y).n_iter_ == n_steps > 1


@pytest.mark.parametrize("scale", [1e-30, 1e-130])
def test_sparse_columns_that_the_penalty_dwarfs_keep_their_tiny_coefficients(scale, rng):
    X = sparse.random(3000, 3000, 0.002, format="csr", random_state=0)
    y = rng.normal(size=3000)
    assert_allclose(Ridge().fit(scale * X, y).coef_ / scale, X.T @ (y - y.mean()), atol=1e-10)
