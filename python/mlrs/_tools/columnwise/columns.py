"""The kinds of lazy table, and how each describes itself to the core's writer."""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from mlrs import _core, _input
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._table import casts, verbatim
from mlrs._table.casts import FLOAT64, DType
from mlrs._table.sources import Header
from mlrs._table.verbatim import Cells, Indices

if TYPE_CHECKING:
    from mlrs._core.preprocessing import _Block

#: A name that the core knows, and a float64 vector with a value for each column, or one for all.
#: The names are "mark" (make NaN of this value), "fill" (replace NaN), "subtract", "divide",
#: "multiply", "add", "at_least" and "at_most". "is_nan" and "round" (to float32) have None for a
#: vector.
Operation: TypeAlias = tuple[str, Array | None]

FLOAT32 = np.dtype(np.float32)
_FLOATS = (FLOAT64, FLOAT32)


class Columns(Header):
    """A table that may not be computed yet."""

    #: The dtype of the table as one array.
    dtype: DType
    #: Whether `output` is a sparse matrix.
    is_sparse = False

    @property
    def matrix(self) -> Table | None:
        """The table as a SciPy matrix of any format, if it is sparse."""
        return self._csr() if self.is_sparse else None

    def numbers(self) -> Numbers:
        """The table as float32 if it is that, and else as float64. It may hold no infinity."""
        return self._reopened().numbers()

    def coded(self) -> Coded:
        """The table as codes into the distinct values of each column."""
        return self._reopened().coded()

    def time_columns(self) -> list[int]:
        """The columns of dates or durations, which `numbers` gives in seconds."""
        return self._reopened().time_columns() if self.dtype.kind in "OMm" else []

    def unlabelled(self) -> Columns:
        """The same table as a step passes it on, which is without the names of its columns."""
        result = copy(self)
        result.labels = None
        result.is_unordered = False
        return result

    def output(self) -> Table:
        """The table, computed. It shares no memory with the input."""
        return self.matrix if self.is_sparse else self.dense()

    def dense(self) -> Array:
        """The table as a new array."""
        result: Array = self._write(is_sparse=False)
        return result.astype(self.dtype, copy=False)

    def count_stored(self) -> int:
        """The number of values that `output` stores."""
        return self.shape[0] * self.shape[1]

    def blocks(self) -> list[_Block]:
        """The table, which must be numeric, as the core's writer takes it."""
        raise NotImplementedError

    def explain_refusal(self) -> None:
        """Raises an error that names the cell, if there is one that the writer refuses."""

    def _require_dense(self) -> None:
        if self.is_sparse:
            raise TypeError("Sparse data was passed, but dense data is required. Use X.toarray().")

    def _reopened(self) -> Selection:
        self._require_dense()
        return Selection(verbatim.of_array(self.dense()))

    def _write(self, *, is_sparse: bool) -> Any:
        blocks = self.blocks()
        # float32 also holds every value of the smaller types.
        is_f32 = self.dtype == FLOAT32 or (self.dtype.itemsize < 4 and self.dtype.kind != "f")
        try:
            return _core.preprocessing.write_blocks(
                blocks, self.shape[0], runner(), is_sparse=is_sparse, is_f32=is_f32
            )
        except ValueError as error:
            refusal = error
        self.explain_refusal()
        raise refusal

    def _csr(self) -> Table:
        parts = self._write(is_sparse=True)
        indptr = parts["indptr"].astype(np.int32 if len(parts["data"]) < 2**31 else np.int64)
        data = parts["data"].astype(self.dtype, copy=False)
        return _input.csr((data, parts["indices"].view(np.int32), indptr), self.shape)


