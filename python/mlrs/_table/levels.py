"""The levels of a category: what can be one, their order, and which of them a value means.

Levels are matched by value, never by a frame's own codes, so what a batch happens to list does not
matter.
"""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import cached_property
from numbers import Integral, Real
from typing import Any, Literal, TypeAlias

import numpy as np

from mlrs._input import Array
from mlrs._table import times

#: The code of a value that is no known level, and is of a type that the levels have.
UNSEEN = -1
#: The code of a value of a type that no level has.
FOREIGN = -2
#: The code of a value that may be a known level, with no way to tell which.
AMBIGUOUS = -3

Family: TypeAlias = Literal["number", "text", "date", "ambiguous date", "duration", "other"]

_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
#: A number with a currency, a percent sign, separators of thousands or a decimal comma.
FORMATTED_NUMBER = re.compile(
    r"\s*[-+(]?[$€£¥₹]?\s?-?"
    r"(\d{1,3}([,' \xa0\u202f]\d{3})+([.,]\d+)?|\d{1,3}(\.\d{3})+,\d+|\d+([.,]\d+)?)"
    r"\s?[%$€£¥₹]?\)?\s*"
)
_BOOLEANS = {"true": True, "false": False}
_EXACT_TYPES = (str, int, bool, bytes)


@dataclass(frozen=True, eq=False)
class Interval:
    """A bin, such as `pandas.cut` makes. It equals pandas' own, and needs no pandas to load."""

    left: Any
    right: Any
    closed: str

    def __eq__(self, other: Any) -> bool:
        parts = (getattr(other, name, None) for name in ("left", "right", "closed"))
        return (self.left, self.right, self.closed) == tuple(parts)

    def __hash__(self) -> int:
        return hash((self.left, self.right, self.closed))

    def __repr__(self) -> str:
        opening = "[" if self.closed in ("left", "both") else "("
        closing = "]" if self.closed in ("right", "both") else ")"
        return f"{opening}{self.left}, {self.right}{closing}"


def as_level(cell: Any) -> Any:
    """A cell as a value that is the same from any container and can be saved; None if missing."""
    if type(cell) in _EXACT_TYPES:
        return cell
    if _is_missing(cell):
        return None
    match cell:
        case str():
            return str.__str__(cell)
        case bytes():
            return bytes(cell)
        case date() | timedelta() | np.datetime64() | np.timedelta64():
            return times.plain(cell)
        case time():
            return datetime.combine(date.min, cell.replace(tzinfo=None)) - datetime.min
        case np.bool_():
            return bool(cell)
        case Integral():
            return int(cell)
        case Real() | Decimal():
            is_whole = math.isfinite(cell) and cell == math.floor(cell)
            return math.floor(cell) if is_whole else float(cell)
        case tuple():
            return tuple(map(as_level, cell))
        case complex():
            raise ValueError("Complex data not supported")
    if all(hasattr(cell, name) for name in ("left", "right", "closed")):
        return Interval(as_level(cell.left), as_level(cell.right), cell.closed)
    if hasattr(cell, "start_time"):
        return times.plain(cell.start_time)
    # A UUID or a member of an enumeration has a text of its own. Most objects show an address.
    if isinstance(cell, Hashable) and type(cell).__str__ is not object.__str__:
        return str(cell)
    raise TypeError(f"Each cell of the argument must be a string or a number, not {cell!r}.")


def _is_missing(cell: Any) -> bool:
    """None, NaN, NaT, a masked cell, and pandas' NA, which is not even unequal to itself."""
    same = cell == cell
    return cell is None or not (isinstance(same, bool | np.bool_) and same)


def folded(text: str | bytes) -> str:
    """Text without outer spaces or letter case, in one Unicode form."""
    if isinstance(text, bytes):
        text = text.decode(errors="surrogateescape")
    if text.isascii():
        return text.strip().lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()


def meaning(level: Any) -> Any:
    """The number, boolean or time that a level spells, or else its folded text, or else itself."""
    if not isinstance(level, str | bytes):
        return level
    text = folded(level)
    if _NUMBER.fullmatch(number := text.replace("\N{MINUS SIGN}", "-")):
        with suppress(ValueError):
            return int(number)
        return float(number)
    if text in _BOOLEANS:
        return _BOOLEANS[text]
    when = times.parse(text)
    return text if when is None else when


def family(value: Any) -> Family:
    match value:
        case str() | bytes():
            return "text"
        case int() | float():
            return "number"
        case date() | np.datetime64():
            return "date"
        case timedelta() | np.timedelta64():
            return "duration"
        case times.AmbiguousDate():
            return "ambiguous date"
    return "other"


def _match_key(value: Any) -> Hashable:
    """A key that is equal for any two `meaning`s that are plainly the same value."""
    kind = family(value)
    if kind in ("date", "duration"):
        scalar = times.as_numpy(value)
        microseconds = scalar.astype(f"{scalar.dtype.kind}8[us]")
        rest = (scalar - microseconds).astype("m8[ns]")
        return kind, int(microseconds.astype(np.int64)), int(rest.astype(np.int64))
    if isinstance(value, float) and abs(value) < 2**24 and float(np.float32(value)) == value:
        # A float32 stands for its shortest decimal, as 0.1 does.
        return float(str(np.float32(value)))
    return value  # type: ignore[no-any-return]


def _sort_key(level: Any) -> tuple[Any, ...]:
    kind = family(level)
    if isinstance(level, Interval):
        return 3, _sort_key(level.left), _sort_key(level.right), level.closed
    if kind in ("date", "duration"):
        return 2, _match_key(level)
    if kind == "text":
        return 1, folded(level), repr(level)
    return (0, level) if kind == "number" else (4, repr(level))


