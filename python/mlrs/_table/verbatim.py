"""The cells of a table exactly as they are, for the steps that impute, scale and encode.

A model reads a table by a schema, which merges spellings and chooses a kind for each column. These
steps must not. They see each column as NumPy would hold it, and read only the columns that they
are asked for. A few rows of a frame are read as objects, since opening a column takes longer.
"""

from __future__ import annotations

from collections.abc import Sequence
from copy import copy
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from mlrs._input import Array, Table
from mlrs._table import casts, distinct, frames, sources
from mlrs._table.casts import FLOAT64, OBJECT, DType
from mlrs._table.distinct import Distinct
from mlrs._table.sources import MAX_ROWS_READ_BY_CELL, Source

#: The numbers of some columns. A `range` has a step of 1.
Indices: TypeAlias = list[int] | range


_TEXT = (nw.String, nw.Categorical, nw.Enum)
_NUMPY_DTYPES: dict[Any, DType] = dict.fromkeys(_TEXT, OBJECT) | {
    nw.Float64: FLOAT64,
    nw.Float32: np.dtype(np.float32),
    nw.Int64: np.dtype(np.int64),
    nw.Int32: np.dtype(np.int32),
    nw.Boolean: np.dtype(bool),
}
_CELL_DTYPES: dict[type, DType] = {str: OBJECT} | {
    kind: np.dtype(kind) for kind in (np.float64, np.int64, np.int32, np.bool_)
}


class Cells:
    """The cells of a `source`."""

    #: Whether None is the table's own way to say that a value is missing, as in Arrow or JSON.
    none_is_null = False
    #: Whether all the columns are known to have the same dtype.
    has_one_dtype = False
    #: The whole table, if it is sparse.
    sparse: Table | None = None

    def __init__(self, source: Source) -> None:
        self.source = source

    def vector(self, index: int) -> Array:
        """One column."""
        raise NotImplementedError

    def by_column(self) -> Cells:
        """The cells in a form that has `vector`, which a sparse matrix does not."""
        return self

    def _floats(self, index: int) -> Array:
        return casts.as_floats(self.vector(index))

    def dtypes(self, indices: Indices) -> list[DType]:
        return [self.vector(index).dtype for index in indices]

    def distinct(self, indices: Indices) -> list[Distinct]:
        fixed = {i: vector for i in indices if (vector := self._fixed_vector(i)) is not None}
        encoded = dict(zip(fixed, distinct.of_fixed_vectors(list(fixed.values())), strict=True))
        found = []
        for index in indices:
            try:
                found.append(encoded.get(index) or self._distinct(index))
            except TypeError as error:
                message = f"Each cell of the argument must be a string or a number: {error}"
                raise self.source.located(TypeError(message), index) from None
        return found

    def _fixed_vector(self, index: int) -> Array | None:
        """One column, if it can be encoded by its bytes."""
        vector = self.vector(index)
        return vector if distinct.has_fixed_cells(vector.dtype) else None

    def _distinct(self, index: int) -> Distinct:
        return distinct.of_vector(self.vector(index))

    def matrix(self, indices: Indices, dtype: DType) -> Array:
        """Some columns as one array, which may be borrowed. As floats, a missing value is NaN."""
        result = np.empty((self.source.shape[0], len(indices)), dtype, order="F")
        for position, index in enumerate(indices):
            try:
                if dtype.kind == "f":
                    result[:, position] = self._floats(index)
                else:
                    result[:, position] = casts.converted(self.vector(index), dtype)
            except (TypeError, ValueError) as error:
                raise self.source.located(error, index) from None
        return result


class ArrayCells(Cells):
    """An array. If it holds the cells of a frame as objects, `dtypes` are those of the frame."""

    def __init__(self, source: Source, array: Array, dtypes: list[DType] | None = None) -> None:
        if array.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        self.source = source
        self.array = array if type(array) is np.ndarray else casts.unmasked(array)
        self._dtypes = dtypes
        self.has_one_dtype = dtypes is None and not source.is_unordered

    def vector(self, index: int) -> Array:
        return self.array[:, index]

    def dtypes(self, indices: Indices) -> list[DType]:
        if self._dtypes is None:
            return [self.array.dtype] * len(indices)
        return [self._dtypes[index] for index in indices]

    def distinct(self, indices: Indices) -> list[Distinct]:
        if len(self.array) > 1 or self.array.dtype.kind in "Mm":
            return super().distinct(indices)
        codes = np.zeros(1, np.uint32)
        return [(codes, [cell]) for cell in distinct.canonical(self._take(indices)[0].tolist())]

    def matrix(self, indices: Indices, dtype: DType) -> Array:
        if self.array.dtype.kind not in "Mm":
            try:
                return self._take(indices).astype(dtype, copy=False)
            except (TypeError, ValueError):
                # The columns know more kinds of missing value, and give an error with their name.
                pass
        return super().matrix(indices, dtype)

    def _take(self, indices: Indices) -> Array:
        if isinstance(indices, range):
            return self.array[:, indices.start : indices.stop]
        # `take` would first copy the whole of any other array into C order.
        is_by_row = self.array.flags.c_contiguous
        return self.array.take(indices, axis=1) if is_by_row else self.array[:, indices]


