"""Neighbours with no target."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import KNeighborsModel, RadiusNeighborsModel


class NearestNeighbors(KNeighborsModel, RadiusNeighborsModel):
    """A search for the k nearest training samples, or for all those within a radius.

    The search is exact. Distances are computed in float64 from differences, so a large offset in X
    does no harm, and equally distant neighbours are ordered by index. The model keeps X without
    copying it, so do not change X after `fit`.

    Parameters
    ----------
    n_neighbors : int or None, default=5
        The number of neighbours that `kneighbors` finds, unless a call asks for another.
    radius : float or None, default=1.0
        The radius that `radius_neighbors` searches, unless a call asks for another.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        The search method, which changes the time and never the result. "auto" builds a KD-tree and
        tries it on a few samples, to see if it beats brute force. "ball_tree" means "kd_tree".
        Brute force is used wherever a tree cannot be: for sparse X, more than 32 features, and any
        metric but the Minkowski and Euclidean families, "mahalanobis" and "haversine".
    leaf_size : int, default=30
        Has no effect, because the tree chooses its own leaf size.
    metric : str or callable, default="minkowski"
        The distance between two samples: "minkowski" (or "p"), "euclidean" ("l2"), "manhattan"
        ("l1", "cityblock"), "chebyshev" ("infinity"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances to the training samples, as a dense matrix
        or a sparse graph. A callable takes two samples and returns their distance, and is called on
        every pair.
    p : float or None, default=2
        The order of the "minkowski" metric, above 0: 1 is Manhattan, 2 or None Euclidean, and
        ``np.inf`` Chebyshev. No other metric uses it.
    metric_params : dict or None, default=None
        The arguments of the metric: feature weights ``w`` for "minkowski" and its special cases,
        the variances ``V`` for "seuclidean", the covariance ``V`` or its inverse ``VI`` for
        "mahalanobis", or keyword arguments for a callable. Without ``V`` or ``VI``, they are
        estimated from X.
    n_jobs : int or None, default=None
        The maximum number of threads for building the index and for queries. None and -1 use every
        available core, and -2 all but one. In scikit-learn, None means one. The result does not
        depend on it.

    Attributes
    ----------
    effective_metric_ : str or callable
        The metric in use. Unweighted "minkowski" of order 1, 2 or infinity has its special name.
    effective_metric_params_ : dict
        The arguments of that metric.
    n_samples_fit_ : int
        The number of training samples.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    KDTree : The tree search, without the estimator interface.
    KNeighborsClassifier : Classification by the neighbours' votes.
    KNeighborsRegressor : Regression by the neighbours' mean.

    Examples
    --------
    >>> from mlrs.neighbors import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    _rules: ClassVar = KNeighborsModel._rules | RadiusNeighborsModel._rules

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
        """Build the index of the samples to search.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples, or with a precomputed metric their square matrix of distances. It
            is kept without a copy where possible, so do not change it afterwards. A `KDTree` or a
            fitted neighbour estimator stands for its samples, and brings its own metric.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        self._index(X)
        return self
