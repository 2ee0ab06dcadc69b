"""From the names of metrics, and their parameters, to what the core takes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from scipy import sparse

from mlrs import _input
from mlrs._checks import rules, warn
from mlrs._input import Array, Table

if TYPE_CHECKING:
    from mlrs._core import MetricSpec
    from mlrs._core.cluster import DistanceSource

MetricChoice: TypeAlias = str | Callable[..., Any]

_ORDERS = {"manhattan": 1.0, "euclidean": 2.0, "chebyshev": math.inf}
_ALIASES = {
    "l2": "euclidean",
    "l1": "manhattan",
    "cityblock": "manhattan",
    "infinity": "chebyshev",
    "p": "minkowski",
}
_OTHERS = ("minkowski", "seuclidean", "sqeuclidean", "cosine", "hamming", "haversine")
NAMES = (*_ORDERS, *_OTHERS, *_ALIASES)
METRIC = rules.one_of(*NAMES, "precomputed") | rules.CALLABLE
ORDER = rules.real(0, ends="(]")

# A table that is symmetric in this many rows and columns by chance is not to be expected.
_ROWS_COMPARED = 32


def metric_spec(metric: str, params: Mapping[str, Any]) -> MetricSpec:
    """The named metric. Minkowski takes `p` and `w`, its special cases `w`, "seuclidean" `V`."""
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
    elif name == "minkowski" or name in _ORDERS:
        weights = unused.pop("w", None)
    if unused:
        raise TypeError(f"The {metric!r} metric takes no parameter {', '.join(map(repr, unused))}.")
    if weights is not None:
        weights = _input.contiguous(weights, np.float64).ravel()
        return {"name": "minkowski", "p": float(p), "weights": weights}
    if name == "minkowski":
        name = next((special for special, order in _ORDERS.items() if order == p), name)
    return {"name": name, "p": float(p), "weights": None}


def pairwise_table(
    metric: Callable[..., Any], A: Table, B: Table, params: Mapping[str, Any]
) -> Array:
    """A user's function of two rows, for every row of A with every row of B."""
    others = list(B)
    values = (metric(a, b, **params) for a in A for b in others)
    shape = A.shape[0], len(others)
    distances = np.fromiter(values, np.float64, math.prod(shape)).reshape(shape)
    if not np.isfinite(distances).all():
        raise ValueError("The metric returned NaN or infinity; distances must be finite.")
    # Formulas such as 1 - cos round to just below zero for equal rows.
    distances[(distances < 0) & (distances > -100 * np.finfo(A.dtype).eps)] = 0
    return distances


def among(X: Table, metric: MetricChoice, params: Mapping[str, Any]) -> DistanceSource:
    """The distances among the rows of X, a checked table, as the core takes them."""
    if callable(metric):
        square = pairwise_table(metric, X, X, params)
        np.fill_diagonal(square, 0)
        return {"x": square, "metric": None}
    spec = None if metric == "precomputed" else metric_spec(metric, params)
    return {"x": _input.to_core(X), "metric": spec}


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
