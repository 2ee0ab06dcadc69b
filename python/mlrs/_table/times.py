"""Dates and durations, in any unit or zone, on one scale: seconds.

A date counts from the start of 1970 in UTC, and one with no zone is taken to be in UTC.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, TypeAlias

import numpy as np

from mlrs._input import Array

Instant: TypeAlias = date | np.datetime64
Duration: TypeAlias = timedelta | np.timedelta64

_PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9, "ps": 10**12, "fs": 10**15, "as": 10**18}

_MONTHS = (
    *("january", "february", "march", "april", "may", "june", "july"),
    *("august", "september", "october", "november", "december"),
)
_PART = r"(\d{1,4}|[a-z]{3,9})"
_CLOCK = re.compile(r"(\d\d?)(:\d\d(?::[\d.]+)?) ?(am|pm)? ?(z|utc|[-+][\d:]+)?", re.ASCII)
_DATE = re.compile(rf"{_PART}[-/., ]+{_PART}[-/., ]+(\d{{1,4}})(?:[t ]+(\d\d?:.*))?", re.ASCII)


def seconds(values: Array) -> Array:
    """An array of `datetime64` or `timedelta64` as float64, in which NaT is NaN.

    Whole seconds and their fractions are converted apart, so that the unit changes no bit.
    """
    unit, _ = np.datetime_data(values.dtype)
    kind = values.dtype.kind
    if unit in _PER_SECOND:
        counts = values.astype(f"{kind}8[{unit}]", copy=False).view(np.int64)
        whole, fraction = np.divmod(counts, _PER_SECOND[unit])
        converted: Array = whole + fraction / _PER_SECOND[unit]
    else:
        converted = values.astype(f"{kind}8[s]").view(np.int64).astype(np.float64)
    converted[np.isnat(values)] = np.nan
    return converted


def as_text(count: float) -> str:
    """The date that is so many seconds, to the second."""
    return str(np.datetime_as_string(np.datetime64(int(count // 1), "s"), unit="auto"))


def as_numpy(value: Instant | Duration) -> Any:
    """A date or a duration as NumPy's scalar, with any nanoseconds and without its zone."""
    if hasattr(value, "to_numpy"):
        return value.to_numpy()
    if isinstance(value, datetime) and value.tzinfo is not None:
        value = value.astimezone(UTC).replace(tzinfo=None)
    if isinstance(value, date):
        return np.datetime64(value)
    return np.timedelta64(value) if isinstance(value, timedelta) else value


def plain(value: Instant | Duration) -> Instant | Duration:
    """The standard library's object for a time, or NumPy's if that would lose nanoseconds."""
    scalar = as_numpy(value)
    in_microseconds = scalar.astype(f"{scalar.dtype.kind}8[us]")
    converted = in_microseconds.item()
    if in_microseconds != scalar or isinstance(converted, int):
        return scalar  # type: ignore[no-any-return]
    if type(value) is date:
        return value
    has_zone = getattr(value, "tzinfo", None) is not None
    return converted.replace(tzinfo=UTC) if has_zone else converted  # type: ignore[no-any-return]


@dataclass(frozen=True)
class AmbiguousDate:
    """A date with the year last, such as 1/2/2024, which may be in January or in February."""

    first: int
    second: int
    year: int
    clock: str | None

    def styles(self) -> set[tuple[bool, bool]]:
        """The ways to read it: whether the month is first, and whether the year is in full."""
        months = {True: self.first, False: self.second}
        return {(is_first, self.year > 99) for is_first, month in months.items() if month <= 12}


def parse(text: str) -> datetime | timedelta | AmbiguousDate | None:
    """The date, or the time of day as a duration, that some folded text spells; or None."""
    with suppress(ValueError):
        if match := _DATE.fullmatch(text):
            return _date(match)
        if _CLOCK.fullmatch(text):
            return (
                datetime.fromisoformat(f"0001-01-01T{_iso_clock(text)}").replace(tzinfo=None)
                - datetime.min
            )
    return None


def _date(match: re.Match[str]) -> datetime | AmbiguousDate | None:
    *parts, clock = match.groups()
    clock = clock and _iso_clock(clock)
    if names := [part for part in parts if part.isalpha()]:
        (name,) = names
        (month,) = (number for number, full in enumerate(_MONTHS, 1) if full.startswith(name))
        day, year = sorted((part for part in parts if part != name), key=len)
    elif len(parts[0]) == 4:
        year = parts[0]
        month = int(parts[1])
        day = parts[2]
    elif len(parts[2]) == 4 or "/" in match[0]:
        return AmbiguousDate(int(parts[0]), int(parts[1]), int(parts[2]), clock)
    else:
        return None
    return datetime.fromisoformat(f"{year}-{month:02}-{int(day):02}T{clock or '00:00'}")


def _iso_clock(text: str) -> str:
    """A time of day as ISO 8601 has it: two digits for the hour, of 24, and Z for UTC."""
    match = _CLOCK.fullmatch(text)
    if match is None:
        raise ValueError(text)
    hour, rest, half, zone = match.groups("")
    hours = int(hour) % 12 + 12 * (half == "pm") if half else int(hour)
    return f"{hours:02}{rest}{'Z' if zone in ('z', 'utc') else zone}"
