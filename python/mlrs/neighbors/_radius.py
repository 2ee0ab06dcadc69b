"""Classification and regression by the training rows within a radius."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mlrs import _core, _input
from mlrs._checks import rules, warn
from mlrs._estimator.state import Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import RadiusNeighborsModel
from mlrs.neighbors._search import ragged
from mlrs.neighbors._targets import WEIGHTS, NeighborClassifier, NeighborRegressor

if TYPE_CHECKING:
    from mlrs._core.neighbors import ClassTargets, RadiusPrediction, RadiusRule


class _Predictor(RadiusNeighborsModel):
    _rules: ClassVar = RadiusNeighborsModel._rules | {"weights": WEIGHTS}

    def _means(self, queries: Table, targets: ClassTargets | Array) -> RadiusPrediction:
        """The weighted mean of the targets around each checked query."""
        rules.real(0, ends="[]").check("radius", self.radius, "predict")
        if not callable(self.weights):
            rule: RadiusRule = {"radius": self.radius, "by_distance": self.weights == "distance"}
            return self._search.predict_within(queries, rule, targets, self.n_jobs)
        graph = self._search.within(queries, self.radius, self.n_jobs)
        given = self.weights(ragged(graph["distances"], graph["indptr"]))
        weights = _input.contiguous(np.concatenate(list(given)), np.float64)
        return _core.neighbors.predict_from_graph(
            graph["indptr"], graph["indices"], weights, targets, runner(self.n_jobs)
        )


class RadiusNeighborsClassifier(NeighborClassifier, _Predictor):
    """Classification by a vote among the training samples within a radius.

    The search is exact. Distances are computed in float64 from differences, so a large offset in X
    does no harm, and equally distant neighbours are ordered by index. The model keeps X without
    copying it, so do not change X after `fit`. Unless `weights` is a callable, a prediction holds
    the neighbours of only a batch of queries at a time.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a neighbour, inclusive.
    weights : str, callable or None, default="uniform"
        How much each neighbour counts. With "uniform" or None, all count equally. "distance" is the
        inverse of the distance, and if any neighbours are at distance zero, they alone count. A
        callable is given every query's distances at once, as an object array of arrays, and returns
        weights of the same lengths. If any of a query's weights are infinite, they alone count.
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
    outlier_label : label, list of labels, "most_frequent" or None, default=None
        The prediction for a query that has no neighbour: one for all outputs, or a list with one
        for each. "most_frequent" is the commonest training class. With None, such a query is an
        error.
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
    outlier_label_ : list or None
        For each output, the prediction for a query that has no neighbour.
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
    KNeighborsClassifier : A vote among a fixed number of neighbours.
    RadiusNeighborsRegressor : The same search, for regression.

    Examples
    --------
    >>> from mlrs.neighbors import RadiusNeighborsClassifier
    >>> model = RadiusNeighborsClassifier(1.5, outlier_label=0).fit([[0], [1], [5]], [0, 0, 1])
    >>> model.predict([[0.4], [4], [20]]).tolist()
    [0, 1, 0]
    """

    _rules: ClassVar = _Predictor._rules | {
        "outlier_label": rules.instance(
            (int, float, str, np.generic, list, tuple, np.ndarray), "a label or a list of labels"
        )
        | rules.NONE
    }
    _saved: ClassVar[Declaration] = (Field("outlier_label"),)

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: str | Callable[[Array], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricChoice = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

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

        Raises
        ------
        ValueError
            If a query has no neighbour, and `outlier_label` is None.
        """
        queries = self._queries(X)
        predicted = []
        for output, (classes, _) in enumerate(self._outputs()):
            found = self._fractions(queries, output)
            labels = classes.take(found["means"].argmax(axis=1))
            if self.outlier_label_ is not None:
                labels[found["isolated"]] = self.outlier_label_[output]
            predicted.append(labels)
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
            such an array for each. A query that has no neighbour has all its probability on
            `outlier_label`, or is all zeros if that is not a class.

        Raises
        ------
        ValueError
            If a query has no neighbour, and `outlier_label` is None.
        """
        queries = self._queries(X)
        probabilities = [
            self._fractions(queries, output)["means"] for output in range(len(self._labels))
        ]
        return probabilities if self.outputs_2d_ else probabilities[0]

    def _fractions(self, queries: Table, output: int) -> RadiusPrediction:
        """The probabilities of one output's classes."""
        classes, labels = self._outputs()[output]
        found = self._means(queries, {"labels": labels, "n_classes": len(classes)})
        isolated = found["isolated"]
        if not len(isolated):
            return found
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {isolated!r}. Use a larger radius, or set "
                "outlier_label."
            )
        label = self.outlier_label_[output]
        found["means"][isolated] = classes == label
        if label not in classes:
            warn(
                f"Outlier label {label} is not in training classes, so a sample that has no "
                "neighbour gets a probability of 0 for every class.",
                UserWarning,
            )
        return found

    def _keep_classes(self, y: Any) -> None:
        super()._keep_classes(y)
        self.outlier_label_ = None if self.outlier_label is None else self._outlier_labels()

    def _outlier_labels(self) -> list[Any]:
        """The checked `outlier_label` of each output."""
        outputs = self._outputs()
        given = self.outlier_label
        if isinstance(given, str) and given == "most_frequent":
            return [classes[np.bincount(labels).argmax()] for classes, labels in outputs]
        chosen = [given] * len(outputs) if np.isscalar(given) else list(given)
        if len(chosen) != len(outputs):
            raise ValueError(
                f"The length of outlier_label: {given} is inconsistent with the output length: "
                f"{len(outputs)}"
            )
        for (classes, _), label in zip(outputs, chosen, strict=True):
            if not np.isscalar(label):
                raise TypeError(f"Each outlier_label is supposed to be a scalar, got {label!r}.")
            if np.append(classes, label).dtype != classes.dtype:
                raise TypeError(
                    f"The dtype of outlier_label {label!r} is inconsistent with classes {classes}."
                )
        return chosen

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        labels = self.outlier_label_
        require(labels is None or len(labels) == len(self._labels), "outlier_label")


