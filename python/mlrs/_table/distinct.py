"""A column as codes into its distinct values, which are told apart by Python's equality alone.

So None and NaN are two values, and so are "1" and 1. Every float that is NaN becomes the object
`np.nan`, which a dict finds by its identity.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from mlrs import _core
from mlrs._input import Array

#: Each row's index as a `uint32`, and the values that those index. Each value occurs in some row.
Distinct: TypeAlias = tuple[Array, list[Any]]

_FLOATS = (float, np.floating)


def canonical(values: list[Any]) -> list[Any]:
    """The values, with `np.nan` for each NaN."""
    return [np.nan if isinstance(v, _FLOATS) and v != v else v for v in values]


def of_vector(vector: Array) -> Distinct:
    """Encodes a vector of any dtype and stride."""
    if vector.dtype.kind == "O":
        found = _core.table.distinct_cells(vector, np.nan)
        return found["codes"], canonical(found["values"])
    values, codes = np.unique(vector, return_inverse=True)
    listed = list(values) if vector.dtype.kind in "Mm" else canonical(values.tolist())
    return codes.astype(np.uint32), listed


def of_codes(codes: Array, values: list[Any], null: Any) -> Distinct:
    """Converts the encoding of a frame's library, in which -1 stands for `null`."""
    is_null = codes < 0
    if is_null.any():
        return np.where(is_null, len(values), codes).astype(np.uint32), [*values, null]
    return codes.astype(np.uint32), values
