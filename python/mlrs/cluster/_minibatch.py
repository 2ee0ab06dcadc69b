"""K-means from small batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.cluster._centers import CenterModel

if TYPE_CHECKING:
    from mlrs._core.cluster import MiniBatchParams, MiniBatchState


def _rows_with_weight(X: Table, weights: Array | None) -> tuple[Table, Array | None]:
    """Drops the rows of weight zero, which would count in the sizes of batches and passes."""
    if weights is None or not (weights > 0).any() or (weights < 0).any():
        return X, weights
    if not weights.all():
        X = X[weights > 0]
        weights = weights[weights > 0]
    return X, None if (weights == 1).all() else weights


class MiniBatchKMeans(CenterModel):
    """K-means clustering from small random batches.

    Each centre is the running mean of all the samples that have been assigned to it. The cost of a
    step does not depend on the number of samples, and the inertia is usually somewhat higher than
    that of `KMeans`. The metric is always Euclidean. Unlike in scikit-learn, a sample of weight
    zero has no effect, and reaching `max_iter` gives a warning.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters.
    init : str, array-like or callable, default="k-means++"
        The initial centres. "k-means++" spreads them out by greedy k-means++ seeding, and "random"
        draws distinct samples in proportion to their weights. An array-like of shape (n_clusters,
        n_features) gives them. A callable is called as ``init(X, n_clusters, random_state=rng)``
        and returns such an array. Unlike in scikit-learn, it gets X as it is, not centred or
        sampled.
    max_iter : int, default=100
        The maximum number of passes over the data, where a pass is as many batches as make up
        ``n_samples`` samples.
    batch_size : int, default=1024
        The number of samples that each step of `fit` draws, up to ``n_samples``.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    compute_labels : bool, default=True
        Whether to assign all of X to the final centres, which gives `labels_` and an exact
        `inertia_`.
    random_state : int, RandomState or None, default=None
        Seeds the choice of initial centres, the batches and the reassignments. An int gives the
        same result on every run, at any number of threads.
    tol : float, default=0.0
        The fit stops when the squared shifts of the centres in one step sum to at most `tol` times
        the mean variance of the features. 0 turns this test off.
    max_no_improvement : int or None, default=10
        The fit stops after this many batches in a row that do not lower the smoothed inertia. None
        turns this test off.
    init_size : int or None, default=None
        The number of samples drawn to choose the initial centres from. None is ``3 * batch_size``.
        A size below `n_clusters` is raised to ``3 * n_clusters``.
    n_init : int or "auto", default="auto"
        The number of sets of initial centres to compare on a sample of X. Only the best is trained.
        "auto" is 1 for "k-means++", and 3 for "random" or a callable. An array is always the only
        set.
    reassignment_ratio : float, default=0.01
        From time to time, a centre that has gathered less than this fraction of the weight of the
        heaviest one is moved to a random sample of the batch. 0 moves none.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in the dtype of X.
    labels_ : ndarray of shape (n_samples,)
        The index of the nearest centre to each sample of the last call. It is present only with
        `compute_labels`.
    inertia_ : float
        The weighted sum of the squared distances from those samples to their centres. Without
        `compute_labels`, `fit` estimates it from the last batches, and `partial_fit` does not set
        it.
    n_iter_ : int
        The number of passes that `fit` made over the data, rounded up. `partial_fit` does not set
        it.
    n_steps_ : int
        The number of batches so far.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    KMeans : The exact algorithm, which uses every sample in each iteration.

    References
    ----------
    - Sculley (2010). Web-scale k-means clustering.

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
        Field("cluster_weights", "n_clusters", source="_cluster_weights"),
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
        """Find the centres of the clusters in X, from random batches.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. Batches
            are drawn in proportion to the weights.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If there are fewer samples than clusters, or `init` has the wrong shape.

        Warns
        -----
        ConvergenceWarning
            If the fit reaches `max_iter` before a stopping test is met, unless both tests are off.
        """
        X = _table.samples(self, X, reset=True)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        rows, row_weights = _rows_with_weight(X, weights)
        params = self._minibatch_params(rows, is_first=True)
        with self._progress() as run:
            fitted = _core.cluster.minibatch_fit(_input.to_core(rows), row_weights, params, run)
        self.inertia_ = fitted["inertia"]
        self.n_iter_ = fitted["n_iter"]
        self._adopt(fitted["state"], X, weights)
        if not fitted["converged"] and (self.tol or self.max_no_improvement is not None):
            warn(f"MiniBatchKMeans did not converge in max_iter={self.max_iter} passes.")
        return self

    @fitting
    def partial_fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Update the centres by one step, with all of X as the batch.

        The first call also chooses the initial centres, so it needs at least `n_clusters` samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It is the
            sample's weight in the running mean.

        Returns
        -------
        self : object
            This estimator, updated.
        """
        is_first = not hasattr(self, "cluster_centers_")
        X = _table.samples(self, X, reset=is_first)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        params = self._minibatch_params(X, is_first=is_first)
        state = None if is_first else self._minibatch_state()
        state = _core.cluster.minibatch_step(_input.to_core(X), weights, params, state, runner())
        self._adopt(state, X, weights)
        return self

    def _minibatch_state(self) -> MiniBatchState:
        return {
            "centers": self._running_means(),
            "weights": self._cluster_weights,
            "n_steps": self.n_steps_,
            "since_reassignment": self._since_reassignment,
        }

    def _running_means(self) -> Array:
        """The centres to continue from.

        They are kept in float64, since late steps are too small to change a float32. If the user
        has changed `cluster_centers_`, that is used instead.
        """
        shown = np.asarray(self.cluster_centers_)
        if shown.dtype == np.float64:
            return _input.contiguous(shown)
        is_edited = not np.array_equal(self._means.astype(shown.dtype), shown)
        return _input.contiguous(shown, np.float64) if is_edited else self._means

    def _minibatch_params(self, X: Table, *, is_first: bool) -> MiniBatchParams:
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
        kmeans = self._kmeans_params(self._seed)
        if is_first:
            self._set_init(kmeans, X)
        return {
            "kmeans": kmeans,
            "batch_size": self.batch_size,
            "init_size": min(init_size, X.shape[0]),
            "max_no_improvement": self.max_no_improvement,
            "reassignment_ratio": self.reassignment_ratio,
        }

    def _adopt(self, state: MiniBatchState, X: Table, weights: Array | None) -> None:
        """Sets the fitted attributes from the core's state, and labels the rows of X."""
        self._means = state["centers"]
        self._cluster_weights = state["weights"]
        self.n_steps_ = state["n_steps"]
        self._since_reassignment = state["since_reassignment"]
        self.cluster_centers_ = self._means.astype(X.dtype, copy=False)
        if self.compute_labels:
            assignment = self._assign(X, weights)
            self.labels_ = assignment["labels"]
            self.inertia_ = assignment["inertia"]
        else:
            self.__dict__.pop("labels_", None)