class RadiusNeighborsRegressor(NeighborRegressor, _Predictor):
    """Regression by the weighted mean target of the training samples within a radius.

    The search is exact. Distances are computed in float64 from differences, so a large offset in X
    does no harm, and equally distant neighbours are ordered by index. The model keeps X without
    copying it, so do not change X after `fit`. Unless `weights` is a callable, a prediction holds
    the neighbours of only a batch of queries at a time.

    Parameters
    ----------
    radius : float, default=1.0
        The greatest distance of a neighbour, inclusive.
    weights : str, callable or None, default="uniform"
        How much each neighbour counts. With "uniform" or None, all count equally. "distance" is the
        inverse of the distance, and if any neighbours are at distance zero, they alone count. A
        callable is given every query's distances at once, as an object array of arrays, and returns
        weights of the same lengths. If any of a query's weights are infinite, they alone count.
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
    KNeighborsRegressor : The mean of a fixed number of neighbours.
    RadiusNeighborsClassifier : The same search, for classification.

    Examples
    --------
    >>> from mlrs.neighbors import RadiusNeighborsRegressor
    >>> RadiusNeighborsRegressor(2).fit([[0], [3], [9]], [0, 8, 1]).predict([[1]])
    array([4.])
    """

    def __init__(
        self,
        radius: float = 1.0,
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

        Warns
        -----
        UserWarning
            If a query has no neighbour. Its prediction is NaN.
        """
        found = self._means(self._queries(X), self._target_columns())
        means = found["means"]
        if len(found["isolated"]):
            means[found["isolated"]] = np.nan
            warn(
                "One or more samples have no neighbors within specified radius; predicting NaN.",
                UserWarning,
            )
        return means[:, 0] if self._y.ndim == 1 else means
