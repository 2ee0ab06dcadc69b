"""The weights of rows and of classes."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from mlrs._input.arrays import Array, Table, contiguous
from mlrs._input.labels import refuse_hidden_gaps

#: The core's message for all-zero weights, for fits that see their weights one batch at a time.
NO_WEIGHT = "Sample weights must contain at least one non-zero number."


#: Below this size, the square of a value is far from overflow, in float32 too.
_HUGE = 1e15


def sample_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """One float64 for each row, or None if there are no weights."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, sample_weight, dtype=np.float64)
    refuse_hidden_gaps(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight, input_name="sample_weight", ensure_2d=False, dtype=np.float64
    )
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got {weights.ndim}D array.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    return contiguous(weights)


def with_unweighted_outliers_zeroed(X: Table, weights: Array | None) -> Table:
    """X, or a copy with zeros in the rows of weight zero if they hold a huge code for "no data".

    A solver multiplies such a row's terms by zero, which does not remove one that has overflowed.
    """
    if weights is None or weights.all():
        return X
    has_zero_weight = weights == 0
    largest = abs(X[has_zero_weight]).max()
    if not _HUGE < largest < np.inf:
        return X
    is_kept = ~has_zero_weight[:, None]
    return X.multiply(is_kept).tocsr() if sparse.issparse(X) else X * is_kept


def with_class_weights(
    class_weight: Mapping[Any, float] | str | None,
    classes: Array,
    codes: Array,
    weights: Array | None,
) -> Array | None:
    """Each row's weight, times that of its class."""
    if class_weight is None:
        return weights
    factors: Array = class_weights(class_weight, classes, codes, weights)[codes]
    return factors if weights is None else factors * weights


def class_weights(
    class_weight: Mapping[Any, float] | str | None,
    classes: Array,
    codes: Array,
    weights: Array | None = None,
) -> Array:
    """A weight for each class. "balanced" evens out the totals of `weights` that are not zero."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):
        totals = np.bincount(codes, weights, minlength=len(classes))
        mean_total = totals.sum() / max(1, np.count_nonzero(totals))
        return contiguous(mean_total / np.where(totals > 0, totals, mean_total))
    labels = classes.tolist()
    # A date may be keyed by its NumPy scalar, which hashes differently from the Python value.
    keys = [
        scalar if scalar in class_weight else label
        for scalar, label in zip(classes, labels, strict=True)
    ]
    missing = [key for key in keys if key not in class_weight]
    # A class with no key is fine, and so is a key with no class. Both at once suggest a typo.
    if missing and len(keys) - len(missing) != len(class_weight):
        raise ValueError(f"The classes, {missing}, are not in class_weight")
    found = np.array([class_weight.get(key, 1.0) for key in keys], dtype=np.float64)
    if not (np.isfinite(found) & (found >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative. Got {class_weight!r}.")
    return found
