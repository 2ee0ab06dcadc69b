"""Counts of categories, which merge by value however each batch numbered them.

To the core a category is a number: itself, in a table of numbers, and else its code.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrs import _core, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs._table.levels import ordered
from mlrs.naive_bayes._base import Batch

#: For each column, its categories in order.
Categories: TypeAlias = list[list[Any]]
#: The categories of all columns as numbers, and how many each column has.
CoreLevels: TypeAlias = tuple[Array, list[int]]


class Encoded(NamedTuple):
    """A batch as numbers, and for each column the levels that those are codes of, if they are."""

    table: Array
    levels: list[_table.Levels | None]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape


class Tally(NamedTuple):
    """`counts` has the shape (n_classes, L), or for pairs (L, L, n_classes), with L categories."""

    categories: Categories
    counts: Array

    def over(self, categories: Categories) -> Tally:
        """The same counts, with zeros for the further `categories`."""
        if categories == self.categories:
            return self
        places, start = [], 0
        for mine, wanted in zip(self.categories, categories, strict=True):
            codes = {category: start + code for code, category in enumerate(wanted)}
            places += [codes[category] for category in mine]
            start += len(wanted)
        at = np.array(places, dtype=np.intp)
        if self.counts.ndim == 2:
            counts = np.zeros((len(self.counts), start))
            counts[:, at] = self.counts
        else:
            counts = np.zeros((start, start, self.counts.shape[2]))
            counts[np.ix_(at, at)] = self.counts
        return Tally(categories, counts)

    def by_column(self) -> list[Array]:
        ends = np.cumsum([len(column) for column in self.categories], dtype=np.intp)
        return [part.copy() for part in np.split(self.counts, ends, axis=1)[:-1]]


def count(batch: Batch, guard: Callable[[Categories], None] | None = None) -> tuple[Tally, Array]:
    """The tally of an `Encoded` batch, and its class totals. With a `guard` on size, of pairs."""
    table, named = batch.X
    found = _core.bayes.category_levels(table, batch.weights, runner())
    categories = [_decoded(values, own) for values, own in zip(found, named, strict=True)]
    if guard:
        guard(categories)
    levels = np.concatenate(found), [len(values) for values in found]
    counts, totals = _core.bayes.category_statistics(
        batch._replace(X=table), levels, guard is not None, runner()
    )
    shape = (len(counts), len(counts), batch.n_classes) if guard else counts.shape
    tally = Tally(categories, counts.reshape(shape))
    # The levels that a later batch adds have their codes after the others, and not in order.
    is_coded = [own is not None for own in named]
    in_order = [ordered(c) if coded else c for c, coded in zip(categories, is_coded, strict=True)]
    return tally.over(in_order), totals


def _decoded(values: Array, levels: _table.Levels | None) -> list[Any]:
    if levels is None:
        return [int(value) if value.is_integer() else value for value in values.tolist()]
    return list(map(levels.values.__getitem__, values.astype(np.intp).tolist()))


def union(first: Tally, second: Tally) -> Categories:
    columns = zip(first.categories, second.categories, strict=True)
    return [a if a == b else ordered({*a, *b}) for a, b in columns]


def merged(first: Tally, second: Tally) -> Tally:
    categories = union(first, second)
    return Tally(categories, first.over(categories).counts + second.over(categories).counts)


def for_core(columns: list[Any]) -> CoreLevels:
    """The numbers of each column's categories, as the core takes them."""
    sizes = [len(column) for column in columns]
    return np.concatenate([np.empty(0), *columns], dtype=np.float64), sizes
