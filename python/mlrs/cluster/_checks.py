"""Mistakes in what is passed to a clustering, or to a measure of one."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import column_or_1d

from mlrs._base import warn
from mlrs._distance import MetricChoice
from mlrs._input import Array, Table

# A table that is symmetric in this many rows and columns by chance is not to be expected.
_ROWS_COMPARED = 32


def warn_if_distances(X: Table, metric: MetricChoice) -> None:
    """Warn if X looks like a square matrix of distances, and is about to be taken for rows."""
    if metric == "precomputed" or callable(metric) or sparse.issparse(X):
        return
    if X.shape[0] != X.shape[1] or X.shape[0] < 3:
        return
    rows = X[:_ROWS_COMPARED]
    # Distances from dot products err by the root of the precision, on the diagonal too.
    rounding = np.sqrt(np.finfo(X.dtype).eps) * rows.max()
    is_hollow = rounding > 0 and (abs(X.diagonal()) <= rounding).all()
    if not is_hollow or rows.min() < -rounding:
        return
    if np.allclose(rows, X[:, :_ROWS_COMPARED].T, rtol=0, atol=rounding):
        warn(
            "X looks suspiciously like an uncondensed distance matrix, but its rows are taken as "
            "points. If it holds distances, pass metric='precomputed'.",
            UserWarning,
        )


def complete_labels(labels: Any) -> Array:
    """A column of cluster labels, of which none is missing or infinite."""
    column: Array = column_or_1d(labels)
    if column.dtype.kind in "fmM":
        is_missing = ~np.isfinite(column)
    elif column.dtype.kind == "O" or (
        column.dtype.kind in "US" and isinstance(labels, list | tuple)
    ):
        # Among strings in a list, NumPy would have made a NaN the string "nan".
        objects = np.asarray(labels, dtype=object).ravel()
        is_missing = np.frompyfunc(_is_missing, 1, 1)(objects).astype(bool)
    else:
        return column
    if is_missing.any():
        raise ValueError(
            "Input labels contains NaN, infinity or another missing value. "
            f"The first is in row {is_missing.argmax()}."
        )
    return column


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (np.inf, -np.inf)
    except TypeError:  # pandas.NA is neither equal nor unequal to anything.
        return True
