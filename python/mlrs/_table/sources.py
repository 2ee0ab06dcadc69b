"""Whatever users pass as X, opened as a table: its names, its shape and its cells."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import chain
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_pandas_series, is_polars_series
from scipy import sparse
from sklearn.utils import check_array

from mlrs import _core
from mlrs._input import Array, Table
from mlrs._table import columns, frames
from mlrs._table.columns import Column

#: Up to this many rows, reading the cells takes less time than opening the columns.
MAX_ROWS_READ_BY_CELL = 16


class Header:
    """What is known of a table without reading a cell."""

    #: The labels of the columns, of any type, if they have any.
    labels: list[Any] | None = None
    shape: tuple[int, int]
    #: Whether the columns came from dicts, so that only their labels tell them apart.
    is_unordered = False


class Source(Header):
    """A table. What is not needed is never looked at, since one row has to be read quickly."""

    @cached_property
    def numbers(self) -> Table | None:
        """The whole table, dense or sparse, if it is plain numbers."""
        return self._numbers()

    @cached_property
    def columns(self) -> list[Column]:
        found: list[Column] = []
        try:
            for column in self._columns():
                found.append(column)
        except (TypeError, ValueError) as error:
            raise self.located(error, len(found)) from None
        return found

    def located(self, error: Exception, index: int) -> Exception:
        """An `error` in the cells of a column, with that column's name."""
        kind = TypeError if isinstance(error, TypeError) else ValueError
        return kind(f"Column {(self.labels or range(index + 1))[index]!r} of X: {error}")

    def rows(self) -> list[Sequence[Any]] | None:
        """The cells as Python objects, if that is quick and loses no digit."""
        return None

    def may_hold_booleans(self) -> bool:
        return True

    def holds_exact_floats(self) -> bool:
        """Whether it is plain numbers, all so small that floats keep whole ones apart."""
        numbers = self.numbers
        if not isinstance(numbers, np.ndarray) or numbers.dtype.kind in "bc":
            return numbers is not None
        ends = np.fmin.reduce(numbers, axis=None), np.fmax.reduce(numbers, axis=None)
        return not any(abs(float(end)) >= 2**53 for end in ends)

    def _numbers(self) -> Table | None:
        return None

    def _columns(self) -> Iterable[Column]:
        raise NotImplementedError


class SparseSource(Source):
    def __init__(self, matrix: Table) -> None:
        self.matrix = matrix
        self.shape = matrix.shape

    def _numbers(self) -> Table:
        return self.matrix

    @cached_property
    def columns(self) -> list[Column]:
        raise TypeError("Sparse data cannot have categorical features or dates. Use X.toarray().")

    def may_hold_booleans(self) -> bool:
        return False


class ArraySource(Source):
    def __init__(self, array: Array, labels: list[Any] | None = None) -> None:
        self.array = array
        self.labels = labels
        self.shape = array.shape

    def _numbers(self) -> Array | None:
        if self.array.dtype.kind in "biufc":
            return None if np.ma.is_masked(self.array) else np.ma.getdata(self.array)
        is_objects = self.array.dtype.kind == "O" and type(self.array) is np.ndarray
        if is_objects and isinstance(self.array.item(0), int | float):
            numeric = _core.table.as_numbers(self.array.ravel())
            if numeric is not None and not numeric["has_boolean"]:
                return numeric["values"].reshape(self.shape)
        return None

    def rows(self) -> list[Sequence[Any]] | None:
        return None if self.array.dtype.kind in "Mm" else self.array.tolist()

    def _columns(self) -> Iterable[Column]:
        return map(columns.of_array, self.array.T)

    def may_hold_booleans(self) -> bool:
        return self.array.dtype.kind == "b"


class VectorSource(Source):
    """A vector for each label: a dict of columns, or an array of records."""

    def __init__(self, vectors: dict[Any, Any]) -> None:
        lengths = {label: len(vector) for label, vector in vectors.items()}
        if len(set(lengths.values())) > 1:
            raise ValueError(f"The columns of X have different lengths: {lengths}.")
        self.vectors = list(vectors.values())
        self.labels = list(vectors)
        self.shape = max(lengths.values(), default=0), len(vectors)

    def _columns(self) -> Iterable[Column]:
        return map(column_of, self.vectors)


class FrameSource(Source):
    def __init__(self, frame: nw.DataFrame[Any]) -> None:
        self.frame = frame
        self.labels = frame.columns
        self.shape = frame.shape

    def _numbers(self) -> Array | None:
        dtypes = set(self.frame.schema.values())
        is_uniform = dtypes == {nw.Float32()} or dtypes <= {nw.Float64(), nw.Int64(), nw.Int32()}
        return self.frame.to_numpy() if is_uniform else None

    def rows(self) -> list[Sequence[Any]] | None:
        units = (getattr(dtype, "time_unit", None) for dtype in self.frame.schema.values())
        return None if "ns" in units else list(self.frame.rows())

    def _columns(self) -> Iterable[Column]:
        return map(frames.column, map(self.frame.get_column, self.frame.columns))


