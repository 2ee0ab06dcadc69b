"""From training data to a schema: which kind each column is, and the levels of each category.

It asks two questions of the data, whose answers merge over partitions: what each column contains,
and then for some columns, which distinct values.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import compress
from typing import Any, Protocol

import numpy as np

from mlrs import _core
from mlrs._checks import rules, warn
from mlrs._table.columns import Content, Contents
from mlrs._table.levels import FORMATTED_NUMBER, Levels, ordered
from mlrs._table.schema import Kind, Schema, listing

#: The rule for `categorical_features`.
CHOICE = rules.one_of("auto", "from_dtype") | rules.ARRAY | rules.NONE
#: The rule for `handle_unknown`.
UNKNOWN = rules.one_of("missing", "error")
#: A choice that makes every column categorical.
EVERY = "every"

#: More distinct numbers than there are months or points on a rating scale are measurements.
_MANY_NUMBERS = 12
#: Words among measurements are strays if there are at most this many, and one more for each hundred
#: distinct numbers. Tickets and invoices that are only sometimes numbers have far more.
_FEW_WORDS = 4
#: A column is nearly unique if it has at least so many levels, and this many for each row.
_UNIQUE_LEVELS = 50
_UNIQUE_FRACTION = 0.9

_NUMERIC = {Content.NUMBER, Content.BOOLEAN, Content.NUMERIC_TEXT}


@dataclass(frozen=True)
class Policy:
    """Which columns a model takes as categories."""

    #: `categorical_features`, or `EVERY`. None is no column.
    choice: Any = None
    #: Whether "auto" takes text as numbers when all of it spells numbers, even a few or whole ones.
    reads_digits: bool = False
    #: Whether "auto" takes booleans as categories.
    takes_booleans: bool = False

    @property
    def is_auto(self) -> bool:
        return isinstance(self.choice, str) and self.choice == "auto"

    @property
    def goes_by_type(self) -> bool:
        """Whether a column of plain numbers is never a category."""
        return self.choice is None or (isinstance(self.choice, str) and self.choice != EVERY)


class Survey(Protocol):
    """Training data, on one machine or on many."""

    n_rows: int

    def contents(self) -> list[Contents]:
        """What each column contains."""

    def distinct(self, indices: list[int]) -> list[set[Any]]:
        """The levels in each of some columns."""


def infer(survey: Survey, policy: Policy, names: list[str] | None, known: Schema | None) -> Schema:
    """The schema of some data. A `known` one gains new levels, and kinds for its empty columns."""
    contents = survey.contents()
    labels: list[Any] = list(range(len(contents))) if names is None else names
    is_listed = _listed(policy, contents, names)
    kinds: dict[int, Kind] = {}
    # The columns that are categories unless their values say otherwise, and the levels so far.
    pending: dict[int, Levels | None] = {}
    for index, column_contents in enumerate(contents):
        before = "empty" if known is None else known.kind(index)
        if isinstance(before, Levels):
            pending[index] = before
        elif before != "empty":
            kinds[index] = before
        elif is_listed[index]:
            pending[index] = Levels([])
        elif policy.is_auto and _may_be_categories(column_contents, policy):
            pending[index] = None
        else:
            kinds[index] = _kind_of(column_contents, policy)

    distinct = survey.distinct(list(pending))
    for (index, known_levels), values in zip(pending.items(), distinct, strict=True):
        if known_levels is None and _are_measurements(values, contents[index], labels[index]):
            continue
        # Infinity is no level. It is read as itself, and refused with its row.
        values -= {math.inf, -math.inf}
        kinds[index] = (known_levels or Levels([])).extended(values)
        if Content.WORD in contents[index]:
            _warn_if_nearly_unique(len(values), survey.n_rows, labels[index])
    others: dict[int, Kind] = {i: kinds[i] for i in sorted(kinds) if kinds[i] != "number"}
    return Schema(others, known is not None and known.counts_time)


def _listed(policy: Policy, contents: list[Contents], names: list[str] | None) -> list[bool]:
    """Whether the user has made each column categorical, by its dtype or by a list."""
    choice = policy.choice
    width = len(contents)
    if choice is None:
        return [False] * width
    if isinstance(choice, str):
        return [
            choice == EVERY or Content.CATEGORICAL in column_contents
            for column_contents in contents
        ]
    listed = np.asarray(choice)
    if listed.dtype.kind == "b":
        if listed.shape != (width,):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"got: {listed.shape}"
            )
        return [bool(wanted) for wanted in listed]
    by_name = listed.dtype.kind in "OUST"
    columns: Iterable[Any] = (names or []) if by_name else range(width)
    wanted = listed.ravel().tolist()
    if unknown := [item for item in wanted if item not in columns]:
        if not by_name:
            reason = f"Indices must be in [0, n_features - 1], and X has {width} features."
        elif names is None:
            reason = "On data without feature names, it should be passed as an array of integers."
        else:
            reason = f"{unknown[0]!r} is not a valid feature name."
        raise ValueError(
            f"categorical_features lists {unknown}, which are not columns of X. {reason}"
        )
    return [item in wanted for item in columns] or [False] * width


def _may_be_categories(column_contents: Contents, policy: Policy) -> bool:
    if column_contents & {Content.DATE, Content.DURATION}:
        return False
    if column_contents & {Content.WORD, Content.OTHER}:
        return True
    if column_contents == {Content.BOOLEAN}:
        return policy.takes_booleans
    return Content.NUMERIC_TEXT in column_contents and not policy.reads_digits


def _kind_of(column_contents: Contents, policy: Policy) -> Kind:
    """The kind of a column that is no category. Whatever else it holds fails when it is read."""
    if Content.DATE in column_contents:
        return "date"
    if Content.DURATION in column_contents:
        return "duration"
    return "number" if column_contents or policy.choice is None else "empty"


def _are_measurements(values: set[Any], column_contents: Contents, label: Any) -> bool:
    """Whether text is many numbers with fractions. Many numbers and a few words are an error."""
    if len(values) <= _MANY_NUMBERS:
        return False
    listed = list(values)
    numbers = _core.table.parse(listed)["numbers"]
    if column_contents <= _NUMERIC:
        return bool((numbers % 1 > 0).any())
    unread = compress(listed, np.isnan(numbers).tolist())
    words = [value for value in unread if type(value) is str]
    max_strays = _FEW_WORDS + len(listed) // 100
    n_strays = len(listed) - len(words) - np.count_nonzero(~np.isnan(numbers))
    for word in words:
        n_strays += not FORMATTED_NUMBER.fullmatch(word)
        if n_strays > max_strays:
            return False
    if not words or len(listed) - n_strays <= _MANY_NUMBERS:
        return False
    # The words that are least like numbers come first.
    shown = sorted(ordered(words), key=lambda word: bool(FORMATTED_NUMBER.fullmatch(word)))
    raise ValueError(
        f"Column {label!r} of X holds many numbers, and text that is not plainly one: "
        f"{listing(shown)}. Make such cells missing or numeric, as na_values, thousands and "
        "decimal do in pandas.read_csv. If the values are categories, give the column a "
        "categorical dtype or list it in categorical_features."
    )


def _warn_if_nearly_unique(n_levels: int, n_rows: int, label: Any) -> None:
    if n_levels >= max(_UNIQUE_LEVELS, _UNIQUE_FRACTION * n_rows):
        warn(
            f"Column {label!r} of X is nearly unique: it has {n_levels:,} levels in {n_rows:,} "
            "rows. Identifiers, names and free text say nothing of new rows, so drop it. If it "
            "holds dates, convert it to dates.",
            UserWarning,
        )
