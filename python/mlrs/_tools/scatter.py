"""Learning in batches, for the models that need only the mean and scatter of their rows."""

from __future__ import annotations

from typing import Any, TypeAlias

from mlrs import _core
from mlrs._estimator import Estimator

#: The core's `Scatter`, as a tuple of numbers and arrays.
Scatter: TypeAlias = tuple[Any, ...]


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
    return second if first is None else _core.scatter_merge(first, second)
