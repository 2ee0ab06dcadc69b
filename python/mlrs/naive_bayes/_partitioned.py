"""The steps by which naive Bayes is fitted to partitions of the rows."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING, Any

from mlrs import _input, _table
from mlrs._estimator.partitioned import StatisticsFit
from mlrs._input import Array, Table

if TYPE_CHECKING:
    from mlrs.naive_bayes._base import NaiveBayes


class BayesFit(StatisticsFit["NaiveBayes"]):
    """Its statistics are the model's own, and the total weight of each class."""

    model: NaiveBayes

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> tuple[Any, Array]:
        # Reading a batch may add to the schema, and tasks in one process share the model.
        model = copy(self.model)
        X = model._read(X, reset=False)
        y = _input.targets(model, y, X.shape[0], dtype=None)
        return model._count(X, _input.known_labels(y, model.classes_), sample_weight)

    def merge(self, first: tuple[Any, Array], second: tuple[Any, Array]) -> tuple[Any, Array]:
        return self.model._merge(first[0], second[0]), first[1] + second[1]

    def finish(self, statistics: tuple[Any, Array]) -> None:
        self.model._statistics, self.model.class_count_ = statistics
        if not self.model.class_count_.any():
            raise ValueError(_input.NO_WEIGHT)
        self.model._derive()


class CategoryFit(BayesFit):
    """For a model of a raw table."""

    def policy(self) -> _table.Policy:
        policy: _table.Policy = self.model._policy()
        return policy

    def adopt_schema(self) -> None:
        self.model._mark_categorical()
