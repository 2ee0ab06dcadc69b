"""PCA by every method, against a plain SVD."""

import numpy as np
import pytest
from mlrs.decomposition import PCA
from numpy.testing import assert_allclose
from scipy import sparse, stats
from sklearn import decomposition


def pca_by_svd(X, k):
    X = X.astype(float)
    _, values, vectors = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    vectors *= np.sign(vectors[np.arange(len(vectors)), abs(vectors).argmax(axis=1)])[:, None]
    return values[:k] ** 2 / (len(X) - 1), vectors[:k]


def rotated(rng, n, scales):
    rotation = np.linalg.qr(rng.normal(size=(len(scales), len(scales))))[0]
    return rng.normal(size=(n, len(scales))) * scales @ rotation


@pytest.mark.parametrize(
    ("n", "d", "k"), [(50, 7, 7), (7, 50, 6), (700, 400, 5), (400, 700, 5), (1700, 1690, 2)]
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_every_method_matches_the_svd(rng, n, d, k, container):
    X = (rng.random((n, d)) < 20 / d) * rng.normal(size=(n, d)) * np.arange(1, d + 1) ** -0.3
    X[:, 0] = X[:, 0] / 10 + 1e4
    model = PCA(k).fit(container(X))
    (variances, vectors) = pca_by_svd(X, k)
    assert_allclose(model.explained_variance_, variances, rtol=1e-9)
    assert_allclose(model.explained_variance_ratio_, variances / X.var(axis=0, ddof=1).sum())
    assert_allclose(model.components_, vectors, atol=1e-6)
    assert_allclose(model.transform(container(X)), (X - X.mean(axis=0)) @ vectors.T, atol=1e-5)


@pytest.mark.parametrize("shape", [(60, 6), (6, 60), (6, 6)])
@pytest.mark.parametrize("n_components", [None, 0, 3, 0.8])
@pytest.mark.parametrize("solver", ["auto", "full"])
def test_matches_scikit_learn(rng, shape, n_components, solver):
    X = rng.normal(size=shape) * np.arange(1, shape[1] + 1) + 5
    ours = PCA(n_components, svd_solver=solver).fit(X)
    theirs = decomposition.PCA(n_components, svd_solver="full").fit(X)
    for name in (
        "n_components",
        "mean",
        "singular_values",
        "explained_variance_ratio",
        "noise_variance",
    ):
        assert_allclose(getattr(ours, f"{name}_"), getattr(theirs, f"{name}_"), atol=1e-9)
    assert_allclose(ours.components_[:5], theirs.components_[:5], atol=1e-9)
    assert_allclose(ours.components_ @ ours.components_.T, np.eye(ours.n_components_), atol=1e-12)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-8)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-9)


@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e9), (np.float32, 1e5)])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("solver", ["auto", "full", "covariance_eigh", "randomized", "arpack"])
def test_an_offset_does_not_change_the_variances(rng, dtype, offset, container, solver):
    X = (rng.normal(size=(200, 2)) * [3, 1] + offset).astype(dtype)
    model = PCA(svd_solver=solver).fit(container(X))
    assert model.explained_variance_.dtype == model.transform(X).dtype == dtype
    assert_allclose(model.explained_variance_, pca_by_svd(X, 2)[0], rtol=1e-5)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), model.explained_variance_, rtol=1e-5)


@pytest.mark.parametrize("scales", [[1, 1e-3, 1e-9], [1e8, 1, 1e-2], [1, 1e-2, 1e-4]])
@pytest.mark.parametrize("wide", [False, True])
def test_whitening_gives_unit_spread_to_small_directions(rng, scales, wide):
    X = rotated(rng, 40, [*scales, *[0] * 60]) if wide else rotated(rng, 2000, scales)
    model = PCA(3, whiten=True).fit(X)
    assert_allclose(np.cov(model.transform(X).T), np.eye(3), atol=1e-4)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-13 * scales[0])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_direction_of_rounding_is_zeroed_with_a_warning(rng, dtype):
    X = rotated(rng, 200, [1, 1e-3, 0])
    X = X if dtype == np.float64 else (X[:, [0, 1, 1]] * [1, 1, 2]).astype(dtype)
    with pytest.warns(UserWarning, match="1 of the 3 components have no variance"):
        white = PCA(whiten=True).fit_transform(X)
    assert_allclose(white.std(axis=0, ddof=1), [1, 1, 0], atol=1e-3)


