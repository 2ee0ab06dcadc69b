"""Learning in batches, for the models that need only sufficient statistics of their rows.

Those are the mean and the scatter matrix, from which least squares and PCA follow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlrs import _core
from mlrs._estimator import Estimator
from mlrs._estimator.partitioned import Model, StatisticsFit
from mlrs._estimator.state import Field
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core.linear import SufficientStatistics

#: The statistics of all the rows that a model has seen. They are None if its fit kept none.
SAVED_STATISTICS = Field("statistics", source="_statistics")

_FIELDS = (
    "n_samples",
    "total_weight",
    "n_features",
    "input_epsilon",
    "origin",
    "mean_offset",
    "scatter",
    "gram_errors",
)


def check_saved_statistics(estimator: Estimator) -> None:
    """Refuses statistics with the wrong fields. The core checks their values when it uses them."""
    statistics = vars(estimator).get("_statistics")
    if statistics is not None and set(statistics) != set(_FIELDS):
        raise ValueError(f"it has a record whose fields are not {', '.join(_FIELDS)}.")


def statistics_so_far(estimator: Estimator) -> SufficientStatistics | None:
    """The statistics of the rows that an estimator has seen, or None if it has seen none."""
    if "_statistics" not in vars(estimator):
        return None
    statistics: SufficientStatistics | None = estimator._statistics
    if statistics is None:
        raise ValueError(
            f"This {type(estimator).__name__} cannot go on from fit, which kept no statistics of "
            "so many features, or with this solver. Call partial_fit from the first batch on."
        )
    return statistics


def merged(
    first: SufficientStatistics | None, second: SufficientStatistics
) -> SufficientStatistics:
    """The statistics of the rows of both. None stands for no rows."""
    return second if first is None else _core.linear.merge_statistics(first, second, runner())


class Batch(NamedTuple):
    """The statistics of some rows, with what a model needs to know of their form."""

    statistics: SufficientStatistics
    #: The dtype of X.
    dtype: np.dtype[Any]
    #: The number of axes of y, which is 0 if there is no y.
    y_ndim: int = 0


class BatchFit(StatisticsFit[Model]):
    """A fit in which each partition is summarised as a `Batch`."""

    def merge(self, first: Batch, second: Batch) -> Batch:
        dtype = np.promote_types(first.dtype, second.dtype)
        return Batch(merged(first.statistics, second.statistics), dtype, first.y_ndim)
