"""Histogram boosting on a cluster.

The core runs the stages and grows the trees here on the client. This module prepares the
partitions, sends them the core's steps and questions, and adds up their answers.
"""

from __future__ import annotations

from threading import Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from dask.sizeof import sizeof
from sklearn.base import is_classifier

from mlrs import _core, _input
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.dask._binning import survey_and_bin
from mlrs.dask._hold_out import Split, count_held, hold_out, weighted_counts
from mlrs.dask._partitions import Part, Partitions
from mlrs.ensemble._boosting.dataset import Dataset
from mlrs.ensemble._boosting.partitioned import HistogramFit

if TYPE_CHECKING:
    from mlrs._core.ensemble import BoostingProblem, ColumnBinsSpec, LossSpec, _Message

#: What a partition answers if it has missed earlier steps. Any sum with it is the same.
_STALE: tuple[Array, ...] = ()


def fit(steps: HistogramFit, rows: Partitions) -> None:
    splits, n_groups = _prepare(steps, rows)
    survey, columns = survey_and_bin(steps.model, rows, splits, n_groups)
    followers = rows.map(_follow, steps.loss(), columns, over=splits)
    del splits
    log: list[_Message] = []

    def ask(new_steps: list[_Message], question: _Message) -> tuple[Array, ...]:
        n_earlier = len(log)
        log.extend(new_steps)
        answers = rows.map(_answer, n_earlier, new_steps, question, over=followers)
        total: tuple[Array, ...] = rows.reduce(_add, answers)
        return total or rows.reduce(_add, rows.map(_answer, 0, log, question, over=followers))

    try:
        steps.boost(survey, columns, ask)
    finally:
        # An exception's traceback would keep the futures, and so the workers' memory.
        rows.client.cancel(followers)


def _prepare(steps: HistogramFit, rows: Partitions) -> tuple[list[Any], int]:
    """Futures of each partition's `Split`, and the number of classes (1 for a regressor)."""
    model = steps.model
    rows.learn_columns(steps)
    n_groups = 1
    if is_classifier(model):
        (model.classes_,) = rows.classes(model)
        n_groups = len(model.classes_)

    encoded = rows.map(_encode, steps)
    if getattr(model, "class_weight", None) is not None:
        totals = rows.reduce(np.add, rows.map(_class_totals, n_groups, over=encoded))
        indices = np.arange(n_groups)
        factors = _input.class_weights(model.class_weight, model.classes_, indices, totals)
        encoded = rows.map(_apply_class_weights, factors, over=encoded)

    counts = np.array(rows.client.gather(rows.map(weighted_counts, n_groups, over=encoded)))
    sizes = counts.sum(axis=0)
    if not sizes.any():
        raise ValueError(_input.NO_WEIGHT)
    seed = steps.start(int(sizes.sum()))
    n_held = count_held(sizes, model.validation_fraction if model.do_early_stopping_ else None)
    first_ranks = counts.cumsum(axis=0) - counts
    return [
        rows.submit(hold_out, data, own, sizes, n_held, seed)
        for data, own in zip(encoded, first_ranks, strict=True)
    ], n_groups


def _encode(part: Part, steps: HistogramFit) -> Dataset:
    return steps.encode(part.X, part.y, part.weights)


def _class_totals(data: Dataset, n_classes: int) -> Array:
    return np.bincount(data.y.astype(np.intp), data.weights, minlength=n_classes)


def _apply_class_weights(data: Dataset, factors: Array) -> Dataset:
    sample_weights = 1 if data.weights is None else data.weights
    return data._replace(weights=factors[data.y.astype(np.intp)] * sample_weights)


class _Follower:
    """A partition, and a cache of its binned rows and scores after some of the fit's steps.

    It is the result of a task, so it belongs to one fit, and Dask frees it. The cache is left
    behind if Dask moves it or writes it to disk, and is then rebuilt from the first step.
    """

    def __init__(self, split: Split, loss: LossSpec, columns: list[ColumnBinsSpec]) -> None:
        self._arguments = _input.aligned((split, loss, columns))
        self._lock = Lock()
        self._cache: _core.ensemble.BoostingPartition | None = None
        self._n_taken = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments

    def __sizeof__(self) -> int:
        # The scheduler would move a partition that seemed small whenever a worker was idle.
        return int(sizeof(self._arguments[0].train.X))

    def answer(
        self, n_earlier: int, steps: list[_Message], question: _Message
    ) -> tuple[Array, ...]:
        """The answer after `n_earlier` steps and then `steps`, however often it is asked for."""
        with self._lock:
            cache = self._cache
            if cache is None or not n_earlier <= self._n_taken <= n_earlier + len(steps):
                if n_earlier:
                    return _STALE
                cache = self._bin()
                self._n_taken = 0
            # If a step fails halfway, the cache is not used again.
            self._cache = None
            answer = cache.answer(steps[self._n_taken - n_earlier :], question, runner())
            self._cache = cache
            self._n_taken = n_earlier + len(steps)
            return answer

    def _bin(self) -> _core.ensemble.BoostingPartition:
        split, loss, columns = self._arguments
        problem: BoostingProblem = {
            "train": split.train.to_core(),
            "n_categories": [],
            "validation": split.held_weights,
        }
        return _core.ensemble.BoostingPartition(problem, loss, columns, runner())


def _follow(split: Split, loss: LossSpec, columns: list[ColumnBinsSpec]) -> _Follower:
    return _Follower(split, loss, columns)


def _answer(
    follower: _Follower, n_earlier: int, steps: list[_Message], question: _Message
) -> tuple[Array, ...]:
    return follower.answer(n_earlier, steps, question)


def _add(first: tuple[Array, ...], second: tuple[Array, ...]) -> tuple[Array, ...]:
    return tuple(map(np.add, first, second)) if first and second else _STALE
