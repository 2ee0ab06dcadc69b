"""The truncated singular value decomposition."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.decomposition import _projection

if TYPE_CHECKING:
    from mlrs._core.decomposition import PcaProjection


class TruncatedSVD(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """The leading singular vectors of X, which is not centred.

    On counts of words or their TF-IDF, this is latent semantic analysis. It uses the methods of
    `PCA`, so unlike in scikit-learn the result is exact, and does not depend on a seed.

    Parameters
    ----------
    n_components : int, default=2
        The number of components to keep, at most the number of features. With fewer samples than
        this, there is one component for each sample.
    algorithm : {"randomized", "arpack"}, default="randomized"
        Has no effect. The method is chosen from the data, and is exact.
    n_iter : int, default=5
        Has no effect, because there is no randomised solver.
    n_oversamples : int, default=10
        Has no effect, because there is no randomised solver.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Has no effect, because there is no randomised solver.
    random_state : int, RandomState or None, default=None
        Has no effect, because nothing in the fit is random.
    tol : float, default=0.0
        Has no effect. Lanczos iteration stops at a fixed relative residual of 1e-9.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The right singular vectors as orthonormal rows, by decreasing singular value. The entry of
        largest magnitude in each is positive. For float32 X, it stays float64 if float32 would
        leave a coordinate fewer than four digits.
    singular_values_ : ndarray of shape (n_components,)
        The singular value of each component. One that is only rounding error is reported as zero.
    explained_variance_ : ndarray of shape (n_components,)
        The variance of the training samples along each component, with ``n_samples`` as the
        divisor. It need not decrease, since the first component often follows the mean.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each of those variances as a fraction of the total variance of X.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    References
    ----------
    - Deerwester, Dumais, Furnas, Landauer and Harshman (1990). Indexing by latent semantic
      analysis.

    Examples
    --------
    >>> from mlrs.decomposition import TruncatedSVD
    >>> TruncatedSVD(1).fit_transform([[3, 4], [6, 8]])
    array([[ 5.],
           [10.]])
    """

    _rules: ClassVar = {
        "n_components": rules.integer(1),
        "algorithm": rules.one_of("randomized", "arpack"),
        "n_iter": rules.integer(0),
        "n_oversamples": rules.integer(1),
        "power_iteration_normalizer": rules.one_of("auto", "QR", "LU", "none"),
        "random_state": rules.RANDOM_STATE,
        "tol": rules.NON_NEGATIVE,
    }
    _saved: ClassVar[Declaration] = (
        Field("components", "n_components n_features"),
        Field("singular_values", "n_components"),
        Field("explained_variance", "n_components"),
        Field("explained_variance_ratio", "n_components"),
    )

    def __init__(
        self,
        n_components: int = 2,
        *,
        algorithm: str = "randomized",
        n_iter: int = 5,
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        tol: float = 0.0,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the leading singular vectors of X.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.

        Warns
        -----
        ConvergenceWarning
            If Lanczos iteration cannot resolve the smallest singular value that was asked for.
        """
        self._fit(X)
        return self

    def fit_transform(self, X: Table, y: Any = None) -> Array:
        """Find the leading singular vectors of X, and project X on them.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_components)
            ``X @ components_.T`` in the dtype of X.
        """
        return self._fit(X)

    @fitting
    def _fit(self, X: Table) -> Array:
        """Fits, and returns the coordinates of X, which the fit has needed for its variances."""
        X = _table.samples(self, X, reset=True)
        x = _input.to_core(X)
        fitted = _core.decomposition.fit_truncated_svd(x, self.n_components, runner())
        self.singular_values_, self.explained_variance_, self.explained_variance_ratio_ = (
            _input.narrowed(
                X.dtype,
                fitted["singular_values"],
                fitted["explained_variance"],
                fitted["explained_variance_ratio"],
            )
        )
        dtype = np.float32 if fitted["components_suit_float32"] else np.float64
        self.components_ = fitted["components"].astype(dtype, copy=False)
        if not fitted["converged"]:
            warn(
                "TruncatedSVD could not resolve the least of the singular values asked for. Scale "
                "the columns, or ask for fewer components."
            )
        return _input.narrowed(X.dtype, fitted["coordinates"])[0]

    def _projection(self) -> PcaProjection:
        """The fitted model as the core takes it, which is as a PCA about zero."""
        self._check_fitted("components_")
        return {
            "mean": np.zeros(self.components_.shape[1]),
            "components": _projection.borrowed(self.components_),
            "explained_variance": np.square(self.singular_values_, dtype=np.float64),
            "noise_variance": 0.0,
            "whiten": False,
        }

    def transform(self, X: Table) -> Array:
        """Project samples on the components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_components)
            ``X @ components_.T`` in the dtype of X.
        """
        return _projection.transform(self, self._projection(), X)

    def inverse_transform(self, X: Table) -> Array:
        """Map coordinates back to the space of the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Coordinates as `transform` returns them.

        Returns
        -------
        samples : ndarray of shape (n_samples, n_features)
            ``X @ components_``, which is dense.
        """
        return _projection.inverse_transform(self._projection(), X)
