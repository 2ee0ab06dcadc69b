"""From a user's selection of columns to their indices, and from those to a part's input."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import repeat
from numbers import Integral
from operator import is_
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from mlrs._input import Array, Table
from mlrs._table import casts, sources
from mlrs._table.casts import OBJECT
from mlrs._table.sources import Header
from mlrs._table.verbatim import Cells, Indices
from mlrs._tools.columnwise import Selection

Kind: TypeAlias = Literal["index", "name", "mask"]

_INVALID = (
    "No valid specification of the columns. Give an index or a name, a list or a slice of either, "
    "or a mask of booleans"
)


def is_scalar(key: Any) -> bool:
    """Whether `key` selects one column as a vector."""
    return isinstance(key, str | int | np.integer)


def indices_of(key: Any, table: Header) -> list[int]:
    """The columns that `key` selects. A slice of names includes its end."""
    kind = _kind_of(key)
    width = table.shape[1]
    if kind == "name":
        return _indices_of_names(key, table)
    if isinstance(key, slice):
        return list(range(width)[key])
    if kind is None:
        return []
    try:
        return list(np.arange(width)[np.atleast_1d(np.asarray(key))].tolist())
    except (IndexError, TypeError):
        raise ValueError(
            f"all features must be in [0, {width - 1}] or [-{width}, 0], and a mask must have "
            f"{width} items."
        ) from None


def key_like(keys: Iterable[Any], indices: list[int], table: Header) -> list[Any]:
    """Selects `indices` by names or by a mask if all of `keys` do, and else as they are."""
    kinds = {"index" if callable(key) else _kind_of(key) for key in keys}
    if kinds == {"name"} and table.labels is not None:
        return [table.labels[index] for index in indices]
    if kinds == {"mask"}:
        return list(np.isin(np.arange(table.shape[1]), indices).tolist())
    return indices


def _kind_of(key: Any) -> Kind | None:
    """How `key` selects, or None if it is an empty list or a slice with no ends."""
    if isinstance(key, slice):
        items = [end for end in (key.start, key.stop) if end is not None]
    elif is_scalar(key):
        items = [key]
    elif isinstance(key, list | tuple | range) or hasattr(key, "__array__"):
        items = np.atleast_1d(key).tolist() if hasattr(key, "__array__") else list(key)
    else:
        raise ValueError(f"{_INVALID}. Got {key!r}.")
    kinds = set(map(_kind_of_type, set(map(type, items))))
    if len(kinds) > 1 or None in kinds or isinstance(key, bool):
        raise ValueError(f"{_INVALID}. Got {key!r}.")
    return kinds.pop() if kinds else None


def _kind_of_type(cls: type) -> Kind | None:
    if issubclass(cls, bool | np.bool_):
        return "mask"
    if issubclass(cls, Integral):
        return "index"
    return "name" if issubclass(cls, str) else None


def _indices_of_names(key: Any, table: Header) -> list[int]:
    if table.labels is None:
        raise ValueError("Specifying the columns using strings is only supported for dataframes.")
    if isinstance(key, slice):
        names = [end for end in (key.start, key.stop) if end is not None]
    else:
        names = [key] if is_scalar(key) else list(key)
    index_of = {label: index for index, label in enumerate(table.labels)}
    if absent := set(names) - index_of.keys():
        raise ValueError(f"Some column names are not columns of the dataframe: {absent}")
    if not isinstance(key, slice):
        return [index_of[name] for name in names]
    start = None if key.start is None else index_of[key.start]
    stop = None if key.stop is None else index_of[key.stop] + 1
    if key.step not in (None, 1):
        raise NotImplementedError("A slice of names must have a step of 1.")
    return list(range(table.shape[1])[start:stop])


def as_range(indices: list[int]) -> Indices:
    """Some indices as a range if they are consecutive, since those columns can be borrowed."""
    span = range(indices[0], indices[-1] + 1)
    return span if len(span) == len(indices) and list(span) == indices else indices


def library_of(cells: Cells) -> str | None:
    """The name of the library whose frame this is, if it is a frame."""
    source = cells.source
    if isinstance(source, sources.FrameSource):
        return str(source.frame.implementation.value)
    return "pandas" if isinstance(source, sources.PandasSource) else None


def with_none(cells: Cells, indices: list[int]) -> list[int]:
    """The positions, among some columns of a pandas frame, of those that hold None."""
    assert isinstance(cells.source, sources.PandasSource)
    dtypes = cells.source.frame.dtypes.tolist()
    return [
        position
        for position, index in enumerate(indices)
        if dtypes[index] == OBJECT and type(None) in set(map(type, cells.vector(index)))
    ]


def as_in_pandas(cells: Cells, indices: list[int], none_at: list[int]) -> list[Array]:
    """Some columns whose nulls are None, with NaN for those but at the positions `none_at`."""
    vectors = []
    for position, index in enumerate(indices):
        if position in none_at:
            vector = casts.converted(cells.vector(index), OBJECT)
        else:
            vector = Selection(cells, [index]).dense()[:, 0]
            if vector.dtype == OBJECT:
                vector[np.fromiter(map(is_, vector, repeat(None)), bool, len(vector))] = np.nan
        vectors.append(vector)
    return vectors


def as_dict(cells: Cells, indices: list[int]) -> dict[Any, Any]:
    """Some columns of dicts, as a dict of columns."""
    labels = cells.source.labels
    assert labels is not None
    return {labels[index]: _plain(cells.vector(index)) for index in indices}


def native(
    cells: Cells,
    indices: list[int],
    is_vector: bool,
    library: str | None,
    none_at: list[int] | None,
) -> Table:
    """Some columns in the input's own container.

    Those of dicts go in a frame of any `library`, and are `as_in_pandas` if the fit gave `none_at`.
    """
    source = cells.source
    if isinstance(source, sources.PandasSource):
        return source.frame.iloc[:, indices[0] if is_vector else indices]
    if isinstance(source, sources.FrameSource):
        return (source.frame[:, indices[0]] if is_vector else source.frame[:, indices]).to_native()
    if cells.sparse is not None:
        return Selection(cells, indices).matrix
    if source.labels is None or library is None:
        array = Selection(cells, indices).dense()
        return array[:, 0] if is_vector else array
    backend = nw.Implementation(library).to_native_namespace()
    labels = [source.labels[index] for index in indices]
    if none_at is not None:
        columns = as_in_pandas(cells, indices, none_at)
        frame = backend.DataFrame(dict(zip(labels, map(_plain, columns), strict=True)))
        for position in none_at:
            # pandas makes NaN of None when it infers text.
            frame[labels[position]] = backend.Series(columns[position], dtype=OBJECT)
        return frame.iloc[:, 0] if is_vector else frame
    vectors = (_plain(Selection(cells, [index]).dense()[:, 0]) for index in indices)
    frame = nw.from_dict(dict(zip(labels, vectors, strict=True)), backend=backend)
    return (frame[:, 0] if is_vector else frame).to_native()


def _plain(vector: Array) -> Any:
    """A vector, with objects in a list so that their dtype is inferred."""
    return vector.tolist() if vector.dtype == OBJECT else vector
