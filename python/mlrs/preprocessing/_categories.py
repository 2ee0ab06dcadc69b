"""The categories of one column: which there are, which are infrequent, and which a value is.

All of this works on a column's distinct values, and never on its rows. Values match if Python finds
them equal, so 1 is 1.0 but not "1", and an integer past 2^53 is not the float nearest to it. Every
NaN is one category, which comes last. None is another, which comes just before it.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import date, timedelta
from functools import cached_property
from itertools import repeat
from numbers import Integral
from typing import Any

import numpy as np

from mlrs._input import Array
from mlrs._table import casts, times
from mlrs._table.distinct import exactly_as, listed

#: Stands for the code of a category that has none.
NO_CODE = -1
#: Stands for the code of a value that is no category.
UNKNOWN = -2

#: What stands for the infrequent categories in names and in decoded rows, and for unknown values.
_INFREQUENT_LABEL = np.array(["infrequent_sklearn"], object)
UNKNOWN_LABEL = np.array([None], object)

#: From this many distinct numbers, NumPy looks them up and not a dict. It is a heuristic: NumPy has
#: a fixed cost, and a large dict is slow to build and misses the cache at each value.
_MIN_VALUES_TO_SEARCH = 1000

#: Values of these types are never NaN, and are their own keys.
_PLAIN_TYPES = frozenset([str, int, bool, bytes, type(None)])


def is_nan(value: Any) -> bool:
    """Whether a value is NaN, NaT, or pandas' NA, which is not even unequal to itself."""
    same = value == value
    return not (isinstance(same, bool | np.bool_) and same)


def _key(value: Any) -> Any:
    """An object that a dict finds equal for the same value from any container."""
    if type(value) in _PLAIN_TYPES:
        return value
    if is_nan(value):
        # A dict finds NaN only by identity.
        return np.nan
    if isinstance(value, date | timedelta | np.datetime64 | np.timedelta64):
        return times.plain(times.as_numpy(value))
    return value.item() if isinstance(value, np.generic) else value


def _keys(values: list[Any]) -> list[Any]:
    return values if set(map(type, values)) <= _PLAIN_TYPES else list(map(_key, values))


def as_objects(values: Any) -> Array:
    """A vector of objects, in which a tuple is one item and a time stays a time."""
    return casts.objects(listed(values) if isinstance(values, np.ndarray) else list(values))


def joined(first: Array, second: Array) -> Array:
    """Two vectors end to end, as objects unless they have one dtype."""
    parts = [first, second]
    return np.concatenate(parts if first.dtype == second.dtype else list(map(as_objects, parts)))


def learn(items: list[Any], dtype: np.dtype[Any]) -> Array:
    """The categories of a column that has these values, in ascending order."""
    if dtype.kind != "O" and (typed := exactly_as(items, dtype)) is not None:
        return _ascending(typed)
    if dtype.kind == "f":
        items = [np.nan if item is None else item for item in items]
    types = set(map(type, items))
    last: list[Any] = [None] if type(None) in types else []
    if not types <= _PLAIN_TYPES:
        present = [item for item in items if type(item) is str or not is_nan(item)]
        last += [np.nan] * (len(present) < len(items))
        items = present
    distinct = dict.fromkeys(items)
    distinct.pop(None, None)
    try:
        return as_objects(sorted(distinct) + last)
    except TypeError:
        raise TypeError(
            "Encoders require their input argument must be uniformly strings or numbers. "
            f"Got {sorted(kind.__qualname__ for kind in types)}"
        ) from None


def _ascending(values: Array) -> Array:
    """As `np.unique`, which would first hash values that are already almost all distinct."""
    values = np.sort(values)
    is_repeat = (values[1:] == values[:-1]) | (values[:-1] != values[:-1])
    return np.concatenate([values[:1], values[1:][~is_repeat]], dtype=values.dtype)


def given(stated: Any, values: list[Any], dtype: np.dtype[Any], index: int) -> Array:
    """The categories that the user has `stated` for the column of that `index` and those values."""
    # A set has no order to number its members by.
    if np.isscalar(stated) or not hasattr(stated, "__getitem__") or not len(stated):
        raise ValueError(
            f"In column {index}, the predefined categories must be a list of at least one value. "
            f"Got {stated!r} instead."
        )
    categories = _in_dtype(stated, dtype)
    if isinstance(categories[0], bytes) and not any(isinstance(v, bytes) for v in values):
        kind = type(values[0]) if dtype.kind == "O" else dtype.type
        raise ValueError(
            f"In column {index}, the predefined categories have type 'bytes' which is "
            f"incompatible with values of type {kind.__name__!r}."
        )
    if any(map(is_nan, listed(categories[:-1]))):
        raise ValueError(
            "Nan should be the last element in user provided categories, see categories "
            f"{categories} in column #{index}"
        )
    ascending = learn(listed(categories), categories.dtype)
    if len(ascending) < len(categories):
        raise ValueError(
            f"In column {index}, the predefined categories contain duplicate elements."
        )
    if dtype.kind not in "OUS" and (ascending[:-1] != categories[:-1]).any():
        raise ValueError(
            f"Unsorted categories are not supported for numerical categories, in column {index}."
        )
    return categories


