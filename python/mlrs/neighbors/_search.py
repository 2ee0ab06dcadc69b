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


#: With more features than this, the core builds no index until the first query.
_MAX_FEATURES_BUILT_EARLY = 15


def can_wait(X: Table, metric: MetricChoice, algorithm: str) -> bool:
    """Whether X is integers that nothing reads before a query, so that no fit need convert them."""
    return (
        type(X) is np.ndarray
        and X.dtype.kind in "iu"
        and X.ndim == 2
        and len(X) > 0
        and X.shape[1] > _MAX_FEATURES_BUILT_EARLY
        and algorithm in ("auto", "brute")
        and isinstance(metric, str)
        and metric not in ("precomputed", "pyfunc", "seuclidean", "mahalanobis")
    )


class Search:
    """Searches checked rows. Where queries are None, each row is one, and is not its own neighbour.

    The rows are floats, or integers that `can_wait` to be converted until they are first read.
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
        self.shape: tuple[int, int] = rows.shape
        self.metric = metric
        self.params = params
        self.algorithm = algorithm
        #: None if the core is given distances, and has no metric to compute.
        self.metric_spec: MetricSpec | None = None
        self._n_jobs = n_jobs
        self._integers = rows if can_wait(rows, metric, algorithm) else None
        # While the rows wait, the first stands for them, so that the metric is checked now.
        self._keep(rows if self._integers is None else _table.table(rows[:1]))

    def _keep(self, rows: Table) -> None:
        self._rows = rows
        if callable(self.metric):
            # The index of a table of distances needs only its width.
            self._x: CoreTable = np.zeros((1, rows.shape[0]))
        else:
            self._space = distance.Space(rows, self.metric, self.params)
            self._x = self._space.points
            self.metric_spec = self._space.metric
        self._index = _core.neighbors.NeighborIndex(
            self._x, self.metric_spec, self.algorithm, runner(self._n_jobs)
        )

    def _convert(self) -> None:
        # Threads that get here together each keep the same floats.
        if (integers := self._integers) is not None:
            self._keep(_table.table(integers))
            self._integers = None

    @property
    def rows(self) -> Table:
        self._convert()
        return self._rows

    @property
    def index(self) -> _core.neighbors.NeighborIndex:
        self._convert()
        return self._index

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
        self._convert()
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
