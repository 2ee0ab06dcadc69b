"""One column of a table, as plain numbers, as times, or as codes into its distinct values.

Whatever needs Python is done once for each distinct value, and never for each cell.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrs import _core
from mlrs._input import Array
from mlrs._table import levels, times


class Content(IntEnum):
    """What a value is. The core knows those up to `OTHER`."""

    MISSING = 0
    NUMBER = 1
    BOOLEAN = 2
    NUMERIC_TEXT = 3
    WORD = 4
    OTHER = 5
    DATE = 6
    DURATION = 7
    #: Not a value: the column has a categorical dtype.
    CATEGORICAL = 8


Contents: TypeAlias = frozenset[Content]

_BY_FAMILY = {"date": Content.DATE, "duration": Content.DURATION, "other": Content.OTHER}


class Parsed(NamedTuple):
    """For each distinct value: the level that it is, its content, and its number or seconds."""

    levels: list[Any]
    contents: Array
    numbers: Array


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Each row's index among the distinct `values`, or -1 where it is missing."""

    codes: Array
    values: list[Any]
    is_categorical: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def parsed(self) -> Parsed:
        parsed = _core.table.parse(self.values)
        contents = parsed["contents"]
        numbers = parsed["numbers"]
        found = list(self.values)
        is_text = (contents == Content.WORD) | (contents == Content.NUMERIC_TEXT)
        for index in np.flatnonzero(~is_text).tolist():
            found[index] = level = levels.as_level(found[index])
            if contents[index] == Content.OTHER:
                contents[index], numbers[index] = _parse_level(level)
        return Parsed(found, contents, numbers)

    def contents(self) -> Contents:
        counts = np.bincount(self.parsed.contents)
        found = {Content(value) for value in np.flatnonzero(counts).tolist()} - {Content.MISSING}
        return frozenset(found | {Content.CATEGORICAL} if self.is_categorical else found)

    def distinct(self) -> set[Any]:
        """The levels that are not missing."""
        return set(compress(self.parsed.levels, (self.parsed.contents != Content.MISSING).tolist()))

    def dictionary(self) -> Dictionary:
        return self

    def spread(self, numbers: Array) -> Array:
        """Expands a number for each distinct value into one for each row."""
        return np.append(numbers, np.nan).take(self.codes)


@dataclass(frozen=True, eq=False)
class Typed:
    """An array of numbers, booleans, dates or durations. NaN and NaT are missing too."""

    values: Array
    is_missing: Array | None = None

    def __len__(self) -> int:
        return len(self.values)

    def contents(self) -> Contents:
        kind = self.values.dtype.kind
        if kind in "Mm":
            return frozenset([Content.DATE if kind == "M" else Content.DURATION])
        # The first value almost always shows that there is one.
        if not (self._is_present(slice(1)).any() or self._is_present(slice(None)).any()):
            return frozenset()
        return frozenset([Content.BOOLEAN if kind == "b" else Content.NUMBER])

    def _is_present(self, rows: slice) -> Array:
        is_present: Array = self.values[rows] == self.values[rows]
        return is_present if self.is_missing is None else is_present & ~self.is_missing[rows]

    def numbers(self) -> Array:
        """The values or their seconds, with NaN where they are missing."""
        values = times.seconds(self.values) if self.values.dtype.kind in "Mm" else self.values
        return values if self.is_missing is None else np.where(self.is_missing, np.nan, values)

    def distinct(self) -> set[Any]:
        return self.dictionary().distinct()

    def dictionary(self) -> Dictionary:
        is_present = self._is_present(slice(None))
        values, inverse = np.unique(self.values[is_present], return_inverse=True)
        codes = np.full(len(self.values), -1)
        codes[is_present] = inverse
        return Dictionary(codes, list(values) if values.dtype.kind in "Mm" else values.tolist())


Column: TypeAlias = Dictionary | Typed


def _parse_level(level: Any) -> tuple[Content, float]:
    """The content and the number of a level that the core left to Python."""
    kind = levels.family(level)
    if level is None:
        return Content.MISSING, np.nan
    if kind == "text":
        meaning = levels.meaning(level)
        text = str(meaning) if type(meaning) in (int, float) else meaning
        parsed = _core.table.parse([text])
        content = Content(parsed["contents"][0])
        if content in (Content.NUMERIC_TEXT, Content.MISSING):
            return content, parsed["numbers"][0]
        return Content.WORD, np.nan
    if kind == "number":
        if type(level) is bool:
            return Content.BOOLEAN, level
        # By way of text, an integer past the range of floats becomes infinite and does not raise.
        return Content.NUMBER, float(str(level))
    if kind == "other":
        return Content.OTHER, np.nan
    return _BY_FAMILY[kind], times.seconds(np.array([times.as_numpy(level)]))[0]


def of_cells(cells: list[Any]) -> Column:
    """A column of Python objects of any types."""
    return _of_objects(np.fromiter(cells, object, len(cells)))


def _of_objects(cells: Array) -> Column:
    if (numeric := _core.table.as_numbers(cells)) is not None:
        values = numeric["values"]
        is_boolean = numeric["has_boolean"] and not numeric["has_number"]
        return Typed(values == 1, np.isnan(values)) if is_boolean else Typed(values)
    try:
        factorized = _core.table.factorize(cells)
    except TypeError as error:
        message = f"Each cell of the argument must be a string or a number: {error}"
        raise TypeError(message) from None
    return Dictionary(factorized["codes"], factorized["uniques"])


def of_array(array: Array) -> Column:
    """A column from a vector of any dtype, which may be masked."""
    if array.dtype.kind == "c":
        raise ValueError("Complex data not supported")
    if array.dtype.kind == "O" and type(array) is np.ndarray:
        return _of_objects(array)
    if array.dtype.kind not in "biufMm":
        return of_cells(array.tolist())
    if np.ma.is_masked(array):
        return Typed(np.ma.getdata(array), np.ma.getmaskarray(array))
    return Typed(np.asarray(array))
