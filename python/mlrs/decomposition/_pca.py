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
    """Principal component analysis: the directions in which the data varies most.

    Parameters
    ----------
    n_components : int, float, "mle" or None, default=None
        How many to keep. A float between 0 and 1 keeps the fewest that have at least that share of
        the variance; "mle" keeps the most probable number (Minka, 2000); None keeps all.
    copy : bool, default=True
        Has no effect: X is never written.
    whiten : bool, default=False
        Scale each coordinate to unit variance.
    svd_solver : {"auto", "full", "covariance_eigh", "arpack", "randomized"}, default="auto"
        "full" is a true SVD. The others take the quickest route that is accurate for this data.
    tol, iterated_power, n_oversamples, power_iteration_normalizer, random_state
        Have no effect: no route is random or approximate.
    batch_size : int, default=None
        Has no effect: `fit` reads X a few rows at a time. It is for code written for
        `IncrementalPCA`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        Orthonormal rows, each with its greatest entry positive.
    explained_variance_ : ndarray of shape (n_components,)
        Zero where it is no more than rounding.
    explained_variance_ratio_ : ndarray of shape (n_components,)
    singular_values_ : ndarray of shape (n_components,)
    mean_, var_ : ndarray of shape (n_features,)
    noise_variance_ : float
        The mean variance of the components left out.
    n_components_, n_samples_, n_samples_seen_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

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
        """Find the components of X, dense or sparse."""
        X = _table.samples(self, X, reset=True)
        found = _core.pca_fit(_input.to_core(X), *self._settings(), runner())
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
        """Add rows to those seen so far. Any batches, down to one row, give what `fit` would.

        The model keeps about ``n_features**2`` numbers, and solves again after each batch. Until
        there are as many rows as components, it has one for each row.
        """
        before = so_far(self)
        X = _table.samples(self, X, reset=before is None)
        batch = _core.scatter_of(_input.to_core(X), None, None, runner())
        dtype = X.dtype if before is None else np.promote_types(X.dtype, self.var_.dtype)
        return self._solve(merged(before, batch), dtype, is_final=False)

    def _settings(self) -> tuple[Any, bool]:
        count = self.n_components
        return int(count) if isinstance(count, Integral) else count, self.svd_solver == "full"

    def _solve(self, scatter: Scatter, dtype: np.dtype[Any], *, is_final: bool) -> Self:
        """Becomes the model of the rows that `scatter` stands for."""
        found = _core.pca_solve(scatter, *self._settings(), is_final, runner())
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
        """The coordinates of each row along the components, in the dtype of X."""
        parts = self._parts()
        X = _table.samples(self, X, reset=False)
        return _core.pca_transform(parts, _input.to_core(X), False, runner())

    def inverse_transform(self, X: Table) -> Array:
        """The rows that have these coordinates, with nothing outside the components."""
        return _core.pca_transform(self._parts(), _input.to_core(_table.table(X)), True, runner())

    def get_covariance(self) -> Array:
        """The covariance under probabilistic PCA: the components' variances, and else noise."""
        return _core.pca_covariance(self._parts(), False, runner())

    def get_precision(self) -> Array:
        """The inverse of `get_covariance`."""
        return _core.pca_covariance(self._parts(), True, runner())

    def score_samples(self, X: Table) -> Array:
        """The log-likelihood of each row under probabilistic PCA."""
        parts = self._parts()
        X = _table.samples(self, X, reset=False)
        return _core.pca_log_densities(parts, _input.to_core(X), runner())

    def score(self, X: Table, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())
