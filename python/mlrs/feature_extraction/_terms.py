"""A vocabulary, in the forms that users and the core need. Each is made when it is first used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mlrs import _core
from mlrs._estimator.state import State
from mlrs._input import Array

if TYPE_CHECKING:
    from mlrs._core.text import PackedTerms


def _noting_change(method: Callable[..., Any]) -> Any:
    def change(self: WatchedDict, /, *args: Any, **kwargs: Any) -> Any:
        self.is_changed = True
        return method(self, *args, **kwargs)

    return change


class WatchedDict(dict[Any, int]):
    """The dict that is `vocabulary_`. A user may edit it, which outdates the core's table."""

    is_changed = False

    __setitem__ = _noting_change(dict.__setitem__)
    __delitem__ = _noting_change(dict.__delitem__)
    __ior__ = _noting_change(dict.__ior__)
    clear = _noting_change(dict.clear)
    pop = _noting_change(dict.pop)
    popitem = _noting_change(dict.popitem)
    setdefault = _noting_change(dict.setdefault)
    update = _noting_change(dict.update)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _in_order(columns: Mapping[Any, int]) -> list[Any]:
    """The terms by their columns, which must be numbered from zero."""
    terms = dict(zip(columns.values(), columns, strict=True))
    if len(terms) < len(columns):
        raise ValueError("Vocabulary contains repeated indices.")
    try:
        return list(map(terms.__getitem__, range(len(terms))))
    except KeyError as error:
        raise ValueError(
            f"Vocabulary of size {len(terms)} doesn't contain index {error}."
        ) from None


class Terms:
    """Terms in the order of their columns. They are packed if all are strings."""

    def __init__(self, packed: PackedTerms | None, columns: WatchedDict | None = None) -> None:
        self._packed = packed
        self._columns = columns
        self._table: _core.text.Vocabulary | None = None
        self._objects: Array | None = None

    @classmethod
    def of(cls, vocabulary: Iterable[Any]) -> Self:
        """From a mapping to columns, a set, or any other iterable in order."""
        if isinstance(vocabulary, Mapping):
            terms = _in_order(vocabulary)
        else:
            terms = sorted(vocabulary) if isinstance(vocabulary, set | frozenset) else [*vocabulary]
        columns = WatchedDict(zip(terms, range(len(terms)), strict=True))
        if len(columns) < len(terms):
            repeated = next(term for i, term in enumerate(terms) if columns[term] != i)
            raise ValueError(f"Duplicate term in vocabulary: {repeated!r}")
        return cls(_core.text.pack(terms), columns)

    def __len__(self) -> int:
        packed = self._current()
        return len(self.columns()) if packed is None else len(packed["offsets"]) - 1

    def _current(self) -> PackedTerms | None:
        """The packed terms, after any change to the dict."""
        if self._columns is not None and self._columns.is_changed:
            self._packed = _core.text.pack(_in_order(self._columns))
            self._table = None
            self._objects = None
            self._columns.is_changed = False
        return self._packed

    def to_list(self) -> list[Any]:
        packed = self._current()
        return _in_order(self.columns()) if packed is None else _core.text.unpack(packed)

    def at(self, columns: Array) -> Array:
        """The terms of some columns: as NumPy's text if all terms are strings, or as objects."""
        is_text = self._current() is not None
        if self._objects is None:
            self._objects = np.fromiter(self.to_list(), object, len(self))
        if not is_text:
            return self._objects.take(columns)
        # Converting a string is what takes time, so it is done to the fewer of the two.
        if len(columns) < len(self._objects):
            return self._objects.take(columns).astype(str)
        return self._objects.astype(str).take(columns)

    def columns(self) -> WatchedDict:
        if self._columns is None:
            terms = self.to_list()
            self._columns = WatchedDict(zip(terms, range(len(terms)), strict=True))
        return self._columns

    def table(self) -> _core.text.Vocabulary | None:
        """The core's table, unless some term is not a string."""
        packed = self._current()
        if self._table is None and packed is not None:
            self._table = _core.text.Vocabulary(packed)
        return self._table

    def to_plain(self) -> State:
        packed = self._current()
        return {"objects": self.to_list()} if packed is None else dict(packed)

    @classmethod
    def from_plain(cls, plain: State) -> Self:
        if "objects" in plain:
            return cls.of(plain["objects"])
        return cls({"bytes": plain["bytes"], "offsets": plain["offsets"]})
