"""Outlier detection by the density at a row, relative to that at its neighbours."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.metaestimators import available_if

from mlrs import _core, _input
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import KNeighborsModel

#: The `offset_` for ``contamination="auto"``, which is scikit-learn's.
_AUTO_OFFSET = -1.5


def _is_for_new_rows(method: str, model: LocalOutlierFactor) -> bool:
    if not model.novelty:
        raise AttributeError(
            f"{method} is not available when novelty=False. For the training samples, use "
            "fit_predict or negative_outlier_factor_."
        )
    return True


class LocalOutlierFactor(OutlierMixin, KNeighborsModel):
    """Outlier detection by how much sparser a sample's surroundings are than its neighbours'.

    The factor is about 1 inside a cluster of any density, and larger for an outlier. The search is
    exact, and the factors do not depend on the unit of distance. More than `n_neighbors` equal
    samples count as spread evenly over the distance to the nearest other sample, so duplicates give
    factors of a sensible size. The model keeps X without a copy, so do not change X after `fit`.

    Parameters
    ----------
    n_neighbors : int, default=20
        The number of neighbours from which a density is estimated. A smaller group of samples can
        be outliers together, and a larger one is a cluster.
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
    contamination : float or "auto", default="auto"
        The fraction of the training samples that are to be outliers, above 0 and at most 0.5. With
        "auto", an outlier is a sample whose factor exceeds 1.5.
    novelty : bool, default=False
        Whether the model is for new samples, with `predict`, `decision_function` and
        `score_samples`. Otherwise it is for the training samples, with `fit_predict`.
    n_jobs : int or None, default=None
        The maximum number of threads for building the index and for queries. None and -1 use every
        available core, and -2 all but one. In scikit-learn, None means one. The result does not
        depend on it.

    Attributes
    ----------
    negative_outlier_factor_ : ndarray of shape (n_samples,)
        The factor of each training sample, negated, so that the lowest are the most unusual.
    n_neighbors_ : int
        The number of neighbours in use, which is less than the number of samples.
    offset_ : float
        The negated factor below which a sample is an outlier.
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
    mlrs.svm.OneClassSVM : A smooth boundary around the training samples.

    References
    ----------
    - Breunig, Kriegel, Ng and Sander (2000). LOF: identifying density-based local outliers.

    Examples
    --------
    >>> from mlrs.neighbors import LocalOutlierFactor
    >>> LocalOutlierFactor(2).fit_predict([[0], [1], [2], [3], [20]]).tolist()
    [1, 1, 1, 1, -1]
    """

    _rules: ClassVar = KNeighborsModel._rules | {
        "n_neighbors": rules.integer(1),
        "contamination": rules.one_of("auto") | rules.real(0, 0.5, ends="(]"),
        "novelty": rules.BOOL,
    }
    _saved: ClassVar[Declaration] = (
        Field("negative_outlier_factor", "n_samples"),
        Field("n_neighbors"),
        Field("offset"),
        Field("k_distances", "n_samples", source="_k_distances"),
        # The mean reachability distance of each training row, which is one over its density.
        Field("reachabilities", "n_samples", source="_reachabilities"),
    )

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: MetricChoice = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Compute the density and the outlier factor of each training sample.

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
        n_rows = self.n_samples_fit_
        if self.n_neighbors > n_rows:
            warn(
                f"n_neighbors ({self.n_neighbors}) is greater than the total number of samples "
                f"({n_rows}), so n_neighbors will be set to (n_samples - 1).",
                UserWarning,
            )
        self.n_neighbors_ = max(1, min(self.n_neighbors, n_rows - 1))
        distances, indices = self.kneighbors(None, self.n_neighbors_)
        fitted = _core.neighbors.fit_outlier_factors(distances, indices, runner(self.n_jobs))
        self._k_distances = fitted["k_distances"]
        self._reachabilities = fitted["reachabilities"]
        self.negative_outlier_factor_ = scores = -fitted["factors"]
        is_auto = self.contamination == "auto"
        self.offset_ = _AUTO_OFFSET if is_auto else np.percentile(scores, 100 * self.contamination)
        return self

    def _is_for_training_rows(self) -> bool:
        if self.novelty:
            raise AttributeError("fit_predict is not available when novelty=True.")
        return True

    @available_if(_is_for_training_rows)
    def fit_predict(self, X: Table, y: Any = None) -> Array:
        """Fit the model, and tell which training samples are outliers.

        The method exists only with ``novelty=False``.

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
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other sample.
        """
        return self.fit(X)._labels(self.negative_outlier_factor_)

    @available_if(partial(_is_for_new_rows, "predict"))
    def predict(self, X: Table = None) -> Array:
        """Tell which new samples are outliers.

        The method exists only with ``novelty=True``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features), or None, default=None
            New samples, or with a precomputed metric their distances to the training samples.
            None stands for the training samples, each among the others.

        Returns
        -------
        labels : ndarray of shape (n_queries,)
            -1 for an outlier, and 1 for any other sample.
        """
        self._check_fitted("offset_")
        return self._labels(self.negative_outlier_factor_ if X is None else self.score_samples(X))

    @available_if(partial(_is_for_new_rows, "decision_function"))
    def decision_function(self, X: Table) -> Array:
        """Compute the score of each new sample, less `offset_`.

        The method exists only with ``novelty=True``.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New samples, or with a precomputed metric their distances to the training samples.

        Returns
        -------
        values : ndarray of shape (n_queries,)
            A value for each sample, which is negative for an outlier.
        """
        values: Array = self.score_samples(X) - self.offset_
        return values

    @available_if(partial(_is_for_new_rows, "score_samples"))
    def score_samples(self, X: Table) -> Array:
        """Compute the negated outlier factor of each new sample.

        The method exists only with ``novelty=True``. A training sample that is passed here is its
        own neighbour, so for those, read `negative_outlier_factor_`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_queries, n_features)
            New samples, or with a precomputed metric their distances to the training samples.

        Returns
        -------
        scores : ndarray of shape (n_queries,)
            About -1 for an ordinary sample, and lower for an outlier.
        """
        self._check_fitted("offset_")
        found = self._search.nearest(
            self._check_rows(X, reset=False), self.n_neighbors_, self.n_jobs
        )
        return -_core.neighbors.outlier_factors(
            found["distances"],
            found["indices"],
            _input.contiguous(self._k_distances, np.float64),
            _input.contiguous(self._reachabilities, np.float64),
            runner(self.n_jobs),
        )

    def _labels(self, scores: Array) -> Array:
        return np.where(scores < self.offset_, -1, 1)

    def _check_state(self, sizes: Sizes) -> None:
        sizes.bind("index", self._search.rows.shape[:1], "n_samples")
        super()._check_state(sizes)
        require(0 < self.n_neighbors_ < self.n_samples_fit_, "n_neighbors")
