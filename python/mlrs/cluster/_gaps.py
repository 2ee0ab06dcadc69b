"""Rows with NaN or infinity, which HDBSCAN leaves out and gives labels of their own."""

from __future__ import annotations

import numpy as np
from scipy import sparse

from mlrs._input import Array, Table

INFINITE = -2
MISSING = -3


def set_aside(X: Table) -> tuple[Table, Array | None]:
    """The finite rows of X and, if there are others, a label for every row: 0 for a finite one."""
    values = X.data if sparse.issparse(X) else X
    if np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        return X, None
    labels = np.zeros(X.shape[0], np.int64)
    for label, is_gap in (INFINITE, np.isinf), (MISSING, np.isnan):
        found = is_gap(values).nonzero()[0]
        labels[X.indptr.searchsorted(found, "right") - 1 if sparse.issparse(X) else found] = label
    return X[labels == 0], labels


def spread_labels(labels: Array, gaps: Array | None) -> Array:
    """The labels of all rows, from those of the finite ones."""
    if gaps is None:
        return labels
    spread = gaps.copy()
    spread[gaps >= -1] = labels
    return spread


def spread_probabilities(probabilities: Array, gaps: Array | None) -> Array:
    """The probabilities of all rows: NaN where a value is missing, and 0 where one is infinite."""
    if gaps is None:
        return probabilities
    spread = np.where(gaps == MISSING, np.nan, 0.0)
    spread[gaps >= -1] = probabilities
    return spread
