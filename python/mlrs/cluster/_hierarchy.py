"""Agglomerative clustering."""

from __future__ import annotations

from typing import Any, ClassVar, Self, cast

import numpy as np
from scipy import sparse
from sklearn.base import ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_memory

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools import distance
from mlrs._tools.distance import MetricChoice, warn_if_distances

_LINKAGE = rules.one_of("ward", "complete", "average", "single", "weighted", "centroid", "median")
_GEOMETRIC = ("ward", "centroid", "median")


def linkage(
    X: Table, method: str = "single", metric: MetricChoice = "euclidean", **params: Any
) -> Array:
    """The whole tree of merges, in the format of SciPy's `linkage`.

    Parameters
    ----------
    X : array or sparse matrix of shape (n, n_features), or array of shape (n * (n - 1) / 2,)
        Rows, or their distances in SciPy's condensed form.
    method : str, default="single"
        One of the linkages of `AgglomerativeClustering`. "ward", "centroid" and "median" need
        Euclidean distances, and take condensed or precomputed ones to be so.
    metric : str or callable, default="euclidean"
        As for `mlrs.neighbors.NearestNeighbors`. Condensed distances ignore it.
    **params
        The metric's parameters.

    Returns
    -------
    ndarray of shape (n - 1, 4)
        Row i merges two clusters into number ``n + i``, and holds their numbers, the height and
        the new size. Clusters below n are rows.

    Examples
    --------
    >>> from mlrs.cluster import linkage
    >>> linkage([[0], [1], [5]], "average").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]]
    """
    _LINKAGE.check("method", method, "linkage")
    distance.METRIC.check("metric", metric, "linkage")
    source: Any
    if np.ndim(X) == 1:
        source = _input.contiguous(X, np.float64)
    else:
        _check_geometry(method, metric, also="precomputed")
        X = _table.table(X)
        warn_if_distances(X, metric)
        source = distance.among(X, metric, params)
    return _core.linkage_fit(source, method, None, runner())[0]


def _check_geometry(method: str, metric: MetricChoice, also: str | None = None) -> None:
    if method in _GEOMETRIC and metric not in ("euclidean", "l2", also):
        raise ValueError(
            f"{metric} was provided as metric. "
            f"{method.title()} can only work with euclidean distances."
        )


