"""The rows that an export is tried on, as the model takes them and as the graph does."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from mlrs import _table
from mlrs._input import Array, Table
from mlrs._table import columns as table_columns
from mlrs._table import levels
from mlrs.interop._onnx.graph import Column, Columns, Graph, RefusalError, columns_of

#: Ends the name of an input of times. Under the column's own name, a cast of the column to float64
#: would be accepted, though it counts in the frame's own unit.
_SECONDS = "_seconds"


class Field(NamedTuple):
    """A column as the graph takes it: floats, or objects that are all text. Else it is None."""

    values: Array | None
    is_time: bool = False


class Sample:
    """A frame, whose columns are an input each, or a matrix of numbers, which is one input."""

    def __init__(self, X: Table) -> None:
        if sparse.issparse(X):
            X = X.tocsr()
        elif not nw.dependencies.is_into_dataframe(X):
            X = _as_array(X)
        self.X = X
        source = _table.open_table(X)
        self.n_rows, self.width = source.shape
        self.is_frame = nw.dependencies.is_into_dataframe(X)
        self.is_matrix = not self.is_frame and X.dtype.kind in "biuf"
        self.fields = [] if self.is_matrix else list(map(_field, source.columns))
        self.names = [f"x{index}" for index in range(self.width)]
        if self.is_frame and all(isinstance(name, str) for name in _frame(X).columns):
            self.names = list(_frame(X).columns)

    def check_columns(self, model: Any) -> None:
        """Steps find their columns by position, so X must have those of the fit."""
        expected = getattr(model, "n_features_in_", self.width)
        if expected != self.width:
            raise RefusalError(f"it takes {expected} features, but X has {self.width}")
        names = list(getattr(model, "feature_names_in_", self.names))
        if self.is_frame and names != self.names:
            raise RefusalError(f"X must have the columns of the fit, in their order: {names}")

    def declare(self, graph: Graph) -> Columns:
        """Adds the inputs to the graph."""
        graph.is_sparse = sparse.issparse(self.X)
        if self.is_matrix:
            dtype = _float_type(self.X.dtype)
            graph.add_input("X", dtype, (self.width,))
            columns = columns_of(graph.cast("X"), self.width, is_f32=dtype == np.float32)
        else:
            columns = [self._declare_field(graph, index) for index in range(self.width)]
        return [
            replace(column, origin=index, label=f"column {self.names[index]!r}")
            for index, column in enumerate(columns)
        ]

    def _declare_field(self, graph: Graph, index: int) -> Column:
        values = self.fields[index].values
        if values is None:
            return Column("", kind="other")
        graph.add_input(self._input_name(index), values.dtype, ())
        tensor = graph.op("Unsqueeze", self._input_name(index), [1])
        if values.dtype == object:
            return Column(tensor, kind="text", spellings=tuple(dict.fromkeys(values.tolist())))
        return Column(graph.cast(tensor), is_f32=values.dtype == np.float32)

    def _input_name(self, index: int) -> str:
        return self.names[index] + _SECONDS * self.fields[index].is_time

    def column(self, index: int) -> Field:
        if not self.is_matrix:
            return self.fields[index]
        return Field(dense(self.X[:, [index]])[:, 0].astype(_float_type(self.X.dtype)))

    def feed(self, rows: Array, change: tuple[int, Array] | None = None) -> dict[str, Array]:
        """The inputs for some rows. A `change` is the index of a column, and its new values."""
        if self.is_matrix:
            matrix = dense(self.X[rows]).astype(_float_type(self.X.dtype))
            if change:
                matrix[:, change[0]] = change[1]
            return {"X": matrix}
        feed = {
            self._input_name(index): field.values[rows]
            for index, field in enumerate(self.fields)
            if field.values is not None
        }
        return feed | ({self._input_name(change[0]): change[1]} if change else {})

    def table(self, rows: Array, change: tuple[int, Array] | None = None) -> Table:
        """The same rows as `feed` gives, in the container of X."""
        if change is None:
            return _frame(self.X)[rows].to_native() if self.is_frame else self.X[rows]
        if self.is_matrix:
            matrix = self.feed(rows, change)["X"]
            return type(self.X)(matrix) if sparse.issparse(self.X) else matrix
        index, values = change
        if values.dtype == object:
            values = np.where(values == "", self._gap(index), values)
        if not self.is_frame:
            cells = self.X[rows].astype(object)
            cells[:, index] = values
            return cells
        frame = _frame(self.X)[rows]
        if frame.implementation.is_pandas():
            changed = frame.to_native().reset_index(drop=True)
            series = type(changed.iloc[:, index])
            changed.isetitem(index, series(values, dtype=values.dtype))
            return changed
        is_text = values.dtype == object
        column = nw.new_series(
            self.names[index],
            values.tolist() if is_text else values,
            nw.String() if is_text else None,
            backend=frame.implementation,
        )
        return frame.with_columns(column).to_native()

    def _gap(self, index: int) -> Any:
        """How X spells a gap in a column of text. Encoders tell None from NaN."""
        if self.is_frame and not _frame(self.X).implementation.is_pandas():
            return None
        cells = self.X.iloc[:, index] if self.is_frame else self.X[:, index]
        return None if type(None) in set(map(type, cells.tolist())) else np.nan


def dense(table: Table) -> Array:
    return np.asarray(table.toarray() if sparse.issparse(table) else table)


def _frame(X: Table) -> Any:
    return nw.from_native(X, eager_only=True)


def _as_array(X: Table) -> Array:
    array = np.asarray(X)
    if array.ndim != 2 or isinstance(X, Mapping):
        raise TypeError("to_onnx takes X as a data frame, or a two-dimensional array or list.")
    return array if array.dtype.kind in "biufMm" else np.asarray(X, dtype=object)


def _float_type(dtype: Any) -> Any:
    return np.float32 if dtype == np.float32 else np.float64


def _field(column: table_columns.Column) -> Field:
    if isinstance(column, table_columns.Typed):
        numbers = column.numbers().astype(_float_type(column.values.dtype))
        return Field(numbers, is_time=column.values.dtype.kind in "Mm")
    dictionary = column.dictionary()
    values = list(map(levels.as_level, dictionary.values))
    families = {levels.family(value) for value in values if value is not None}
    if all(value is None or isinstance(value, str) for value in values):
        return Field(np.array([value or "" for value in values] + [""], object)[dictionary.codes])
    if families == {"number"}:
        return Field(dictionary.spread(np.array(values, np.float64)))
    if families in ({"date"}, {"duration"}):
        return Field(dictionary.spread(dictionary.parsed.numbers), is_time=True)
    return Field(None)
