"""Counts of categories, which merge by value however each batch numbered them.

To the core a category is a number: itself, in a column of numbers, and else its code.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrs import _categories, _core
from mlrs._categories import Codebook
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.naive_bayes._base import Batch

#: For each column, its categories in order.
Categories: TypeAlias = list[list[Any]]
#: The categories of all columns as numbers, and how many each column has.
Levels: TypeAlias = tuple[Array, list[int]]


class Encoded(NamedTuple):
    """A batch as numbers, with its own codebook."""

    table: Array
    codebook: Codebook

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
    table, codebook = batch.X
    found = _core.category_levels(table, batch.weights, runner())
    categories = [_decoded(values, codes) for values, codes in zip(found, codebook, strict=True)]
    if guard:
        guard(categories)
    levels = np.concatenate(found), [len(values) for values in found]
    counts, totals = _core.category_statistics(
        batch._replace(X=table), levels, guard is not None, runner()
    )
    shape = (len(counts), len(counts), batch.n_classes) if guard else counts.shape
    return Tally(categories, counts.reshape(shape)), totals


def _decoded(values: Array, codes: dict[Any, int] | None) -> list[Any]:
    if codes is None:
        return [int(value) if value.is_integer() else value for value in values.tolist()]
    names = list(codes)
    return [names[int(code)] for code in values]


def union(first: Tally, second: Tally) -> Categories:
    columns = zip(first.categories, second.categories, strict=True)
    return [a if a == b else _categories.ordered({*a, *b}) for a, b in columns]


def merged(first: Tally, second: Tally) -> Tally:
    categories = union(first, second)
    return Tally(categories, first.over(categories).counts + second.over(categories).counts)


def lookup(categories: Categories) -> tuple[Codebook, Levels]:
    """How to turn other rows into numbers, and what those numbers are."""
    codebook: Codebook = []
    numbers: list[Any] = []
    for column in categories:
        is_numeric = bool(column) and _categories.are_floats(column)
        codebook.append(None if is_numeric else {name: code for code, name in enumerate(column)})
        numbers += column if is_numeric else range(len(column))
    return codebook, (np.array(numbers, dtype=np.float64), [len(column) for column in categories])
