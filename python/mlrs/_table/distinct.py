"""A column as codes into its distinct values, which are told apart by Python's equality alone.

So None and NaN are two values, and so are "1" and 1. Every float that is NaN becomes the object
`np.nan`, which a dict finds by its identity.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from mlrs import _core
from mlrs._input import Array
from mlrs._runtime import runner

#: Each row's index as a `uint32`, and the values that those index. Each value occurs in some row.
Distinct: TypeAlias = tuple[Array, list[Any]]

_FLOATS = (float, np.floating)
_LARGE = 2**53

#: Borrowing a view of an array compares it with each other view that is borrowed, so the cost of a
#: call grows with the square of this. It still makes 16 tasks of the core's largest size.
_MAX_VECTORS_PER_CALL = 128


def canonical(values: list[Any]) -> list[Any]:
    """The values, with `np.nan` for each NaN."""
    return [np.nan if isinstance(v, _FLOATS) and v != v else v for v in values]


def is_large_integer(value: Any) -> bool:
    """Whether a value is an integer so large that a float may not tell it from the next."""
    return isinstance(value, int | np.integer) and abs(int(value)) >= _LARGE


def may_have_rounded(cells: Iterable[Any], numbers: Array) -> bool:
    """Whether an integer among some cells may have lost digits when they became these `numbers`."""
    if numbers.dtype != np.float64 or not (abs(numbers) >= _LARGE).any():
        return False
    return any(map(is_large_integer, cells))


def exactly_as(cells: list[Any], dtype: np.dtype[Any]) -> Array | None:
    """Some cells as a vector of a dtype, unless that may change an integer among them."""
    try:
        vector = np.array(cells, dtype)
    except OverflowError:
        return None
    return None if may_have_rounded(cells, vector) else vector


def of_vector(vector: Array) -> Distinct:
    """Encodes a vector of any dtype and stride."""
    if has_fixed_cells(vector.dtype):
        return of_fixed_vectors([vector])[0]
    found = _core.table.distinct_cells(vector.astype(object, copy=False), np.nan)
    return found["codes"], canonical(found["values"])


def has_fixed_cells(dtype: np.dtype[Any]) -> bool:
    """Whether cells of a dtype hold their own values, and not pointers to them."""
    return dtype.kind in "biufMmSU"


def of_fixed_vectors(vectors: list[Array]) -> list[Distinct]:
    """Encodes vectors of one length whose dtypes `has_fixed_cells`, in parallel.

    Cells are compared as bytes, so 0.0 and -0.0 may both be among the values, and so may two NaN.
    """
    found = []
    for start in range(0, len(vectors), _MAX_VECTORS_PER_CALL):
        batch = vectors[start : start + _MAX_VECTORS_PER_CALL]
        as_bytes = [vector[:, None].view(np.uint8) for vector in batch]
        encodings = _core.preprocessing.factorize(as_bytes, runner())
        for vector, encoding in zip(batch, encodings, strict=True):
            found.append((encoding["codes"], listed(vector[encoding["first_rows"]])))
    return found


def listed(values: Array) -> list[Any]:
    """A vector as objects. Times stay NumPy's, since `tolist` makes integers of nanoseconds."""
    if values.dtype.kind in "Mm":
        return list(values)
    items: list[Any] = values.tolist()
    if values.dtype.kind == "f":
        for index in np.flatnonzero(np.isnan(values)):
            items[index] = np.nan
    return items


def of_codes(codes: Array, values: list[Any], null: Any) -> Distinct:
    """Converts the encoding of a frame's library, in which -1 stands for `null`."""
    is_null = codes < 0
    if is_null.any():
        return np.where(is_null, len(values), codes).astype(np.uint32), [*values, null]
    return codes.astype(np.uint32), values
