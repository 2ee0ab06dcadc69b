"""Training rows together with the core's index of them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator.state import (
    Codec,
    Field,
    State,
    record,
    require,
)
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs._tools import distance
from mlrs._tools.distance import MetricChoice

if TYPE_CHECKING:
    from mlrs._core import MetricSpec
    from mlrs._core.neighbors import (
        ClassTargets,
        Neighbors,
        RadiusGraph,
        RadiusPrediction,
        RadiusRule,
    )


class Search:
    """Searches checked rows. Where queries are None, each row is one, and is not its own neighbour.

    The core's index cannot be pickled, so this pickles as its arguments.
    """

    def __init__(
        self,
        rows: Table,
        metric: MetricChoice,
        params: Mapping[str, Any],
        algorithm: Literal["auto", "kd_tree", "ball_tree", "brute"],
        n_jobs: int | None = None,
    ) -> None:
        if metric == "pyfunc":
            params = dict(params)
            metric = params.pop("func", None)
            rules.CALLABLE.check("func", metric, "the 'pyfunc' metric")
        self.rows = rows
        self.metric = metric
        self.params = params
        self.algorithm = algorithm
        #: None if the core is given distances, and has no metric to compute.
        self.metric_spec: MetricSpec | None = None
        if callable(metric):
            # The index of a table of distances needs only its width.
            self._x: CoreTable = np.zeros((1, rows.shape[0]))
        else:
            self._space = distance.Space(rows, metric, params)
            self._x = self._space.points
            self.metric_spec = self._space.metric
        self.index = _core.neighbors.NeighborIndex(
            self._x, self.metric_spec, algorithm, runner(n_jobs)
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows, self.metric, self.params, self.algorithm)

    def nearest(self, queries: Table, k: int, n_jobs: int | None = None) -> Neighbors:
        return self.index.nearest(*self._operands(queries), k, runner(n_jobs))

    def within(
        self, queries: Table, radius: Any, n_jobs: int | None = None, *, is_narrow: bool = False
    ) -> RadiusGraph:
        """The graph's indices are int64, or int32 if it `is_narrow`."""
        operands = self._operands(queries)
        return self.index.within(*operands, _radii(radius), is_narrow, runner(n_jobs))

    def count_within(self, queries: Table, radius: Any) -> Array:
        return self.index.count_within(*self._operands(queries), _radii(radius), runner())

    def predict_within(
        self, queries: Table, rule: RadiusRule, targets: ClassTargets | Array, n_jobs: int | None
    ) -> RadiusPrediction:
        return self.index.predict_within(*self._operands(queries), rule, targets, runner(n_jobs))

    def _operands(self, queries: Table) -> tuple[CoreTable, CoreTable | None]:
        """The training rows and the queries for the core. A callable metric is evaluated here."""
        if not callable(self.metric):
            return self._x, None if queries is None else self._space.points_of(queries)
        query_rows = self.rows if queries is None else queries
        table = distance.pairwise_table(self.metric, query_rows, self.rows, self.params)
        return table, None if queries is None else table


_ARGUMENTS = record("rows", "metric", "metric_params", "algorithm")


def _save(search: Search) -> Any:
    return _ARGUMENTS.encode((search.rows, search.metric, search.params, search.algorithm))


def _build(saved: State) -> Search:
    rows, metric, params, algorithm = _ARGUMENTS.decode(saved)
    is_metric = isinstance(metric, str) or callable(metric)
    require(is_metric and isinstance(params, dict) and isinstance(algorithm, str), "index")
    return Search(_table.table(rows), metric, params, algorithm)


#: The field of a model that has a search. A loaded index is never trusted: it is built again.
SAVED_SEARCH = Field("index", source="_search", codec=Codec(_save, _build))


def _radii(radius: Any) -> Array:
    return _input.contiguous(radius, np.float64).ravel()


def ragged(values: Array, indptr: Array) -> Array:
    """An array of objects, each one query's part of `values`."""
    parts = (values[start:end] for start, end in pairwise(indptr.tolist()))
    return np.fromiter(parts, object, len(indptr) - 1)
