"""Euclidean K-means: seeds by k-means|| (Bahmani and others, 2012), and then Lloyd's steps."""

from __future__ import annotations

import warnings
from functools import partial
from hashlib import blake2b
from operator import add
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from mlrs import _core, _input, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.cluster import KMeans
from mlrs.cluster._partitioned import KMeansFit
from mlrs.dask._partitions import Part, Partitions

#: The paper finds five rounds of 2 k candidates as good as k-means++.
_ROUNDS = 5
_OVERSAMPLING = 2


class _Step(NamedTuple):
    """What the rows make of some centres."""

    #: For each centre, the weighted sum of its rows less itself, and then their weight.
    pulls: Array
    #: For each centre, its rows of any weight.
    sizes: Array
    inertia: float
    #: A hash of those rows' labels.
    fingerprint: int


class _Run(NamedTuple):
    centres: Array
    step: _Step
    n_iter: int
    converged: bool


def fit(steps: KMeansFit, rows: Partitions) -> None:
    model = steps.model
    if rows.n_rows < model.n_clusters:
        raise ValueError(f"n_samples={rows.n_rows} should be >= n_clusters={model.n_clusters}.")
    rows.learn_columns(steps)
    search = _Search(rows, model)
    seed = steps.draw_seed()
    anchor = search.draw(None, 1, [seed])[1]
    if not len(anchor):
        raise ValueError(_input.NO_WEIGHT)
    whole = search.step(anchor)
    pull, weight = whole.pulls[0, :-1], whole.pulls[0, -1]
    tolerance = model.tol * (whole.inertia - pull @ pull / weight) / weight / len(pull)
    plan = steps.starts(anchor)
    starts = plan.get("starts") or (
        search.seed(plan["init"], [seed, run + 1]) for run in range(plan["n_init"])
    )
    best = min((search.lloyd(start, tolerance) for start in starts), key=lambda r: r.step.inertia)
    labels = rows.client.gather(rows.map(_labels, best.centres, over=search.parts))
    model.cluster_centers_, model.labels_ = (
        best.centres.astype(search.dtype),
        np.concatenate(labels),
    )
    model.inertia_, model.n_iter_ = best.step.inertia, best.n_iter
    steps.warn_of_ending(np.count_nonzero(best.step.sizes), best.converged)


class _Search:
    def __init__(self, rows: Partitions, model: KMeans) -> None:
        self.rows, self.k, self.max_iter = rows, model.n_clusters, model.max_iter
        self.parts = rows.map(_convert, model)
        self.dtype = rows.reduce(np.promote_types, rows.map(_dtype, over=self.parts))

    def step(self, centres: Array) -> _Step:
        found: _Step = self.rows.reduce(
            _merge_steps, self.rows.map(_step, centres, over=self.parts)
        )
        return found

    def draw(self, centres: Array | None, count: int, seed: list[int] | None) -> tuple[Array, ...]:
        """The keys, values and weights of `count` rows. With a `seed`, they are drawn by weight
        times squared distance from the `centres`; with none, they are the farthest."""
        drawn = self.rows.map(_draw, centres, count, seed, over=self.parts)
        found: tuple[Array, ...] = self.rows.reduce(partial(_merge_draws, count), drawn)
        return found

    def seed(self, init: str, seed: list[int]) -> Array:
        candidates = self.draw(None, self.k if init == "random" else 1, seed)[1]
        for turn in range(_ROUNDS * (init != "random")):
            more = self.draw(candidates, _OVERSAMPLING * self.k, [*seed, turn + 1])[1]
            candidates = np.vstack([candidates, more])
        if len(candidates) <= self.k:
            return np.resize(candidates, (self.k, candidates.shape[1]))
        weights = self.step(candidates).pulls[:, -1]
        local = KMeans(
            self.k, n_init=3, random_state=int(np.random.default_rng(seed).integers(2**32))
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            return local.fit(candidates, sample_weight=weights).cluster_centers_

    def lloyd(self, centres: Array, tolerance: float) -> _Run:
        step, before = self.step(centres), None
        for n_iter in range(1, self.max_iter + 1):
            if step.fingerprint == before:
                return _Run(centres, step, n_iter, True)
            moved = self._means(centres, step).astype(self.dtype).astype(np.float64)
            shift, before = np.sum((moved - centres) ** 2), step.fingerprint
            centres, step = moved, self.step(moved)
            if shift <= tolerance:
                return _Run(centres, step, n_iter, True)
        return _Run(centres, step, self.max_iter, step.fingerprint == before)

    def _means(self, centres: Array, step: _Step) -> Array:
        """As on one machine, an empty cluster takes the farthest row that another can spare."""
        means, pulls, sizes = centres.copy(), step.pulls.copy(), step.sizes.copy()
        if empty := np.flatnonzero(sizes == 0).tolist():
            for cost, row, weight in zip(*self.draw(centres, self.k, None), strict=True):
                (label,), _, pull = _core.kmeans_assign(row[None], weight[None], centres, runner())
                if empty and cost > 0 and sizes[label] > 1:
                    means[empty.pop(0)] = row
                    pulls -= pull
                    sizes[label] -= 1
        means[sizes > 0] += pulls[sizes > 0, :-1] / pulls[sizes > 0, -1:]
        return means


def _convert(part: Part, model: KMeans) -> Part:
    X = _table.samples(model, part.X, reset=False)
    weights = _input.sample_weights(1 if part.weights is None else part.weights, X.shape[0])
    return Part(X, None, weights, part.start)


def _dtype(part: Part) -> Any:
    return part.X.dtype


def _assign(part: Part, centres: Array) -> tuple[Array, Array, Array, Array]:
    """The labels, squared distances, pulls and weights."""
    weights: Any = part.weights
    return *_core.kmeans_assign(_input.to_core(part.X), weights, centres, runner()), weights


def _labels(part: Part, centres: Array) -> Array:
    return _assign(part, centres)[0]


def _step(part: Part, centres: Array) -> _Step:
    labels, costs, pulls, weights = _assign(part, centres)
    labels = labels[weights > 0]
    digest = blake2b(labels.tobytes(), digest_size=16, salt=part.start.to_bytes(8)).digest()
    sizes = np.bincount(labels, minlength=len(centres))
    return _Step(pulls, sizes, float(np.sum(weights * costs)), int.from_bytes(digest))


def _merge_steps(first: _Step, second: _Step) -> _Step:
    return _Step._make(map(add, first, second))


def _draw(
    part: Part, centres: Array | None, count: int, seed: list[int] | None
) -> tuple[Array, ...]:
    # With no centres yet, this pass is still the check of X and the weights.
    _, keys, _, weights = _assign(
        part, np.zeros((1, part.X.shape[1])) if centres is None else centres
    )
    if seed is not None:
        # The greatest of weight / an exponential draw are a sample by weight (Efraimidis and
        # Spirakis, 2006), which needs no total and so no second pass.
        draws = np.random.default_rng([*seed, part.start]).exponential(size=len(keys))
        keys = weights * (1 if centres is None else keys) / draws
    places = np.flatnonzero(weights > 0)
    if len(places) > count:
        places = places[keys[places] >= np.partition(keys[places], -count)[-count]]
    places = places[np.argsort(-keys[places], kind="stable")[:count]]
    return keys[places], _input.contiguous(part.X[places], np.float64), weights[places]


def _merge_draws(
    count: int, first: tuple[Array, ...], second: tuple[Array, ...]
) -> tuple[Array, ...]:
    joined = [np.concatenate(pair) for pair in zip(first, second, strict=True)]
    best = np.argsort(-joined[0], kind="stable")[:count]
    return tuple(column[best] for column in joined)
