"""Scaling of each feature to a given range."""

from __future__ import annotations

import math
from copy import deepcopy
from numbers import Real
from typing import Any, ClassVar, NamedTuple, NoReturn, Self

import numpy as np
from sklearn.utils import Tags

from mlrs import _core
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.partitioned import StatisticsFit
from mlrs._estimator.state import Declaration, Derived, Field
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.columnwise import Columns
from mlrs._tools.columnwise.columns import Operation
from mlrs.preprocessing._scaler import Scaler, naming_refusals

_RANGE = rules.Rule(
    lambda ends: (
        isinstance(ends, tuple)
        and len(ends) == 2
        and all(isinstance(end, Real) and math.isfinite(end) for end in ends)
    ),
    "a tuple of two finite numbers",
)


class _Batch(NamedTuple):
    """What a fit needs of some rows. The ends of a column that has no value are NaN."""

    min: Array
    max: Array
    n_rows: int

    def absorb(self, earlier: _Batch) -> _Batch:
        """The statistics of these rows and of `earlier` ones, which overwrite these."""
        np.fmin(self.min, earlier.min, out=self.min)
        np.fmax(self.max, earlier.max, out=self.max)
        return self._replace(n_rows=self.n_rows + earlier.n_rows)


class _MinMaxFit(StatisticsFit["MinMaxScaler"]):
    """Each partition gives the ends of its columns."""

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> _Batch:
        if sample_weight is not None:
            raise ValueError("MinMaxScaler does not take sample_weight. Fit it without weights.")
        return self.model._summarize(X, reset=False)

    def merge(self, first: _Batch, second: _Batch) -> _Batch:
        return deepcopy(second).absorb(first)

    def finish(self, statistics: _Batch) -> None:
        self.model._adopt(statistics)


