"""What an imputer learns: a value to fill each column with, and how many of its cells are missing.

Numbers are summarised by the core. Objects are counted by their codes, so that Python looks only at
the distinct ones.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from mlrs import _core, _input
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._table.casts import objects
from mlrs._tools.columnwise import Coded, Numbers

Strategy: TypeAlias = (
    Literal["mean", "median", "most_frequent", "constant"] | Callable[[Array], float]
)


class Learnt(NamedTuple):
    #: It means nothing for a column with no observed value, or for the strategy "constant".
    statistics: Array
    n_missing: Array


def of_numbers(numbers: Numbers, strategy: Strategy) -> Learnt:
    """From a dense table in which NaN is missing."""
    # The core looks for infinities as it reads, so a table with nothing to compute is not checked.
    values = numbers.dense() if numbers.operations else numbers.values
    is_by_column = not values.flags.c_contiguous
    learnt, has_infinity = _summarize(values.T if is_by_column else values, strategy, is_by_column)
    if has_infinity:
        numbers.explain_refusal()
    return _called(strategy, values.T, learnt) if callable(strategy) else learnt


def of_sparse(matrix: Table, strategy: Strategy) -> Learnt:
    """From a CSC matrix in which NaN is missing. A zero is a value, whether it is stored or not."""
    learnt, _ = _summarize(_input.to_core(matrix.T), strategy, is_by_column=True)
    if not callable(strategy):
        return learnt
    columns = (matrix[:, [index]].toarray().ravel() for index in range(matrix.shape[1]))
    return _called(strategy, columns, learnt)


def of_values(coded: Coded, missing: set[Any]) -> Learnt:
    """The most frequent of the values that are not `missing`, and the smallest one in a tie."""
    modes = []
    n_missing = []
    for index, values in enumerate(coded.values):
        counts: Counter[Any] = Counter()
        for value, count in zip(values, coded.counts(index).tolist(), strict=True):
            counts[value] += count
        n_missing.append(sum(counts.pop(value, 0) for value in missing))
        largest = max(counts.values(), default=0)
        modes.append(_smallest([value for value, count in counts.items() if count == largest]))
    return Learnt(objects(modes), np.array(n_missing))


def _summarize(table: Table, strategy: Strategy, is_by_column: bool) -> tuple[Learnt, bool]:
    # The other strategies need only the counts, which cost least beside a mean.
    statistic = "mean" if callable(strategy) or strategy == "constant" else strategy
    found = _core.preprocessing.summarize_columns(
        table, statistic, runner(), is_by_column=is_by_column
    )
    return Learnt(found["statistics"], found["n_missing"]), found["has_infinity"]


def _called(strategy: Callable[[Array], float], columns: Iterable[Array], learnt: Learnt) -> Learnt:
    """`learnt`, with the user's statistic for each column that has an observed value."""
    for index, column in enumerate(columns):
        if learnt.n_missing[index] < len(column):
            learnt.statistics[index] = strategy(column[~np.isnan(column)])
    return learnt


def _smallest(values: list[Any]) -> Any:
    """The minimum. Values that do not compare are ordered by their type, and then as text."""
    try:
        return min(values, default=np.nan)
    except TypeError:
        return min(values, key=lambda value: (str(type(value)), str(value)))
