"""PCA in batches against one SVD of all the rows."""

import copy

import mlrs
import numpy as np
import pytest
from mlrs.decomposition import IncrementalPCA, _incremental
from numpy.testing import assert_allclose
from scipy import sparse


def assert_is_the_pca(model, X):
    _, values, vectors = np.linalg.svd(X - X.mean(axis=0), full_matrices=False)
    k = model.n_components_
    assert model.n_samples_seen_ == len(X)
    assert_allclose(model.singular_values_, values[:k], rtol=1e-9)
    assert_allclose(abs(model.components_ @ vectors[:k].T), np.eye(k), atol=1e-7)
    assert_allclose(model.var_, X.var(axis=0), atol=1e-9)


# The scatter matrix of the wide table would take 20 GB.
@pytest.mark.parametrize("shape", [(300, 12), (24, 50_000)])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_batches_give_the_pca_of_all_rows(shape, form, rng):
    X = rng.poisson(0.3, size=shape).astype(float)
    X[::4] = X[0]
    model = IncrementalPCA(3).fit(form(X[:5]))
    for batch in np.split(X[5:], [1, 9]):
        model.partial_fit(form(batch))
    assert_is_the_pca(model, X)


def test_the_first_batch_fixes_the_number_of_components(rng):
    X = rng.normal(size=(40, 10))
    model = IncrementalPCA().partial_fit(X[:4]).partial_fit(X[4:])
    assert model.n_components_ == 4
    assert_is_the_pca(model, X)
    assert mlrs.to_sklearn(model).transform(sparse.csr_array(X)).shape == (40, 4)
    assert (model.fit(X).n_components_, model.batch_size_) == (10, 50)
    assert IncrementalPCA(batch_size=6).fit(X).n_components_ == 6
    with pytest.raises(ValueError, match="n_components=11 invalid for n_features=10"):
        IncrementalPCA(11).partial_fit(X)


def test_a_large_fit_forms_no_statistics(monkeypatch, rng):
    monkeypatch.setattr(_incremental, "_MAX_KEPT_VALUES", 1000)
    X = rng.poisson(0.1, size=(100, 300)).astype(float)
    model = IncrementalPCA(2).fit(sparse.csr_array(X))
    assert_is_the_pca(model, X)
    with pytest.warns(UserWarning, match="call partial_fit from the first batch"):
        assert model.partial_fit(sparse.csr_array(X)).n_samples_seen_ == 200


@pytest.mark.parametrize("shape", [(60, 20), (30, 80), (400, 170)])
def test_after_a_large_fit_the_components_stand_for_its_rows(shape, rng):
    X = rng.normal(size=shape) + 100
    model = IncrementalPCA(3).fit(X[:-20])
    model._statistics = None  # As a fit of some thousands of rows and columns leaves it.
    for end in (len(X) - 10, len(X)):
        restored = model.inverse_transform(model.transform(X[: end - 10]))
        with pytest.warns(UserWarning, match="this update is approximate"):
            model.partial_fit(X[end - 10 : end])
        variances = X[:end].var(axis=0)
        assert_allclose(model.mean_, X[:end].mean(axis=0))
        assert_allclose(model.var_, variances)
        total = variances.sum() * end / (end - 1)
        assert_allclose(model.explained_variance_ratio_, model.explained_variance_ / total)
        left_out = total - model.explained_variance_.sum()
        assert_allclose(model.noise_variance_, left_out / (min(end, shape[1]) - 3))
        if end < len(X):
            exact = mlrs.PCA(3, svd_solver="full").fit(np.r_[restored, X[end - 10 : end]])
            assert_allclose(model.singular_values_, exact.singular_values_)
            assert_allclose(model.components_, exact.components_, atol=1e-7)


@pytest.mark.parametrize("wild_value", [1, 1e5])
def test_a_few_components_of_many_features_are_exact(wild_value, rng):
    X = rng.normal(size=(450, 160)) * 0.97 ** np.arange(160)
    X[7] *= wild_value
    model = IncrementalPCA(3)
    for batch in np.split(X, [161, 300]):
        model.partial_fit(batch)
    assert_is_the_pca(model, X)


def streamed(X, n_components=3):
    model = IncrementalPCA(n_components).partial_fit(X[:5])
    for row in X[5:]:
        model.partial_fit(row[None])
    return model


@pytest.mark.parametrize("n_features", [4, 70])
def test_single_rows_are_solved_for_once_and_with_the_settings_of_their_time(n_features, rng):
    X = rng.normal(size=(40, n_features))
    model = streamed(X)
    assert "components_" not in vars(model)
    model.set_params(n_components=1)
    assert model.transform(X).shape == (40, 3)
    assert_is_the_pca(model, X)


def test_copies_of_an_unsolved_model_are_whole(rng, tmp_path):
    X = rng.normal(size=(40, 70))
    mlrs.save(streamed(X), tmp_path / "model.mlrs")
    assert_is_the_pca(mlrs.load(tmp_path / "model.mlrs"), X)
    for duplicate in copy.copy, copy.deepcopy, mlrs.to_sklearn:
        assert_is_the_pca(duplicate(streamed(X)), X)


def test_a_bad_batch_fails_at_once_and_leaves_the_pending_ones(rng):
    X = rng.normal(size=(40, 70))
    model = streamed(X)
    for value in np.nan, 1e200:
        with pytest.raises(ValueError, match=r"NaN|not finite"):
            model.partial_fit(np.full((1, 70), value))
    assert_is_the_pca(model, X)
    assert_is_the_pca(streamed(X).fit(X[:20]), X[:20])


def test_a_long_stream_of_single_wide_rows_gives_the_fit_of_them_all(rng):
    X = rng.normal(size=(45, 400)) * np.geomspace(10, 1, 400)
    model = IncrementalPCA(3)
    for row in X:
        model.partial_fit(row[None])
    assert_allclose(model.components_, IncrementalPCA(3).fit(X).components_, atol=1e-10)
