"""Targets as arrays, and class labels as codes."""

from __future__ import annotations

from collections.abc import Set
from operator import ne
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

from mlrs._input.arrays import Array, contiguous


def targets(
    estimator: Any, y: Any, n_rows: int, *, dtype: DTypeLike | None, multi_output: bool = False
) -> Array:
    """y as an array with an entry for each row of X. With `multi_output`, it may be 2-D."""
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )
    refuse_hidden_gaps(y, "y")
    if dtype is None:
        y = _plain_integers(y)
    is_clean = type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biuf"
    if not (is_clean and np.isfinite(y).all()):
        y = check_array(y, input_name="y", ensure_2d=False, dtype=dtype)
        if not multi_output:
            y = column_or_1d(y, warn=True)
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]"
        )
    return contiguous(y, dtype)


def refuse_hidden_gaps(values: Any, name: str) -> None:
    """Fails at a missing value that would be read as a number, or as the word "nan"."""
    if type(values) is np.ndarray and values.dtype.kind not in "Mm":
        return
    if np.ma.is_masked(values):
        raise ValueError(f"Input {name} contains masked values. Drop those rows.")
    if isinstance(values, list):
        has_gap = {str, float} <= set(map(type, values)) and any(map(ne, values, values))
    else:
        has_gap = hasattr(values, "isna") and bool(np.any(values.isna()))
    is_array = hasattr(values, "__array__")
    if is_array and (array := np.asarray(values)).dtype.kind in "Mm" and np.isnat(array).any():
        raise ValueError(f"Input {name} contains NaT. Drop those rows.")
    if has_gap:
        raise ValueError(f"Input {name} contains NaN. Drop those rows.")


def _plain_integers(y: Any) -> Any:
    """A pandas column of nullable integers or booleans with none missing, as a NumPy array.

    scikit-learn would make floats of them, which merges labels above 2**53.
    """
    if not hasattr(y, "isna"):
        return y
    dtypes = y.dtypes.tolist() if y.ndim == 2 else [y.dtype]
    # For a categorical column, the dtype that matters is that of its categories.
    dtypes = [getattr(dtype, "categories", dtype) for dtype in dtypes]
    dtypes = [getattr(dtype, "dtype", dtype) for dtype in dtypes]
    plain = {getattr(dtype, "numpy_dtype", None) for dtype in dtypes}
    if len(plain) != 1 or (dtype := plain.pop()) is None or dtype.kind not in "biu":
        return y
    return y.to_numpy(dtype)


def encode_labels(y: Array) -> tuple[Array, NDArray[np.uint32]]:
    """The sorted classes of a column of `targets`, and each row's index among them."""
    if y.dtype.kind in "iu" and y.min() >= 0 and (largest := int(y.max())) <= len(y):
        return _encode_small_integers(y, largest)
    if y.dtype.kind == "O":
        return _encode_objects(y)
    classes, codes = np.unique(y, return_inverse=True)
    if y.dtype.kind not in "biuUS":
        _check_discrete(classes)
    return classes, codes.astype(np.uint32)


def _encode_small_integers(y: Array, largest: int) -> tuple[Array, NDArray[np.uint32]]:
    """Encodes labels from 0 to `largest` without a sort. Most often they are their own codes."""
    is_used = np.zeros(largest + 1, dtype=bool)
    is_used[y] = True
    classes = np.flatnonzero(is_used).astype(y.dtype)
    if is_used.all():
        return classes, y.astype(np.uint32)
    code_of = is_used.cumsum(dtype=np.uint32) - 1
    return classes, code_of[y]


def _encode_objects(y: Array) -> tuple[Array, NDArray[np.uint32]]:
    """Encodes strings by hashing, since sorting would compare Python objects n log n times."""
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        kinds = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"Unknown label type: y is an object array of {', '.join(kinds)}. "
            "Labels must be all strings, or have a numeric dtype, with none missing."
        )
    index_of = {label: index for index, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(index_of.__getitem__, labels), np.uint32, len(labels))
    return np.array(list(index_of), dtype=object), codes


def _check_discrete(classes: Array) -> None:
    if classes.dtype.kind != "f" or (classes != np.trunc(classes)).any():
        kind = type_of_target(classes, input_name="y")
        if kind not in ("binary", "multiclass"):
            raise ValueError(
                f"Unknown label type: {kind}. A classifier needs discrete classes; "
                "for a continuous target, use a regressor."
            )


def known_labels(y: Array, classes: Array) -> NDArray[np.uint32]:
    """Each row's index among `classes`, which have to include its label."""
    found, codes = encode_labels(y)
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in index_of]:
        raise ValueError(
            f"The target label(s) {unknown} in y do not exist in the initial classes {classes}."
        )
    return np.array([index_of[label] for label in found.tolist()], dtype=np.uint32)[codes]


def declare_classes(estimator: Any, classes: Any) -> bool:
    """Sets or checks `classes_` for a `partial_fit`, and returns whether it is the first."""
    is_first = "classes_" not in estimator.__dict__
    if classes is None:
        if is_first:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        return False
    listed = list(classes) if isinstance(classes, Set) else classes
    declared = encode_labels(column_or_1d(listed))[0]
    if is_first:
        estimator.classes_ = declared
    elif not np.array_equal(declared, estimator.classes_):
        raise ValueError(
            f"`classes={classes!r}` is not the same as on last call to partial_fit, "
            f"was: {estimator.classes_!r}"
        )
    return is_first
