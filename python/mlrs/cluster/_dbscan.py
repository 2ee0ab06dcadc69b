"""DBSCAN."""

from __future__ import annotations

from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs._tools import distance
from mlrs._tools.distance import MetricChoice


class DBSCAN(ClusterMixin, Estimator):
    """Clusters of any shape, as the regions where samples are dense, and noise between them.

    A core sample has at least `min_samples` samples within `eps`, counting itself. Core samples
    within `eps` of each other share a cluster, which also takes the other samples within `eps` of
    them. No neighbourhood is stored, so memory grows only with the size of X, whatever `eps` is.

    Parameters
    ----------
    eps : float, default=0.5
        The largest distance between two neighbours. It is the setting that matters most, and is in
        the units of the metric.
    min_samples : int, default=5
        The number of neighbours, or their total weight, that makes a core sample.
    metric : str or callable, default="euclidean"
        The distance between two samples: "euclidean" (or "l2"), "manhattan" ("l1", "cityblock"),
        "chebyshev" ("infinity"), "minkowski" ("p"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances, and if it is sparse only its stored pairs
        can be neighbours. A callable takes two samples, and its whole matrix of distances is kept
        during the fit.
    metric_params : dict or None, default=None
        The arguments of the metric: ``p`` and ``w`` for "minkowski", the variances ``V`` for
        "seuclidean", the covariance ``V`` or its inverse ``VI`` for "mahalanobis", or keyword
        arguments for a callable. Without ``V`` or ``VI``, they are estimated from X.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        How neighbours are found, which changes only the time. Both trees mean a KD-tree wherever
        one is possible, and "auto" chooses by a trial on the data.
    leaf_size : int, default=30
        Has no effect, because the leaves are sized for vector instructions.
    p : float or None, default=None
        The order of the "minkowski" metric, unless `metric_params` has one. None means 2.
    n_jobs : int or None, default=None
        The most threads to use. None uses every core.

    Attributes
    ----------
    labels_ : ndarray of shape (n_samples,)
        The cluster of each training sample, or -1 for noise. Clusters are numbered in order of
        their first core samples, and a sample on the border of several takes the lowest number.
    core_sample_indices_ : ndarray of shape (n_core_samples,)
        The indices of the core samples, in order.
    components_ : ndarray or sparse matrix of shape (n_core_samples, n_features)
        A copy of those rows of X.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    HDBSCAN : Clusters of different densities, with no `eps` to choose.

    Examples
    --------
    >>> from mlrs.cluster import DBSCAN
    >>> DBSCAN(eps=1, min_samples=2).fit_predict([[0], [1], [5], [9], [9.5]]).tolist()
    [0, 0, -1, 1, 1]
    """

    _rules: ClassVar = {
        "eps": rules.real(0),
        "min_samples": rules.integer(1),
        "metric": distance.METRIC,
        "metric_params": rules.instance(dict, "a dict") | rules.NONE,
        "algorithm": rules.one_of("auto", "ball_tree", "kd_tree", "brute"),
        "leaf_size": rules.integer(1),
        "p": distance.ORDER | rules.NONE,
        "n_jobs": rules.N_JOBS,
    }
    _saved: ClassVar[Declaration] = (
        Field("labels", "n_samples"),
        Field("core_sample_indices", "n_core_samples"),
        Field("components", "n_core_samples n_features"),
    )

    def __init__(
        self,
        eps: float = 0.5,
        *,
        min_samples: int = 5,
        metric: MetricChoice = "euclidean",
        metric_params: dict[str, Any] | None = None,
        algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto",
        leaf_size: int = 30,
        p: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        tags.input_tags.allow_nan = self.metric == "nan_euclidean"
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the core samples and the clusters.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, or with a precomputed metric their square matrix of distances.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            How many samples each one counts as. A negative weight counts against its neighbours. A
            sample of weight zero is never a core sample, and so changes no other label.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        UserWarning
            If X looks like a matrix of distances, but `metric` is not "precomputed".
        """
        X = _table.samples(self, X, reset=True)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        params = dict(self.metric_params or {})
        if self.metric in ("minkowski", "p") and self.p is not None:
            if "p" in params:
                warn(
                    "Parameter p is found in metric_params. "
                    "The corresponding parameter from __init__ is ignored.",
                    SyntaxWarning,
                )
            params.setdefault("p", self.p)
        distance.warn_if_distances(X, self.metric)
        source = distance.among(X, self.metric, params)
        fitted = _core.cluster.dbscan_fit(
            source, weights, self.eps, self.min_samples, self.algorithm, runner(self.n_jobs)
        )
        self.labels_ = fitted["labels"]
        rows = self.core_sample_indices_ = fitted["core_rows"]
        # `take` copies short rows several times as fast as indexing does.
        self.components_ = X.take(rows, axis=0) if isinstance(X, np.ndarray) else X[rows]
        return self

    def fit_predict(self, X: Table, y: Any = None, sample_weight: Any = None) -> _input.Array:
        """Fit, and return `labels_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, or with a precomputed metric their square matrix of distances.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : array-like of shape (n_samples,) or None, default=None
            How many samples each one counts as, as in `fit`.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The cluster of each sample, or -1 for noise.
        """
        return self.fit(X, sample_weight=sample_weight).labels_


def dbscan(
    X: Table,
    eps: float = 0.5,
    *,
    min_samples: int = 5,
    metric: MetricChoice = "minkowski",
    metric_params: dict[str, Any] | None = None,
    algorithm: Literal["auto", "ball_tree", "kd_tree", "brute"] = "auto",
    leaf_size: int = 30,
    p: float | None = 2,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> tuple[_input.Array, _input.Array]:
    """Cluster by density, as `DBSCAN` does, and return the result without a model.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples, or with a precomputed metric their square matrix of distances.
    eps : float, default=0.5
        The largest distance between two neighbours.
    min_samples : int, default=5
        The number of neighbours, or their total weight, that makes a core sample.
    metric : str or callable, default="minkowski"
        The distance between two samples, which is any that `DBSCAN` takes.
    metric_params : dict or None, default=None
        The arguments of the metric.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute"}, default="auto"
        How neighbours are found, which changes only the time.
    leaf_size : int, default=30
        Has no effect, because the leaves are sized for vector instructions.
    p : float or None, default=2
        The order of the "minkowski" metric, unless `metric_params` has one.
    sample_weight : array-like of shape (n_samples,) or None, default=None
        How many samples each one counts as, as in `DBSCAN.fit`.
    n_jobs : int or None, default=None
        The most threads to use. None uses every core.

    Returns
    -------
    core_samples : ndarray of shape (n_core_samples,)
        The indices of the core samples, in order.
    labels : ndarray of shape (n_samples,)
        The cluster of each sample, or -1 for noise.

    Examples
    --------
    >>> from mlrs.cluster import dbscan
    >>> dbscan([[0], [1], [2], [9]], eps=1, min_samples=3)
    (array([1]), array([ 0,  0,  0, -1]))
    """
    model = DBSCAN(
        eps,
        min_samples=min_samples,
        metric=metric,
        metric_params=metric_params,
        algorithm=algorithm,
        leaf_size=leaf_size,
        p=p,
        n_jobs=n_jobs,
    ).fit(X, sample_weight=sample_weight)
    return model.core_sample_indices_, model.labels_