def _in_dtype(stated: Any, dtype: np.dtype[Any]) -> Array:
    """Categories in the dtype of their column, unless that would cut one short."""
    objects = as_objects(stated)
    if dtype.kind in "OU":
        return objects
    if dtype.kind == "S":
        return objects.astype("S")
    if dtype.kind not in "biu" or isinstance(objects[0], str):
        typed = exactly_as(list(objects), dtype)
        return objects if typed is None else typed
    for candidate in dtype, np.int64, np.float64:
        with suppress(OverflowError, TypeError, ValueError):
            cast = objects.astype(candidate)
            if list(map(_key, cast.tolist())) == list(map(_key, objects)):
                return cast
    return objects


def infrequent(
    counts: Array, n_rows: int, min_frequency: float | None, max_categories: int | None
) -> Array | None:
    """The indices of the categories to put in one group, if any. Of a tie, the last are kept."""
    threshold = min_frequency or 0
    is_rare = counts < (threshold if isinstance(threshold, Integral) else threshold * n_rows)
    if max_categories is not None and len(counts) >= max_categories:
        # The group takes one of the places.
        n_grouped = len(counts) - (max_categories - 1)
        is_rare[np.argsort(counts, kind="stable")[:n_grouped]] = True
    return np.flatnonzero(is_rare) if is_rare.any() else None


class Categories:
    """The categories of a column, and the indices of those that are infrequent.

    Each frequent category is a group of its own, and the infrequent ones are the last group.
    """

    def __init__(self, values: Array, infrequent: Array | None = None) -> None:
        self.values = values
        self.infrequent = infrequent
        self.has_nan = is_nan(values[-1])
        self.n_frequent = len(values) - (0 if infrequent is None else len(infrequent))
        self.n_groups = self.n_frequent + (infrequent is not None)

    def frequent(self) -> Array:
        """The indices of the frequent categories."""
        indices = np.arange(len(self.values))
        return indices if self.infrequent is None else np.delete(indices, self.infrequent)

    def first_index(self) -> int:
        """The index of a category in the first group."""
        return int(self.frequent()[0]) if self.n_frequent else 0

    def index_of(self, value: Any) -> int:
        """The index of the category that a value is, or `UNKNOWN`."""
        return Coding(Categories(self.values)).look_up([value], casts.OBJECT, False)[0]


class Coding:
    """A code for each group of categories, counting up from zero.

    The group of the category whose index is `uncoded` is passed over. It is the dropped one of a
    one-hot encoding, or the missing one of an ordinal encoding.
    """

    def __init__(self, categories: Categories, uncoded: int | None = None) -> None:
        self.categories = categories
        self.uncoded = uncoded
        self.n_codes = categories.n_groups - (uncoded is not None)
        infrequent = categories.infrequent
        #: The code of the infrequent categories, which is `NO_CODE` if they have none.
        self.infrequent_code = NO_CODE
        if infrequent is not None and (uncoded is None or uncoded not in infrequent):
            self.infrequent_code = self.n_codes - 1

    def _coded_frequent(self) -> Array:
        """The indices of the frequent categories that have a code."""
        indices = self.categories.frequent()
        return indices if self.uncoded is None else indices[indices != self.uncoded]

    @cached_property
    def _codes(self) -> Array:
        """The code of each category."""
        indices = self._coded_frequent()
        codes = np.full(len(self.categories.values), self.infrequent_code)
        codes[indices] = np.arange(len(indices))
        if self.uncoded is not None:
            codes[self.uncoded] = NO_CODE
        return codes

    @cached_property
    def _codes_by_key(self) -> dict[Any, int]:
        values = self.categories.values
        keys = listed(values) if values.dtype.kind in "biufSU" else _keys(listed(values))
        return dict(zip(keys, self._codes.tolist(), strict=True))

    def look_up(self, values: list[Any], dtype: np.dtype[Any], none_is_null: bool) -> list[int]:
        """The code of each of the `values` of a column, or `NO_CODE`, or `UNKNOWN`.

        If `none_is_null`, None is only how a container spells a missing value, so it may be NaN.
        """
        if len(values) >= _MIN_VALUES_TO_SEARCH and dtype.kind in "iuf":
            is_alike = dtype.kind == self.categories.values.dtype.kind
            if is_alike and (numbers := exactly_as(values, dtype)) is not None:
                return self._search(numbers)
        known = self._codes_by_key
        try:
            return list(map(known.__getitem__, values))
        except KeyError:
            keys = _keys(values)
        if none_is_null and None not in known:
            keys = [np.nan if key is None else key for key in keys]
        return list(map(known.get, keys, repeat(UNKNOWN)))

    def _search(self, numbers: Array) -> list[int]:
        """Looks up numbers by binary search, in ascending order so as to stay in the cache."""
        known = self.categories.values
        order = np.argsort(numbers)
        indices = np.empty_like(order)
        indices[order] = np.searchsorted(known[:-1], numbers[order])
        nearest = known[indices]
        is_found = (nearest == numbers) | (np.isnan(nearest) & np.isnan(numbers))
        codes: list[int] = np.where(is_found, self._codes[indices], UNKNOWN).tolist()
        return codes

    def labels(self) -> Array:
        """What each code stands for."""
        labels: Array = self.categories.values[self._coded_frequent()]
        return labels if self.infrequent_code == NO_CODE else joined(labels, _INFREQUENT_LABEL)

    def uncoded_label(self) -> Array:
        """What the group that has no code stands for, as an array of one item."""
        if self.categories.infrequent is not None and self.infrequent_code == NO_CODE:
            return _INFREQUENT_LABEL
        return self.categories.values[self.uncoded :][:1]
