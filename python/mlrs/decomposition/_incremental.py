"""Principal component analysis in batches."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs.decomposition._pca import PCA

if TYPE_CHECKING:
    from mlrs._core.decomposition import PcaParams

#: `fit` keeps statistics for `partial_fit` if they have at most this many values, or 128 MiB.
_MAX_KEPT_VALUES = 2**24


class IncrementalPCA(PCA):
    """Principal component analysis of data that arrives in batches.

    Unlike in scikit-learn, nothing is discarded between batches, so the result is that of `PCA` on
    all the samples, however they were divided. For that the model keeps about
    ``min(n_samples, n_features) * n_features`` numbers.

    Parameters
    ----------
    n_components : int or None, default=None
        The number of components to keep. None keeps one for each feature, or for each sample of the
        first batch if those are fewer.
    whiten : bool, default=False
        Whether `transform` scales each coordinate to unit variance. The coordinate of a component
        with no variance is then zero.
    copy : bool, default=True
        Has no effect, because X is never modified.
    batch_size : int or None, default=None
        What `fit` takes for the size of the first batch, if `n_components` is None. It has no other
        effect, because batches do not change the result. None is ``5 * n_features``.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_features)
        The principal axes as orthonormal rows, by decreasing variance. The entry of largest
        magnitude in each is positive.
    explained_variance_ : ndarray of shape (n_components,)
        The variance along each component, with ``n_samples - 1`` as the divisor.
    explained_variance_ratio_ : ndarray of shape (n_components,)
        Each of those variances as a fraction of the total variance.
    singular_values_ : ndarray of shape (n_components,)
        The singular value of the centred samples for each component.
    mean_ : ndarray of shape (n_features,)
        The mean of each feature.
    var_ : ndarray of shape (n_features,)
        The variance of each feature, with ``n_samples`` as the divisor.
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_ : int
        The number of components kept.
    n_samples_seen_ : int
        The number of training samples, over all batches.
    n_samples_ : int
        The same number, under the name that `PCA` gives it.
    batch_size_ : int
        The batch size, with None resolved. It is present only after `fit`.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    Examples
    --------
    >>> from mlrs.decomposition import IncrementalPCA
    >>> model = IncrementalPCA(1).partial_fit([[0, 0], [3, 4]]).partial_fit([[6, 8]])
    >>> model.components_, model.explained_variance_
    (array([[0.6, 0.8]]), array([25.]))
    """

    _rules: ClassVar = {
        "n_components": rules.integer(1) | rules.NONE,
        "whiten": rules.BOOL,
        "copy": rules.BOOL,
        "batch_size": rules.integer(1) | rules.NONE,
    }
    _saved: ClassVar[Declaration] = (Field("batch_size"),)

    def __init__(
        self,
        n_components: int | None = None,
        *,
        whiten: bool = False,
        copy: bool = True,
        batch_size: int | None = None,
    ) -> None:
        self._store(locals())

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Find the principal components of X, and forget any earlier batches.

        `partial_fit` goes on from here exactly, unless the statistics that it needs would take over
        128 MiB. They are then not formed, so that wide and sparse data stays cheap.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples. A memory-mapped array is read in place.
        y : object, default=None
            Has no effect. It is accepted so that the estimator fits in a pipeline.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        X = _table.samples(self, X, reset=True)
        n_samples, n_features = X.shape
        self.batch_size_ = self.batch_size or 5 * n_features
        self.n_components_ = min(self.batch_size_, n_samples, n_features)

        x = _input.to_core(X)
        if min(n_samples, n_features) * n_features <= _MAX_KEPT_VALUES:
            statistics = _core.linear.compute_statistics(x, None, None, runner())
            self._solve(statistics, X.dtype)
        else:
            self._adopt(_core.decomposition.fit_pca(x, self._core_params(), runner()), X.dtype)
        self._warn_of_zero_variance()
        return self

    @fitting
    def partial_fit(self, X: Table, y: Any = None, check_input: bool = True) -> Self:
        """Add a batch to the samples seen so far.

        Batches of any size give the result of one `fit` on them all, up to rounding. A solve
        costs about ``m**2 * n_features`` operations, where m is the lesser of `n_features` and the
        samples seen. After the first batch, it waits until an attribute or a method needs it.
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

        Warns
        -----
        UserWarning
            If an earlier `fit` was too large to keep statistics, or the model is from
            `from_sklearn`. The components then stand for the earlier samples, as they always do in
            scikit-learn, and the result is approximate.
        """
        if "_statistics" not in vars(self) or self._statistics is not None:
            return super().partial_fit(X)

        X = _table.samples(self, X, reset=False)
        fitted = _core.decomposition.update_pca(
            self._gaussian(),
            _input.contiguous(self.var_, np.float64),
            self.n_samples_seen_,
            _input.to_core(X),
            self._core_params(),
            runner(),
        )
        self._adopt(fitted, np.promote_types(X.dtype, self.var_.dtype))
        warn(
            "This IncrementalPCA has only the components of its earlier samples, so this update is "
            "approximate. For an exact result, call partial_fit from the first batch on.",
            UserWarning,
        )
        return self

    def _core_params(self) -> PcaParams:
        if self.n_components is None:
            # The first batch fixes the width of the output.
            return {"n_components": vars(self).get("n_components_"), "full_svd": False}
        if self.n_components > self.n_features_in_:
            raise ValueError(
                f"n_components={self.n_components} invalid for n_features={self.n_features_in_}. "
                "There is at most one component for each feature."
            )
        return {"n_components": int(self.n_components), "full_svd": False}
