"""The truncated SVD against a full one, by each of its methods."""

import numpy as np
import pytest
from mlrs.decomposition import PCA, TruncatedSVD
from numpy.testing import assert_allclose
from scipy import sparse


def counts(shape, rng):
    """Small whole numbers, mostly zero, in which a third of the rows are copies."""
    X = rng.poisson(0.2, size=shape).astype(float)
    X[::3] = X[0]
    return X


def assert_is_the_svd(X, form, k, tolerance=1e-9):
    model = TruncatedSVD(k)
    coordinates = model.fit_transform(form(X))
    expected = np.linalg.svd(X, compute_uv=False)[:k]
    V = model.components_.astype(float)
    rounding = 1e-13 * expected[0]
    assert_allclose(model.singular_values_, expected, rtol=tolerance, atol=rounding)
    assert_allclose(V @ V.T, np.eye(k), atol=tolerance)
    assert_allclose(V @ X.T @ X, expected[:, None] ** 2 * V, atol=tolerance * expected[0] ** 2)
    assert_allclose(coordinates, X @ V.T, atol=tolerance * expected[0])
    assert_allclose(model.transform(form(X)), coordinates, atol=tolerance * expected[0])
    return model, coordinates


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 1e-4)])
@pytest.mark.parametrize("shape", [(200, 20), (20, 60), (150, 400), (600, 580)])
def test_it_is_exact_with_ties_and_duplicates(shape, dtype, tolerance, form, rng):
    X = counts(shape, rng)
    model, coordinates = assert_is_the_svd(X, lambda X: form(X.astype(dtype)), 10, tolerance)
    assert coordinates.dtype == dtype
    variances = coordinates.var(axis=0, dtype=float)
    assert_allclose(model.explained_variance_, variances, rtol=tolerance)
    assert_allclose(model.explained_variance_ratio_, variances / X.var(axis=0).sum(), tolerance)


@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
@pytest.mark.parametrize("shape", [(60, 8), (8, 60), (120, 200)])
@pytest.mark.parametrize("hazard", ["offset", "units", "wild row", "low rank"])
def test_hostile_tables(hazard, shape, form, rng):
    X = counts(shape, rng)
    if hazard == "offset":
        X += 1e6
    elif hazard == "units":
        X *= np.logspace(-3, 3, shape[1])
    elif hazard == "wild row":
        X[1] = 1e9
    else:
        X = X[np.arange(len(X)) % 3]
    assert_is_the_svd(X, form, 8)


@pytest.mark.parametrize("estimator", [TruncatedSVD, PCA])
@pytest.mark.parametrize("shape", [(6000, 7000), (7000, 6000)])
@pytest.mark.parametrize("wild_values", [[1e9], [1e12, 1e6]])
def test_wild_rows_hide_nothing_in_data_too_large_for_an_svd(estimator, shape, wild_values, rng):
    # All but a corner is zero, so that an SVD of the first columns is the oracle.
    columns = np.zeros((shape[0], 40))
    columns[:100] = counts((100, 40), rng)
    for i, value in enumerate(wild_values):
        columns[i] = value * rng.uniform(size=40)
    X = sparse.csr_array(columns)
    X.resize(shape)
    model = estimator(5).fit(X)

    if estimator is PCA:
        columns -= columns.mean(axis=0)
    _, values, vectors = np.linalg.svd(columns, full_matrices=False)
    rounding = 1e-15 * values[0]
    assert_allclose(model.singular_values_, values[:5], rtol=1e-9, atol=rounding)
    assert_allclose(abs(model.components_[:, :40] @ vectors[:5].T), np.eye(5), atol=100 * rounding)
    norms = np.linalg.norm(model.transform(X), axis=0)
    assert_allclose(norms, values[:5], rtol=1e-9, atol=rounding)


def test_a_singular_value_that_repeats_is_found_each_time():
    values = np.r_[np.full(20, 3.0), np.linspace(2, 1, 180)]
    assert_is_the_svd(np.diag(values) @ np.eye(200, 300), sparse.csr_array, 25)


def test_every_component_restores_the_rows(rng):
    X = rng.normal(size=(4, 9))
    model = TruncatedSVD(9).fit(X)
    assert model.components_.shape == (4, 9)
    assert_allclose(model.inverse_transform(model.transform(X)), X)
    with pytest.raises(ValueError, match=r"n_components\(10\) must be <= n_features\(9\)"):
        TruncatedSVD(10).fit(X)
