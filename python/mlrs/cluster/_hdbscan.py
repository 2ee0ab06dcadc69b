"""HDBSCAN."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import Cache, Declaration, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools import distance
from mlrs._tools.distance import MetricChoice
from mlrs.cluster import _gaps

if TYPE_CHECKING:
    from mlrs._core.cluster import HdbscanParams, HdbscanPredictor
    from mlrs._core.neighbors import Neighbors


class HDBSCAN(ClusterMixin, Estimator):
    """Clusters of any shape and of different densities, and noise between them.

    It builds the tree of DBSCAN's clusters at every `eps`, and keeps those that last longest. Equal
    distances are taken together, so the clusters do not depend on the order of the samples or on
    `algorithm`. Beyond scikit-learn's class, it has `predict` and `condensed_tree_`.

    Parameters
    ----------
    min_cluster_size : int, default=5
        The fewest samples of a cluster. It is the setting that matters most.
    min_samples : int or None, default=None
        A sample's core distance is that to its neighbour of this rank, counting itself. A larger
        value smooths the density, and makes more noise. None uses `min_cluster_size`.
    cluster_selection_epsilon : float, default=0.0
        Clusters that part at a smaller distance than this are kept together.
    max_cluster_size : int or None, default=None
        The most samples of a cluster that "eom" may choose. `cluster_selection_epsilon` can still
        merge clusters into a larger one.
    metric : str or callable, default="euclidean"
        The distance between two samples: "euclidean" (or "l2"), "manhattan" ("l1", "cityblock"),
        "chebyshev" ("infinity"), "minkowski" ("p"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances: a symmetric matrix, dense and perhaps
        with infinities, or a sparse and connected graph. A callable takes two samples, and its
        whole matrix of distances is kept during the fit.
    metric_params : dict or None, default=None
        The arguments of the metric: ``p`` and ``w`` for "minkowski", the variances ``V`` for
        "seuclidean", the covariance ``V`` or its inverse ``VI`` for "mahalanobis", or keyword
        arguments for a callable. Without ``V`` or ``VI``, they are estimated from X. For a sparse
        precomputed graph, ``max_distance`` is the core distance of a sample with too few stored
        neighbours.
    alpha : float, default=1.0
        Distances between samples, but not core distances, are divided by this.
    algorithm : {"auto", "brute", "kd_tree", "ball_tree"}, default="auto"
        How neighbours are found, which changes only the time. Both trees mean a KD-tree wherever
        one is possible, and "auto" chooses by a trial on the data.
    leaf_size : int, default=40
        Has no effect, because the leaves are sized for vector instructions.
    n_jobs : int or None, default=None
        The most threads to use. None uses every core.
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Excess of mass chooses the most stable clusters. "leaf" chooses those that never split,
        which are smaller and more alike in size.
    allow_single_cluster : bool, default=False
        Whether the root of the tree may be chosen, as the only cluster.
    store_centers : None or {"centroid", "medoid", "both"}, default=None
        Which of `centroids_` and `medoids_` to compute. A medoid takes time quadratic in the size
        of its cluster.
    copy : bool, default=True
        Has no effect, because X is never written.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training sample, numbered in order of first appearance. Noise is -1, a
        sample with an infinity -2, and one with a NaN -3.
    probabilities_ : ndarray of shape (n_samples,)
        How firmly each sample belongs to its cluster: the density at which it leaves, over that at
        which the cluster ends. It is 0 for the labels -1 and -2, and NaN for -3.
    condensed_tree_ : ndarray of shape (n_nodes - 1, 4)
        For each node but the root: its parent, itself, the density (one over the distance) at which
        it leaves the parent, and its size. The first nodes are the finite samples in order, the
        next is the root, and each cluster comes after its parent.
    cluster_nodes_ : ndarray of shape (n_clusters,)
        The node of `condensed_tree_` that each label stands for.
    centroids_ : ndarray of shape (n_clusters, n_features)
        The mean of each cluster, weighted by `probabilities_`. Present only with `store_centers`.
    medoids_ : ndarray of shape (n_clusters, n_features)
        The sample of each cluster with the least such weighted distance to the others. Present only
        with `store_centers`.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    DBSCAN : Clusters at one given density.
    mlrs.plot.condensed_tree : A picture of the tree, and of the chosen clusters.

    Examples
    --------
    >>> from mlrs.cluster import HDBSCAN
    >>> model = HDBSCAN(3).fit([[0], [0.1], [0.2], [5], [6], [7], [40]])
    >>> model.labels_.tolist(), model.predict([[6.5], [20]]).tolist()
    ([0, 0, 0, 1, 1, 1, -1], [1, -1])
    """

    _rules: ClassVar = {
        "min_cluster_size": rules.integer(2),
        "min_samples": rules.integer(1) | rules.NONE,
        "cluster_selection_epsilon": rules.NON_NEGATIVE,
        "max_cluster_size": rules.integer(1) | rules.NONE,
        "metric": distance.METRIC,
        "metric_params": rules.instance(dict, "a dict") | rules.NONE,
        "alpha": rules.real(0),
        "algorithm": rules.one_of("auto", "brute", "kd_tree", "ball_tree"),
        "leaf_size": rules.integer(1),
        "n_jobs": rules.N_JOBS,
        "cluster_selection_method": rules.one_of("eom", "leaf"),
        "allow_single_cluster": rules.BOOL,
        "store_centers": rules.one_of("centroid", "medoid", "both") | rules.NONE,
        "copy": rules.BOOL | rules.one_of("warn"),
    }
    _saved: ClassVar[Declaration] = (
        Field("labels", "n_samples"),
        Field("probabilities", "n_samples"),
        Field("condensed_tree", "n_branches 4", optional=True),
        Field("cluster_nodes", "n_clusters", optional=True),
        Field("centroids", "n_clusters n_features", optional=True),
        Field("medoids", "n_clusters n_features", optional=True),
        Field("linkage_matrix", "n_merges 4", source="_linkage_matrix"),
        Field("predictor", source="_predictor"),
        Field("search", source="_search"),
        Cache("_indexes", list),
    )

    def __init__(
        self,
        min_cluster_size: int = 5,
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: MetricChoice = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: Literal["auto", "brute", "kd_tree", "ball_tree"] = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool | str = True,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.metric != "precomputed"
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Build the tree of clusters, and choose from it.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, or with a precomputed metric their square matrix of distances. The model
            keeps the samples for `predict`, uncopied where it can, so do not change them.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If there are fewer than two or than `min_samples` finite samples, or if precomputed
            distances are not symmetric or not connected.

        Warns
        -----
        UserWarning
            If X looks like a matrix of distances, but `metric` is not "precomputed".
        """
        is_precomputed = self.metric == "precomputed"
        if is_precomputed and self.store_centers is not None:
            raise ValueError("Cannot store centers when using a precomputed distance matrix.")
        X = _table.samples(self, X, reset=True)
        X, gaps = (X, None) if is_precomputed else _gaps.set_aside(X)
        if X.shape[0] == 0:
            raise ValueError("Every sample of X contains NaN or infinity.")
        distance.warn_if_distances(X, self.metric)
        metric_params = dict(self.metric_params or {})
        params = self._core_params(metric_params.get("max_distance") if is_precomputed else None)
        source = distance.among(X, self.metric, metric_params)
        fitted = _core.cluster.hdbscan_fit(source, _input.to_core(X), params, runner(self.n_jobs))

        self.labels_ = _gaps.spread_labels(fitted["labels"], gaps)
        self.probabilities_ = _gaps.spread_probabilities(fitted["probabilities"], gaps)
        self.condensed_tree_ = fitted["condensed_tree"]
        self.cluster_nodes_ = fitted["cluster_nodes"]
        self._set_present(centroids_=fitted["centroids"], medoids_=fitted["medoids"])
        self._linkage_matrix = fitted["linkage_matrix"]
        self._predictor: HdbscanPredictor = {
            "labels": fitted["labels"],
            "probabilities": fitted["probabilities"],
            "core_distances": fitted["core_distances"],
            "reaches": fitted["reaches"],
            "deaths": fitted["deaths"],
            "alpha": float(self.alpha),
        }
        self._search: dict[str, Any] = {
            "rows": None if is_precomputed else X,
            "metric": self.metric,
            "metric_params": metric_params,
            "n_neighbors": params["min_samples"],
        }
        # The index of the samples, once a prediction has needed it.
        self._indexes: list[tuple[distance.Space, _core.neighbors.NeighborIndex]] = []
        return self

    def predict(self, X: Table, return_probability: bool = False) -> Any:
        """Assign new samples to the fitted clusters, which do not change.

        A sample attaches to whichever of its `min_samples` nearest training samples has the least
        mutual reachability from it. It takes that one's cluster if the cluster exists at that
        distance, and is otherwise noise. A training sample gets its own label.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            The samples, or with a precomputed metric their distances to the training samples.
        return_probability : bool, default=False
            Whether to return ``(labels, probabilities)``, or only the labels.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            The cluster of each sample, with the negative labels of `labels_`.
        probabilities : ndarray of shape (n_queries,)
            How firmly each belongs to it. Returned only with `return_probability`.
        """
        self._check_fitted("labels_")
        if self._search is None:
            raise ValueError("An HDBSCAN from scikit-learn lacks its training rows. Fit it again.")
        X = _table.samples(self, X, reset=False)
        X, gaps = (X, None) if self._search["rows"] is None else _gaps.set_aside(X)
        labels = np.empty(0, np.int64)
        probabilities = np.empty(0)
        if X.shape[0] > 0:
            nearest = self._nearest(X)
            found = _core.cluster.hdbscan_predict(
                self._predictor, nearest["distances"], nearest["indices"], runner(self.n_jobs)
            )
            labels = found["labels"]
            probabilities = found["probabilities"]
        labels = _gaps.spread_labels(labels, gaps)
        if return_probability:
            return labels, _gaps.spread_probabilities(probabilities, gaps)
        return labels

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Array:
        """Cut the fitted tree at one distance, which gives DBSCAN's clusters without their borders.

        Parameters
        ----------
        cut_distance : float
            Samples are joined if their mutual reachability is less than this.
        min_cluster_size : int, default=5
            A smaller group of samples is noise.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The cluster of each training sample, with the negative labels of `labels_`.
        """
        self._check_fitted("labels_")
        rules.real(ends="[]").check("cut_distance", cut_distance, "dbscan_clustering")
        rules.integer(0).check("min_cluster_size", min_cluster_size, "dbscan_clustering")
        tree = _input.contiguous(self._linkage_matrix, np.float64)
        labels = _core.cluster.hdbscan_cut(tree, cut_distance, min_cluster_size)
        return _gaps.spread_labels(labels, self.labels_)

    def _check_prediction(self) -> None:
        if self._search is not None:
            super()._check_prediction()

    def _core_params(self, max_distance: float | None) -> HdbscanParams:
        return {
            "min_cluster_size": self.min_cluster_size,
            "min_samples": self.min_samples or self.min_cluster_size,
            "alpha": self.alpha,
            "selects_leaves": self.cluster_selection_method == "leaf",
            "selection_epsilon": self.cluster_selection_epsilon,
            "max_cluster_size": self.max_cluster_size,
            "allow_single_cluster": bool(self.allow_single_cluster),
            "max_distance": max_distance or None,
            "algorithm": self.algorithm,
            "stores_centroids": self.store_centers in ("centroid", "both"),
            "stores_medoids": self.store_centers in ("medoid", "both"),
        }

    def _nearest(self, X: Table) -> Neighbors:
        """The `min_samples` nearest training samples to each row of X."""
        rows, metric, params = (self._search[key] for key in ("rows", "metric", "metric_params"))
        if callable(metric):
            X = distance.pairwise_table(metric, X, rows, params)
        if callable(metric) or rows is None:
            # The index of a table of distances needs only its width.
            rows, metric = np.zeros((1, X.shape[1])), "precomputed"
        run = runner(self.n_jobs)
        if not self._indexes:
            space = distance.Space(rows, metric, params)
            index = _core.neighbors.NeighborIndex(space.points, space.metric, "auto", run)
            self._indexes.append((space, index))
        space, index = self._indexes[0]
        k = self._search["n_neighbors"]
        return index.nearest(space.points, space.points_of(X), k, run)
