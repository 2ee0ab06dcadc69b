"""From a user's selection of columns to their indices, and from those to a part's input."""

from __future__ import annotations

from collections.abc import Iterable
from numbers import Integral
from typing import Any, Literal, TypeAlias

import narwhals.stable.v2 as nw
import numpy as np

from mlrs._input import Table
from mlrs._table import sources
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


def native(cells: Cells, indices: list[int], is_vector: bool, library: str | None) -> Table:
    """Some columns in the input's own container. Those of dicts go in a frame of any `library`."""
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
    vectors = {source.labels[i]: Selection(cells, [i]).dense()[:, 0] for i in indices}
    plain = {name: v.tolist() if v.dtype == OBJECT else v for name, v in vectors.items()}
    frame = nw.from_dict(plain, backend=nw.Implementation(library).to_native_namespace())
    return (frame[:, 0] if is_vector else frame).to_native()
