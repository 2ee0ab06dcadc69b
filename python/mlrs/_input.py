"""From the targets and weights that users pass, and from arrays, to what the core borrows.

The core checks values (finiteness, signs of weights), in passes that it makes anyway or in
parallel. This module checks types and shapes, and `_table` reads X.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from contextlib import suppress
from numbers import Real
from operator import is_not, ne
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn import get_config
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import type_of_target

Array: TypeAlias = NDArray[Any]
#: Anything that scikit-learn takes as a table: an array, a list, a frame, a sparse matrix.
Table: TypeAlias = Any
#: An array, or the `(data, indices, indptr, n_cols)` of a CSR matrix.
CoreTable: TypeAlias = Array | tuple[Array, Array, Array, int]

#: As the core words it, for fits that meet their weights a batch at a time.
NO_WEIGHT = "Sample weights must contain at least one non-zero number."

#: Below this size, the square of a value is far from overflow, in float32 too.
_HUGE = 1e15


def contiguous(values: Any, dtype: DTypeLike | None = None) -> Array:
    """A dense, aligned array in C order; `values` itself if it is one."""
    if type(values) is not np.ndarray and sparse.issparse(values):
        values = values.toarray()
    array = np.asarray(values, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()


def aligned(value: Any) -> Any:
    """A value in which no array starts at an odd byte, as those from a socket or a pickle may."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if type(value) is dict or type(value) is list or isinstance(value, tuple):
        old = list(value.values() if isinstance(value, dict) else value)
        new = [aligned(item) for item in old]
        if any(map(is_not, new, old)):
            if isinstance(value, dict):
                return dict(zip(value, new, strict=True))
            return getattr(value, "_make", type(value))(new)
    return value


def to_core(X: Table, *, ordered: bool = True) -> CoreTable:
    """The result of `samples`, as the core takes it. If `ordered`, sparse rows are sorted."""
    if isinstance(X, np.ndarray):
        return contiguous(X)
    indptr, stored = X.indptr, min(len(X.indices), len(X.data))
    # SciPy trusts indptr, and would read out of bounds.
    falls = len(indptr) != X.shape[0] + 1 or (indptr[1:] < indptr[:-1]).any()
    if falls or indptr[0] or indptr[-1] > stored:
        raise ValueError("Malformed CSR matrix: indptr must rise from 0 to the number of values.")
    if ordered and not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    indices = X.indices[: X.indptr[-1]]
    if indices.itemsize > 4:
        indices = indices.clip(-1, 2**31).astype(np.int32)
    data = contiguous(X.data[: X.indptr[-1]])
    return data, contiguous(indices).view(np.uint32), X.indptr.astype(np.uintp), X.shape[1]


def from_core(rows: CoreTable, like: Table) -> Table:
    """Rows that the core copied out of `like`, in the same kind of container."""
    if isinstance(rows, np.ndarray):
        return rows
    data, indices, indptr, n_cols = rows
    parts = data, indices.view(np.int32), indptr.view(np.intp)
    return type(like)(parts, shape=(len(indptr) - 1, n_cols))


