"""How an estimator offers the steps of its fit to `mlrs.dask`.

A class that can learn from partitions of the rows names a subclass of `PartitionedFit` in
`_partitioned_fit`. That lives in the estimator's family, may use its private parts, and knows
nothing of Dask. Its `driver` names the module of `mlrs.dask` that runs the steps on a cluster.

The steps travel to the workers with a copy of the model, as it stands when each task is submitted.
"""

from __future__ import annotations

from typing import Any, ClassVar, Generic, TypeVar

from mlrs._input import Table
from mlrs._table import Policy

Model = TypeVar("Model")


class PartitionedFit(Generic[Model]):
    """The steps of one fit of `model`."""

    #: "forest" stands for `mlrs.dask._forest`, whose `fit(steps, partitions)` does the work.
    driver: ClassVar[str]

    def __init__(self, model: Model) -> None:
        self.model = model

    def check(self) -> None:
        """Raises `ValueError` for parameters that need all the rows on one machine."""

    def policy(self) -> Policy | None:
        """Which columns are categorical, or None for a model that takes only numbers."""
        return None

    def adopt_schema(self) -> None:
        """Sets what follows from the schema, once a model with a `policy` has been given one."""


class StatisticsFit(PartitionedFit[Model]):
    """A fit from sufficient statistics, which are computed for each partition and then merged.

    Before these steps run, the model is given its columns and, if it is a classifier, `classes_`.
    """

    driver = "statistics"

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> Any:
        """The statistics of one partition as the user gave it, or None if it has no weight."""
        raise NotImplementedError

    def merge(self, first: Any, second: Any) -> Any:
        """The statistics of two sets of rows taken together."""
        raise NotImplementedError

    def finish(self, statistics: Any) -> None:
        """Sets the model's fitted attributes from the statistics of all the rows."""
        raise NotImplementedError


def partitioned_fit(cls: type) -> type[PartitionedFit[Any]] | None:
    """The steps of a class's partitioned fit, or None if it has none."""
    return getattr(cls, "_partitioned_fit", None)