@pytest.mark.parametrize("rank", [0, 1, 5, 29])
@pytest.mark.parametrize("batches", [0, 3])
def test_all_components_of_wide_data_are_orthonormal(rng, rank, batches):
    X = rng.normal(size=(30, rank)) @ rng.normal(size=(rank, 90)) + 7
    model = PCA()
    for batch in np.array_split(X, batches) if batches else []:
        model.partial_fit(batch)
    model = model if batches else model.fit(X)
    assert_allclose(model.components_ @ model.components_.T, np.eye(30), atol=1e-10)
    assert_allclose(model.explained_variance_[:rank], pca_by_svd(X, rank)[0], rtol=1e-9)
    assert not model.explained_variance_[rank:].any()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("extra", ["none", "one-hot", "constant", "nearly a copy"])
def test_raw_units_and_combinations_give_what_the_full_solver_does(rng, dtype, container, extra):
    X = rng.normal(size=(800, 4)) * [1e5, 30, 1, 1e-2] + [2e5, 40, 0, 0]
    extras = {
        "none": X[:, :0],
        "one-hot": np.eye(6)[rng.integers(6, size=800)],
        "constant": np.full((800, 2), [0, 0.3]),
        "nearly a copy": X[:, 2:3] + 1e-6 * rng.normal(size=(800, 1)),
    }
    X = container(np.hstack([X, extras[extra]]).astype(dtype))
    ours = PCA().fit(X)
    theirs = PCA(svd_solver="full").fit(X)
    assert_allclose(ours.explained_variance_, theirs.explained_variance_, rtol=1e-6)
    kept = theirs.explained_variance_ > 0
    assert_allclose(ours.components_[kept], theirs.components_[kept], atol=1e-6)


def test_repeated_eigenvalues_are_all_found():
    # Twenty categories of one size, above many rarer ones.
    codes = np.concatenate([np.arange(20).repeat(50), np.arange(20, 620)])
    X = sparse.csr_array(np.eye(620)[codes])
    assert_allclose(PCA(22).fit(X).explained_variance_, pca_by_svd(X.toarray(), 22)[0], rtol=1e-9)


def test_a_variance_fraction_keeps_the_fewest_components_that_reach_it(rng):
    X = rotated(rng, 100, 0.6 ** np.arange(10))

    def error(k):
        model = PCA(k).fit(X)
        return np.sum((model.inverse_transform(model.transform(X)) - X) ** 2) / X.var(0).sum() / 100

    k = PCA(0.99).fit(X).n_components_
    assert error(k) <= 0.01 < error(k - 1)
    assert PCA(0.5).fit([[1, 0], [-1, 0], [0, 1], [0, -1]]).n_components_ == 1


@pytest.mark.parametrize("seed", range(10))
def test_mle_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    X = rotated(rng, 40, 1 + 6 * rng.random(9) ** 4)
    assert PCA("mle").fit(X).n_components_ == decomposition.PCA("mle").fit(X).n_components_
    assert PCA("mle").fit(np.hstack([X, X])).n_components_ == 9


@pytest.mark.parametrize("k", [0, 2, 5])
@pytest.mark.parametrize("whiten", [False, True])
def test_scores_are_the_log_density_of_the_covariance(rng, k, whiten):
    X = rotated(rng, 50, [5, 4, 3, 2, 1]) + 9
    model = PCA(k, whiten=whiten).fit(X)
    covariance = decomposition.PCA(k).fit(X).get_covariance()
    expected = stats.multivariate_normal(X.mean(axis=0), covariance).logpdf(X)
    assert_allclose(model.score_samples(X), expected)
    assert_allclose(model.get_precision() @ covariance, np.eye(5), atol=1e-12)


