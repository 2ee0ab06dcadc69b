"""The steps by which naive Bayes is fitted to partitions of the rows."""

from __future__ import annotations

from copy import copy, deepcopy
from typing import TYPE_CHECKING, Any, NamedTuple

from mlrs import _input, _table
from mlrs._estimator.partitioned import StatisticsFit
from mlrs._input import Array, Table

if TYPE_CHECKING:
    from mlrs.naive_bayes._base import NaiveBayes


class Summary(NamedTuple):
    """A model's sufficient statistics for some rows, and the total weight of each class."""

    statistics: Any
    class_totals: Array


class BayesFit(StatisticsFit["NaiveBayes"]):
    """Summarizes each partition, and merges the summaries as `partial_fit` does."""

    model: NaiveBayes

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> Summary:
        # Reading a batch may add to the schema, and tasks in one process share the model.
        model = copy(self.model)
        X = model._read(X, reset=False)
        y = _input.targets(model, y, X.shape[0], dtype=None)
        codes = _input.known_labels(y, model.classes_)
        return model._summarize(model._batch(X, codes, sample_weight))

    def merge(self, first: Summary, second: Summary) -> Summary:
        statistics = self.model._merge(first.statistics, deepcopy(second.statistics))
        return Summary(statistics, first.class_totals + second.class_totals)

    def finish(self, statistics: Summary) -> None:
        self.model._statistics, self.model.class_count_ = statistics
        if not self.model.class_count_.any():
            raise ValueError(_input.NO_WEIGHT)
        self.model._update_parameters()


class CategoryFit(BayesFit):
    """The fit of a model that reads raw tables, whose partitions must share a schema."""

    def policy(self) -> _table.Policy:
        policy: _table.Policy = self.model._policy()
        return policy

    def adopt_schema(self) -> None:
        self.model._mark_categorical()
