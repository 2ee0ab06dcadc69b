"""Outlier detection by a support vector machine."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import OutlierMixin

from mlrs import _core, _input
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Derived
from mlrs._input import Array, Table
from mlrs.svm._machine import FRACTION, KernelChoice, KernelMachine


class OneClassSVM(OutlierMixin, KernelMachine):
    """A boundary around most of the training samples, outside which a sample is an outlier.

    The machine separates the samples from the origin of the kernel's feature space, with the solver
    of `SVC`. The time grows at least as `nu` times the square of the number of samples. An offset
    in X does not change an RBF machine. It does change the others, whose origin is that of X.

    Parameters
    ----------
    kernel : str or callable, default="rbf"
        The kernel function of two samples a and b:

        - "rbf" is ``exp(-gamma * |a - b|**2)``.
        - "linear" is ``a @ b``.
        - "poly" is ``(gamma * a @ b + coef0) ** degree``.
        - "sigmoid" is ``tanh(gamma * a @ b + coef0)``, for which the problem is not convex.
        - "precomputed" means that X is a dense kernel matrix, with a column for each training
          sample.
        - A callable takes two sets of samples, and returns the kernel matrix between them.
    degree : int, default=3
        The exponent of the "poly" kernel. No other kernel uses it.
    gamma : float or {"scale", "auto"}, default="scale"
        The scale factor in the "rbf", "poly" and "sigmoid" kernels. "auto" is ``1 / n_features``.
        "scale" is ``1 / (n_features * X.var())``, where, unlike in scikit-learn, the variance is
        weighted by `sample_weight`.
    coef0 : float, default=0.0
        The constant that the "poly" and "sigmoid" kernels add to the scaled dot product.
    tol : float, default=1e-3
        The solver stops when no sample violates the optimality (KKT) conditions by more than this,
        in the units of `decision_function`. Unlike in scikit-learn, it shrinks in proportion when
        the kernel, times a sample's weight, varies by less than 1.
    nu : float, default=0.5
        At most this fraction of the training weight lies outside the boundary, and at least this
        fraction is in support vectors. It is above 0 and at most 1.
    shrinking : bool, default=True
        Whether the solver may drop from its active set, for a time, the samples whose dual
        coefficients seem settled at a bound. The final check of `tol` covers every sample.
    cache_size : float, default=200
        The most memory for cached rows of the kernel matrix, in MiB, over all threads.
    verbose : bool, default=False
        Whether to show a progress bar during the fit.
    max_iter : int, default=-1
        The maximum number of SMO steps. -1 means 10**8 plus 1,000 for each sample, where
        scikit-learn has no limit.

    Attributes
    ----------
    support_ : ndarray of shape (n_SV,)
        The indices of the support vectors in the training X.
    support_vectors_ : ndarray or sparse matrix of shape (n_SV, n_features)
        The support vectors, in the dtype of X. It is empty for a precomputed or callable kernel.
    n_support_ : ndarray of shape (1,)
        The number of support vectors.
    dual_coef_ : ndarray or sparse matrix of shape (1, n_SV)
        The dual coefficient of each support vector.
    coef_ : ndarray or sparse matrix of shape (1, n_features)
        The coefficients of the features, for the linear kernel only.
    intercept_ : ndarray of shape (1,)
        The constant that is added to the sum of kernels, to give the decision value.
    offset_ : ndarray of shape (1,)
        The score below which a sample is an outlier. It is ``-intercept_``.
    n_iter_ : int
        The number of solver steps. It is not comparable with libsvm's count.
    fit_status_ : int
        0 if the solver converged, and 1 if it stopped early.
    shape_fit_ : tuple of int
        The shape of the training X.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    mlrs.neighbors.LocalOutlierFactor : A detector for clusters of different densities.

    References
    ----------
    - Schölkopf, Platt, Shawe-Taylor, Smola and Williamson (2001). Estimating the support of a
      high-dimensional distribution.

    Examples
    --------
    >>> from mlrs.svm import OneClassSVM
    >>> OneClassSVM(gamma=0.1).fit([[0], [1], [2], [3], [4]]).predict([[2], [9]]).tolist()
    [1, -1]
    """

    _rules: ClassVar = KernelMachine._rules | {"nu": FRACTION}
    _saved: ClassVar[Declaration] = (Derived("offset_", lambda model: -model.intercept_),)

    def __init__(
        self,
        *,
        kernel: KernelChoice = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        nu: float = 0.5,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool = False,
        max_iter: int = -1,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the boundary to samples.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples. With a precomputed kernel, their dense, square kernel matrix.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. It
            multiplies the bound on the sample's dual coefficient.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If the solver stops before it meets `tol`. Scale the features, or raise `max_iter`.
        """
        rows = self._training_rows(X)
        weights = _input.sample_weights(sample_weight, rows.shape[0])
        self._resolve_kernel(rows, weights)
        with self._progress() as run:
            fitted = _core.svm.fit_one_class(
                _input.to_core(rows), weights, self._core_params(), self.nu, run
            )
        self.n_iter_ = int(fitted["n_iter"][0])
        self._adopt(fitted, rows)
        self.offset_ = -self.intercept_
        return self

    def decision_function(self, X: Table) -> Array:
        """Compute how far inside the boundary each sample is.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        values : ndarray of shape (n_samples,)
            The score less `offset_`, which is negative for an outlier.
        """
        return self._decision_values(X)[:, 0]

    def score_samples(self, X: Table) -> Array:
        """Compute the weighted sum of kernels at each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The lower the score, the more unusual the sample.
        """
        scores: Array = self.decision_function(X) + self.offset_
        return scores

    def predict(self, X: Table) -> Array:
        """Tell the samples inside the boundary from the outliers.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a precomputed kernel, the kernel between them and the training
            samples, of shape (n_samples, n_training_samples).

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            1 for a sample inside or on the boundary, and -1 for an outlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)