class MinMaxScaler(Scaler):
    """Scale each feature so that its training values span a given range.

    NaN is a missing value, which a fit ignores and a transform keeps. The minimum is subtracted
    first and in float64, so a large offset costs no digits, in float32 data either. Sparse input is
    refused, since its zeros would not stay zero.

    Parameters
    ----------
    feature_range : tuple of (float, float), default=(0, 1)
        What the smallest and the largest training value of each feature become. A constant feature
        becomes the first.
    copy : bool, default=True
        If False, a writable array of float32 or float64 is scaled in place. Any other input, and
        any input within a `ColumnTransformer`, is left as it is.
    clip : bool, default=False
        Whether `transform` moves a result outside `feature_range` to the nearer end.

    Attributes
    ----------
    min_ : ndarray of shape (n_features,)
        What a value of zero becomes in each feature, so that the map is ``X * scale_ + min_``.
    scale_ : ndarray of shape (n_features,)
        The width of `feature_range` over `data_range_`, which counts as 1 for a constant feature.
    data_min_ : ndarray of shape (n_features,)
        The smallest value of each feature. It is NaN for a feature that has had no value.
    data_max_ : ndarray of shape (n_features,)
        The largest value of each feature.
    data_range_ : ndarray of shape (n_features,)
        The largest value of each feature less its smallest.
    n_samples_seen_ : int
        The number of training samples, over all batches.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    StandardScaler : Scale each feature to zero mean and unit variance.

    Examples
    --------
    >>> from mlrs.preprocessing import MinMaxScaler
    >>> scaler = MinMaxScaler(clip=True).fit([[1, 10], [3, 50]])
    >>> scaler.transform([[4, 20]])
    array([[1.  , 0.25]])
    """

    _rules: ClassVar = {"feature_range": _RANGE, "copy": rules.BOOL, "clip": rules.BOOL}
    _saved: ClassVar[Declaration] = (
        Field("min", "n_features"),
        Field("scale", "n_features"),
        Field("data_min", "n_features"),
        Field("data_max", "n_features"),
        Field("n_samples_seen"),
        Derived("data_range_", lambda model: model.data_max_ - model.data_min_, "n_features"),
    )
    _partitioned_fit = _MinMaxFit

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn the smallest and the largest value of each feature.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training samples, in which NaN is a missing value.
        y : object, default=None
            It is ignored.

        Returns
        -------
        self : MinMaxScaler
            The fitted scaler.
        """
        return self._adopt(self._summarize(X, reset=True))

    @fitting
    def partial_fit(self, X: Table, y: Any = None) -> Self:
        """Learn from one more batch. The result is that of `fit` on all the batches together.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The batch, in which NaN is a missing value.
        y : object, default=None
            It is ignored.

        Returns
        -------
        self : MinMaxScaler
            The updated scaler.
        """
        is_first = not hasattr(self, "n_samples_seen_")
        batch = self._summarize(X, reset=is_first)
        if not is_first:
            batch = batch.absorb(_Batch(self.data_min_, self.data_max_, self.n_samples_seen_))
        return self._adopt(batch)

    def transform(self, X: Table) -> Table:
        """Scale each feature as its training values were scaled to `feature_range`.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a data frame, a dict or a list of dicts, with the columns of the fit.

        Returns
        -------
        X_new : ndarray of shape (n_samples, n_features)
            The scaled samples, which are float32 if X is, and else float64.
        """
        return self._transform(X, self.copy)

    def inverse_transform(self, X: Table) -> Table:
        """Bring scaled samples back to their original units. Clipping cannot be undone.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The scaled samples.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            The samples in their original units.
        """
        return self._inverse_transform(X, self.copy)

    def _summarize(self, X: Table, *, reset: bool) -> _Batch:
        low, high = self.feature_range
        if low >= high:
            raise ValueError(
                "Minimum of desired feature range must be smaller than maximum. "
                f"Got {self.feature_range}."
            )
        columns = self._read(X, reset=reset)
        if columns.is_sparse:
            _refuse_sparse()
        with naming_refusals(columns.numbers()) as block:
            extrema = _core.preprocessing.column_extrema(block, runner())
        return _Batch(extrema["min"], extrema["max"], columns.shape[0])

    def _adopt(self, batch: _Batch) -> Self:
        low, high = map(float, self.feature_range)
        scale = _core.preprocessing.range_factors(batch.min, batch.max, high - low)
        self.scale_ = scale
        intercepts = batch.min * scale
        self.min_ = np.subtract(low, intercepts, out=intercepts)
        self.data_min_ = batch.min
        self.data_max_ = batch.max
        self.data_range_ = batch.max - batch.min
        self.n_samples_seen_ = batch.n_rows
        self.__dict__.pop("_rounding", None)
        return self

    def _coefficients(self) -> tuple[Array, Array, Array]:
        """The map ``X * scale_ + min_`` as ``(X - origin) * scale + offset``, to lose no digits.

        The offset is exactly the low end of the range, unless `min_`, `scale_` or the range has
        been changed by hand since the fit.
        """
        scale = self._operand("scale_")
        origin = self._operand("data_min_") if hasattr(self, "data_min_") else np.zeros_like(scale)
        low = float(self.feature_range[0])
        intercepts = self._operand("min_")
        if _core.preprocessing.maps_min_to_low(origin, scale, intercepts, low):
            return origin, scale, np.array([low])
        return origin, scale, low + (intercepts - (low - origin * scale))

    def _operations(self) -> list[Operation]:
        origin, scale, offset = self._coefficients()
        return [("subtract", origin), ("multiply", scale), ("add", offset), *self._clipping()]

    def _original_operations(self) -> list[Operation]:
        scale = self._operand("scale_")
        return [("multiply", scale), ("add", self._operand("min_")), *self._clipping()]

    def _clipping(self) -> list[Operation]:
        if not self.clip:
            return []
        low, high = (np.array([float(end)]) for end in self.feature_range)
        return [("at_least", low), ("at_most", high)]

    def _inverse_operations(self) -> list[Operation]:
        origin, scale, offset = self._coefficients()
        return [("subtract", offset), ("divide", scale), ("add", origin)]

    def _map_sparse(self, matrix: Table, *, is_inverse: bool, copy: bool) -> Columns:
        _refuse_sparse()


def _refuse_sparse() -> NoReturn:
    raise TypeError(
        "MinMaxScaler does not support sparse input. Use StandardScaler(with_mean=False), or "
        "X.toarray()."
    )
