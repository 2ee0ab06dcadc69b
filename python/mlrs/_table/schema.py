"""What each column of a fit was, and how later input is read by that.

To the core every cell is a float: a number, the seconds of a time, the code of a level, or NaN.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress, repeat
from typing import Any, Literal, TypeAlias

import numpy as np

from mlrs._input import Array
from mlrs._table import columns, levels, times
from mlrs._table.columns import Column, Content, Dictionary, Typed
from mlrs._table.levels import AMBIGUOUS, UNSEEN, Levels

#: A category is its `Levels`. An empty column had no value, and a later batch may give it a kind.
Kind: TypeAlias = Literal["number", "date", "duration", "empty"] | Levels

#: The contents that each kind of column reads without parsing text.
_ACCEPTED_CONTENTS = {
    "number": (Content.NUMBER, Content.BOOLEAN, Content.NUMERIC_TEXT),
    "date": (Content.DATE,),
    "duration": (Content.DURATION,),
}
_MAX_SHOWN = 5
_NUMPY_NUMBERS = frozenset(np.dtype(code).type for code in "?bhilqBHILQefd")


class ColumnError(ValueError):
    """A fault in a column. The caller puts the column's name before the message."""


@dataclass(frozen=True)
class Schema:
    """The kind of each column that is not a number, by its index."""

    kinds: dict[int, Kind] = field(default_factory=dict)
    #: Whether a time in a column of numbers is the count of its own unit, as it was to the models
    #: of file format 1.
    counts_time: bool = False
    #: Whether a level in another spelling is unseen, as it is to a model from scikit-learn.
    is_literal: bool = False

    def kind(self, index: int) -> Kind:
        return self.kinds.get(index, "number")

    def levels(self, index: int) -> Levels | None:
        kind = self.kinds.get(index)
        return kind if isinstance(kind, Levels) else None

    def is_categorical(self, width: int) -> Array:
        mask = np.zeros(width, dtype=bool)
        mask[[index for index, kind in self.kinds.items() if isinstance(kind, Levels)]] = True
        return mask

    def to_plain(self) -> dict[str, Any]:
        """As a model saves it. The kind of a categorical column is the list of its levels."""
        kinds = {
            index: kind.values if isinstance(kind, Levels) else kind
            for index, kind in self.kinds.items()
        }
        plain = {"kinds": kinds, "counts_time": self.counts_time}
        return plain | {"is_literal": True} if self.is_literal else plain

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Schema:
        kinds = {
            index: Levels(kind) if isinstance(kind, list) else kind
            for index, kind in plain["kinds"].items()
        }
        return cls(kinds, plain["counts_time"], plain.get("is_literal", False))

    def check(self, width: int) -> None:
        """Raises `ValueError` unless this could be the schema of a table of that width."""
        is_valid = type(self.counts_time) is type(self.is_literal) is bool
        for index, kind in self.kinds.items():
            is_valid &= type(index) is int and 0 <= index < width
            if not isinstance(kind, Levels):
                is_valid &= kind in ("date", "duration", "empty")
            elif len(kind.codes) != len(kind):
                raise ValueError("its categories have a level twice.")
        if not is_valid:
            raise ValueError("its schema does not agree with the rest of it.")

    @cached_property
    def has_categories(self) -> bool:
        return any(isinstance(kind, Levels) for kind in self.kinds.values())

    @cached_property
    def is_numeric(self) -> bool:
        """Whether a table of numbers is to be taken as it is."""
        return all(kind == "empty" for kind in self.kinds.values())

    def extends(self, earlier: Schema) -> bool:
        """Whether a model of the `earlier` schema can read what this one encodes."""

        def agrees(now: Kind, before: Kind) -> bool:
            if isinstance(now, Levels) and isinstance(before, Levels):
                return now.starts_with(before)
            return before in ("empty", now)

        return all(agrees(self.kind(i), earlier.kind(i)) for i in {*self.kinds, *earlier.kinds})

    def example_row(self, width: int) -> list[Any]:
        """A row that this schema reads without complaint."""
        examples = {"date": np.datetime64(0, "s"), "duration": np.timedelta64(0, "s")}
        kinds = map(self.kind, range(width))
        return [None if isinstance(kind, Levels) else examples.get(kind, 1.0) for kind in kinds]

    def encode(self, index: int, column: Column, *, refuses_unseen: bool) -> Array:
        """A number for each row of a column."""
        kind = self.kind(index)
        if isinstance(kind, Levels):
            return _codes(column.dictionary(), kind, refuses_unseen, self.is_literal)
        if kind == "empty":
            return np.full(len(column), np.nan)
        if isinstance(column, Typed):
            if column.contents() <= set(_ACCEPTED_CONTENTS[kind]):
                return column.numbers()
            if self.counts_time and column.values.dtype.kind in "Mm":
                return np.where(np.isnat(column.values), np.nan, column.values.view(np.int64))
        return _numbers(column.dictionary(), kind)

    def encode_row(self, cells: Sequence[Any], *, refuses_unseen: bool) -> list[float]:
        """As `encode` for one row, where a known level or a plain number needs no column."""
        row = []
        for index, cell in enumerate(cells):
            kind = self.kinds.get(index)
            number = None
            if type(cell) in _NUMPY_NUMBERS:
                cell = cell.item()
            if cell is None or (type(cell) is float and cell != cell):
                number = np.nan
            elif kind is None:
                is_exact = type(cell) is float or (type(cell) in (int, bool) and abs(cell) < 2**53)
                number = cell if is_exact else None
            elif type(kind) is Levels and type(cell) in (str, int, float, bool):
                number = kind.codes.get(cell)
            if number is None:
                number = self.encode(
                    index, columns.of_cells([cell]), refuses_unseen=refuses_unseen
                )[0]
            row.append(number)
        return row


