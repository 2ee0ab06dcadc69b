"""Standardisation to zero mean and unit variance."""

from __future__ import annotations

from copy import copy as shallow_copy
from copy import deepcopy
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.callbacks import CallbackSupportMixin, fit_task
from mlrs._estimator.partitioned import StatisticsFit
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._input.weights import NO_WEIGHT
from mlrs._runtime import runner
from mlrs._tools.columnwise import Columns, Sparse
from mlrs._tools.columnwise.columns import Operation
from mlrs.preprocessing._scaler import Scaler, naming_refusals


class _Batch(NamedTuple):
    """What a fit needs of some rows."""

    #: For each column: its total weight, its mean in two parts, its squared deviations, and a
    #: factor by which its values were multiplied first, which is 1 unless they are all tiny.
    moments: Array
    is_weighted: bool

    def absorb(self, earlier: _Batch) -> _Batch:
        """The statistics of these rows and of `earlier` ones, which overwrite these."""
        _core.preprocessing.merge_moments(self.moments, earlier.moments, runner())
        return _Batch(self.moments, self.is_weighted or earlier.is_weighted)


class _StandardFit(StatisticsFit["StandardScaler"]):
    """Each partition gives the moments of its columns."""

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> _Batch | None:
        return self.model._summarize(X, sample_weight, reset=False)

    def merge(self, first: _Batch, second: _Batch) -> _Batch:
        return deepcopy(second).absorb(first)

    def finish(self, statistics: _Batch) -> None:
        self.model._adopt(statistics)


