"""Forests: rows are assigned to shards at random, and each tree grows on one shard."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from mlrs import _core, _input, _table
from mlrs._estimator import Estimator
from mlrs.dask._partitions import Part, Partitions
from mlrs.ensemble._partitioned import ForestFit

_SHARD_BYTES = 2**28
_TREES_PER_TASK = 10


def fit(steps: ForestFit, rows: Partitions) -> None:
    model = steps.model
    rows.learn_columns(steps)
    if is_classifier(model):
        steps.adopt_classes(rows.classes(model, multi_output=True))
    encoded = rows.map(_encode, model)
    n_bytes, model.n_outputs_ = rows.reduce(_merge_sizes, rows.map(_size, over=encoded))
    n_shards = math.ceil(
        rows.n_rows / rows.shard_rows if rows.shard_rows else n_bytes / _SHARD_BYTES
    )
    seeds = steps.tree_seeds()
    shuffle_seed = steps.draw_seed()

    tasks = []
    for shard in range(min(n_shards, len(seeds))):
        pieces = [rows.submit(_piece, part, shard, n_shards, shuffle_seed) for part in encoded]
        joined = rows.submit(_join, pieces)
        shard_trees = range(shard, len(seeds), n_shards)
        for start in range(0, len(shard_trees), _TREES_PER_TASK):
            indices = shard_trees[start : start + _TREES_PER_TASK]
            task = rows.submit(_grow, joined, steps, [seeds[index] for index in indices])
            tasks.append((indices, task))
    # Without these references, Dask frees each shard as soon as its trees are grown.
    del encoded, pieces, joined

    rust_trees: dict[int, _core.tree.Tree] = {}
    for indices, task in tasks:
        grown, max_features = task.result()
        rust_trees.update(zip(indices, grown, strict=True))
    steps.finish([rust_trees[i] for i in sorted(rust_trees)], seeds, max_features)


def _encode(part: Part, model: Estimator) -> Part:
    X = _table.read(model, part.X)
    n_rows = X.shape[0]
    classifies = is_classifier(model)
    weights = _input.sample_weights(part.weights, n_rows)
    _core.check_rows(_input.to_core(X), weights)
    dtype = None if classifies else np.float64
    y = _input.targets(model, part.y, n_rows, dtype=dtype, multi_output=True).reshape(n_rows, -1)
    if classifies:
        classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
        y = np.column_stack(list(map(_input.known_labels, y.T, classes)))
    return Part(X, y, weights, part.start)


def _size(part: Part) -> tuple[int, int]:
    """The bytes of X, and the number of outputs."""
    n_bytes = 2 * part.X.data.nbytes if sparse.issparse(part.X) else part.X.nbytes
    return max(1, n_bytes), part.y.shape[1]


def _merge_sizes(first: tuple[int, int], second: tuple[int, int]) -> tuple[int, int]:
    return first[0] + second[0], first[1]


def _piece(part: Part, shard: int, n_shards: int, seed: int) -> Part:
    """The rows of a partition that fall to a shard. Each shard gets as many, to within one."""
    if n_shards == 1:
        return part
    order = np.random.default_rng([seed, part.start]).permutation(len(part.y))
    kept = np.sort(order[(shard - part.start) % n_shards :: n_shards])
    return Part(part.X[kept], part.y[kept], None if part.weights is None else part.weights[kept], 0)


def _join(pieces: list[Any]) -> Part:
    tables, ys, weights, _ = zip(*pieces, strict=True)
    X = sparse.vstack(tables, "csr") if sparse.issparse(tables[0]) else np.concatenate(tables)
    return Part(X, np.concatenate(ys), None if weights[0] is None else np.concatenate(weights), 0)


def _grow(shard: Part, steps: ForestFit, seeds: list[int]) -> tuple[list[_core.tree.Tree], int]:
    return steps.grow(shard.X, shard.y, shard.weights, seeds)
