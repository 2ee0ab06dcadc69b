"""The driver for models that follow from sufficient statistics."""

from __future__ import annotations

from typing import Any

from sklearn.base import is_classifier

from mlrs import _input
from mlrs._estimator.partitioned import StatisticsFit
from mlrs.dask._partitions import Part, Partitions


def fit(steps: StatisticsFit[Any], rows: Partitions) -> None:
    """Summarises each partition in one pass, merges the summaries in a tree, and solves."""
    rows.learn_columns(steps)
    if is_classifier(steps.model):
        (steps.model.classes_,) = rows.classes(steps.model)
    statistics = rows.reduce(steps.merge, rows.map(_statistics, steps))
    if statistics is None:
        raise ValueError(_input.NO_WEIGHT)
    steps.finish(statistics)


def _statistics(part: Part, steps: StatisticsFit[Any]) -> Any:
    return steps.statistics(part.X, part.y, part.weights)
