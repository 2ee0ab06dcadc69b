"""K-means by Lloyd's algorithm."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs.cluster._centers import CenterModel
from mlrs.cluster._partitioned import KMeansFit

if TYPE_CHECKING:
    from mlrs._core import MetricSpec


class KMeans(CenterModel):
    """K-means clustering by Lloyd's algorithm, with a choice of metric.

    Each iteration assigns every sample to its nearest centre, and then moves each centre to the
    mean of its samples, or to their centre under another metric. Bounds on the distances skip most
    of the work, but never change an assignment. A cluster that becomes empty takes the sample that
    is farthest from its centre, unless that sample is alone in its cluster.

    Unlike in scikit-learn, assignments are exact on data far from the origin, a sample of weight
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
    n_init : int or "auto", default="auto"
        The number of runs from different initial centres, of which that with the lowest inertia is
        kept. "auto" is 1 for "k-means++", and 10 for "random" or a callable. An array is always run
        once.
    max_iter : int, default=300
        The maximum number of iterations in one run.
    tol : float, default=1e-4
        A run stops when no sample changes cluster, or when the squared shifts of the centres sum to
        at most `tol` times the mean variance of the features. Under the cosine metric,
        ``1 / n_features`` stands for that variance.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    random_state : int, RandomState or None, default=None
        Seeds the choice of initial centres. An int gives the same result on every run, at any
        number of threads.
    copy_x : bool, default=True
        Has no effect, because X is never modified.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect. Hamerly's or Elkan's bounds are chosen from the data, and the result is the
        same.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "minkowski"}, default="euclidean"
        The distance, which sets the cost of a sample x at a centre c, and how centres are found.
        scikit-learn has no such parameter.

        - "euclidean": the cost is ``sum((x - c)**2)``, and the centre is the mean.
        - "manhattan": the cost is ``sum(abs(x - c))``, and the centre is the median.
        - "chebyshev": the cost is ``max(abs(x - c))``, and the centre is the mean.
        - "cosine": the cost is ``1 - cos(x, c)``, and the centre is the mean of the normalised
          samples, at unit length. A sample of all zeros is an error.
        - "minkowski": for finite ``p > 0`` the cost is ``sum(abs(x - c)**p)``. The centre minimises
          it for ``p >= 1``, and below that is a heuristic that never raises it. For ``p < 0`` the
          cost is the distance itself, and the centre is the mean.

        Under "chebyshev" and negative `p`, the mean does not minimise the cost, so the cost can
        rise. A run that starts to cycle is stopped.
    p : float, default=2
        The order of the "minkowski" distance, ``sum(abs(x - c)**p)**(1/p)``. It may be anything but
        zero, and ``np.inf`` is "chebyshev". Any other metric needs it left at 2.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres, in the dtype of X.
    labels_ : ndarray of shape (n_samples,)
        The index of each training sample's nearest centre.
    inertia_ : float
        The weighted sum of the costs of the training samples. Under the Euclidean metric, that is
        the within-cluster sum of squares.
    n_iter_ : int
        The number of iterations in the run that was kept.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MiniBatchKMeans : An approximation that learns from small batches.
    mlrs.metrics.silhouette_score : A measure by which to choose `n_clusters`.

    Examples
    --------
    >>> from mlrs.cluster import KMeans
    >>> X = [[0], [1], [5], [100], [101], [102]]
    >>> KMeans(2, init=[[0], [100]]).fit(X).cluster_centers_.tolist()
    [[2.0], [101.0]]
    >>> KMeans(2, init=[[0], [100]], metric="manhattan").fit(X).cluster_centers_.tolist()
    [[1.0], [101.0]]
    """

    _rules: ClassVar = CenterModel._rules | {
        "copy_x": rules.BOOL,
        "algorithm": rules.one_of("lloyd", "elkan"),
        "metric": rules.one_of("euclidean", "manhattan", "chebyshev", "cosine", "minkowski"),
        "p": rules.real(-math.inf, 0, "[)") | rules.real(0, math.inf, "(]"),
    }
    _auto_n_init = 10
    _partitioned_fit = KMeansFit

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        init: Any = "k-means++",
        n_init: int | str = "auto",
        max_iter: int = 300,
        tol: float = 1e-4,
        verbose: int = 0,
        random_state: Any = None,
        copy_x: bool = True,
        algorithm: str = "lloyd",
        metric: str = "euclidean",
        p: float = 2,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Find the centres of the clusters in X.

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
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If there are fewer samples than clusters, or `init` has the wrong shape.

        Warns
        -----
        ConvergenceWarning
            If the best run reaches `max_iter` or cycles, or if some clusters stay empty, as they do
            when X has too few distinct samples.
        """
        if self.p != 2 and self.metric != "minkowski":
            raise ValueError(f"p={self.p} needs metric='minkowski'. Got metric={self.metric!r}.")
        X = _table.samples(self, X, reset=True)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        params = self._kmeans_params(self._draw_seed())
        self._set_init(params, X)
        with self._progress() as runner:
            fitted = _core.cluster.kmeans_fit(_input.to_core(X), weights, params, runner)
        self.cluster_centers_ = fitted["centers"].astype(X.dtype, copy=False)
        self.labels_ = fitted["labels"]
        self.inertia_ = fitted["inertia"]
        self.n_iter_ = fitted["n_iter"]

        n_nonempty = int(np.count_nonzero(np.bincount(self.labels_, weights)))
        self._warn_if_unconverged(n_nonempty, fitted["converged"])
        return self

    def _warn_if_unconverged(self, n_nonempty: int, converged: bool) -> None:
        """Warns if some clusters are empty, or the run cycled or reached `max_iter`."""
        if n_nonempty < self.n_clusters:
            warn(
                f"Number of distinct clusters ({n_nonempty}) found smaller than n_clusters "
                f"({self.n_clusters}). Possibly due to duplicate points in X."
            )
        elif not converged and self.n_iter_ < self.max_iter:
            warn(f"KMeans began to cycle, and was stopped after {self.n_iter_} steps.")
        elif not converged:
            warn(f"KMeans did not converge in max_iter={self.max_iter} steps.")

    def _metric(self) -> MetricSpec:
        return {"name": self.metric, "p": self.p, "weights": None}
