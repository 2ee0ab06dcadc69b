"""Arrays and sparse matrices, to and from the forms that the core borrows."""

from __future__ import annotations

from contextlib import suppress
from operator import is_not
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse
from sklearn import get_config

from mlrs import _core
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core import CsrArrays

Array: TypeAlias = NDArray[Any]


#: Anything that scikit-learn takes as a table: an array, a list, a frame, a sparse matrix.
Table: TypeAlias = Any


#: A table as the core borrows it.
CoreTable: TypeAlias = "Array | CsrArrays"


def contiguous(values: Any, dtype: DTypeLike | None = None) -> Array:
    """A dense, aligned array in C order; `values` itself if it is one."""
    if type(values) is not np.ndarray and sparse.issparse(values):
        values = values.toarray()
    array = np.asarray(values, dtype=dtype, order="C")
    return array if array.flags.aligned else array.copy()


def aligned(value: Any) -> Any:
    """`value` with each misaligned array copied. Sockets and pickles can produce such arrays."""
    if isinstance(value, np.ndarray):
        return value if value.flags.aligned else value.copy()
    if type(value) is dict or type(value) is list or isinstance(value, tuple):
        old = list(value.values() if isinstance(value, dict) else value)
        # A list of categories can be long and holds no arrays, so it is not searched item by item.
        if set(map(type, old)) <= {str, int, float}:
            return value
        new = [aligned(item) for item in old]
        if any(map(is_not, new, old)):
            if isinstance(value, dict):
                return dict(zip(value, new, strict=True))
            return getattr(value, "_make", type(value))(new)
    return value


def to_core(X: Table, *, ordered: bool = True) -> CoreTable:
    """A result of `_table.samples`, as the core takes it. `ordered` sorts sparse rows' indices."""
    if isinstance(X, np.ndarray):
        return contiguous(X)
    n_rows, n_cols = X.shape
    data, indices, indptr = X.data, X.indices, X.indptr
    # SciPy trusts indptr, and would read out of bounds.
    if not _rises_from_zero(indptr, n_rows) or indptr.item(-1) > min(len(indices), len(data)):
        raise ValueError("Malformed CSR matrix: indptr must rise from 0 to the number of values.")
    n_stored = indptr.item(-1)
    if indices.itemsize > 4:
        indices = indices.clip(-1, 2**31).astype(np.int32)
    rows: CsrArrays = {
        "data": contiguous(data[:n_stored]),
        "indices": contiguous(indices[:n_stored]).view(np.uint32),
        "indptr": indptr.astype(np.uintp),
        "n_cols": n_cols,
    }
    if ordered and not X.has_canonical_format:
        return _core.sorted_rows(rows, runner())
    return rows


def _rises_from_zero(indptr: Array, n_rows: int) -> bool:
    if len(indptr) != n_rows + 1 or indptr.item(0) != 0:
        return False
    # One row is spared the comparison of arrays, which would take a fifth of its prediction.
    return bool(indptr.item(1) >= 0 if n_rows == 1 else (indptr[1:] >= indptr[:-1]).all())


def from_core(rows: CoreTable, like: Table) -> Table:
    """Rows that the core copied out of `like`, in the same kind of container."""
    if isinstance(rows, np.ndarray):
        return rows
    parts = rows["data"], rows["indices"].view(np.int32), rows["indptr"].view(np.intp)
    return type(like)(parts, shape=(len(rows["indptr"]) - 1, rows["n_cols"]))


def csr(parts: tuple[Array, Array, Array], shape: tuple[int, int]) -> Table:
    """A result from its `(data, indices, indptr)`, of the class that scikit-learn would use."""
    wants_array = get_config().get("sparse_interface") == "sparray"
    return (sparse.csr_array if wants_array else sparse.csr_matrix)(parts, shape=shape)


def narrowed(dtype: DTypeLike, *arrays: Array) -> list[Array]:
    """Fitted float64 values in the dtype of X, unless some are beyond its range."""
    if dtype != np.float64:
        with np.errstate(over="raise", under="ignore"), suppress(FloatingPointError):
            narrow = [array.astype(dtype) for array in arrays]
            if all(np.any(a) == np.any(b) for a, b in zip(narrow, arrays, strict=True)):
                return narrow
    return list(arrays)
