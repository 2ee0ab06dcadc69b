"""Principal component analysis."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import Declaration, Derived, Field, Sizes
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.statistics import (
    SAVED_STATISTICS,
    check_saved_statistics,
    statistics_so_far,
)
from mlrs.decomposition import _projection
from mlrs.decomposition._partitioned import PcaFit
from mlrs.decomposition._pending import SOLVED, Pending, fitted_attributes

if TYPE_CHECKING:
    from mlrs._core.decomposition import PcaModel, PcaParams, PcaProjection
    from mlrs._core.linear import SufficientStatistics


class PCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """Principal component analysis: the orthogonal directions of largest variance.

    The components are the right singular vectors of the centred X. Sparse X is accepted with every
    solver. The method is the fastest that is accurate on the data: an eigendecomposition of the
    covariance or Gram matrix, block Lanczos iteration, or an SVD.

    Unlike in scikit-learn, no method is randomised, and there is a `partial_fit`, which is exact.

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
        The principal axes as orthonormal rows, by decreasing variance. The entry of largest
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
        "n_components": rules.integer(0) | rules.real(0, 1) | rules.one_of("mle") | rules.NONE,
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
        SAVED_STATISTICS,
        Derived("n_components_", lambda model: len(model.components_)),
        Derived("n_samples_seen_", lambda model: model.n_samples_),
    )
    _partitioned_fit = PcaFit

    mean_: Array
    var_: Array
    components_: Array
    singular_values_: Array
    explained_variance_: Array
    explained_variance_ratio_: Array
    noise_variance_: float
    n_components_: int
    n_samples_: int
    n_samples_seen_: int
    _statistics: SufficientStatistics | None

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

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        check_saved_statistics(self)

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
        fitted = _core.decomposition.fit_pca(_input.to_core(X), self._core_params(), runner())
        self._adopt(fitted, X.dtype)
        self._warn_of_zero_variance()
        return self

    def _warn_of_zero_variance(self) -> None:
        if self.whiten and (n_zero := np.count_nonzero(self.singular_values_ == 0)):
            warn(
                f"{n_zero} of the {self.n_components_} components have no variance beyond "
                "rounding, and are whitened to zero. Ask for fewer.",
                UserWarning,
            )

    @fitting
    def partial_fit(self, X: Table, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch to the samples seen so far.

        Batches of any size give the result of one `fit` on them all, up to rounding. The model
        keeps sufficient statistics of about ``m * n_features`` numbers, where m is the lesser of
        `n_features` and the samples seen, and a solve costs about ``m**2 * n_features``
        operations. After the first batch, the solve waits until an attribute or a method needs it.
        Until there are `n_components` samples, the model has one component for each.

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
            If an earlier `fit` kept no statistics, as happens with thousands of features. Then
            call `partial_fit` from the first batch on.
        """
        pending = self.__dict__.pop("_pending", None)
        before = pending.earlier if pending else statistics_so_far(self)
        X = _table.samples(self, X, reset=before is None)
        batch = _core.linear.compute_statistics(_input.to_core(X), None, None, runner())
        params = self._core_params()
        if before is None:
            return self._adopt(Pending(batch, (), params, X.dtype).solve(), X.dtype)

        # A solve that could fail cannot wait, since the batch would then have to be taken back.
        unchecked = [batch] if pending else [before, batch]
        can_wait = all(_core.decomposition.is_in_safe_range(part, params) for part in unchecked)
        dtype = np.promote_types(X.dtype, pending.dtype if pending else self.var_.dtype)
        recent = pending.recent if pending else ()
        pending = Pending(before, recent, params, dtype).with_batch(batch)
        if not can_wait:
            return self._adopt(pending.solve(), dtype)

        for name in SOLVED:
            self.__dict__.pop(name, None)
        self._pending = pending
        self.n_samples_ = self.n_samples_seen_ = self.n_samples_ + batch["n_samples"]
        if isinstance(count := params["n_components"], int):
            self.n_components_ = min(count, self.n_samples_)
        return self

    def _settle(self) -> None:
        if (pending := vars(self).get("_pending")) is not None:
            # Threads may get here together, and the user may have set an attribute meanwhile.
            for name, value in fitted_attributes(pending.solve(), pending.dtype).items():
                self.__dict__.setdefault(name, value)
            self.__dict__.pop("_pending", None)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in SOLVED:
                self._settle()
            return object.__getattribute__(self, name)

    def _core_params(self) -> PcaParams:
        is_count = isinstance(self.n_components, Integral)
        return {
            "n_components": int(self.n_components) if is_count else self.n_components,
            "full_svd": self.svd_solver == "full",
        }

    def _solve(self, statistics: SufficientStatistics, dtype: np.dtype[Any]) -> Self:
        """Becomes the model of the rows that `statistics` stands for, which are all the rows."""
        params = self._core_params()
        fitted = _core.decomposition.fit_pca_to_statistics(statistics, params, runner())
        fitted["statistics"] = statistics
        return self._adopt(fitted, dtype)

    def _adopt(self, fitted: PcaModel, dtype: np.dtype[Any]) -> Self:
        """Sets the fitted attributes from what the core returned."""
        self.__dict__.pop("_pending", None)
        self.__dict__.update(fitted_attributes(fitted, dtype))
        if not fitted["converged"]:
            warn(
                "PCA could not resolve the least of the variances asked for. Scale the columns, "
                "ask for fewer components, or use PCA(svd_solver='full')."
            )
        return self

    def _projection(self) -> PcaProjection:
        """The fitted model as the core takes it."""
        self._settle()
        self._check_fitted("components_")
        return {
            "mean": _input.contiguous(self.mean_, np.float64),
            "components": _projection.borrowed(self.components_),
            "explained_variance": _input.contiguous(self.explained_variance_, np.float64),
            "noise_variance": self.noise_variance_,
            "whiten": self.whiten,
        }

    def _gaussian(self) -> PcaProjection:
        """The projection with float64 components, as the density and an update need them."""
        projection = self._projection()
        projection["components"] = _input.contiguous(projection["components"], np.float64)
        return projection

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
        return _projection.transform(self, self._projection(), X)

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
        return _projection.inverse_transform(self._projection(), X)

    def get_covariance(self) -> Array:
        """Compute the covariance matrix of the probabilistic PCA model.

        The variance is `explained_variance_` along each component, and `noise_variance_` in every
        other direction. Unlike in scikit-learn, `whiten` does not change it.

        Returns
        -------
        covariance : ndarray of shape (n_features, n_features)
            The covariance matrix.
        """
        return _core.decomposition.covariance(self._gaussian(), runner())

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
        return _core.decomposition.precision(self._gaussian(), runner())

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
        projection = self._gaussian()
        X = _table.samples(self, X, reset=False)
        return _core.decomposition.score_samples(projection, _input.to_core(X), runner())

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
