"""Classification and regression by the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mlrs import _core, _input
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import KNeighborsModel
from mlrs.neighbors._targets import WEIGHTS, NeighborClassifier, NeighborRegressor

if TYPE_CHECKING:
    from mlrs._core.neighbors import NeighborVotes


class _Predictor(KNeighborsModel):
    _rules: ClassVar = KNeighborsModel._rules | {"weights": WEIGHTS}

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricChoice = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _votes(self, X: Table) -> NeighborVotes:
        """The neighbours of X, and how much each counts."""
        distances, indices = self.kneighbors(X)
        given = self.weights(distances) if callable(self.weights) else None
        if given is not None:
            given = np.broadcast_to(np.asarray(given, np.float64), distances.shape)
            # If a query has neighbours of infinite weight, they alone count, and equally.
            is_infinite = given == np.inf
            given = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, given)
            given = _input.contiguous(given, np.float64)
        return {
            "distances": distances,
            "indices": indices,
            "by_distance": self.weights == "distance",
            "weights": given,
        }


class KNeighborsClassifier(NeighborClassifier, _Predictor):
    """Classification by a vote among the k nearest training samples.

    The search is exact. Distances are computed in float64 from differences, so a large offset in X
    does no harm, and equally distant neighbours are ordered by index. The model keeps X without
    copying it, so do not change X after `fit`.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that each prediction uses.
    weights : str, callable or None, default="uniform"
        How much each neighbour counts. With "uniform" or None, all count equally. "distance" is the
        inverse of the distance, and if any neighbours are at distance zero, they alone count. A
        callable maps the array of distances to weights of the same shape, and if any of a query's
        weights are infinite, they alone count.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        The search method, which changes the time and never the result. "auto" builds a KD-tree and
        tries it on a few samples, to see if it beats brute force. "ball_tree" means "kd_tree".
        Brute force is used wherever a tree cannot be: for sparse X, more than 32 features, and any
        metric but the Minkowski and Euclidean families, "mahalanobis" and "haversine".
    leaf_size : int, default=30
        Has no effect, because the tree chooses its own leaf size.
    p : float or None, default=2
        The order of the "minkowski" metric, above 0: 1 is Manhattan, 2 or None Euclidean, and
        ``np.inf`` Chebyshev. No other metric uses it.
    metric : str or callable, default="minkowski"
        The distance between two samples: "minkowski" (or "p"), "euclidean" ("l2"), "manhattan"
        ("l1", "cityblock"), "chebyshev" ("infinity"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances to the training samples, as a dense matrix
        or a sparse graph. A callable takes two samples and returns their distance, and is called on
        every pair.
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
    classes_ : ndarray of shape (n_classes,), or list of ndarray
        The class labels, sorted. With several outputs, a list with those of each.
    outputs_2d_ : bool
        Whether y had more than one column.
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
    KNeighborsRegressor : The same search, for regression.
    NearestNeighbors : The search alone, and by radius too.

    Examples
    --------
    >>> from mlrs.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(2).fit([[0], [1], [5]], ["low", "low", "high"])
    >>> model.predict([[0.4]]).tolist(), model.predict_proba([[4]]).tolist()
    (['low'], [[0.5, 0.5]])
    """

    def predict(self, X: Table) -> Array:
        """Predict the class that has the most weight among each query's neighbours.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.

        Returns
        -------
        labels : ndarray of shape (n_queries,) or (n_queries, n_outputs)
            A label from `classes_` for each query. A tie goes to the class that comes first.
        """
        votes = self._votes(X)
        predicted = [
            classes.take(
                _core.neighbors.predict_classes(votes, labels, len(classes), runner(self.n_jobs))
            )
            for classes, labels in self._outputs()
        ]
        return np.column_stack(predicted) if self.outputs_2d_ else predicted[0]

    def predict_proba(self, X: Table) -> Any:
        """Estimate the probability of each class, as its fraction of the neighbours' weight.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.

        Returns
        -------
        probabilities : ndarray of shape (n_queries, n_classes), or list of ndarray
            A column for each class, in the order of `classes_`. With several outputs, a list with
            such an array for each.
        """
        votes = self._votes(X)
        probabilities = [
            _core.neighbors.class_probabilities(votes, labels, len(classes), runner(self.n_jobs))
            for classes, labels in self._outputs()
        ]
        return probabilities if self.outputs_2d_ else probabilities[0]


class KNeighborsRegressor(NeighborRegressor, _Predictor):
    """Regression by the weighted mean target of the k nearest training samples.

    The search is exact. Distances are computed in float64 from differences, so a large offset in X
    does no harm, and equally distant neighbours are ordered by index. The model keeps X without
    copying it, so do not change X after `fit`.

    Parameters
    ----------
    n_neighbors : int, default=5
        The number of neighbours that each prediction uses.
    weights : str, callable or None, default="uniform"
        How much each neighbour counts. With "uniform" or None, all count equally. "distance" is the
        inverse of the distance, and if any neighbours are at distance zero, they alone count. A
        callable maps the array of distances to weights of the same shape, and if any of a query's
        weights are infinite, they alone count.
    algorithm : {"auto", "kd_tree", "ball_tree", "brute"}, default="auto"
        The search method, which changes the time and never the result. "auto" builds a KD-tree and
        tries it on a few samples, to see if it beats brute force. "ball_tree" means "kd_tree".
        Brute force is used wherever a tree cannot be: for sparse X, more than 32 features, and any
        metric but the Minkowski and Euclidean families, "mahalanobis" and "haversine".
    leaf_size : int, default=30
        Has no effect, because the tree chooses its own leaf size.
    p : float or None, default=2
        The order of the "minkowski" metric, above 0: 1 is Manhattan, 2 or None Euclidean, and
        ``np.inf`` Chebyshev. No other metric uses it.
    metric : str or callable, default="minkowski"
        The distance between two samples: "minkowski" (or "p"), "euclidean" ("l2"), "manhattan"
        ("l1", "cityblock"), "chebyshev" ("infinity"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances to the training samples, as a dense matrix
        or a sparse graph. A callable takes two samples and returns their distance, and is called on
        every pair.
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
    KNeighborsClassifier : The same search, for classification.
    NearestNeighbors : The search alone, and by radius too.

    Examples
    --------
    >>> from mlrs.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2, weights="distance").fit([[0], [4], [9]], [0, 8, 1]).predict([[1]])
    array([2.])
    """

    def predict(self, X: Table) -> Array:
        """Predict the weighted mean of the targets of each query's neighbours.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None
            The queries, or with a precomputed metric their distances to the training samples. With
            None, each training sample is a query, and is not its own neighbour.

        Returns
        -------
        predictions : ndarray of shape (n_queries,) or (n_queries, n_targets)
            The predicted values, with as many axes as y had.
        """
        votes = self._votes(X)
        means = _core.neighbors.predict_means(votes, self._target_columns(), runner(self.n_jobs))
        return means[:, 0] if self._y.ndim == 1 else means
