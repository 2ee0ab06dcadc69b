"""The graphs of neighbours among the rows of one table, as functions."""

from __future__ import annotations

from typing import Any, Literal

from mlrs._checks import rules
from mlrs._estimator.saving import are_same
from mlrs._input import Table
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import KNeighborsModel, NeighborModel, RadiusNeighborsModel
from mlrs.neighbors._unsupervised import NearestNeighbors

_INCLUDE_SELF = rules.BOOL | rules.one_of("auto")


def kneighbors_graph(
    X: Table,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    metric: MetricChoice = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Table:
    """Build the sparse graph that links each sample to its k nearest.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or estimator
        The samples, or a neighbour estimator that was fitted on them with the same metric.
    n_neighbors : int
        The number of neighbours of each sample.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entry for a neighbour is 1, or its distance.
    metric : str or callable, default="minkowski"
        The distance between two samples, as in `NearestNeighbors`.
    p : float or None, default=2
        The order of the "minkowski" metric.
    metric_params : dict or None, default=None
        The arguments of the metric, as in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a sample can be its own neighbour. "auto" allows it in the mode "connectivity".
    n_jobs : int or None, default=None
        The maximum number of threads. None and -1 use every available core.

    Returns
    -------
    graph : sparse matrix of shape (n_samples, n_samples)
        A CSR matrix with an entry for each neighbour of each sample, nearest first.

    See Also
    --------
    radius_neighbors_graph : The graph of all neighbours within a distance.

    Examples
    --------
    >>> from mlrs.neighbors import kneighbors_graph
    >>> kneighbors_graph([[0], [1], [5]], 1, mode="distance").toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 4.0, 0.0]]
    """
    _INCLUDE_SELF.check("include_self", include_self, "kneighbors_graph")
    settings: dict[str, Any] = {"metric": metric, "p": p, "metric_params": metric_params}
    if isinstance(X, KNeighborsModel):
        _check_settings(X, settings)
    else:
        X = NearestNeighbors(n_jobs=n_jobs, **settings).fit(X)
    return X.kneighbors_graph(_queries(X, include_self, mode), n_neighbors, mode)


def radius_neighbors_graph(
    X: Table,
    radius: float,
    *,
    mode: str = "connectivity",
    metric: MetricChoice = "minkowski",
    p: float | None = 2,
    metric_params: dict[str, Any] | None = None,
    include_self: bool | Literal["auto"] = False,
    n_jobs: int | None = None,
) -> Table:
    """Build the sparse graph that links each sample to all those within a radius.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features), or estimator
        The samples, or a neighbour estimator that was fitted on them with the same metric.
    radius : float
        The greatest distance of a neighbour, inclusive.
    mode : {"connectivity", "distance"}, default="connectivity"
        Whether the entry for a neighbour is 1, or its distance.
    metric : str or callable, default="minkowski"
        The distance between two samples, as in `NearestNeighbors`.
    p : float or None, default=2
        The order of the "minkowski" metric.
    metric_params : dict or None, default=None
        The arguments of the metric, as in `NearestNeighbors`.
    include_self : bool or "auto", default=False
        Whether a sample can be its own neighbour. "auto" allows it in the mode "connectivity".
    n_jobs : int or None, default=None
        The maximum number of threads. None and -1 use every available core.

    Returns
    -------
    graph : sparse matrix of shape (n_samples, n_samples)
        A CSR matrix with an entry for each neighbour of each sample, nearest first.

    See Also
    --------
    kneighbors_graph : The graph of a fixed number of neighbours.

    Examples
    --------
    >>> from mlrs.neighbors import radius_neighbors_graph
    >>> radius_neighbors_graph([[0], [1], [5]], 2).toarray().tolist()
    [[0.0, 1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    _INCLUDE_SELF.check("include_self", include_self, "radius_neighbors_graph")
    settings: dict[str, Any] = {"metric": metric, "p": p, "metric_params": metric_params}
    if isinstance(X, RadiusNeighborsModel):
        _check_settings(X, settings)
    else:
        X = NearestNeighbors(n_jobs=n_jobs, **settings).fit(X)
    return X.radius_neighbors_graph(_queries(X, include_self, mode), radius, mode)


def _check_settings(model: NeighborModel, settings: dict[str, Any]) -> None:
    """Raises unless the model is fitted, and has the metric that was asked for."""
    model._check_fitted("n_samples_fit_")
    for name, asked in settings.items():
        own = getattr(model, name)
        # Arguments may be arrays, which `==` does not reduce to one answer.
        if not (are_same(asked, own) if name == "metric_params" else asked == own):
            raise ValueError(f"Got {asked} for {name}, while the estimator has {own}.")


def _queries(model: NeighborModel, include_self: bool | str, mode: str) -> Table:
    is_own_neighbor = mode == "connectivity" if include_self == "auto" else include_self
    return model._search.rows if is_own_neighbor else None
