"""From the names of metrics, and their parameters, to what the core takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse

from mlrs import _core, _input
from mlrs._checks import rules, warn
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core import MetricSpec
    from mlrs._core.cluster import DistanceSource
    from mlrs._core.neighbors import RowMap

MetricChoice: TypeAlias = str | Callable[..., Any]

_ORDERS = {"manhattan": 1.0, "euclidean": 2.0, "chebyshev": math.inf}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
    "matching": "hamming",
    "sokalmichener": "rogerstanimoto",
}
#: The metrics that are another one, after a map of the rows.
_MAPPED = {"correlation": "cosine", "mahalanobis": "euclidean"}
_BOOLEAN = ("jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
_OTHERS = (
    *("minkowski", "seuclidean", "sqeuclidean", "cosine", "hamming", "haversine"),
    *("canberra", "braycurtis", "nan_euclidean"),
)
NAMES = (*_ORDERS, *_OTHERS, *_MAPPED, *_BOOLEAN, *_ALIASES)
METRIC = rules.one_of(*NAMES, "precomputed") | rules.CALLABLE
ORDER = rules.real(0, ends="(]")

# A table that is symmetric in this many rows and columns by chance is not to be expected.
_ROWS_COMPARED = 32


def metric_spec(metric: str, params: Mapping[str, Any]) -> MetricSpec:
    """The core's metric between the points of a `Space`. It checks the names of `params`.

    Minkowski takes `p` and `w`, its special cases `w`, "seuclidean" `V`, and "mahalanobis" `VI` or
    `V`.
    """
    name = _ALIASES.get(metric, metric)
    unused = dict(params)
    p = _ORDERS.get(name, 2.0)
    weights = None
    if name == "minkowski":
        p = unused.pop("p", 2.0)
        ORDER.check("p", p, "the Minkowski metric")
    if name == "seuclidean":
        if "V" not in unused or not np.all(np.asarray(unused["V"]) > 0):
            raise ValueError(
                "The 'seuclidean' metric needs V, a positive variance for each feature."
            )
        weights = 1 / np.asarray(unused.pop("V"))
    elif name == "mahalanobis":
        unused = {key: value for key, value in params.items() if key not in ("V", "VI")}
    elif name == "minkowski" or name in _ORDERS:
        weights = unused.pop("w", None)
    if unused:
        raise TypeError(f"The {metric!r} metric takes no parameter {', '.join(map(repr, unused))}.")
    if weights is not None:
        weights = _input.contiguous(weights, np.float64).ravel()
        return {"name": "minkowski", "p": float(p), "weights": weights}
    if name == "minkowski":
        name = next((special for special, order in _ORDERS.items() if order == p), name)
    return {"name": _MAPPED.get(name, name), "p": float(p), "weights": None}


class Space:
    """Checked rows under a named metric, as the points and the metric that the core takes.

    The variances or the covariance that a metric needs are those of these rows, unless given.

    "braycurtis" has two formulas, which differ for negative values. As in scikit-learn, searches
    divide by Σ (|a| + |b|), and what SciPy would compute there (`as_scipy`) by Σ |a + b|.
    """

    def __init__(
        self, rows: Table, metric: str, params: Mapping[str, Any], *, as_scipy: bool = False
    ) -> None:
        x = _input.to_core(rows)
        if metric == "seuclidean" and params.get("V") is None:
            params = {**params, "V": _core.neighbors.variances(x, runner())}
        #: None if the rows are precomputed distances.
        self.metric = None if metric == "precomputed" else metric_spec(metric, params)
        if self.metric and metric == "braycurtis" and not as_scipy:
            self.metric["name"] = "sorensen"
        self._map = _row_map(x, metric, params)
        self.points = x if self._map is None else self._map.apply(x, runner())

    def points_of(self, queries: Table) -> CoreTable:
        """Other checked rows as points of this space."""
        x = _input.to_core(queries)
        return x if self._map is None else self._map.apply(x, runner())


def _row_map(x: CoreTable, metric: str, params: Mapping[str, Any]) -> RowMap | None:
    if metric == "correlation":
        return _core.neighbors.RowMap.centering()
    if metric == "mahalanobis":
        precision = _matrix(params, "VI")
        return _core.neighbors.RowMap.whitening(x, precision, _matrix(params, "V"), runner())
    return None


def _matrix(params: Mapping[str, Any], name: str) -> Array | None:
    if params.get(name) is None:
        return None
    matrix = _input.contiguous(np.atleast_2d(params[name]), np.float64)
    if matrix.ndim != 2:
        raise ValueError(f"{name} must be a square matrix, and has the shape {matrix.shape}.")
    return matrix


def _each_row(X: Table) -> list[Any]:
    """The rows as a user's function gets them. A sparse one is a matrix of one row."""
    return [X[i : i + 1] for i in range(X.shape[0])] if sparse.issparse(X) else list(X)


def pairwise_table(
    metric: Callable[..., Any], A: Table, B: Table, params: Mapping[str, Any]
) -> Array:
    """A user's function of two rows, for every row of A with every row of B."""
    others = _each_row(B)
    values = (metric(a, b, **params) for a in _each_row(A) for b in others)
    shape = A.shape[0], len(others)
    distances = np.fromiter(values, np.float64, math.prod(shape)).reshape(shape)
    if not np.isfinite(distances).all():
        raise ValueError("The metric returned NaN or infinity; distances must be finite.")
    # Formulas such as 1 - cos round to just below zero for equal rows.
    distances[(distances < 0) & (distances > -100 * np.finfo(A.dtype).eps)] = 0
    return distances


def among(
    X: Table, metric: MetricChoice, params: Mapping[str, Any], *, as_scipy: bool = False
) -> DistanceSource:
    """The distances among the rows of X, a checked table, as the core takes them."""
    if callable(metric):
        square = pairwise_table(metric, X, X, params)
        np.fill_diagonal(square, 0)
        return {"x": square, "metric": None}
    space = Space(X, metric, params, as_scipy=as_scipy)
    return {"x": space.points, "metric": space.metric}


def warn_if_distances(X: Table, metric: MetricChoice) -> None:
    """Warn if X looks like a square matrix of distances, and is about to be taken for rows."""
    if metric == "precomputed" or callable(metric) or sparse.issparse(X):
        return
    if X.shape[0] != X.shape[1] or X.shape[0] < 3:
        return
    rows = X[:_ROWS_COMPARED]
    # Distances from dot products err by the root of the precision, on the diagonal too.
    rounding = np.sqrt(np.finfo(X.dtype).eps) * rows.max()
    has_zero_diagonal = rounding > 0 and (abs(X.diagonal()) <= rounding).all()
    if not has_zero_diagonal or rows.min() < -rounding:
        return
    if np.allclose(rows, X[:, :_ROWS_COMPARED].T, rtol=0, atol=rounding):
        warn(
            "X looks suspiciously like an uncondensed distance matrix, but its rows are taken as "
            "points. If it holds distances, pass metric='precomputed'.",
            UserWarning,
        )
