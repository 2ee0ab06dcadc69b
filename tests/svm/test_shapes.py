"""Kernel machines on wide rows and on many small classes, against a precomputed kernel."""

import io

import mlrs
import numpy as np
import pytest
from mlrs import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import pairwise_kernels


def values(model, X):
    model.decision_function_shape = "ovo"
    return getattr(model, "decision_function", model.predict)(X)


def spread_out(X):
    """The same rows among a million columns."""
    X = sparse.csr_matrix(X)
    return sparse.csr_matrix((X.data, 233 * X.indices, X.indptr), (X.shape[0], 2**20))


@pytest.mark.parametrize("layout", [np.array, np.float32, spread_out])
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("cls", [SVC, SVR, NuSVC, NuSVR, OneClassSVM])
def test_wide_rows_give_the_machine_of_their_kernel(rng, cls, kernel, layout):
    X = rng.integers(1, 8, size=(30, 4100)) / 16 * (rng.random((30, 4100)) < 0.05)
    X[3] = X[6]
    y = np.arange(21) % 3
    matrix = pairwise_kernels(X, X[:21], kernel, filter_params=True, gamma=0.05, coef0=0)
    expected = values(cls(kernel="precomputed", tol=1e-7).fit(matrix[:21], y), matrix)
    model = cls(kernel=kernel, gamma=0.05, tol=1e-7).fit(layout(X[:21]), y)
    assert_allclose(values(model, layout(X)), expected, atol=1e-5)
    assert_allclose(values(model, layout(X[-1:])), expected[-1:], atol=1e-5)


@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix])
@pytest.mark.parametrize("offset", [0, 1e7])
@pytest.mark.parametrize("cls", [SVC, NuSVC])
def test_many_small_classes_have_their_linear_machines(rng, cls, offset, layout):
    X = rng.integers(-9, 9, size=(90, 100)) / 4
    y = np.arange(90) % 30
    expected = values(cls(kernel="precomputed", tol=1e-7).fit(X @ X.T, y), X @ X.T)
    X += offset
    model = cls(kernel="linear", tol=1e-5).fit(layout(X), y)
    found = values(model, layout(X))
    assert_allclose(found, expected, atol=1e-4)
    assert_allclose(X @ model.coef_.T + model.intercept_, found, atol=1e-6)

    file = io.BytesIO()
    mlrs.save(model, file)
    assert_array_equal(values(mlrs.load(file), layout(X)), found)
    # The weights are left out only where the dual coefficients can stand in for them.
    assert (model._coef is None) == (offset == 0)
