"""The coefficients of the features, for linear machines that have only their dual coefficients."""

from __future__ import annotations

import math

import numpy as np
from scipy import sparse

from mlrs._input import Array, Table, contiguous


def coef_from_dual(dual_coef: Table, n_support: Array, vectors: Table) -> Table:
    """A row for each pair of classes, from coefficients and support vectors in libsvm's layout."""
    # A support vector has a row of `dual_coef_` for each class but its own.
    dual = contiguous(dual_coef, np.float64)
    rows, columns = np.indices(dual.shape).reshape(2, -1)
    own = np.searchsorted(np.cumsum(n_support), columns, side="right")
    first = np.minimum(rows, own)
    second = np.maximum(rows + 1, own)
    # This is the index of (first, second) in the order (0, 1), (0, 2), ..., (1, 2), ...
    pairs = first * (2 * len(n_support) - first - 1) // 2 + second - first - 1
    shape = max(math.comb(len(n_support), 2), 1), dual.shape[1]
    by_pair = sparse.csr_array((dual.ravel(), (pairs, columns)), shape=shape)

    # Unless they are mostly zeros, the vectors are centred, so that an offset costs no digits.
    is_sparse = sparse.issparse(vectors)
    terms = vectors
    is_mostly_zero = is_sparse and vectors.nnz < 0.3 * vectors.shape[0] * vectors.shape[1]
    if dual.size and not is_mostly_zero:
        terms = contiguous(vectors, np.float64)
        terms = terms - np.median(terms, axis=0)
    return type(vectors)(by_pair @ terms) if is_sparse else by_pair @ terms