def test_errors_name_the_cause(rng):
    X = rng.normal(size=(4, 6))
    for call, message in [
        (lambda: PCA(5).fit(X), r"between 0 and min\(n_samples, n_features\)=4"),
        (lambda: PCA("mle").fit(X), "n_samples >= n_features"),
        (lambda: PCA().fit(X).score(X), "singular"),
        (lambda: PCA().fit(X * 1e-200), "rescale"),
        (lambda: PCA().fit(X * 1e200), "rescale"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_timestamp_beside_sparse_columns_does_not_hide_them(rng):
    X = sparse.random_array((900, 560), density=0.02, rng=rng)
    X = sparse.hstack([X, 1.7e9 + 1e7 * rng.normal(size=(900, 1))], format="csr")
    assert_allclose(PCA(3).fit(X).explained_variance_, pca_by_svd(X.toarray(), 3)[0], rtol=1e-6)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(("n", "d", "rank"), [(10, 400, 9), (40, 90, 3), (400, 200, 2)])
def test_components_that_span_the_data_leave_no_noise(seed, n, d, rank):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, rank)) @ rng.normal(size=(rank, d))
    assert PCA(rank).fit(X).noise_variance_ == 0


@pytest.mark.parametrize("n_used", [2, 40, 400])
@pytest.mark.parametrize("wild", [1, 1e6])
def test_empty_columns_of_sparse_data_change_nothing(rng, n_used, wild):
    used = rng.normal(size=(120, n_used)) * (rng.random((120, n_used)) < 0.2)
    used[5] = 0
    used[7] = wild * rng.normal(size=n_used)
    X = np.zeros((120, 900))
    X[:, rng.choice(900, n_used, replace=False)] = used
    model = PCA(4).fit(sparse.csr_array(X))

    rank = min(4, n_used)
    variances, vectors = pca_by_svd(X, rank)
    assert_allclose(model.explained_variance_, np.pad(variances, (0, 4 - rank)), rtol=1e-8)
    assert_allclose(model.components_[:rank], vectors, atol=1e-6)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-12)


@pytest.mark.parametrize("is_rotated", [False, True])
@pytest.mark.parametrize("whiten", [False, True])
def test_every_float32_coordinate_has_four_digits(rng, is_rotated, whiten):
    scales = np.logspace(0, -5, 40)
    X = rotated(rng, 500, scales) if is_rotated else (rng.normal(size=(500, 40)) + 30) * scales
    X = X.astype(np.float32)
    model = PCA(whiten=whiten).fit(X)
    expected = (X.astype(float) - model.mean_) @ model.components_.T.astype(float)
    if whiten:
        expected /= np.sqrt(model.explained_variance_)
    assert (abs(model.transform(X) - expected) < 1e-4 * expected.std(axis=0)).all()
    assert_allclose(model.explained_variance_, pca_by_svd(X, 40)[0], rtol=1e-4)


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("n_rows", [1, 30])
def test_few_or_many_rows_are_restored(rng, whiten, n_rows):
    X = rng.normal(size=(30, 11)) + 5
    model = PCA(whiten=whiten).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X[:n_rows])), X[:n_rows])


@pytest.mark.parametrize("whiten", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_rows_have_their_coordinates_alone_in_a_batch_and_in_any_layout(rng, dtype, whiten):
    X = rng.integers(0, 9, (1100, 21)).astype(dtype)
    model = PCA(5, whiten=whiten).fit(X)
    units = np.sqrt(model.explained_variance_) if whiten else 1
    expected = (X - model.mean_.astype(float)) @ model.components_.T / units
    atol = 100 * np.finfo(dtype).eps

    assert model.components_.dtype == dtype
    for rows in (X[:1], X[:8], X[:9], X, sparse.csr_array(X[:3]), sparse.csr_array(X)):
        found = model.transform(rows)
        assert found.dtype == dtype
        assert_allclose(found, expected[: rows.shape[0]], atol=atol)
    assert np.array_equal(model.transform(np.asfortranarray(X)), model.transform(X))

    X[1050, 3] = np.nan
    with pytest.raises(ValueError, match="row 1050"):
        model.transform(np.asfortranarray(X))


def test_whitening_float32_near_its_largest_value_does_not_overflow(rng):
    X = (rng.uniform(0.5, 1, (200, 1)) * rng.uniform(0.9, 1, (200, 300))).astype(np.float32)
    expected = PCA(3, whiten=True).fit_transform(X)
    assert_allclose(PCA(3, whiten=True).fit_transform(X * 2.0**127), expected, atol=1e-3)
