"""Forests: rows are dealt at random into shards, and each tree grows on one shard."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from mlrs import _core, _input, _table
from mlrs.dask._partitions import Part, Partitions
from mlrs.ensemble._forest import Forest

_SHARD_BYTES = 2**28
_TREES_PER_TASK = 10


def fit(model: Forest, rows: Partitions) -> None:
    if model.oob_score or model.warm_start:
        raise ValueError("mlrs.dask.fit cannot score a forest out of bag, or add to one.")
    model._check_sampling()
    rows.learn_schema(model)
    model._mark_categorical()
    if is_classifier(model):
        # A few rows that have every class of every output.
        classes = rows.classes(model, multi_output=True)
        most = max(map(len, classes))
        model._learn_targets(np.column_stack([np.resize(c, most) for c in classes]), most)
    encoded = rows.map(_encode, model)
    n_bytes, model.n_outputs_ = rows.reduce(_merge_sizes, rows.map(_size, over=encoded))
    n_shards = (
        -(-rows.n_rows // rows.shard_rows) if rows.shard_rows else -(-n_bytes // _SHARD_BYTES)
    )
    seeds, deal = model._seeds(), (n_shards, model._draw_seed())
    tasks = []
    for shard in range(min(n_shards, len(seeds))):
        joined = rows.submit(_join, [rows.submit(_piece, part, shard, *deal) for part in encoded])
        places = range(shard, len(seeds), n_shards)
        for some in (
            places[i : i + _TREES_PER_TASK] for i in range(0, len(places), _TREES_PER_TASK)
        ):
            tasks.append(
                (some, rows.submit(_grow, joined, model, [seeds[place] for place in some]))
            )
    del encoded, joined
    cores: dict[int, _core.Tree] = {}
    for places, task in tasks:
        grown, max_features = task.result()
        cores.update(zip(places, grown, strict=True))
    model._bags = []
    model._layout = [None, None]
    model.estimators_ = model._as_estimators([cores[i] for i in sorted(cores)], seeds, max_features)


def _encode(part: Part, model: Forest) -> Part:
    X = _table.read(model, part.X)
    n_rows, classifies = X.shape[0], is_classifier(model)
    _core.check_rows(_input.to_core(X), weights := _input.sample_weights(part.weights, n_rows))
    dtype = None if classifies else np.float64
    y = _input.targets(model, part.y, n_rows, dtype=dtype, multi_output=True).reshape(n_rows, -1)
    if classifies:
        classes = [model.classes_] if model.n_outputs_ == 1 else model.classes_
        y = np.column_stack(list(map(_input.known_labels, y.T, classes)))
    return Part(X, y, weights, part.start)


def _size(part: Part) -> tuple[int, int]:
    """The bytes of X, and the number of outputs."""
    return max(
        1, 2 * part.X.data.nbytes if sparse.issparse(part.X) else part.X.nbytes
    ), part.y.shape[1]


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


def _grow(shard: Part, model: Forest, seeds: list[int]) -> tuple[list[_core.Tree], int]:
    model, targets = copy(model), _input.contiguous(shard.y)
    model.verbose = 0
    cases = (targets, np.atleast_1d(model.n_classes_).tolist()) if is_classifier(model) else targets
    weights, balances = model._weigh_cases(
        cases, _input.sample_weights(shard.weights, len(targets))
    )
    return model._grow(shard.X, cases, model._plan_bags(len(targets), weights, seeds), balances)
