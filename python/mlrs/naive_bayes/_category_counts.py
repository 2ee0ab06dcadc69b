"""Counts of categories, which merge by value however each batch numbered them.

The core sees a category as a number: its own value in a table of numbers, and otherwise its code.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, chain, pairwise, starmap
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
        n_categories = sum(map(len, categories))
        if self.counts.ndim == 2:
            counts = np.zeros((len(self.counts), n_categories))
        else:
            counts = np.zeros((n_categories, n_categories, self.counts.shape[2]))
        counts[self.index_among(categories)] = self.counts
        return CategoryCounts(categories, counts)

    def index_among(self, categories: Categories) -> tuple[Any, ...]:
        """Where these counts are in an array of those of `categories`, which include their own."""
        columns = zip(self.categories, categories, strict=True)
        indices = np.fromiter(chain.from_iterable(starmap(_positions, columns)), np.intp)
        sizes = np.fromiter(map(len, categories), np.intp)
        indices += (sizes.cumsum() - sizes).repeat(list(map(len, self.categories)))
        return (slice(None), indices) if self.counts.ndim == 2 else np.ix_(indices, indices)

    def by_column(self) -> list[Array]:
        """For each column, a view of the counts of its categories in each class."""
        return [self.counts[:, part] for part in _slices(map(len, self.categories))]


def _slices(sizes: Iterable[int]) -> Iterator[slice]:
    """Where each part is, of parts of these sizes that lie end to end."""
    return starmap(slice, pairwise(accumulate(sizes, initial=0)))


def _positions(some: Sequence[Any], categories: Sequence[Any]) -> Iterable[int]:
    """The position of each of `some` among the `categories`."""
    if isinstance(categories, range):
        return some
    if len(some) == 1:
        return [categories.index(some[0])]
    if some == categories:
        return range(len(some))
    return map(dict(zip(categories, range(len(categories)), strict=True)).__getitem__, some)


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
    found = _core.bayes.find_categories(batch.X.table, batch.weights, runner())
    numbers = _as_numbers(found["values"])
    categories: Categories = [
        numbers[part] if levels is None else list(map(levels.values.__getitem__, numbers[part]))
        for part, levels in zip(_slices(found["n_categories"]), batch.X.levels, strict=True)
    ]
    return {"values": found["values"], "n_categories": found["n_categories"]}, categories


def _in_order(counts: CategoryCounts, table: EncodedTable) -> CategoryCounts:
    """Sorts the categories, since levels that a later batch adds are coded after the others."""
    columns = zip(counts.categories, table.levels, strict=True)
    return counts.reindexed(
        [column if levels is None else ordered(column) for column, levels in columns]
    )


def _as_numbers(values: Array) -> list[Any]:
    """Floats as a list, in which the whole ones are integers."""
    numbers: list[Any] = values.clip(-(2**53), 2**53).astype(np.int64).tolist()
    for index in np.flatnonzero((values != np.trunc(values)) | (abs(values) > 2**53)).tolist():
        value = values.item(index)
        numbers[index] = int(value) if value.is_integer() else value
    return numbers


def union(first: CategoryCounts, second: CategoryCounts) -> Categories:
    """The categories of each column that either set of counts has."""
    return list(starmap(_union, zip(first.categories, second.categories, strict=True)))


def _union(first: Sequence[Any], second: Sequence[Any]) -> Sequence[Any]:
    new = set(second).difference(first)
    return ordered([*first, *new]) if new else first


def merged(first: CategoryCounts, second: CategoryCounts) -> CategoryCounts:
    categories = union(first, second)
    if categories == second.categories:
        return CategoryCounts(categories, first.reindexed(categories).counts + second.counts)
    counts = first.reindexed(categories).counts.copy()
    counts[second.index_among(categories)] += second.counts
    return CategoryCounts(categories, counts)


def to_core(columns: list[Any]) -> CategoryArrays:
    """The numbers of each column's categories, as the core takes them."""
    return {
        "values": np.concatenate([np.empty(0), *columns], dtype=np.float64),
        "n_categories": [len(column) for column in columns],
    }
