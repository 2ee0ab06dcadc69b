"""Counts of categories, which merge by value however each batch numbered them.

The core sees a category as a number: its own value in a table of numbers, and otherwise its code.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from mlrs import _core, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs._table.levels import ordered
from mlrs.naive_bayes._base import Batch
from mlrs.naive_bayes._partitioned import Summary

if TYPE_CHECKING:
    from mlrs._core.bayes import CategoryArrays

#: For each column, its categories in order. All the codes up to some number may be a `range`.
Categories: TypeAlias = list[Sequence[Any]]


class EncodedTable(NamedTuple):
    """A table of numbers. A column with `levels` holds codes into them, and others hold values."""

    table: Array
    levels: list[_table.Levels | None]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape


class CategoryCounts(NamedTuple):
    """`counts` has the shape (n_classes, L), or for pairs (L, L, n_classes), with L categories."""

    categories: Categories
    counts: Array

    def reindexed(self, categories: Categories) -> CategoryCounts:
        """The same counts, with zeros for those of `categories` that are new."""
        if categories == self.categories:
            return self
        indices: list[int] = []
        start = 0
        for current, wanted in zip(self.categories, categories, strict=True):
            indices += [start + position for position in _positions(current, wanted)]
            start += len(wanted)
        positions = np.array(indices, dtype=np.intp)
        if self.counts.ndim == 2:
            counts = np.zeros((len(self.counts), start))
            counts[:, positions] = self.counts
        else:
            counts = np.zeros((start, start, self.counts.shape[2]))
            counts[np.ix_(positions, positions)] = self.counts
        return CategoryCounts(categories, counts)

    def by_column(self, categories: Categories) -> list[Array]:
        """The counts of each column's `categories`, which include its own, for each class."""
        ends = np.cumsum([len(column) for column in self.categories], dtype=np.intp)
        parts = np.split(self.counts, ends, axis=1)[:-1]
        tables = []
        for part, current, wanted in zip(parts, self.categories, categories, strict=True):
            table = np.zeros((len(part), len(wanted)))
            table[:, _positions(current, wanted)] = part
            tables.append(table)
        return tables


def _positions(some: Sequence[Any], categories: Sequence[Any]) -> list[int]:
    """The position of each of `some` among the `categories`."""
    if isinstance(categories, range):
        return list(map(int, some))
    position_of = {category: position for position, category in enumerate(categories)}
    return [position_of[category] for category in some]


def count(batch: Batch) -> Summary:
    """Counts the categories in a batch whose X is an `EncodedTable`."""
    values, categories = _find_categories(batch)
    result = _core.bayes.categorical_statistics(batch.to_core(batch.X.table), values, runner())
    counts = CategoryCounts(categories, result["statistics"])
    return Summary(_in_order(counts, batch.X), result["class_totals"])


def count_pairs(batch: Batch, check_memory: Callable[[Categories], None]) -> Summary:
    """Counts pairs of categories, unless `check_memory` raises for the categories found."""
    values, categories = _find_categories(batch)
    check_memory(categories)
    result = _core.bayes.aode_statistics(batch.to_core(batch.X.table), values, runner())
    pairs = result["statistics"]
    counts = CategoryCounts(categories, pairs.reshape(len(pairs), len(pairs), batch.n_classes))
    return Summary(_in_order(counts, batch.X), result["class_totals"])


def _find_categories(batch: Batch) -> tuple[CategoryArrays, Categories]:
    """The categories that occur in a batch, as the core's numbers and as the user's values."""
    columns = _core.bayes.find_categories(batch.X.table, batch.weights, runner())
    categories: Categories = [
        _decoded(values, levels) for values, levels in zip(columns, batch.X.levels, strict=True)
    ]
    return to_core(columns), categories


def _in_order(counts: CategoryCounts, table: EncodedTable) -> CategoryCounts:
    """Sorts the categories, since levels that a later batch adds are coded after the others."""
    columns = zip(counts.categories, table.levels, strict=True)
    return counts.reindexed(
        [column if levels is None else ordered(column) for column, levels in columns]
    )


def _decoded(values: Array, levels: _table.Levels | None) -> list[Any]:
    if levels is None:
        return [int(value) if value.is_integer() else value for value in values.tolist()]
    return list(map(levels.values.__getitem__, values.astype(np.intp).tolist()))


def union(first: CategoryCounts, second: CategoryCounts) -> Categories:
    """The categories of each column that either set of counts has."""
    columns = zip(first.categories, second.categories, strict=True)
    return [left if left == right else ordered({*left, *right}) for left, right in columns]


def merged(first: CategoryCounts, second: CategoryCounts) -> CategoryCounts:
    categories = union(first, second)
    return CategoryCounts(
        categories, first.reindexed(categories).counts + second.reindexed(categories).counts
    )


def to_core(columns: list[Any]) -> CategoryArrays:
    """The numbers of each column's categories, as the core takes them."""
    return {
        "values": np.concatenate([np.empty(0), *columns], dtype=np.float64),
        "n_categories": [len(column) for column in columns],
    }
