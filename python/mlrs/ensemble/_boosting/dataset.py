"""The rows of a fit, and the draw of those that are held out for early stopping.

Rows are held out by their weights, so X is never copied. The draw takes the same numbers from
NumPy's generator as `train_test_split` does, so that a seed holds out the same rows as in
scikit-learn.
"""

from __future__ import annotations

import math
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlrs import _input
from mlrs._input import Array, Table

if TYPE_CHECKING:
    from mlrs._core.ensemble import BoostingDataset


class Dataset(NamedTuple):
    """Rows as floats, and their targets or the indices of their classes, also as floats."""

    X: Table
    y: Array
    weights: Array | None
    initial_scores: Array | None = None

    def to_core(self) -> BoostingDataset:
        return {
            "x": _input.to_core(self.X),
            "y": self.y,
            "weights": self.weights,
            "initial_scores": self.initial_scores,
        }

    def weighted_rows(self) -> Array:
        """The indices of the rows whose weight is not zero."""
        return np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)


def hold_out(
    data: Dataset, size: float, seed: int, *, stratified: bool
) -> tuple[Dataset, Array | None]:
    """The data with no weight on the rows that are held out, and the weights of those alone.

    `size` is a count or a fraction of the rows that have weight. No class loses its last row, and
    if for that reason no row is held out, there are no such weights.
    """
    rows = data.weighted_rows()
    if not len(rows):
        raise ValueError(_input.NO_WEIGHT)
    n_held = int(size) if isinstance(size, Integral) else math.ceil(size * len(rows))
    if n_held >= len(rows):
        raise ValueError(
            f"With n_samples={len(rows)} and validation_fraction={size}, the resulting train set "
            "will be empty."
        )
    held = draw(rows, data.y if stratified else None, n_held, seed)
    if not len(held):
        return data, None

    train_weights = np.ones(len(data.y)) if data.weights is None else data.weights.copy()
    held_weights = np.zeros(len(data.y))
    held_weights[held] = train_weights[held]
    train_weights[held] = 0
    return data._replace(weights=train_weights), held_weights


def draw(rows: Array, labels: Array | None, count: int, seed: int) -> Array:
    """About `count` of `rows`, in proportion to their classes if all rows' `labels` are given."""
    rng = np.random.RandomState(seed)
    if labels is None:
        return rows[rng.permutation(len(rows))[:count]]

    # NumPy sorts narrow integers by radix, in linear time.
    codes = labels[rows].astype(np.min_scalar_type(int(labels.max())))
    sizes = np.bincount(codes)
    sizes = sizes[sizes > 0]
    n_left = _apportion(sizes, len(rows) - count, rng)
    # This gives each class the rest of its rows, but may advance the generator.
    _apportion(sizes - n_left, count, rng)

    by_class = np.split(rows[np.argsort(codes, kind="stable")], sizes.cumsum()[:-1])
    return np.concatenate(
        [
            own[rng.permutation(len(own))[max(n_own_left, 1) :]]
            for own, n_own_left in zip(by_class, n_left, strict=True)
        ]
    )


def _apportion(sizes: Array, total: int, rng: np.random.RandomState) -> Array:
    """Divides `total` in proportion to `sizes`, by largest remainders, with ties drawn by lot."""
    remainders, whole = np.modf(sizes / sizes.sum() * total)
    counts: Array = whole.astype(np.intp)
    for remainder in np.unique(remainders)[::-1]:
        n_spare = total - counts.sum()
        if n_spare <= 0:
            break
        counts[rng.permutation(np.flatnonzero(remainders == remainder))[:n_spare]] += 1
    return counts