NUMBERS = Schema()


def listing(values: Sequence[Any]) -> str:
    """The first few values, shortened for an error message."""
    shown = [text if len(text := repr(v)) <= 40 else f"{text[:36]}..." for v in values[:_MAX_SHOWN]]
    more = len(values) - len(shown)
    return ", ".join(shown) + (f" and {more:,} more" if more else "")


def _codes(column: Dictionary, known: Levels, refuses_unseen: bool, is_literal: bool) -> Array:
    """Each row's code among the `known` levels, or NaN if it is missing or unseen."""
    codes = np.fromiter(map(known.codes.get, column.values, repeat(UNSEEN)), np.float64)
    is_new = codes == UNSEEN
    if not is_new.any():
        return column.spread(codes)
    parsed_levels, contents, numbers = column.parsed
    codes[is_new & (contents == Content.MISSING)] = np.nan
    for index in np.flatnonzero(codes == UNSEEN).tolist():
        level = parsed_levels[index]
        if is_literal:
            codes[index] = known.codes.get(level, UNSEEN)
        elif type(level) is float and math.isinf(numbers[index]):
            codes[index] = math.inf
        else:
            codes[index] = known.match(level)

    # A stray of another type is unseen, but a column that has nothing else has changed its type.
    is_unread = codes == AMBIGUOUS if (codes >= UNSEEN).any() else codes < UNSEEN
    if unread := list(compress(parsed_levels, is_unread)):
        raise ColumnError(
            f"had levels such as {listing(known.values[:3])} in the fit, and now holds "
            f"{listing(unread)}, of another type or spelling. Pass it as it was in the fit."
        )
    if refuses_unseen and (unseen := list(compress(parsed_levels, codes < 0))):
        raise ColumnError(
            f"has unknown categories, which handle_unknown='error' refuses: {listing(unseen)}."
        )
    codes[codes < 0] = np.nan
    return column.spread(codes)


def _numbers(column: Dictionary, kind: str) -> Array:
    """Each row's number, or its seconds if the `kind` is a date or a duration."""
    parsed_levels, contents, numbers = column.parsed
    numbers = numbers.copy()
    is_accepted = np.zeros(len(Content), bool)
    is_accepted[[Content.MISSING, *_ACCEPTED_CONTENTS[kind]]] = True
    unread = []
    for index in np.flatnonzero(~is_accepted[contents]).tolist():
        # Text may spell a boolean, or a time.
        meaning = levels.meaning(parsed_levels[index])
        if levels.family(meaning) != kind:
            unread.append(parsed_levels[index])
        elif kind != "number":
            numbers[index] = times.seconds(np.array([times.as_numpy(meaning)]))[0]
        else:
            numbers[index] = meaning
    if not unread:
        return column.spread(numbers)
    if kind != "number":
        raise ColumnError(
            f"is taken as {kind}s, but holds {listing(unread)}. Convert it to {kind}s first"
            + (", or write them with the year first." if kind == "date" else ".")
        )
    cause = "could not convert string to float:" if isinstance(unread[0], str) else "it holds"
    raise ColumnError(
        f"is taken as numeric, but {cause} {listing(unread)}. Encode the column, or drop it. "
        "Trees, forests and MixedNB take it as categories if it is so in the fit."
    )
