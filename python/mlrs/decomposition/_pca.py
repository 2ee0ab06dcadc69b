"""Principal component analysis."""

from __future__ import annotations

from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.scatter import SAVED_SCATTER, Scatter, merged, so_far
from mlrs.decomposition._partitioned import PcaFit

_SHARE = rules.real(0, 1)
_ARRAYS = (
    *("mean", "var", "components", "singular_values"),
    *("explained_variance", "explained_variance_ratio"),
)


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal component analysis: the orthogonal directions of greatest variance.

    The components are the right singular vectors of the centred X. Sparse X is accepted with every
    solver. The method is the fastest that is accurate on the data: an eigendecomposition of the
    covariance or Gram matrix, block Lanczos iteration, or an SVD.

    Unlike in scikit-learn, no method is randomised. `partial_fit` is exact, so this class also
    serves code that was written for `IncrementalPCA`.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        The number of components to keep. A float between 0 and 1 keeps the fewest that explain at
        least that fraction of the variance. "mle" keeps the most probable number under Minka's
        criterion. None keeps ``min(n_samples, n_features)``.
    copy : bool, default=True
        Has no effect, because X is never modified.
    whiten : bool, default=False
        Whether `transform` scales each coordinate to unit variance. The coordinate of a component
        with no variance is then zero.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "full" always takes an SVD, and never forms a covariance or Gram matrix. The other names all
        mean "auto", which chooses the method from the data.
    tol : float, default=0.0
        Has no effect. Lanczos iteration stops at a fixed relative residual of 1e-9.
    iterated_power : int or "auto", default="auto"
        Has no effect, because there is no randomised solver.
    n_oversamples : int, default=10
        Has no effect, because there is no randomised solver.
    power_iteration_normalizer : {"auto", "QR", "LU", "none"}, default="auto"
        Has no effect, because there is no randomised solver.
    random_state : int, RandomState or None, default=None
        Has no effect, because nothing in the fit is random.
    batch_size : int or None, default=None
        Has no effect. It is accepted for code that was written for `IncrementalPCA`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes as orthonormal rows, by decreasing variance. The entry of greatest
        magnitude in each is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each component, with ``n_samples - 1`` as the divisor. A variance that is
        only rounding error is reported as zero.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each of those variances as a fraction of the total variance of X.
    singular_values_ : ndarray of shape (n_components,)
        The singular value of the centred X for each component.
    mean_ : ndarray of shape (n_features,)
        The mean of each feature. For float32 X, it and `components_` stay float64 if float32 would
        leave a coordinate fewer than four digits.
    var_ : ndarray of shape (n_features,)
        The variance of each feature, with ``n_samples`` as the divisor.
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_ : int
        The number of components kept.
    n_samples_ : int
        The number of training samples, over all batches.
    n_samples_seen_ : int
        The same number, under the name that `IncrementalPCA` gives it.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    References
    ----------
    - Tipping and Bishop (1999). Probabilistic principal component analysis.
    - Minka (2000). Automatic choice of dimensionality for PCA.

    Examples
    --------
    >>> from mlrs.decomposition import PCA
    >>> model = PCA(0.99).fit([[0, 0], [3, 4], [6, 8]])
    >>> model.components_, model.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    """

    _rules: ClassVar = {
        "n_components": rules.integer(0) | _SHARE | rules.one_of("mle") | rules.NONE,
        "copy": rules.BOOL,
        "whiten": rules.BOOL,
        "svd_solver": rules.one_of("auto", "full", "covariance_eigh", "arpack", "randomized"),
        "tol": rules.NON_NEGATIVE,
        "iterated_power": rules.one_of("auto") | rules.integer(0),
        "n_oversamples": rules.integer(1),
        "power_iteration_normalizer": rules.one_of("auto", "QR", "LU", "none"),
        "random_state": rules.RANDOM_STATE,
        "batch_size": rules.integer(1) | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (
        Field("components", "n_components n_features"),
        Field("mean", "n_features"),
        Field("variance", source="var_"),
        Field("explained_variance", "n_components"),
        Field("explained_variance_ratio"),
        Field("singular_values"),
        Field("noise_variance"),
        Field("n_samples"),
        SAVED_SCATTER,
        Derived("n_components_", lambda model: len(model.components_)),
        Derived("n_samples_seen_", lambda model: model.n_samples_),
    )
    _partitioned_fit = PcaFit

    def __init__(
        self,
        n_components: float | str | None = None,
        *,
        copy: bool = True,
        whiten: bool = False,
        svd_solver: str = "auto",
        tol: float = 0.0,
        iterated_power: int | str = "auto",
        n_oversamples: int = 10,
        power_iteration_normalizer: str = "auto",
        random_state: Any = None,
        batch_size: int | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the principal components of X.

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
            If Lanczos iteration cannot resolve the smallest variance that was asked for.
        UserWarning
            If `whiten` is set and a component has no variance.
        """
        X = _table.samples(self, X, reset=True)
        found = _core.decomposition.pca_fit(_input.to_core(X), *self._settings(), runner())
        return self._adopt(found, X.dtype)._warn_of_flat_components()

    def _warn_of_flat_components(self) -> Self:
        if self.whiten and (flat := np.count_nonzero(self.singular_values_ == 0)):
            warn(
                f"{flat} of the {self.n_components_} components have no variance beyond rounding, "
                "and are whitened to zero. Ask for fewer.",
                UserWarning,
            )
        return self

    @fitting
    def partial_fit(self, X: Table, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch to the samples seen so far, and solve again.

        Batches of any size give the result of one `fit` on them all, up to rounding. The model
        keeps sufficient statistics of about ``n_features**2`` numbers, and each call costs about
        ``n_features**3`` operations. Until there are `n_components` samples, the model has one
        component for each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            One batch of training samples.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.
        check_input : bool, default=True
            Has no effect, because X is always checked.

        Returns
        -------
        self : object
            This estimator, updated.

        Raises
        ------
        ValueError
            If an earlier `fit` kept no statistics, as happens beyond about 1,000 features. Then
            call `partial_fit` from the first batch on.
        """
        before = so_far(self)
        X = _table.samples(self, X, reset=before is None)
        batch = _core.linear.scatter_of(_input.to_core(X), None, None, runner())
        dtype = X.dtype if before is None else np.promote_types(X.dtype, self.var_.dtype)
        return self._solve(merged(before, batch), dtype, is_final=False)

    def _settings(self) -> tuple[Any, bool]:
        count = self.n_components
        return int(count) if isinstance(count, Integral) else count, self.svd_solver == "full"

    def _solve(self, scatter: Scatter, dtype: np.dtype[Any], *, is_final: bool) -> Self:
        """Becomes the model of the rows that `scatter` stands for."""
        found = _core.decomposition.pca_solve(scatter, *self._settings(), is_final, runner())
        return self._adopt(found | {"scatter": scatter}, dtype)

    def _adopt(self, found: dict[str, Any], dtype: np.dtype[Any]) -> Self:
        arrays = _input.narrowed(dtype, *(found[name] for name in _ARRAYS))
        self.__dict__.update(zip((f"{name}_" for name in _ARRAYS), arrays, strict=True))
        if not found["mean_suits_float32"]:
            self.mean_ = found["mean"]
        if not found["components_suit_float32"]:
            self.components_ = found["components"]
        self.noise_variance_, self._scatter = found["noise_variance"], found["scatter"]
        self.n_samples_ = self.n_samples_seen_ = found["n_samples"]
        self.n_components_ = len(self.components_)
        if not found["converged"]:
            warn(
                "PCA could not resolve the least of the variances asked for. Scale the columns, "
                "ask for fewer components, or use svd_solver='full'."
            )
        return self

    def _parts(self) -> tuple[Any, ...]:
        self._check_fitted("components_")
        arrays = self.mean_, self.components_, self.explained_variance_
        wide = (_input.contiguous(array, np.float64) for array in arrays)
        return (*wide, self.noise_variance_, self.whiten)

    def transform(self, X: Table) -> Array:
        """Project samples on the principal components.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        coordinates : ndarray of shape (n_samples, n_components)
            ``(X - mean_) @ components_.T`` in the dtype of X. With `whiten`, each column is divided
            by its standard deviation in the training data.
        """
        parts = self._parts()
        X = _table.samples(self, X, reset=False)
        return _core.decomposition.pca_transform(parts, _input.to_core(X), False, runner())

    def inverse_transform(self, X: Table) -> Array:
        """Map coordinates back to the space of the features.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_components)
            Coordinates as `transform` returns them, whitened if `whiten` is set.

        Returns
        -------
        samples : ndarray of shape (n_samples, n_features)
            The reconstruction, which lacks whatever lay outside the span of the components.
        """
        return _core.decomposition.pca_transform(
            self._parts(), _input.to_core(_table.table(X)), True, runner()
        )

    def get_covariance(self) -> Array:
        """Compute the covariance matrix of the probabilistic PCA model.

        The variance is `explained_variance_` along each component, and `noise_variance_` in every
        other direction. Unlike in scikit-learn, `whiten` does not change it.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            The covariance matrix.
        """
        return _core.decomposition.pca_covariance(self._parts(), False, runner())

    def get_precision(self) -> Array:
        """Compute the precision matrix of the probabilistic PCA model.

        Returns
        -------
        precision : ndarray of shape (n_features, n_features)
            The inverse of `get_covariance`.

        Raises
        ------
        ValueError
            If the covariance is singular, so that the Gaussian has no density.
        """
        return _core.decomposition.pca_covariance(self._parts(), True, runner())

    def score_samples(self, X: Table) -> Array:
        """Compute the log-likelihood of each sample under the probabilistic PCA model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.

        Returns
        -------
        log_likelihoods : ndarray of shape (n_samples,)
            The log density of the Gaussian with mean `mean_` and covariance `get_covariance`.

        Raises
        ------
        ValueError
            If the covariance is singular, so that the Gaussian has no density.
        """
        parts = self._parts()
        X = _table.samples(self, X, reset=False)
        return _core.decomposition.pca_log_densities(parts, _input.to_core(X), runner())

    def score(self, X: Table, y: Any = None) -> float:
        """Compute the mean log-likelihood of samples under the probabilistic PCA model.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        log_likelihood : float
            The mean of `score_samples`.

        Raises
        ------
        ValueError
            If the covariance is singular, so that the Gaussian has no density.
        """
        return float(self.score_samples(X).mean())