class Selection(Columns):
    """Some columns of a table's `cells`, or all of them."""

    def __init__(self, cells: Cells, indices: Indices | None = None) -> None:
        source = cells.source
        self.cells = cells
        self.indices = range(source.shape[1]) if indices is None else indices
        self.shape = source.shape[0], len(self.indices)
        self.is_unordered = source.is_unordered
        self.is_sparse = cells.sparse is not None
        self.labels = labels = source.labels
        if labels is not None and indices is not None:
            self.labels = [labels[index] for index in indices]
        # A matrix may have millions of columns, and they have one dtype.
        dtypes = cells.dtypes(self.indices[:1]) if cells.has_one_dtype else self.dtypes
        self.dtype = casts.common_dtype(dtypes)
        # A fit and the transform after it share these, so that the cells are read once.
        self._numbers: Numbers | None = None
        self._coded: Coded | None = None

    @cached_property
    def dtypes(self) -> list[DType]:
        return self.cells.dtypes(self.indices)

    @property
    def matrix(self) -> Table | None:
        whole = self.cells.sparse
        if whole is None or self.indices == range(whole.shape[1]):
            return whole
        return (whole if whole.format == "csc" else whole.tocsr())[:, list(self.indices)]

    def numbers(self) -> Numbers:
        if self._numbers is None:
            dtype = FLOAT32 if self.dtype.char == "f" else FLOAT64
            self._require_dense()
            self._numbers = Numbers(self.cells.matrix(self.indices, dtype), self.labels)
        return self._numbers

    def coded(self) -> Coded:
        if self._coded is None:
            cells = self.cells.by_column()
            if cells.sparse is not None:
                self._require_dense()
            found = cells.distinct(self.indices)
            codes = [codes for codes, _ in found]
            values = [values for _, values in found]
            dtypes = cells.dtypes(self.indices) if self.is_sparse else self.dtypes
            self._coded = Coded(codes, values, dtypes, self.shape[0], cells.none_is_null)
        return self._coded

    def time_columns(self) -> list[int]:
        if self.dtype.kind not in "OMm":
            return []
        return [
            position
            for position, (index, dtype) in enumerate(zip(self.indices, self.dtypes, strict=True))
            if dtype.kind in "OMm" and casts.holds_times(self.cells.vector(index))
        ]

    def dense(self) -> Array:
        if self.is_sparse:
            return Sparse(self.matrix).dense()
        return np.array(self.cells.matrix(self.indices, self.dtype))

    def count_stored(self) -> int:
        return Sparse(self.matrix).count_stored() if self.is_sparse else super().count_stored()

    def blocks(self) -> list[_Block]:
        if self.is_sparse:
            return Sparse(self.matrix).blocks()
        numbers = self.numbers().then()
        numbers.allows_infinity = True
        return numbers.blocks()


class Numbers(Columns):
    """A matrix of floats, and `operations` to apply to it in float64."""

    #: Whether `values` may hold these. They are looked for when the table is computed.
    allows_nan = True
    allows_infinity = False
    operations: tuple[Operation, ...] = ()

    def __init__(self, values: Array, value_labels: list[Any] | None = None) -> None:
        flags = values.flags
        self.values = values if flags.forc and flags.aligned else values.copy("K")
        #: What an error calls the columns of `values`.
        self.value_labels = value_labels
        self.shape = values.shape
        self.dtype = values.dtype

    def then(self, *operations: Operation, dtype: DTypeLike | None = None) -> Numbers:
        """These numbers after more operations, whose result is rounded once to `dtype`."""
        result = object.__new__(Numbers)
        vars(result).update(vars(self))
        if dtype is not None:
            result.dtype = np.dtype(dtype)
        rounding = (("round", None),) if operations and result.dtype == FLOAT32 else ()
        result.operations = self.operations + operations + rounding
        return result

    def without_nan(self) -> Numbers:
        """These numbers, of which none may be NaN."""
        result = Numbers(self.dense()) if self.operations else self.then()
        result.allows_nan = False
        return result

    def take(self, indices: Array) -> Numbers:
        """Some of the columns."""
        labels = self.value_labels and [self.value_labels[index] for index in indices]
        result = Numbers(self.values[:, indices], labels)
        result.dtype = self.dtype
        result.allows_nan = self.allows_nan
        result.operations = tuple(
            (name, operand if operand is None or len(operand) == 1 else operand[indices])
            for name, operand in self.operations
        )
        return result

    def numbers(self) -> Numbers:
        return self if self.dtype in _FLOATS else self.then(dtype=FLOAT64)

    def array(self) -> Array:
        """The table in C or Fortran order, for reading only. It is borrowed if it can be."""
        if self.operations or self.dtype != self.values.dtype:
            return self.dense()
        self.explain_refusal()
        return self.values

    def blocks(self) -> list[_Block]:
        is_by_column = not self.values.flags.c_contiguous
        return [
            {
                "kind": "numbers",
                "values": self.values.T if is_by_column else self.values,
                "is_by_column": is_by_column,
                "operations": self.operations,
                "allows_nan": self.allows_nan,
                "allows_infinity": self.allows_infinity,
            }
        ]

    def explain_refusal(self) -> None:
        is_refused = np.isinf(self.values) if self.allows_nan else ~np.isfinite(self.values)
        if self.allows_infinity or not is_refused.any():
            return
        row, column = divmod(int(is_refused.argmax()), self.shape[1])
        is_nan = np.isnan(self.values[row, column])
        what = "NaN" if is_nan else "infinity or a value too large for its dtype"
        name = "" if self.value_labels is None else f" ({self.value_labels[column]!r})"
        raise ValueError(
            f"Input X contains {what}. The first is in row {row}, column {column}{name}."
        )


