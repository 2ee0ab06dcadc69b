"""K-means from small batches."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.cluster._centers import CenterModel


def _rows_with_weight(X: Table, weights: Array | None) -> tuple[Table, Array | None]:
    """Drops the rows of weight zero, which would count in the sizes of batches and passes."""
    if weights is None or not (weights > 0).any() or (weights < 0).any():
        return X, weights
    if not weights.all():
        X = X[weights > 0]
        weights = weights[weights > 0]
    return X, None if (weights == 1).all() else weights


class MiniBatchKMeans(CenterModel):
    """K-means in which each centre is a running mean over small random batches.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, and so of centres.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How to choose the initial centres: by greedy k-means++, or as distinct samples drawn by
        weight. An array of shape (n_clusters, n_features) gives them. A callable takes
        ``(X, n_clusters, random_state)`` and returns such an array.
    max_iter : int, default=100
        The maximum number of passes over the data.
    batch_size : int, default=1024
        The number of samples in a batch.
    verbose : int, default=0
        If not zero, show a progress bar.
    compute_labels : bool, default=True
        Label all of X at the end. Without it, `inertia_` is estimated from the last batches.
    random_state : int, RandomState or None, default=None
        Seeds the initial centres, the batches and the reassignment of centres.
    tol : float, default=0.0
        Stop when the squared shifts of the centres add up to no more than this times the mean
        variance of a feature. Zero turns the test off.
    max_no_improvement : int or None, default=10
        Stop after this many consecutive batches that do not lower the smoothed inertia. None turns
        the test off.
    init_size : int, default=None
        The number of samples drawn to choose the initial centres from: by default three batches,
        or if that is fewer than `n_clusters`, three for each cluster.
    n_init : "auto" or int, default="auto"
        The number of initialisations, of which only the best is run. "auto" is 1 for "k-means++"
        or an array, and otherwise 3.
    reassignment_ratio : float, default=0.01
        A centre whose weight is below this fraction of the largest is moved to a random sample.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres. They are float32 if X was.
    labels_ : ndarray of shape (n_samples,)
        The index of each sample's nearest centre, for the last X that was fitted. Present only
        with `compute_labels`.
    inertia_ : float
        The weighted sum of those samples' squared distances to their centres.
    n_iter_ : int
        The number of passes over the data, rounded up.
    n_steps_ : int
        The number of batches so far.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. Present only if X had string column names.

    Examples
    --------
    >>> from mlrs.cluster import MiniBatchKMeans
    >>> model = MiniBatchKMeans(2, init=[[0], [10]])
    >>> model.partial_fit([[0], [10]]).partial_fit([[2], [12]]).cluster_centers_.tolist()
    [[1.0], [11.0]]
    """

    _rules: ClassVar = CenterModel._rules | {
        "batch_size": rules.integer(1),
        "compute_labels": rules.BOOL,
        "max_no_improvement": rules.integer(0) | rules.NONE,
        "init_size": rules.integer(1) | rules.NONE,
        "reassignment_ratio": rules.NON_NEGATIVE,
    }
    _auto_n_init = 3
    _saved: ClassVar[Declaration] = (
        Field("running_means", "n_clusters n_features", source="_means"),
        Field("cluster_weights", "n_clusters", source="_counts"),
        Field("n_steps"),
        Field("samples_since_reassignment", source="_since_reassignment"),
        Field("seed", source="_seed"),
    )

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        max_iter: int = 100,
        batch_size: int = 1024,
        verbose: int = 0,
        compute_labels: bool = True,
        random_state: Any = None,
        tol: float = 0.0,
        max_no_improvement: int | None = 10,
        init_size: int | None = None,
        n_init: int | str = "auto",
        reassignment_ratio: float = 0.01,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X, from batches drawn in proportion to the weights.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The samples to cluster.
        y : None
            Ignored. It is accepted for use in a pipeline.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, which are all 1 by default.
            A sample of weight zero gets a label, and has no other effect.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        X = _table.samples(self, X, reset=True)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        rows, row_weights = _rows_with_weight(X, weights)
        settings = self._batch_settings(rows, is_first=True)
        with self._progress() as run:
            state, self.inertia_, self.n_iter_, converged = _core.minibatch_fit(
                _input.to_core(rows), row_weights, settings, run
            )
        self._adopt(state, X, weights)
        if not converged and (self.tol or self.max_no_improvement is not None):
            warn(f"MiniBatchKMeans did not converge in max_iter={self.max_iter} passes.")
        return self

    @fitting
    def partial_fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Take one step, with all of X as the batch.

        Parameters
        ----------
        X : {array-like, sparse matrix} of shape (n_samples, n_features)
            The batch. The first must have at least `n_clusters` samples.
        y : None
            Ignored. It is accepted for use in a pipeline.
        sample_weight : array-like of shape (n_samples,), default=None
            Non-negative weights, which are all 1 by default.
            A sample of weight zero gets a label, and has no other effect.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        is_first = not hasattr(self, "cluster_centers_")
        X = _table.samples(self, X, reset=is_first)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        settings = self._batch_settings(X, is_first=is_first)
        state = None
        if not is_first:
            state = self._running_means(), self._counts, self.n_steps_, self._since_reassignment
        state = _core.minibatch_step(_input.to_core(X), weights, settings, state, runner())
        self._adopt(state, X, weights)
        return self

    def _running_means(self) -> Array:
        """The centres to continue from.

        They are kept in float64, since late steps are too small to change a float32. If the user
        has changed `cluster_centers_`, that is used instead.
        """
        shown = np.asarray(self.cluster_centers_)
        is_edited = not np.array_equal(self._means.astype(shown.dtype), shown)
        return self._centers_and_metric()[0] if is_edited else self._means

    def _batch_settings(self, X: Table, *, is_first: bool) -> dict[str, Any]:
        init_size = self.init_size or 3 * min(self.batch_size, X.shape[0])
        if init_size < self.n_clusters:
            if self.init_size and is_first:
                warn(
                    f"init_size={init_size} should be larger than n_clusters={self.n_clusters}. "
                    "Setting it to min(3*n_clusters, n_samples)",
                    RuntimeWarning,
                )
            init_size = 3 * self.n_clusters
        if is_first:
            self._seed = self._draw_seed()
        return {
            "kmeans": self._settings(self._seed) | (self._init_settings(X) if is_first else {}),
            "batch_size": self.batch_size,
            "init_size": min(init_size, X.shape[0]),
            "max_no_improvement": self.max_no_improvement,
            "reassignment_ratio": self.reassignment_ratio,
        }

    def _adopt(self, state: tuple[Array, Array, int, int], X: Table, weights: Array | None) -> None:
        self._means, self._counts, self.n_steps_, self._since_reassignment = state
        self.cluster_centers_ = self._means.astype(X.dtype)
        if self.compute_labels:
            self.labels_, self.inertia_ = self._labels_and_inertia(X, weights)
        else:
            self.__dict__.pop("labels_", None)
