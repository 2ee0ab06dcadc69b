"""`partial_fit` of least squares and PCA equals `fit`, whatever the batches."""

import numpy as np
import pytest
from mlrs import PCA, LinearRegression, Ridge
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.decomposition import IncrementalPCA

MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearRegression(positive=True),
    Ridge([0.1, 30]),
    PCA(4),
    PCA(0.9, whiten=True),
    PCA("mle"),
]


def drifting(rng, n=150):
    """Columns of many sizes, far from the origin, whose means move from batch to batch."""
    X = rng.normal(size=(n, 6)) + np.linspace(0, 9, n)[:, None] * rng.normal(size=6)
    Y = X @ rng.random((6, 2)) + rng.normal(size=(n, 2))
    return X * [1e3, 1, 1e-3, 1, 1, 1] + [0, 1e6, 0, 0, 5, 0], Y


def fit_in_batches(model, X, Y, weights, boundaries):
    for part in map(slice, [0, *boundaries], [*boundaries, None]):
        extra = [] if isinstance(model, PCA) else [Y[part], weights[part]]
        model.partial_fit(X[part], *extra)
    return model


def assert_same(found, expected):
    for name in "coef_", "intercept_", "rank_", "components_", "explained_variance_", "mean_":
        if hasattr(expected, name):
            assert_allclose(getattr(found, name), getattr(expected, name), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("model", MODELS, ids=repr)
@pytest.mark.parametrize("boundaries", [range(1, 150), [2, 3, 70], [75], []])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_any_batches_equal_one_fit(rng, model, boundaries, container):
    (X, Y) = drifting(rng)
    weights = rng.integers(3, size=150)
    whole = clone(model).fit(*[X] if isinstance(model, PCA) else [X, Y, weights])
    assert_same(fit_in_batches(clone(model), container(X), Y, weights, boundaries), whole)


@pytest.mark.parametrize("model", MODELS[:5], ids=repr)
def test_partial_fit_continues_from_fit(rng, model):
    X, Y = drifting(rng)
    assert_same(
        clone(model).fit(X[:90], Y[:90]).partial_fit(X[90:], Y[90:]), clone(model).fit(X, Y)
    )


def test_batches_of_one_row_keep_the_rank_of_collinear_columns(rng):
    a = rng.normal(size=400)
    X = np.column_stack([a, a + 1e6, np.eye(2)[rng.integers(2, size=400)]])
    model = fit_in_batches(LinearRegression(), X, 2 * a, np.ones(400), range(1, 400))
    assert model.rank_ == 2
    assert_allclose(model.coef_, [1, 1, 0, 0], atol=1e-9)


def test_pca_serves_code_written_for_incremental_pca(rng):
    X = rng.normal(size=(60, 4))
    ours = PCA(n_components=4, batch_size=20).partial_fit(X[:20]).partial_fit(X[20:])
    theirs = IncrementalPCA(n_components=4, batch_size=20).fit(X)
    for name in "components_", "explained_variance_", "mean_", "var_", "n_samples_seen_":
        assert_allclose(getattr(ours, name), getattr(theirs, name))


def test_a_rejected_batch_leaves_the_model_unchanged(rng):
    X, Y = drifting(rng)
    model = LinearRegression().partial_fit(X[:90], Y[:90])
    for rows, targets, message in (np.nan * X, Y, "NaN"), (X, Y[:, 0], "number of targets"):
        with pytest.raises(ValueError, match=message):
            model.partial_fit(rows, targets)
    assert_same(model.partial_fit(X[90:], Y[90:]), LinearRegression().fit(X, Y))
    with pytest.raises(ValueError, match="kept no statistics"):
        LinearRegression(solver="gd").fit(X, Y).set_params(solver="auto").partial_fit(X, Y)