class PandasSource(Source):
    """pandas keeps columns in blocks, and a series of each takes longer than a prediction."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.labels = frame.columns.tolist()
        self.shape = frame.shape

    def _numbers(self) -> Table | None:
        dtypes = set(self.frame.dtypes.tolist())
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return self.frame.to_numpy(float_type(dtypes))
        if hasattr(self.frame, "sparse") and all(dtype.fill_value == 0 for dtype in dtypes):
            return self.frame.sparse.to_coo()
        return None

    def rows(self) -> list[Sequence[Any]] | None:
        try:
            # This takes half the time, but would give numbers of several types a common one.
            if self.shape[0] == 1 and (row := self.frame.iloc[0]).dtype.kind == "O":
                return [row.tolist()]
            return self.frame.to_numpy(object).tolist()  # type: ignore[no-any-return]
        except NotImplementedError:
            return None

    def _columns(self) -> Iterable[Column]:
        return (column_of(series) for _, series in self.frame.items())


def float_type(dtypes: set[np.dtype[Any]]) -> type[np.floating[Any]]:
    """float32 if some of these numeric types are that, and it holds the rest; or else float64."""
    return np.float32 if np.result_type(*dtypes) == np.float32 else np.float64


def column_of(vector: Any) -> Column:
    """A series of any library, an array or a list as a column."""
    series = nw.from_native(vector, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return frames.column(series)
    if hasattr(vector, "__array__"):
        return columns.of_array(np.asanyarray(vector))
    return columns.of_cells(list(vector))


def open_table(X: Table, names: list[str] | None = None) -> Source:
    """X as a table with some rows and columns. Dicts are read in the order of any `names`."""
    source = _open(X, names)
    if 0 in source.shape:
        what = "feature(s)" if source.shape[0] else "sample(s)"
        raise ValueError(
            f"Found array with 0 {what} (shape={source.shape}) while a minimum of 1 is required."
        )
    return source


def _open(X: Table, names: list[str] | None) -> Source:
    if isinstance(X, Source):
        return X
    if is_pandas_dataframe(X):
        return PandasSource(X)
    if sparse.issparse(X):
        return SparseSource(X if X.ndim == 2 else check_array(X, accept_sparse=True))
    if isinstance(X, Mapping):
        if X and all(_is_vector(value) for value in X.values()):
            return _unordered(
                VectorSource({label: X[label] for label in _in_order(list(X), names)})
            )
        return _of_records([X], names)
    if isinstance(X, list | tuple):
        if names is not None and X and is_pandas_series(X[0]) and set(X[0].index) == set(names):
            X = [dict(row) for row in X]
        is_records = len(X) > 0 and isinstance(X[0], Mapping)
        return _of_records(X, names) if is_records else _of_array(_rows_as_array(X))
    if isinstance(X, np.ndarray):
        return _of_array(X)
    frame = nw.from_native(X, pass_through=True)
    if frame is X and hasattr(X, "column_names") and hasattr(X, "__arrow_c_stream__"):
        frame = nw.from_arrow(X, backend="pyarrow")
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return FrameSource(frame.collect() if isinstance(frame, nw.LazyFrame) else frame)
    if is_pandas_series(X) or is_polars_series(X):
        raise ValueError(
            f"Expected a 2-dimensional container but got {type(X)} instead. Select the column by "
            "a list, such as frame[['age']], or call to_frame()."
        )
    return _of_array(np.asarray(X))


def _is_vector(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def _of_array(array: Array) -> Source:
    if array.dtype.names and array.ndim == 1:
        return VectorSource({name: array[name] for name in array.dtype.names})
    if array.ndim != 2 or isinstance(array, np.matrix):
        # scikit-learn words these errors as its users know them.
        check_array(array, dtype=None, ensure_all_finite=False)
    return ArraySource(array)


def _rows_as_array(rows: Sequence[Any]) -> Array:
    """Objects, since NumPy would make text of numbers beside text, as long as the longest."""
    kinds = set(map(type, rows))
    if np.ma.MaskedArray in kinds:
        return np.ma.stack(rows)
    if kinds == {np.ndarray} and all(row.dtype.kind in "biufMm" for row in rows):
        return np.asarray(rows)
    array = np.array(rows, dtype=object)
    if array.ndim == 1 and len(lengths := {len(row) for row in rows if _is_vector(row)}) > 1:
        raise ValueError(f"The rows of X have an inhomogeneous shape: lengths {sorted(lengths)}.")
    return array


def _of_records(records: Sequence[Any], names: list[str] | None) -> Source:
    """A dict for each row. A key that only some have is missing in the others."""
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("If the first row of X is a dict, every row has to be one.")
    labels = _in_order(list(dict.fromkeys(chain.from_iterable(records))), names)
    cells = (map(record.get, labels) for record in records)
    array = np.fromiter(chain.from_iterable(cells), object, len(records) * len(labels))
    return _unordered(ArraySource(array.reshape(len(records), len(labels)), labels))


def _unordered(source: Source) -> Source:
    source.is_unordered = True
    return source


def _in_order(labels: list[Any], names: list[str] | None) -> list[Any]:
    """The keys of dicts, as the fit had them. Keys that are numbers go in their own order."""
    if names is not None and set(labels) == set(names):
        return names
    return sorted(labels) if all(isinstance(label, Integral) for label in labels) else labels