def csr(parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Table:
    """A result from its `(data, indices, indptr)`, of the class that scikit-learn would use."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if wants_array else sparse.csr_matrix)(parts, shape=shape)


def targets(
    estimator: Any, y: Any, n_rows: int, *, dtype: DTypeLike | None, multi_output: bool = False
) -> Array:
    """y as an array with one entry, or if `multi_output` perhaps one row, for each row of X."""
    if y is None:
        raise ValueError(
            f"This {type(estimator).__name__} estimator requires y to be passed, "
            "but the target y is None."
        )
    _refuse_hidden_gaps(y, "y")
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


def _refuse_hidden_gaps(values: Any, name: str) -> None:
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
    # Those of a categorical column are the type of its categories.
    dtypes = [getattr(dtype, "categories", dtype) for dtype in dtypes]
    dtypes = [getattr(dtype, "dtype", dtype) for dtype in dtypes]
    plain = {getattr(dtype, "numpy_dtype", None) for dtype in dtypes}
    if len(plain) != 1 or (dtype := plain.pop()) is None or dtype.kind not in "biu":
        return y
    return y.to_numpy(dtype)


def encode_labels(y: Array) -> tuple[Array, NDArray[np.uint32]]:
    """The sorted classes of a column of `targets`, and each row's place among them."""
    if y.dtype.kind in "iu" and y.min() >= 0 and y.max() <= len(y):
        is_used = np.bincount(y.astype(np.intp, copy=False)) > 0
        return np.flatnonzero(is_used).astype(y.dtype), (is_used.cumsum(dtype=np.uint32) - 1)[y]
    if y.dtype.kind == "O":
        return _encode_objects(y)
    classes, codes = np.unique(y, return_inverse=True)
    if y.dtype.kind not in "biuUS":
        _check_discrete(classes)
    return classes, codes.astype(np.uint32)


def _encode_objects(y: Array) -> tuple[Array, NDArray[np.uint32]]:
    """By hashing, since sorting every row would compare Python objects n log n times."""
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        kinds = sorted({type(label).__name__ for label in distinct})
        raise ValueError(
            f"Unknown label type: y is an object array of {', '.join(kinds)}. "
            "Labels must be all strings, or have a numeric dtype, with none missing."
        )
    places = {label: place for place, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(places.__getitem__, labels), np.uint32, len(labels))
    return np.array(list(places), dtype=object), codes


def _check_discrete(classes: Array) -> None:
    if classes.dtype.kind != "f" or (classes != np.trunc(classes)).any():
        kind = type_of_target(classes, input_name="y")
        if kind not in ("binary", "multiclass"):
            raise ValueError(
                f"Unknown label type: {kind}. A classifier needs discrete classes; "
                "for a continuous target, use a regressor."
            )


def known_labels(y: Array, classes: Array) -> NDArray[np.uint32]:
    """Each row's place among `classes`, which have to include its label."""
    found, codes = encode_labels(y)
    places = {label: place for place, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in places]:
        raise ValueError(
            f"The target label(s) {unknown} in y do not exist in the initial classes {classes}."
        )
    return np.array([places[label] for label in found.tolist()], dtype=np.uint32)[codes]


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


def narrowed(dtype: DTypeLike, *arrays: Array) -> list[Array]:
    """Fitted float64 values in the dtype of X, unless some are beyond its range."""
    if dtype != np.float64:
        with np.errstate(over="raise", under="ignore"), suppress(FloatingPointError):
            narrow = [array.astype(dtype) for array in arrays]
            if all(np.any(a) == np.any(b) for a, b in zip(narrow, arrays, strict=True)):
                return narrow
    return list(arrays)


def sample_weights(sample_weight: Any, n_rows: int) -> Array | None:
    """One float64 for each row, or None if there are no weights."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, Real):
        return np.full(n_rows, sample_weight, dtype=np.float64)
    _refuse_hidden_gaps(sample_weight, "sample_weight")
    weights = check_array(
        sample_weight, input_name="sample_weight", ensure_2d=False, dtype=np.float64
    )
    if weights.ndim != 1:
        raise ValueError(f"Sample weights must be 1D array or scalar, got {weights.ndim}D array.")
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight.shape == {weights.shape}, expected {(n_rows,)}!")
    return contiguous(weights)


def with_tame_void_rows(X: Table, weights: Array | None) -> Table:
    """X, or a copy with zeros in the rows of weight zero if they hold a huge code for "no data".

    A solver multiplies such a row's terms by zero, which does not remove one that has overflowed.
    """
    if weights is None or weights.all():
        return X
    is_void = weights == 0
    largest = abs(X[is_void]).max()
    if not _HUGE < largest < np.inf:
        return X
    return X.multiply(~is_void[:, None]).tocsr() if sparse.issparse(X) else X * ~is_void[:, None]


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
        even = totals.sum() / max(1, np.count_nonzero(totals))
        return contiguous(even / np.where(totals > 0, totals, even))
    labels = classes.tolist()
    # A date is a key as NumPy's scalar, which does not hash as the Python value does.
    keys = [
        own if own in class_weight else label for own, label in zip(classes, labels, strict=True)
    ]
    missing = [key for key in keys if key not in class_weight]
    # A class with no key is fine, and so is a key with no class, but both suggest a mistyped key.
    if missing and len(keys) - len(missing) != len(class_weight):
        raise ValueError(f"The classes, {missing}, are not in class_weight")
    found = np.array([class_weight.get(key, 1.0) for key in keys], dtype=np.float64)
    if not (np.isfinite(found) & (found >= 0)).all():
        raise ValueError(f"class_weight must be finite and not negative. Got {class_weight!r}.")
    return found
