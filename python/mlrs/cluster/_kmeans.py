"""K-means by Lloyd's algorithm."""

from __future__ import annotations

import math
from typing import Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs.cluster._centers import CenterModel
from mlrs.cluster._partitioned import KMeansFit


class KMeans(CenterModel):
    """K-means clustering, with exactly the steps of Lloyd's algorithm.

    Parameters
    ----------
    n_clusters : int, default=8
        The number of clusters, and so of centres.
    init : {"k-means++", "random"}, array-like or callable, default="k-means++"
        How to choose the initial centres: by greedy k-means++, or as distinct samples drawn by
        weight. An array of shape (n_clusters, n_features) gives them. A callable takes
        ``(X, n_clusters, random_state)`` and returns such an array.
    n_init : "auto" or int, default="auto"
        The number of runs, of which the one with the lowest inertia is kept. "auto" is 1 for
        "k-means++" or an array, and otherwise 10.
    max_iter : int, default=300
        The maximum number of iterations in one run.
    tol : float, default=1e-4
        Stop when the squared shifts of the centres add up to no more than this times the mean
        variance of a feature.
    verbose : int, default=0
        If not zero, show a progress bar.
    random_state : int, RandomState or None, default=None
        Seeds the choice of initial centres. An int gives the same result at any thread count.
    copy_x : bool, default=True
        Has no effect: X is neither copied nor changed.
    algorithm : {"lloyd", "elkan"}, default="lloyd"
        Has no effect: bounds are chosen from the data, and never change the answer.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "minkowski"}, default="euclidean"
        The distance. It sets the centre and each sample's cost in `inertia_`:

        ====================  ===================  =======================================
        metric                cost of a sample     centre
        ====================  ===================  =======================================
        euclidean, p=2        sum((x - c)**2)      mean
        manhattan, p=1        sum(abs(x - c))      median
        finite p > 1          sum(abs(x - c)**p)   the minimiser of that
        0 < p < 1             sum(abs(x - c)**p)   a value that never raises that
        cosine                1 - cos(x, c)        mean of the unit rows, at unit norm
        chebyshev, p=inf      max(abs(x - c))      mean
        p < 0                 the distance         mean
        ====================  ===================  =======================================

        In the last two the cost need not fall at each step, and a run that cycles is stopped.
    p : float, default=2
        The order of "minkowski", ``sum(abs(x - c)**p)**(1/p)``: anything but zero.

    Attributes
    ----------
    cluster_centers_ : ndarray of shape (n_clusters, n_features)
        The centres. They are float32 if X was.
    labels_ : ndarray of shape (n_samples,)
        The index of each training sample's nearest centre.
    inertia_ : float
        The weighted sum of the training samples' costs.
    n_iter_ : int
        The number of iterations of the run that was kept.
    n_features_in_ : int
        The number of features seen in `fit`.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. Present only if X had string column names.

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
        """Cluster X.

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
        if self.p != 2 and self.metric != "minkowski":
            raise ValueError(f"p={self.p} needs metric='minkowski'. Got metric={self.metric!r}.")
        X = _table.samples(self, X, reset=True)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        settings = self._settings(self._draw_seed()) | self._init_settings(X)
        with self._progress() as runner:
            fitted = _core.kmeans_fit(_input.to_core(X), weights, settings, runner)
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

    def _metric(self) -> tuple[str, float]:
        return self.metric, self.p