def _grow(source: Any, method: str, edges: Array | None) -> tuple[Array, int]:
    """A Python function, so that joblib can cache it."""
    return _core.linkage_fit(source, method, edges, runner())


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Clusters by merging the two closest, again and again.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None if there is a `distance_threshold`.
    metric : str or callable, default="euclidean"
        As for `mlrs.neighbors.NearestNeighbors`, but a callable takes X and returns the square
        matrix of distances. With a `connectivity`, it takes two rows.
    memory : str or joblib.Memory, default=None
        Where to cache the tree. `cut` gives other clusterings without one.
    connectivity : array, sparse matrix or callable, default=None
        Of shape (n_samples, n_samples), or a function of X that returns one. Only clusters with
        a nonzero entry between them may merge.
    compute_full_tree : "auto" or bool, default="auto"
        Has no effect: the tree is always whole.
    linkage : str, default="ward"
        The distance between two clusters:

        - "single", "complete", "average": the least, greatest or mean distance between their rows.
        - "weighted": the mean of the distances to the two that a cluster was merged from.
        - "ward": the root of twice the growth in the sum of squares.
        - "centroid": the distance between their means.
        - "median": the distance between their centres, each the midpoint of the two before.

        The last three need the Euclidean metric. "complete", "average" and "weighted" hold
        ``4 * n_samples**2`` bytes, unless there is a `connectivity`.
    distance_threshold : float, default=None
        Merges at this height or above are not made, nor those that build on them.
    compute_distances : bool, default=False
        Has no effect: `distances_` is always there.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
    n_clusters_, n_leaves_, n_connected_components_ : int
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The tree, as `linkage` returns it, for SciPy's `dendrogram` and `fcluster`.
    children_ : ndarray of shape (n_samples - 1, 2)
        Its first two columns.
    distances_ : ndarray of shape (n_samples - 1,)
        Its third.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.cluster import AgglomerativeClustering
    >>> model = AgglomerativeClustering().fit([[0], [1], [5], [20]])
    >>> model.labels_.tolist(), model.cut(n_clusters=3).tolist()
    ([0, 0, 0, 1], [0, 0, 2, 1])
    """

    _rules: ClassVar = {
        "n_clusters": rules.integer(1) | rules.NONE,
        "metric": distance.METRIC,
        "memory": rules.instance(str, "a str")
        | rules.Rule(lambda v: hasattr(v, "cache"), "an object implementing 'cache'")
        | rules.NONE,
        "connectivity": rules.ARRAY
        | rules.Rule(sparse.issparse, "a sparse matrix")
        | rules.CALLABLE
        | rules.NONE,
        "compute_full_tree": rules.one_of("auto") | rules.BOOL,
        "linkage": _LINKAGE,
        "distance_threshold": rules.NON_NEGATIVE | rules.NONE,
        "compute_distances": rules.BOOL,
    }
    _saved: ClassVar[Declaration] = (
        Field("linkage_matrix", "n_merges 4"),
        Field("labels", "n_samples"),
        Field("n_connected_components"),
        Derived(
            "children_", lambda model: model.linkage_matrix_[:, :2].astype(np.intp), "n_merges 2"
        ),
        Derived("distances_", lambda model: model.linkage_matrix_[:, 2].copy(), "n_merges"),
        Derived("n_leaves_", lambda model: len(model.labels_)),
        Derived("n_clusters_", lambda model: int(model.labels_.max()) + 1),
    )

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: MetricChoice = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: bool | str = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.sparse = self.metric != "precomputed"
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Build the tree of X, and cut it."""
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold has to be set, "
                "and the other needs to be None."
            )
        _check_geometry(self.linkage, self.metric)
        X = _table.samples(self, X, reset=True)
        if X.shape[0] < 2:
            raise ValueError("Found array with 1 sample(s) while a minimum of 2 is required.")
        warn_if_distances(X, self.metric)
        edges = self._edges(X)
        if callable(self.metric) and edges is None:
            source = distance.among(_table.table(self.metric(X)), "precomputed", {})
        else:
            source = distance.among(X, self.metric, {})
        grow = _grow if self.memory is None else check_memory(self.memory).cache(_grow)
        grown: tuple[Array, int] = grow(source, self.linkage, edges)
        self.linkage_matrix_, self.n_connected_components_ = grown
        if self.n_connected_components_ > 1:
            warn(
                "the number of connected components of the connectivity matrix is "
                f"{self.n_connected_components_} > 1. "
                "Completing it to avoid stopping the tree early.",
                UserWarning,
            )
        self.children_ = self.linkage_matrix_[:, :2].astype(np.intp)
        self.distances_ = self.linkage_matrix_[:, 2].copy()
        self.n_leaves_ = X.shape[0]
        self.labels_ = self.cut(n_clusters=self.n_clusters, height=self.distance_threshold)
        self.n_clusters_ = int(self.labels_.max()) + 1
        return self

    def cut(self, n_clusters: int | None = None, *, height: float | None = None) -> Array:
        """The labels that another `n_clusters`, or `distance_threshold`, would give. No refit.

        For `n_clusters`, merges are undone newest first. For a `height`, those at or above it are
        undone, with all that build on them.
        """
        self._check_fitted("linkage_matrix_")
        tree = _input.contiguous(self.linkage_matrix_, np.float64)
        if (n_clusters is None) == (height is None):
            raise ValueError("Exactly one of n_clusters and height has to be set.")
        if n_clusters is None:
            rules.real(0, ends="[]").check("height", height, "cut")
            return _core.linkage_cut_at_height(tree, cast(float, height))
        rules.integer(1).check("n_clusters", n_clusters, "cut")
        return _core.linkage_cut(tree, n_clusters)

    def _edges(self, X: Table) -> Array | None:
        if self.connectivity is None:
            return None
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        graph = _table.table(graph, "connectivity")
        if graph.shape != (X.shape[0],) * 2:
            raise ValueError(
                f"Wrong shape for connectivity matrix: {graph.shape} when X is {X.shape}"
            )
        return np.column_stack(graph.nonzero()).astype(np.uint32, order="C")
