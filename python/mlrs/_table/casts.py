"""The NumPy dtype that some cells have as they are, and conversions between dtypes."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import date, timedelta
from numbers import Integral, Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from mlrs._input import Array
from mlrs._table import distinct, times

DType: TypeAlias = np.dtype[Any]

OBJECT = np.dtype(object)
FLOAT64 = np.dtype(np.float64)


def objects(cells: Sequence[Any]) -> Array:
    """A vector of objects, even if they are sequences themselves."""
    return np.fromiter(cells, object, len(cells))


def converted(array: Array, dtype: DType) -> Array:
    """An array in another dtype. As objects, times stay times, where NumPy might give integers."""
    if dtype == OBJECT and array.dtype.kind in "Mm":
        return np.fromiter(array.flat, object).reshape(array.shape)
    return array.astype(dtype, copy=False)


def common_dtype(dtypes: list[DType]) -> DType:
    """The dtype of an array that has columns of all these dtypes."""
    # Counting compares identities first, and so is far faster than hashing a wide table's dtypes.
    if dtypes and dtypes.count(dtypes[0]) == len(dtypes):
        return dtypes[0]
    different = set(dtypes)
    if different and all(dtype.kind in "biuf" for dtype in different):
        return np.result_type(*different)
    return OBJECT if different else FLOAT64


def is_nullable(dtype: Any) -> bool:
    """Whether this is one of pandas' own dtypes for numbers, other than a sparse one."""
    is_own = not isinstance(dtype, np.dtype) and not hasattr(dtype, "fill_value")
    return is_own and dtype.kind in "biuf"


def has_own_integers(dtype: Any) -> bool:
    """Whether a pandas dtype is of nullable or categorical integers, which floats may round."""
    values = getattr(dtype, "categories", None)
    kind = (dtype if values is None else values.dtype).kind
    return not isinstance(dtype, np.dtype) and kind in "iu"


def has_null_integers(series: nw.Series[Any]) -> bool:
    """Whether a series is of integers that NumPy would hold as floats, which may round them."""
    return series.dtype.is_integer() and series.null_count() > 0


def plain_dtype(dtype: Any) -> DType | None:
    """NumPy's dtype for a pandas column of plain numbers, text or objects, and else None."""
    if isinstance(dtype, np.dtype):
        return dtype if dtype.kind in "biufO" else None
    values = getattr(dtype, "categories", None)
    return OBJECT if (dtype if values is None else values.dtype).kind in "OU" else None


def dtype_of(kinds: set[type]) -> DType:
    """The dtype for cells of these types. Beside numbers, None is NaN."""
    if kinds <= {bool, np.bool_}:
        return np.dtype(bool)
    if str in kinds or not all(issubclass(kind, Real | None) for kind in kinds):
        return OBJECT
    return np.dtype(np.int64) if all(issubclass(kind, Integral) for kind in kinds) else FLOAT64


def typed(cells: list[Any]) -> Array:
    dtype = dtype_of(set(map(type, cells)))
    # A column that is only None may be of any kind.
    is_blank = all(cell is None for cell in cells)
    vector = None if dtype == OBJECT or is_blank else distinct.exactly_as(cells, dtype)
    return objects(cells) if vector is None else vector


def unmasked(array: Array) -> Array:
    """A plain array, with NaN for any masked cell."""
    if not np.ma.is_masked(array):
        return np.asarray(array)
    kind = array.dtype.kind
    dtype = array.dtype if kind == "f" else FLOAT64 if kind in "biu" else OBJECT
    return np.asarray(np.ma.filled(array.astype(dtype), np.nan))


def as_floats(vector: Array) -> Array:
    """A column as numbers, with times in seconds."""
    if vector.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if vector.dtype.kind in "Mm":
        return times.seconds(vector)
    if vector.dtype.kind != "O":
        return vector
    try:
        return vector.astype(FLOAT64)
    except TypeError:
        return objects(list(map(_as_number, vector)))


def holds_times(vector: Array) -> bool:
    """Whether a column is of dates or durations. Of objects, the first value decides."""
    if vector.dtype.kind != "O":
        return vector.dtype.kind in "Mm"
    for cell in vector:
        if isinstance(cell, date | timedelta | np.datetime64 | np.timedelta64):
            return True
        if cell is not None and not is_na(cell) and cell == cell:
            break
    return False


def _as_number(cell: Any) -> Any:
    """A cell as `float` takes it, if it is missing or a time."""
    if isinstance(cell, date | timedelta):
        return times.seconds(np.array([times.as_numpy(cell)]))[0] if cell == cell else np.nan
    return np.nan if is_na(cell) else cell


def is_na(value: Any) -> bool:
    """Whether a value is pandas' NA, which is known by its name since pandas may be absent."""
    return type(value).__name__ == "NAType"
