"""The rows that early stopping watches, drawn so that the partitions do not matter.

The rows of positive weight fall into *groups*: the classes, or one group for a regressor. To hold
out h rows of a group, it is cut into h runs of consecutive rows, and one is drawn from each run.
"""

from __future__ import annotations

import math
from numbers import Integral
from typing import NamedTuple

import numpy as np

from mlrs._input import Array
from mlrs.ensemble._boosting.dataset import Dataset


class Split(NamedTuple):
    """One partition. A row that has a weight in `held_weights` has none in `train`."""

    train: Dataset
    held_weights: Array | None


def grouped_rows(data: Dataset, n_groups: int) -> list[Array]:
    """For each group, its rows in order."""
    rows = data.weighted_rows()
    if n_groups == 1:
        return [rows]
    labels = data.y[rows].astype(np.intp)
    ends = np.bincount(labels, minlength=n_groups).cumsum()
    return np.split(rows[np.argsort(labels, kind="stable")], ends[:-1])


def weighted_counts(data: Dataset, n_groups: int) -> list[int]:
    return list(map(len, grouped_rows(data, n_groups)))


def count_held(sizes: Array, size: float | None) -> Array:
    """How many rows to hold out of each group, given a fraction or a count. Each keeps a row."""
    if size is None:
        return np.zeros_like(sizes)
    n_rows = int(sizes.sum())
    n_held = int(size) if isinstance(size, Integral) else math.ceil(size * n_rows)
    if n_held >= n_rows:
        raise ValueError(
            f"With n_samples={n_rows} and validation_fraction={size}, the resulting train set "
            "will be empty."
        )
    counts: Array = np.diff(sizes.cumsum() * n_held // n_rows, prepend=0)
    return counts.clip(max=np.maximum(sizes - 1, 0))


def hold_out(data: Dataset, first_ranks: Array, sizes: Array, n_held: Array, seed: int) -> Split:
    """Splits a partition, before which each group has `first_ranks` of its `sizes` rows."""
    if not n_held.any():
        return Split(data, None)
    is_held = np.zeros(len(data.y), dtype=bool)
    for group, rows in enumerate(grouped_rows(data, len(sizes))):
        if len(rows) and n_held[group]:
            ranks = first_ranks[group] + np.arange(len(rows))
            is_held[rows] = _is_drawn(ranks, sizes[group], n_held[group], [seed, group])
    weights = np.ones(len(data.y)) if data.weights is None else data.weights
    return Split(data._replace(weights=weights * ~is_held), weights * is_held)


def _is_drawn(ranks: Array, size: int, n_runs: int, seed: list[int]) -> Array:
    """For each of some consecutive `ranks` below `size`, whether it is the draw of its run."""
    runs = ((ranks + 1) * n_runs - 1) // size
    starts = runs * size // n_runs
    lengths = (runs + 1) * size // n_runs - starts
    # Run i takes the generator's number i, whichever partition asks.
    generator = np.random.PCG64(seed).advance(int(runs[0]))
    numbers = (generator.random_raw(int(runs[-1] - runs[0]) + 1) >> 1).astype(np.int64)
    is_drawn: Array = ranks == starts + numbers[runs - runs[0]] % lengths
    return is_drawn