class StandardScaler(CallbackSupportMixin, Scaler):
    """Scale each feature to a mean of zero and a standard deviation of one.

    NaN is a missing value, which a fit ignores and a transform keeps. The arithmetic is in float64
    and about the data's own values, so a large offset costs no digits, in float32 data either.

    Parameters
    ----------
    copy : bool, default=True
        If False, a writable array or CSR matrix of float32 or float64 is scaled in place. Any other
        input, and any input within a `ColumnTransformer`, is left as it is.
    with_mean : bool, default=True
        Whether to subtract the mean. It must be False for sparse input, which would become dense.
    with_std : bool, default=True
        Whether to divide by the standard deviation.

    Attributes
    ----------
    scale_ : ndarray of shape (n_features,) or None
        The standard deviation of each feature, or None without `with_std`. It is 1 for a feature
        that is constant, or whose values differ only by rounding in float64.
    mean_ : ndarray of shape (n_features,) or None
        The mean of each feature, or None if `with_mean` and `with_std` are both False. It is NaN
        for a feature that has had no value, as are `scale_` and `var_`.
    var_ : ndarray of shape (n_features,) or None
        The variance of each feature, with `n_samples_seen_` as the divisor, or None without
        `with_std`.
    n_samples_seen_ : int, float or ndarray of shape (n_features,)
        The number of values of each feature that were not missing, or their total weight. It is one
        number if it is the same for all features.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MinMaxScaler : Scale each feature to a given range.

    References
    ----------
    - Chan, Golub and LeVeque (1983). Algorithms for computing the sample variance: analysis and
      recommendations.

    Examples
    --------
    >>> from mlrs.preprocessing import StandardScaler
    >>> scaler = StandardScaler().fit([[1, 10], [3, 50]])
    >>> scaler.mean_, scaler.scale_
    (array([ 2., 30.]), array([ 1., 20.]))
    >>> scaler.transform([[4, 20]])
    array([[ 2. , -0.5]])
    """

    _rules: ClassVar = {"copy": rules.BOOL, "with_mean": rules.BOOL, "with_std": rules.BOOL}
    _saved: ClassVar[Declaration] = (
        Field("mean"),
        Field("variance", source="var_"),
        Field("scale"),
        Field("n_samples_seen"),
        Field("moments", "n_features 5", source="_moments", optional=True),
    )
    _partitioned_fit = _StandardFit

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self.with_mean
        return tags

    @fitting
    def fit(self, /, X: Table, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Learn the mean and the standard deviation of each feature.

        Parameters
        ----------
        X : table or sparse matrix of shape (n_samples, n_features)
            The training samples, in which NaN is a missing value.
        y : object, default=None
            It is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1.
        **params : dict
            Metadata for callbacks. It needs scikit-learn 1.10, and ``enable_metadata_routing``.

        Returns
        -------
        self : StandardScaler
            The fitted scaler.
        """
        with fit_task(self, X, y, sample_weight, params):
            return self._start(X, sample_weight)

    @fitting
    def partial_fit(
        self, /, X: Table, y: Any = None, sample_weight: Any = None, **params: Any
    ) -> Self:
        """Learn from one more batch. The result is that of `fit` on all the batches together.

        Parameters
        ----------
        X : table or sparse matrix of shape (n_samples, n_features)
            The batch, in which NaN is a missing value.
        y : object, default=None
            It is ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1.
        **params : dict
            Metadata for callbacks. It needs scikit-learn 1.10, and ``enable_metadata_routing``.

        Returns
        -------
        self : StandardScaler
            The updated scaler.
        """
        with fit_task(self, X, y, sample_weight, params, method="partial_fit"):
            if hasattr(self, "_moments"):
                return self._update(X, sample_weight)
            return self._start(X, sample_weight)

    def _start(self, X: Table, sample_weight: Any) -> Self:
        batch = self._summarize(X, sample_weight, reset=True)
        if batch is None:
            raise ValueError(NO_WEIGHT)
        return self._adopt(batch)

    def _update(self, X: Table, sample_weight: Any) -> Self:
        batch = self._summarize(X, sample_weight, reset=False)
        was_weighted = np.asarray(self.n_samples_seen_).dtype.kind == "f"
        earlier = _Batch(_input.contiguous(self._moments, np.float64), was_weighted)
        return self._adopt(earlier if batch is None else batch.absorb(earlier))

    def transform(self, X: Table, copy: bool | None = None) -> Table:
        """Subtract the mean of each feature, and divide by its standard deviation.

        Parameters
        ----------
        X : table or sparse matrix of shape (n_samples, n_features)
            An array, a data frame, a dict or a list of dicts, with the columns of the fit.
        copy : bool or None, default=None
            Replaces the scaler's own `copy`, unless it is None.

        Returns
        -------
        X_new : ndarray or sparse matrix of shape (n_samples, n_features)
            The scaled samples, which are float32 if X is, and else float64.
        """
        return self._transform(X, self.copy if copy is None else copy)

    def inverse_transform(self, X: Table, copy: bool | None = None) -> Table:
        """Bring scaled samples back to their original units.

        Parameters
        ----------
        X : table or sparse matrix of shape (n_samples, n_features)
            The scaled samples.
        copy : bool or None, default=None
            Replaces the scaler's own `copy`, unless it is None.

        Returns
        -------
        X_original : ndarray or sparse matrix of shape (n_samples, n_features)
            The samples in their original units.
        """
        return self._inverse_transform(X, self.copy if copy is None else copy)

    def _summarize(self, X: Table, sample_weight: Any, *, reset: bool) -> _Batch | None:
        """The statistics of some rows, or None if they have no weight."""
        columns = self._read(X, reset=reset)
        weights = _input.sample_weights(sample_weight, columns.shape[0])
        if columns.is_sparse:
            rows = _input.to_core(self._csr(columns.matrix, "center"))
            moments = _core.preprocessing.sparse_moments(rows, weights, runner())
        else:
            with naming_refusals(columns.numbers()) as block:
                moments = _core.preprocessing.dense_moments(block, weights, runner())
        return _Batch(moments, weights is not None) if weights is None or weights.any() else None

    def _adopt(self, batch: _Batch) -> Self:
        found = _core.preprocessing.standardization(
            batch.moments, bool(self.with_mean), bool(self.with_std), runner()
        )
        seen = batch.moments[:, 0].astype(np.float64 if batch.is_weighted else np.int64)
        self.n_samples_seen_ = seen[0] if (seen == seen[0]).all() else seen
        self.mean_ = found["mean"] if self.with_mean or self.with_std else None
        self.var_ = found["variance"] if self.with_std else None
        self.scale_ = found["scale"] if self.with_std else None
        self._moments = batch.moments
        self.__dict__.pop("_rounding", None)
        return self

    def _operations(self) -> list[Operation]:
        operations: list[Operation] = []
        if self.with_mean:
            operations.append(("subtract", self._operand("mean_")))
        if self.with_std:
            operations.append(("divide", self._operand("scale_")))
        return operations

    def _inverse_operations(self) -> list[Operation]:
        inverses = {"subtract": "add", "divide": "multiply"}
        return [(inverses[name], operand) for name, operand in reversed(self._operations())]

    def _map_sparse(self, matrix: Table, *, is_inverse: bool, copy: bool) -> Columns:
        matrix = self._csr(matrix, "uncenter" if is_inverse else "center")
        rows: Any = _input.to_core(matrix, ordered=False)
        scales = self._operand("scale_") if self.with_std else np.ones(matrix.shape[1])
        if len(scales) != matrix.shape[1]:
            self._refuse_width(matrix.shape[1], len(scales))
        try:
            scaled = _core.preprocessing.scale_sparse(
                rows["data"], rows["indices"], scales, runner(), is_inverse=is_inverse
            )
        except ValueError:
            # This names the cell.
            _core.check_rows(_input.to_core(matrix), None)
            raise
        if not copy and matrix.data.flags.writeable:
            matrix.data[: len(scaled)] = scaled
            return Sparse(matrix)
        # SciPy's constructor would check the indices again, which takes longer than the scaling.
        result = shallow_copy(matrix)
        result.data = scaled
        result.indices = matrix.indices[: len(scaled)].copy()
        result.indptr = matrix.indptr.copy()
        return Sparse(result)

    def _csr(self, matrix: Table, verb: str) -> Table:
        if self.with_mean:
            raise ValueError(
                f"Cannot {verb} sparse matrices: pass `with_mean=False` instead, or dense data."
            )
        return _table.table(matrix)