class RecordCells(ArrayCells):
    """Dicts, in which a column has the dtype that its cells suggest."""

    none_is_null = True

    def dtypes(self, indices: Indices) -> list[DType]:
        return [casts.dtype_of(set(map(type, cells))) for cells in self._take(indices).T.tolist()]


class SparseCells(Cells):
    has_one_dtype = True

    def __init__(self, source: Source, matrix: Table) -> None:
        if matrix.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        if matrix.format in ("csr", "csc"):
            try:
                # SciPy's conversions trust the indices. Its check may replace a matrix's arrays.
                copy(matrix).check_format()
            except ValueError as error:
                raise ValueError(f"Malformed {matrix.format.upper()} matrix: {error}.") from None
        self.source = source
        self.sparse = matrix

    def dtypes(self, indices: Indices) -> list[DType]:
        assert self.sparse is not None
        return [self.sparse.dtype] * len(indices)

    def by_column(self) -> Cells:
        if isinstance(self.source, sources.PandasSource):
            return PandasCells(self.source, self.source.frame.dtypes.tolist())
        return self


class VectorCells(Cells):
    """A dict of columns, or an array of records."""

    none_is_null = True
    source: sources.VectorSource

    def vector(self, index: int) -> Array:
        return self._vectors[index]

    @cached_property
    def _vectors(self) -> list[Array]:
        return [
            casts.unmasked(np.asanyarray(cells))
            if hasattr(cells, "__array__")
            else casts.typed(list(cells))
            for cells in self.source.vectors
        ]


class FrameCells(Cells):
    """A frame of any library but pandas."""

    none_is_null = True
    source: sources.FrameSource

    @cached_property
    def _series(self) -> list[Any]:
        return list(self.source.frame.iter_columns())

    def vector(self, index: int) -> Array:
        series = self._series[index]
        if series.dtype in _TEXT:
            codes, values = self._distinct(index)
            return casts.objects(values).take(codes)
        return np.asarray(series.to_numpy())

    def dtypes(self, indices: Indices) -> list[DType]:
        return [OBJECT if self._series[i].dtype in _TEXT else self.vector(i).dtype for i in indices]

    def _fixed_vector(self, index: int) -> Array | None:
        series = self._series[index]
        is_coded = series.dtype in _TEXT or casts.has_null_integers(series)
        return None if is_coded else super()._fixed_vector(index)

    def _distinct(self, index: int) -> Distinct:
        series = self._series[index]
        if series.dtype in _TEXT:
            return distinct.of_codes(*frames.dictionary_encode(series), None)
        if casts.has_null_integers(series):
            codes = np.full(len(series), -1)
            is_present = ~series.is_null().to_numpy()
            codes[is_present], values = distinct.of_vector(series.drop_nulls().to_numpy())
            return distinct.of_codes(codes, values, np.nan)
        return super()._distinct(index)


class PandasCells(Cells):
    def __init__(self, source: sources.PandasSource, native_dtypes: list[Any]) -> None:
        self.source = source
        self.frame = source.frame
        self._native_dtypes = native_dtypes

    def vector(self, index: int) -> Array:
        series = self.frame.iloc[:, index]
        if casts.is_nullable(series.dtype):
            return np.asarray(series.to_numpy(np.float64, na_value=np.nan))
        return np.asarray(series)

    def _floats(self, index: int) -> Array:
        if getattr(self._native_dtypes[index], "tz", None) is None:
            return super()._floats(index)
        return casts.as_floats(np.asarray(self.frame.iloc[:, index].dt.tz_convert(None)))

    def dtypes(self, indices: Indices) -> list[DType]:
        return list(map(self._dtype, indices))

    def _dtype(self, index: int) -> DType:
        native = self._native_dtypes[index]
        dtype = FLOAT64 if casts.is_nullable(native) else casts.plain_dtype(native)
        return self.vector(index).dtype if dtype is None else dtype

    def _fixed_vector(self, index: int) -> Array | None:
        dtype = self._native_dtypes[index]
        is_objects = casts.plain_dtype(dtype) is OBJECT
        return None if is_objects or casts.has_own_integers(dtype) else super()._fixed_vector(index)

    def _distinct(self, index: int) -> Distinct:
        dtype = self._native_dtypes[index]
        if casts.has_own_integers(dtype):
            codes, values = self.frame.iloc[:, index].factorize()
            return distinct.of_codes(codes, values.tolist(), np.nan)
        is_text = getattr(dtype, "storage", None) == "pyarrow" and dtype.kind in "OU"
        if is_text or (hasattr(dtype, "categories") and casts.plain_dtype(dtype) is not None):
            codes, values = self.frame.iloc[:, index].factorize()
            return distinct.of_codes(codes, values.tolist(), dtype.na_value)
        return super()._distinct(index)

    def matrix(self, indices: Indices, dtype: DType) -> Array:
        natives = {self._native_dtypes[index] for index in indices}
        if not all(isinstance(native, np.dtype) and native.kind in "biuf" for native in natives):
            return super().matrix(indices, dtype)
        if indices == range(self.source.shape[1]):
            return np.asarray(self.frame.to_numpy(dtype))
        key = slice(indices.start, indices.stop) if isinstance(indices, range) else indices
        return np.asarray(self.frame.iloc[:, key].to_numpy(dtype))


