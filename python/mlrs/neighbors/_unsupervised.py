"""Neighbours with no target."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._input import Array, Table
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import MODE, NeighborModel
from mlrs.neighbors._search import ragged


class NearestNeighbors(NeighborModel):
    """Finds the k nearest training rows, or all within a radius. Always exact.

    Parameters
    ----------
    n_neighbors : int, default=5
        The default k.
    radius : float, default=1.0
        The default radius.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        Changes the time, and never the answer. "auto" tries the tree on the data, "ball_tree" is
        "kd_tree", and either is brute force where a tree cannot serve.
    leaf_size : int, default=30
        Has no effect.
    metric : str or callable, default="minkowski"
        "euclidean", "manhattan", "chebyshev", "minkowski", "seuclidean", "sqeuclidean", "cosine",
        "hamming", "haversine", or scikit-learn's other names for those. With "precomputed", X is
        the distances to the training rows, dense or as a sparse graph. A callable takes two rows.
    p : float, default=2
        The order of "minkowski".
    metric_params : dict, default=None
        Weights `w` for "minkowski", variances `V` for "seuclidean", or a callable's arguments.
    n_jobs : int, default=None
        The most threads. None is all.

    Attributes
    ----------
    effective_metric_ : str or callable
    effective_metric_params_ : dict
    n_samples_fit_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.neighbors import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _rules: ClassVar = NeighborModel._rules | {"radius": rules.real(0, ends="[]") | rules.NONE}

    def __init__(
        self,
        *,
        n_neighbors: int | None = 5,
        radius: float | None = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricChoice = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Index X, dense or sparse. X is kept and not copied, so do not change it afterwards."""
        self._index(X)
        return self

    def radius_neighbors(
        self,
        X: Table = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """`(distances, indices)` of the rows no farther than `radius`, each an array of arrays.

        `radius` is one number, or one for each query. Results are ordered as for `kneighbors`,
        whatever `sort_results` says.
        """
        distances, indices, indptr = self._within(X, radius)
        found = ragged(indices, indptr)
        return (ragged(distances, indptr), found) if return_distance else found

    def radius_neighbors_graph(
        self,
        X: Table = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Table:
        """`radius_neighbors` as a CSR matrix of ones, or with ``mode="distance"`` of distances."""
        MODE.check("mode", mode, "radius_neighbors_graph")
        return self._graph(*self._within(X, radius), mode)

    def _within(self, X: Table, radius: Any) -> tuple[Array, Array, Array]:
        queries = self._queries(X)
        return self._search.within(queries, self.radius if radius is None else radius, self.n_jobs)
