"""What both kinds of K-means share: the initial centres, and prediction from centres."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, CoreTable, Table, contiguous
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core import MetricSpec
    from mlrs._core.cluster import Assignment, KMeansParams


class CenterModel(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, Estimator):
    """A clustering that predicts from `cluster_centers_` alone."""

    _rules: ClassVar[dict[str, rules.Rule]] = {
        "n_clusters": rules.integer(1),
        "init": rules.one_of("k-means++", "random") | rules.CALLABLE | rules.ARRAY,
        "n_init": rules.one_of("auto") | rules.integer(1),
        "max_iter": rules.integer(1),
        "tol": rules.NON_NEGATIVE,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
    }
    #: The number of runs that n_init="auto" stands for, where `init` is "random" or a callable.
    _auto_n_init: ClassVar[int]

    cluster_centers_: Array
    _saved: ClassVar[Declaration] = (
        Field("cluster_centers", "n_clusters n_features"),
        Field("labels"),
        Field("inertia"),
        Field("n_iter"),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_predict(self, X: Table, y: Any = None, sample_weight: Any = None) -> Array:
        """Fit the centres, and return the cluster of each training sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A sample
            of weight zero gets a label, and has no effect on the centres.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            The index of each sample's nearest centre.
        """
        self.fit(X, sample_weight=sample_weight)
        return self.labels_ if hasattr(self, "labels_") else self.predict(X)

    def fit_transform(self, X: Table, y: Any = None, sample_weight: Any = None) -> Any:
        """Fit the centres, and return the distance from each training sample to each centre.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A sample
            of weight zero has no effect on the centres.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            The distances, as `transform` gives them.
        """
        return self.fit(X, sample_weight=sample_weight).transform(X)

    def predict(self, X: Table) -> Array:
        """Find the nearest centre to each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            An index into `cluster_centers_` for each sample. Of equally near centres, the first
            wins.
        """
        return _core.cluster.kmeans_predict(self._queries(X), *self._centers_and_metric(), runner())

    def transform(self, X: Table) -> Array:
        """Compute the distance from each sample to each centre.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        distances : ndarray of shape (n_samples, n_clusters)
            The distances under the model's metric, not squared, in the dtype of X.
        """
        return _core.cluster.kmeans_transform(
            self._queries(X), *self._centers_and_metric(), runner()
        )

    def score(self, X: Table, y: Any = None, sample_weight: Any = None) -> float:
        """Compute the negative inertia of samples, so that a higher score is better.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1.

        Returns
        -------
        score : float
            Minus the weighted sum of the samples' costs. Under the Euclidean metric, a cost is the
            squared distance to the nearest centre.
        """
        self._check_fitted("cluster_centers_")
        X = _table.samples(self, X, reset=False)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        return -self._assign(X, weights)["inertia"]

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def _metric(self) -> MetricSpec:
        return {"name": "euclidean", "p": 2.0, "weights": None}

    def _centers_and_metric(self) -> tuple[Array, MetricSpec]:
        centers = self.cluster_centers_
        is_f32 = getattr(centers, "dtype", None) == np.float32
        return contiguous(centers, np.float32 if is_f32 else np.float64), self._metric()

    def _queries(self, X: Table) -> CoreTable:
        self._check_fitted("cluster_centers_")
        return _input.to_core(_table.samples(self, X, reset=False))

    def _assign(self, X: Table, weights: Array | None) -> Assignment:
        return _core.cluster.kmeans_score(
            _input.to_core(X), weights, *self._centers_and_metric(), runner()
        )

    def _kmeans_params(self, seed: int) -> KMeansParams:
        """The core's parameters. They have no initial centres until `_set_init` adds those."""
        return {
            "n_clusters": self.n_clusters,
            "init": "given",
            "n_init": 1,
            "initial_centers": [],
            "metric": self._metric(),
            "max_iter": self.max_iter,
            "tol": self.tol,
            "seed": seed,
        }

    def _set_init(self, params: KMeansParams, X: Table) -> None:
        """Sets how the runs start. An array or a callable becomes a list of initial centres."""
        init = self.init
        is_auto = self.n_init == "auto"
        n_init = self._auto_n_init if is_auto else self.n_init
        if isinstance(init, str):
            params["init"] = "random" if init == "random" else "k-means++"
            params["n_init"] = 1 if is_auto and init == "k-means++" else n_init
            return

        if callable(init):
            rng = check_random_state(self.random_state)
            given = [init(X, self.n_clusters, random_state=rng) for _ in range(n_init)]
        else:
            given = [init]
            if not is_auto and n_init != 1:
                warn(
                    "Explicit initial center position passed: performing only one init in "
                    f"{type(self).__name__} instead of n_init={n_init}.",
                    RuntimeWarning,
                )
        params["initial_centers"] = [self._check_initial_centers(centers, X) for centers in given]

    def _check_initial_centers(self, given: Table, X: Table) -> Array:
        centers = contiguous(_table.table(given, "init"), np.float64)
        mismatch = f"The shape of the initial centers {centers.shape} does not match the number of"
        if len(centers) != self.n_clusters:
            raise ValueError(f"{mismatch} clusters {self.n_clusters}.")
        if centers.shape[1] != X.shape[1]:
            raise ValueError(f"{mismatch} features of the data {X.shape[1]}.")
        return centers