def open_cells(X: Table, names: list[str] | None = None) -> Cells:
    """The cells of X. Dicts are read in the order of any `names`."""
    source = sources.open_table(X, names)
    if isinstance(source, sources.PandasSource):
        is_served_row = names is not None and source.shape[0] == 1
        return (_of_one_row(source) if is_served_row else None) or _of_pandas(source)
    if isinstance(source, sources.FrameSource):
        return _of_frame(source)
    if isinstance(source, sources.SparseSource):
        return SparseCells(source, source.matrix)
    if not isinstance(source, sources.ArraySource):
        return VectorCells(source)
    if source.is_unordered:
        return RecordCells(source, source.array)
    if isinstance(X, list | tuple) and source.array.dtype == OBJECT:
        kinds = set(map(type, source.array.flat))
        if all(issubclass(kind, Real | np.bool_) for kind in kinds):
            numbers = np.array(source.array.tolist())
            if not distinct.may_have_rounded(source.array.flat, numbers):
                return ArrayCells(source, numbers)
            return ArrayCells(source, source.array, [FLOAT64] * source.shape[1])
    return ArrayCells(source, source.array)


def of_array(array: Array) -> Cells:
    """The cells of a matrix, which may have no columns."""
    return ArrayCells(sources.ArraySource(array), array)


def _of_pandas(source: sources.PandasSource) -> Cells:
    natives = source.frame.dtypes.tolist()
    if source.shape[0] <= MAX_ROWS_READ_BY_CELL:
        dtypes = [dtype for dtype in map(casts.plain_dtype, natives) if dtype is not None]
        if len(dtypes) == len(natives) and OBJECT in dtypes and (rows := source.rows()):
            return ArrayCells(source, _object_matrix(rows), dtypes)
    if all(getattr(dtype, "fill_value", None) == 0 for dtype in natives):
        return SparseCells(source, source.numbers)
    return PandasCells(source, natives)


def _of_one_row(source: sources.PandasSource) -> Cells | None:
    """A row of text and plain numbers, whose types give the dtypes sooner than pandas does.

    A nullable column then has the dtype of its value and not float64, so this is not for a fit.
    """
    try:
        row = source.frame.iloc[0].values
    except NotImplementedError:
        return None
    if type(row) is not np.ndarray or row.dtype != OBJECT:
        return None
    kinds = list(map(type, row.tolist()))
    if not _CELL_DTYPES.keys() >= set(kinds):
        return None
    return ArrayCells(source, row[np.newaxis], [_CELL_DTYPES[kind] for kind in kinds])


def _of_frame(source: sources.FrameSource) -> Cells:
    kinds = [type(dtype) for dtype in source.frame.schema.values()]
    if set(kinds) in ({nw.Float64}, {nw.Float32}):
        return ArrayCells(source, source.frame.to_numpy())
    if source.shape[0] <= MAX_ROWS_READ_BY_CELL and _NUMPY_DTYPES.keys() >= set(kinds):
        rows = source.frame.rows()
        dtypes = [_NUMPY_DTYPES[kind] for kind in kinds]
        # A null would change the dtype of a column of numbers.
        pairs = chain.from_iterable(zip(row, dtypes, strict=True) for row in rows)
        if not any(cell is None and dtype is not OBJECT for cell, dtype in pairs):
            cells = ArrayCells(source, _object_matrix(rows), dtypes)
            cells.none_is_null = True
            return cells
    return FrameCells(source)


def _object_matrix(rows: Sequence[Sequence[Any]]) -> Array:
    return np.fromiter(chain.from_iterable(rows), object).reshape(len(rows), -1)