def ordered(levels: Collection[Any]) -> list[Any]:
    """Numbers first, then text without regard to case or outer spaces, and then the rest.

    The order depends neither on the container nor on how the column was typed.
    """
    types = set(map(type, levels))
    if types <= {int, float}:
        return sorted(levels)
    if types == {str} and all(map(str.isascii, levels)):
        exact = sorted(levels)
        keys = list(map(str.lower, map(str.strip, exact)))
        return list(map(exact.__getitem__, sorted(range(len(keys)), key=keys.__getitem__)))
    return sorted(levels, key=_sort_key)


def _without_spaced_copies(texts: set[str]) -> set[str]:
    """Of texts that differ only in outer spaces, the shortest."""
    if len(set(map(str.strip, texts))) == len(texts):
        return texts
    longest_first = sorted(sorted(texts), key=len, reverse=True)
    return set(dict(zip(map(str.strip, longest_first), longest_first, strict=True)).values())


class Levels:
    """The levels of one column, in the order of their codes."""

    def __init__(self, levels: Iterable[Any]) -> None:
        self.values = list(levels)

    @cached_property
    def codes(self) -> dict[Any, int]:
        return dict(zip(self.values, range(len(self.values)), strict=True))

    @cached_property
    def are_floats(self) -> bool:
        """Whether each level is a number that a float holds exactly."""
        are_numbers = set(map(type, self.values)) <= {int, float, bool}
        return are_numbers and max(map(abs, self.values), default=0) < 2**53

    @cached_property
    def are_whole(self) -> bool:
        """Whether each level is a whole number, which is the same in either type of float."""
        return self.are_floats and not (self.as_floats % 1).any()

    @cached_property
    def as_floats(self) -> Array:
        return np.array(self.values, dtype=np.float64)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.values,)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Levels) and self.values == other.values

    def starts_with(self, other: Levels) -> bool:
        """Whether each code of the `other` means the same here."""
        return other is self or self.values[: len(other)] == other.values

    def match(self, level: Any) -> int:
        """The code of the one known level that a `level` means, or else a negative one."""
        if level in self.codes:
            return self.codes[level]
        spelt = meaning(level)
        candidates = self._codes_by_match_key.get(_match_key(spelt), [])
        if len(candidates) > 1 and isinstance(level, str):
            # Letter case may tell them apart.
            candidates = [c for c in candidates if str(self.values[c]).strip() == level.strip()]
            return candidates[0] if len(candidates) == 1 else UNSEEN
        if candidates:
            return candidates[0] if len(candidates) == 1 else AMBIGUOUS

        types, meanings = self._families
        if self.values and self._is_respelt(level, spelt):
            return AMBIGUOUS
        is_familiar = family(spelt) in meanings or family(level) in types or not self.values
        return UNSEEN if is_familiar else FOREIGN

    def _is_respelt(self, level: Any, spelt: Any) -> bool:
        """Whether a number or date is in a spelling that cannot be compared with the known ones."""
        meanings = self._families[1]
        if meanings == {"number"}:
            return isinstance(spelt, str) and bool(FORMATTED_NUMBER.fullmatch(spelt))
        if isinstance(spelt, times.AmbiguousDate) and self._date_styles:
            return not spelt.styles() & self._date_styles
        are_dates = meanings <= {"date", "ambiguous date"}
        return are_dates and family(spelt) not in meanings and any(map(str.isdigit, str(level)))

    def extended(self, batch: Collection[Any]) -> Levels:
        """These levels, and after them the levels of a `batch` that are none of these."""
        new = set(batch).difference(self.codes)
        texts = new if set(map(type, new)) == {str} else {v for v in new if type(v) is str}
        # One column may hold both 1 and "1", so text is compared with the rest of its batch too.
        found = self
        for group in new - texts, _without_spaced_copies(texts):
            if found.values:
                group = {level for level in group if not found._has(level, batch)}
            found = Levels([*found, *group]) if group else found
        return self if found is self else Levels([*self, *ordered(found.values[len(self) :])])

    def _has(self, level: Any, batch: Collection[Any]) -> bool:
        """Whether a `level` is a known one. Two letter cases in one `batch` are two levels."""
        code = self.match(level)
        if code < 0:
            return False
        known = self.values[code]
        are_texts = type(known) is str and type(level) is str
        return not (are_texts and known in batch and known.strip() != level.strip())

    @cached_property
    def _date_styles(self) -> set[tuple[bool, bool]]:
        """The ways to read all of the dates that have the year last."""
        styles = [v.styles() for v in self._meanings if isinstance(v, times.AmbiguousDate)]
        return set.intersection(*styles) if styles else set()

    @cached_property
    def _meanings(self) -> list[Any]:
        return list(map(meaning, self.values))

    @cached_property
    def _codes_by_match_key(self) -> dict[Hashable, list[int]]:
        codes: dict[Hashable, list[int]] = {}
        for code, spelt in enumerate(self._meanings):
            codes.setdefault(_match_key(spelt), []).append(code)
        return codes

    @cached_property
    def _families(self) -> tuple[set[Family], set[Family]]:
        """The families of the levels themselves, and the families of their meanings."""
        return set(map(family, self.values)), set(map(family, self._meanings))


class Codes(Levels):
    """The levels 0, 1, 2 and so on. They may be millions, and are listed only on demand."""

    are_floats = True
    are_whole = True

    def __init__(self, count: int) -> None:
        self._count = count

    @cached_property
    def values(self) -> list[Any]:  # type: ignore[override]
        return list(range(self._count))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._count,)

    def __len__(self) -> int:
        return self._count