class Coded(Columns):
    """Columns in which row `i` of column `j` is `values[j][codes[j][i]]`.

    Each of the `values` occurs in some row, but two of them may be equal. Every NaN among them is
    the object `np.nan`. `none_is_null` says whether None is the input's own mark of a missing cell.
    """

    def __init__(
        self,
        codes: list[Array],
        values: list[list[Any]],
        dtypes: list[DType],
        n_rows: int,
        none_is_null: bool = False,
    ) -> None:
        self.codes = codes
        self.values = values
        self.dtypes = dtypes
        self.none_is_null = none_is_null
        self.shape = n_rows, len(codes)
        self.dtype = casts.common_dtype(dtypes)

    def counts(self, index: int) -> Array:
        """For each of the `values` of a column, the number of rows that have its code."""
        return _core.preprocessing.count_codes(self.codes[index], len(self.values[index]))

    def coded(self) -> Coded:
        return self

    def dense(self) -> Array:
        result = np.empty(self.shape, self.dtype, order="F")
        for column, codes, values in zip(result.T, self.codes, self.values, strict=True):
            table = casts.objects(values).astype(self.dtype, copy=False)
            column[:] = table.take(codes)
        return result

    def blocks(self) -> list[_Block]:
        return Selection(verbatim.of_array(self.dense())).blocks()


class Lookup(Columns):
    """Columns in which row `i` of column `j` is the number `tables[j][codes[j][i]]`."""

    def __init__(self, codes: list[Array], tables: list[list[float]], dtype: DTypeLike) -> None:
        self.codes = codes
        self.tables = tables
        self.shape = len(codes[0]), len(codes)
        self.dtype = np.dtype(dtype)

    def blocks(self) -> list[_Block]:
        return [{"kind": "lookup", "codes": self.codes, "tables": self.tables}]


class Indicators(Columns):
    """For each vector of `codes`, `widths[j]` columns of zeros and ones.

    Row `i` has its 1 in column `positions[j][codes[j][i]]` of those, or none if that is -1.
    """

    def __init__(
        self,
        codes: list[Array],
        positions: list[list[int]],
        widths: list[int],
        dtype: DTypeLike,
        is_sparse: bool,
    ) -> None:
        self.codes = codes
        self.positions = positions
        self.widths = widths
        self.shape = len(codes[0]), sum(widths)
        self.dtype = np.dtype(dtype)
        self.is_sparse = is_sparse

    def dense(self) -> Array:
        if self.dtype.kind == "f":
            return super().dense()
        # The writer computes in floats, of which only the ones need be converted.
        return np.asarray(self._csr().toarray())

    def count_stored(self) -> int:
        if not self.is_sparse:
            return super().count_stored()
        return sum(
            int((np.array(positions) >= 0).take(codes).sum()) if -1 in positions else len(codes)
            for codes, positions in zip(self.codes, self.positions, strict=True)
        )

    def blocks(self) -> list[_Block]:
        return [
            {
                "kind": "indicators",
                "codes": self.codes,
                "positions": self.positions,
                "widths": self.widths,
            }
        ]


class Sparse(Columns):
    """A SciPy matrix that a step has computed."""

    is_sparse = True

    def __init__(self, matrix: Table) -> None:
        self._matrix = matrix
        self.shape = matrix.shape
        self.dtype = matrix.dtype

    @property
    def matrix(self) -> Table:
        return self._matrix

    def dense(self) -> Array:
        return np.asarray(self._matrix.toarray())

    def count_stored(self) -> int:
        return int(self._matrix.nnz)

    def blocks(self) -> list[_Block]:
        rows = self._matrix.tocsr()
        floats = rows if rows.dtype in _FLOATS else rows.astype(np.float64)
        return [{"kind": "sparse", "matrix": _input.to_core(floats)}]


class Stack(Columns):
    """One or more tables of the same length, side by side."""

    def __init__(self, parts: Sequence[Columns], *, is_sparse: bool = False) -> None:
        self.parts = parts
        self.is_sparse = is_sparse
        self.shape = parts[0].shape[0], sum([part.shape[1] for part in parts])
        self.dtype = casts.common_dtype([part.dtype for part in parts])
        if is_sparse and self.dtype.kind not in "biuf":
            self.dtype = FLOAT64

    def coded(self) -> Coded:
        parts = [part.coded() for part in self.parts]
        return Coded(
            [codes for part in parts for codes in part.codes],
            [values for part in parts for values in part.values],
            [self.dtype] * self.shape[1],
            self.shape[0],
            any(part.none_is_null for part in parts),
        )

    def dense(self) -> Array:
        if self.dtype in _FLOATS:
            return super().dense()
        # The writer computes in floats, which do not hold objects or every integer.
        return np.hstack([casts.converted(part.dense(), self.dtype) for part in self.parts])

    def blocks(self) -> list[_Block]:
        return [block for part in self.parts for block in part.blocks()]

    def explain_refusal(self) -> None:
        for part in self.parts:
            part.explain_refusal()
