"""Agglomerative clustering."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeAlias, get_args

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

if TYPE_CHECKING:
    from mlrs._core.cluster import DistanceSource, FittedHierarchy

_Linkage: TypeAlias = Literal[
    "ward", "complete", "average", "single", "weighted", "centroid", "median"
]

_LINKAGE = rules.one_of(*get_args(_Linkage))
_GEOMETRIC = ("ward", "centroid", "median")


def linkage(
    X: Table, method: _Linkage = "single", metric: MetricChoice = "euclidean", **params: Any
) -> Array:
    """Build the whole tree of agglomerative merges, as a linkage matrix in SciPy's format.

    Where distances tie, the choice of merge may differ from SciPy's.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n, n_features), or of shape (n * (n - 1) / 2,)
        The n samples, or their pairwise distances in SciPy's condensed form.
    method : str, default="single"
        The distance between two clusters:

        - "single", "complete" and "average" are the least, greatest and mean distance between their
          samples.
        - "weighted" is the mean of the distances to the two parts that a cluster was merged from.
        - "ward" is the square root of twice the rise in the within-cluster sum of squares.
        - "centroid" is the distance between their means.
        - "median" is the distance between their centres, where a merged centre is the midpoint of
          those of its parts.

        The last three need the Euclidean metric, and assume that given distances are Euclidean.
    metric : str or callable, default="euclidean"
        The distance between two samples: "euclidean" (or "l2"), "manhattan" ("l1", "cityblock"),
        "chebyshev" ("infinity"), "minkowski" ("p"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances. A callable takes two samples. It has no
        effect on condensed distances.
    **params : dict
        The arguments of the metric: ``p`` and ``w`` for "minkowski", the variances ``V`` for
        "seuclidean", the covariance ``V`` or its inverse ``VI`` for "mahalanobis", or keyword
        arguments for a callable. Without ``V`` or ``VI``, they are estimated from X.

    Returns
    -------
    merges : ndarray of shape (n - 1, 4)
        Row i merges two clusters into cluster ``n + i``. It holds their two indices, the distance
        between them, and the size of the new cluster. An index below n is a sample.

    Warns
    -----
    UserWarning
        If X looks like a square matrix of distances, but `metric` is not "precomputed".

    See Also
    --------
    AgglomerativeClustering : An estimator that also cuts the tree into clusters.

    Examples
    --------
    >>> from mlrs.cluster import linkage
    >>> linkage([[0], [1], [5]], "average").tolist()
    [[0.0, 1.0, 1.0, 2.0], [2.0, 3.0, 4.5, 3.0]]
    """
    _LINKAGE.check("method", method, "linkage")
    distance.METRIC.check("metric", metric, "linkage")
    source: Array | DistanceSource
    if np.ndim(X) == 1:
        source = _input.contiguous(X, np.float64)
    else:
        _check_geometry(method, metric, also="precomputed")
        X = _table.table(X)
        warn_if_distances(X, metric)
        source = distance.among(X, metric, params, as_scipy=True)
    return _core.cluster.linkage_fit(source, method, None, runner())["linkage_matrix"]


def _check_geometry(method: str, metric: MetricChoice, also: str | None = None) -> None:
    if method in _GEOMETRIC and metric not in ("euclidean", "l2", also):
        raise ValueError(
            f"{metric} was provided as metric. "
            f"{method.title()} can only work with euclidean distances."
        )


def _build_tree(source: DistanceSource, method: _Linkage, edges: Array | None) -> FittedHierarchy:
    """Builds the tree. This wrapper exists because joblib can only cache a Python function."""
    return _core.cluster.linkage_fit(source, method, edges, runner())


class AgglomerativeClustering(ClusterMixin, Estimator):
    """Hierarchical clustering, which repeatedly merges the two closest clusters.

    The fit always builds the whole tree, so `cut` can give the labels for any other number of
    clusters without a refit. It takes O(n_samples**2) time at worst. Beyond scikit-learn's class,
    it has three more linkages, and takes sparse X.

    Parameters
    ----------
    n_clusters : int or None, default=2
        The number of clusters. It must be None if `distance_threshold` is given.
    metric : str or callable, default="euclidean"
        The distance between two samples: "euclidean" (or "l2"), "manhattan" ("l1", "cityblock"),
        "chebyshev" ("infinity"), "minkowski" ("p"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances. A callable takes X and returns its square
        matrix of distances, but with a `connectivity` it takes two samples. "seuclidean" and
        "mahalanobis" use the variances and the covariance of X.
    memory : str, joblib.Memory or None, default=None
        A directory or a joblib cache in which to keep the tree between fits. To try other numbers
        of clusters, `cut` needs no cache.
    connectivity : array-like, sparse matrix, callable or None, default=None
        A graph of shape (n_samples, n_samples), or a function of X that returns one. Two clusters
        may merge only if a nonzero entry joins them. None lets any two merge.
    compute_full_tree : bool or "auto", default="auto"
        Has no effect, because the whole tree is always built.
    linkage : str, default="ward"
        The distance between two clusters:

        - "single", "complete" and "average" are the least, greatest and mean distance between their
          samples.
        - "weighted" is the mean of the distances to the two parts that a cluster was merged from.
        - "ward" is the square root of twice the rise in the within-cluster sum of squares.
        - "centroid" is the distance between their means.
        - "median" is the distance between their centres, where a merged centre is the midpoint of
          those of its parts.

        The last three need the Euclidean metric. "complete", "average" and "weighted" hold a matrix
        of ``4 * n_samples**2`` bytes, unless there is a `connectivity`.
    distance_threshold : float or None, default=None
        Cuts the tree at a height, in place of `n_clusters`. Merges at this distance or more are not
        made, nor those that build on them.
    compute_distances : bool, default=False
        Has no effect, because `distances_` is always computed.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training sample, numbered from 0.
    n_clusters_ : int
        The number of clusters in `labels_`.
    n_leaves_ : int
        The number of leaves of the tree, which is the number of samples.
    n_connected_components_ : int
        The number of connected components of `connectivity`, or 1 if there is none.
    linkage_matrix_ : ndarray of shape (n_samples - 1, 4)
        The tree as the function `linkage` returns it, for SciPy's `dendrogram` and `fcluster`.
    children_ : ndarray of shape (n_samples - 1, 2)
        The two clusters that each merge joins. An index below ``n_samples`` is a sample, and
        ``n_samples + i`` is the result of merge i.
    distances_ : ndarray of shape (n_samples - 1,)
        The distance between those two clusters. It can fall from one merge to the next under
        "centroid" and "median" linkage, and with a `connectivity`.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    linkage : The tree alone, from samples or condensed distances.
    mlrs.plot.dendrogram : A picture of the tree.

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
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Build the tree of merges, and cut it into clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            At least two samples, or with a precomputed metric their dense, square matrix of
            distances.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            Unless exactly one of `n_clusters` and `distance_threshold` is set, or if the linkage
            needs the Euclidean metric and has another.
        MemoryError
            If the linkage needs a matrix of distances that does not fit in memory.

        Warns
        -----
        UserWarning
            If `connectivity` has several components, which are then joined at their closest
            samples, or if X looks like a matrix of distances but `metric` is not "precomputed".
        """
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
            source = distance.among(X, self.metric, {}, as_scipy=True)
        build = _build_tree if self.memory is None else check_memory(self.memory).cache(_build_tree)
        fitted: FittedHierarchy = build(source, self.linkage, edges)
        self.linkage_matrix_ = fitted["linkage_matrix"]
        self.n_connected_components_ = fitted["n_components"]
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
        """Cut the fitted tree at another number of clusters, or at a height.

        Give exactly one of the two. The estimator is not changed.

        Parameters
        ----------
        n_clusters : int or None, default=None
            The number of clusters, which is reached by undoing the latest merges.
        height : float or None, default=None
            Merges at this distance or more are undone, with all those that build on them.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The cluster of each training sample, as a fit with that setting would give it.
        """
        self._check_fitted("linkage_matrix_")
        tree = _input.contiguous(self.linkage_matrix_, np.float64)
        if n_clusters is not None and height is None:
            rules.integer(1).check("n_clusters", n_clusters, "cut")
            return _core.cluster.linkage_cut(tree, n_clusters)
        if height is not None and n_clusters is None:
            rules.real(0, ends="[]").check("height", height, "cut")
            if np.isnan(tree[:, 2]).any():
                raise ValueError("This tree from scikit-learn has no heights. Give n_clusters.")
            return _core.cluster.linkage_cut_at_height(tree, height)
        raise ValueError("Exactly one of n_clusters and height has to be set.")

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
