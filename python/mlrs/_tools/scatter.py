"""Learning in batches, for the models that need only the mean and scatter of their rows."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mlrs import _core
from mlrs._estimator import Estimator
from mlrs._estimator.partitioned import Model, StatisticsFit
from mlrs._estimator.state import (
    Field,
    record,
)

#: The core's `Scatter`, as a tuple of numbers and arrays.
Scatter: TypeAlias = tuple[Any, ...]

#: The field of a model that keeps its scatter. The names are those of the tuple's items, in order.
SAVED_SCATTER = Field(
    "statistics",
    source="_scatter",
    codec=record(
        "n_samples",
        "total_weight",
        "n_features",
        "epsilon",
        "origin",
        "mean_offset",
        "matrix",
        "diagonal_error",
    ),
)


def so_far(estimator: Estimator) -> Scatter | None:
    """The scatter of the rows that an estimator has seen; None if it has seen none."""
    if "_scatter" not in estimator.__dict__:
        return None
    found: Scatter | None = estimator._scatter
    if found is None:
        raise ValueError(
            f"This {type(estimator).__name__} cannot go on from fit, which kept no statistics of "
            "so many features, or with this solver. Call partial_fit from the first batch on."
        )
    return found


def merged(first: Scatter | None, second: Scatter) -> Scatter:
    return second if first is None else _core.linear.scatter_merge(first, second)


class ScatterBatch(NamedTuple):
    """The scatter of some rows, with what a model needs to know of their form."""

    scatter: Scatter
    dtype: np.dtype[Any]
    #: The axes of y, or None if there is none.
    y_ndim: int | None = None


class ScatterFit(StatisticsFit[Model]):
    """A fit over partitions whose statistics are a `ScatterBatch`."""

    def merge(self, first: ScatterBatch, second: ScatterBatch) -> ScatterBatch:
        dtype = np.promote_types(first.dtype, second.dtype)
        return ScatterBatch(merged(first.scatter, second.scatter), dtype, first.y_ndim)
