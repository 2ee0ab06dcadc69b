"""Imputing each column by one statistic of its own."""

from __future__ import annotations

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Tags

from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Codec, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._table.casts import FLOAT64, OBJECT, DType, is_na
from mlrs._tools.columnwise import Coded, Columns, ColumnStep, Sparse, Stack
from mlrs.impute import _missing, _statistics
from mlrs.impute._missing import MissingIndicator
from mlrs.impute._statistics import Learnt, Strategy

_MARKER = rules.Rule(
    lambda v: v is None or isinstance(v, Real | str) or is_na(v),
    "a number, a str, None or pandas.NA",
)
_INDICATOR = Codec(
    lambda indicator: {"features": indicator.features_, "n_features": indicator.n_features_in_},
    lambda state: MissingIndicator(state["features"], state["n_features"]),
)

#: From this magnitude on, floats do not keep whole numbers apart.
_MAX_EXACT_INTEGER = 2**53


class SimpleImputer(ColumnStep):
    """Replace the missing values of each column by its mean, median or mode, or by a constant.

    Parameters
    ----------
    missing_values : int, float, str, None or pandas.NA, default=np.nan
        The value that marks a missing cell. NaN also stands for ``pandas.NA``, for a null in a
        polars or Arrow frame, and for None in a dict. With any other marker, NaN is refused.
    strategy : str or callable, default="mean"
        "mean" and "median" take numbers. "most_frequent" and "constant" take text too. Of several
        equally frequent values, the smallest is used. A callable is given the observed values of
        each column as a vector of floats, and returns a number.
    fill_value : str or number, default=None
        The constant. None is 0 for numbers, and "missing_value" for text and other objects.
    copy : bool, default=True
        It has no effect, since X is never written to.
    add_indicator : bool, default=False
        Whether to append, for each column that had a missing value in the fit, a column that is 1
        where the value was missing and 0 elsewhere.
    keep_empty_features : bool, default=False
        Whether to keep a column that had no observed value in the fit. It is filled with 0, or
        with the constant. Otherwise it is dropped, with a warning.

    Attributes
    ----------
    statistics_ : ndarray of shape (n_features,)
        What each column is filled with. It is NaN for a column that is dropped.
    indicator_ : object or None
        With `add_indicator`, its ``features_`` are the indices of the columns that get one.
    n_features_in_ : int
        The number of columns in the fit.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if X had names that are all strings.

    Examples
    --------
    >>> from mlrs.impute import SimpleImputer
    >>> imputer = SimpleImputer(strategy="median").fit([[1, 10], [2, None], [9, 30]])
    >>> imputer.transform([[None, None]])
    array([[ 2., 20.]])
    """

    _rules: ClassVar = {
        "missing_values": _MARKER,
        "strategy": rules.one_of("mean", "median", "most_frequent", "constant") | rules.CALLABLE,
        "fill_value": rules.Rule(lambda _: True, "anything"),
        "copy": rules.BOOL,
        "add_indicator": rules.BOOL,
        "keep_empty_features": rules.BOOL,
    }
    _saved = (
        Field("statistics", "n_features"),
        Field("indicator", codec=_INDICATOR),
        Field("input_dtype", source="_input_dtype", codec=Codec(lambda dtype: dtype.str, np.dtype)),
        # The columns in which the fit took None for a value, so that None in a dict is one too.
        Field("columns_with_none", source="_columns_with_none"),
    )

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        strategy: Strategy = "mean",
        fill_value: Any = None,
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = _missing.marks_nan(self.missing_values)
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None) -> Self:
        """Learn what to fill each column with.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a sparse matrix, a data frame, a dict or a list of dicts.
        y : object, default=None
            It is ignored.

        Returns
        -------
        self : SimpleImputer
            The fitted imputer.
        """
        columns = self._read(X, reset=True)
        self._input_dtype = dtype = self._working_dtype(columns)
        if dtype.kind not in "iufO":
            raise ValueError(
                f"SimpleImputer does not support data with dtype {dtype}. Convert X to numbers, "
                "or to the dtype object."
            )
        self._columns_with_none: list[int] = []
        statistics, n_missing = self._learn(columns)
        if self.strategy == "constant":
            statistics = np.empty(len(statistics), float if columns.is_sparse else object)
            statistics.fill(self._constant())
        elif self.strategy == "median":
            statistics = statistics.astype(dtype)
        is_empty = n_missing == columns.shape[0]
        if not self.keep_empty_features:
            statistics[is_empty] = np.nan
        elif self.strategy != "constant":
            statistics[is_empty] = 0
        self.statistics_ = statistics
        indicator = MissingIndicator(np.flatnonzero(n_missing), len(statistics))
        self.indicator_ = indicator if self.add_indicator else None
        return self

    def _reads_numbers(self) -> bool:
        return self.strategy not in ("most_frequent", "constant")

    def _working_dtype(self, columns: Columns) -> DType:
        """The dtype in which the strategy sees some columns."""
        if not self._reads_numbers():
            return columns.dtype
        return np.dtype(np.float32) if columns.dtype.char == "f" else FLOAT64

    def _learn(self, columns: Columns) -> Learnt:
        marker = self.missing_values
        if columns.is_sparse:
            return _statistics.of_sparse(_missing.in_sparse(columns.matrix, marker), self.strategy)
        if self.strategy == "constant" and self._has_no_gaps(columns):
            return Learnt(np.zeros(columns.shape[1]), np.zeros(columns.shape[1], np.int64))
        if self._input_dtype == OBJECT or _has_large_integers(columns, self._input_dtype):
            coded = columns.coded()
            missing = _missing.among_values(coded, marker)
            if None not in missing:
                self._columns_with_none = [j for j, some in enumerate(coded.values) if None in some]
            return _statistics.of_values(coded, missing)
        try:
            return _statistics.of_numbers(_missing.in_numbers(columns, marker), self.strategy)
        except ValueError as error:
            column, phrase, value = str(error).partition("could not convert")
            if not phrase:
                raise
            raise ValueError(
                f"Cannot use {self.strategy} strategy with non-numeric data:\n{phrase}{value}\n"
                + (column and f"{column.rstrip(': ')} holds that value.")
            ) from None

    def _has_no_gaps(self, columns: Columns) -> bool:
        """Whether the dtype of some columns rules out a missing value."""
        return columns.dtype.kind in "iu" and _missing.marks_nan(self.missing_values)

    def _constant(self) -> Any:
        dtype = self._input_dtype
        if self.fill_value is None:
            return "missing_value" if dtype == OBJECT else 0
        if not np.can_cast(type(self.fill_value), dtype, casting="same_kind"):
            raise ValueError(
                f"fill_value={self.fill_value!r} (of type {type(self.fill_value)!r}) cannot be "
                f"cast to the input data that is {dtype!r}."
            )
        return self.fill_value

    def _kept(self) -> Array | None:
        """The indices of the columns that are not dropped, or None if that is all of them."""
        statistics = self.statistics_
        if self.keep_empty_features:
            return None
        if statistics.dtype != OBJECT:
            is_dropped = np.isnan(statistics)
            return np.flatnonzero(~is_dropped) if np.count_nonzero(is_dropped) else None
        kept = [i for i, value in enumerate(statistics.tolist()) if not _missing.is_nan(value)]
        return np.array(kept, dtype=np.intp) if len(kept) < len(statistics) else None

    def _map(self, columns: Columns) -> Columns:
        kept = self._kept()
        if kept is not None:
            names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
            warn(
                f"Skipping features without any observed values: {np.delete(names, kept)}. Set "
                "keep_empty_features=True to keep them.",
                UserWarning,
            )
        if self._input_dtype == OBJECT and not columns.is_sparse:
            return self._fill_values(columns.coded(), kept, OBJECT)
        dtype = self._output_dtype(columns, kept)
        if columns.is_sparse:
            return self._fill_sparse(columns.matrix, kept, dtype)
        is_unchanged = dtype == columns.dtype and kept is None and self.indicator_ is None
        if is_unchanged and self._has_no_gaps(columns):
            return columns.unlabelled()
        if _has_large_integers(columns, dtype):
            return self._fill_values(columns.coded(), kept, dtype)
        return self._fill_numbers(columns, kept, dtype)

    def _output_dtype(self, columns: Columns, kept: Array | None) -> DType:
        """For numbers. Integers stay so only if that leaves the fill values as they are."""
        dtype = self._working_dtype(columns)
        if dtype.kind in "iu":
            fills = self.statistics_ if kept is None else self.statistics_[kept]
            limits = np.iinfo(dtype)
            is_whole = ((fills >= limits.min) & (fills <= limits.max) & (fills % 1 == 0)).all()
            return dtype if is_whole else FLOAT64
        return dtype if dtype.kind == "f" else FLOAT64

    def _fill_numbers(self, columns: Columns, kept: Array | None, dtype: DType) -> Columns:
        marked = _missing.in_numbers(columns, self.missing_values)
        filled = marked.then(("fill", self.statistics_.astype(np.float64)), dtype=dtype)
        if kept is not None:
            filled = filled.take(kept)
        if self.indicator_ is None:
            return filled
        flags = marked.take(self.indicator_.features_).then(("is_nan", None), dtype=dtype)
        return Stack([filled, flags])

    def _fill_values(self, coded: Coded, kept: Array | None, dtype: DType) -> Columns:
        markers = _missing.among_values(coded, self.missing_values)
        missing = [markers] * coded.shape[1]
        for index in self._columns_with_none:
            missing[index] = markers - {None}
        values = [
            old if gaps.isdisjoint(old) else [fill if v in gaps else v for v in old]
            for old, gaps, fill in zip(
                coded.values, missing, self.statistics_.tolist(), strict=True
            )
        ]
        codes = coded.codes
        if kept is not None:
            codes = [codes[index] for index in kept]
            values = [values[index] for index in kept]
        if self.indicator_ is not None:
            features = self.indicator_.features_
            codes = codes + [coded.codes[index] for index in features]
            values += [[value in missing[j] for value in coded.values[j]] for j in features]
        return Coded(codes, values, [dtype] * len(codes), coded.shape[0], coded.none_is_null)

    def _fill_sparse(self, matrix: Table, kept: Array | None, dtype: DType) -> Columns:
        result = _missing.in_sparse(matrix, self.missing_values)
        is_missing = np.isnan(result.data)
        column_of_missing = np.searchsorted(result.indptr, np.flatnonzero(is_missing), "right") - 1
        result.data[is_missing] = self.statistics_[column_of_missing]
        filled = result if kept is None else result[:, kept]
        if self.indicator_ is not None:
            mask = type(result)((is_missing, result.indices, result.indptr), result.shape)
            flags = mask[:, self.indicator_.features_]
            flags.eliminate_zeros()
            filled = sparse.hstack([filled, flags], format="csc")
        return Sparse(filled.astype(dtype, copy=False))

    def inverse_transform(self, X: Table) -> Array:
        """Put the marker of a missing value back wherever an indicator says that there was one.

        It needs `add_indicator`. A column that had no missing value in the fit has no indicator,
        and stays filled.

        Parameters
        ----------
        X : table of shape (n_samples, n_features_out)
            A result of `transform`.

        Returns
        -------
        X_original : ndarray of shape (n_samples, n_features)
            The table as it was. A column that was dropped is missing throughout.
        """
        self._check_fitted("statistics_")
        if self.indicator_ is None:
            raise ValueError(
                "'inverse_transform' works only when 'SimpleImputer' is instantiated with "
                "'add_indicator=True'. Got 'add_indicator=False' at the time of the fit."
            )
        X = X.toarray() if sparse.issparse(X) else np.asarray(X)
        kept = self._kept()
        kept = np.arange(self.n_features_in_) if kept is None else kept
        features = self.indicator_.features_
        if X.ndim != 2 or X.shape[1] != len(kept) + len(features):
            raise ValueError(
                f"X has the shape {X.shape}, but transform gives {len(kept) + len(features)} "
                "columns."
            )
        is_objects = X.dtype == OBJECT
        marker = np.nan if is_na(self.missing_values) and not is_objects else self.missing_values
        # NumPy is slow along short rows, so all of this goes down the columns.
        original = np.full((self.n_features_in_, len(X)), marker, object if is_objects else float)
        original[kept] = X.T[: len(kept)]
        flags, rows = np.divmod(np.flatnonzero(X.T[len(kept) :].astype(bool, order="C")), len(X))
        original[features[flags], rows] = marker
        return original.T

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The names of the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The names of the input columns. None is `feature_names_in_`, or else "x0", "x1" and
            so on.

        Returns
        -------
        feature_names_out : ndarray of str
            The names of the columns that are kept, and then those of any indicators.
        """
        names = self._input_names(input_features)
        kept = self._kept()
        filled = names if kept is None else names[kept]
        if self.indicator_ is None:
            return filled
        return np.concatenate([filled, self.indicator_.get_feature_names_out(names)])

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(isinstance(self._input_dtype, np.dtype), "input_dtype")
        columns = range(self.n_features_in_)
        is_valid = all(type(j) is int and j in columns for j in self._columns_with_none)
        require(is_valid, "columns_with_none")
        require(self.statistics_.dtype.kind in "fO", "statistics_")
        if self.indicator_ is not None:
            features = self.indicator_.features_
            is_vector = isinstance(features, np.ndarray) and features.ndim == 1
            require(is_vector and features.dtype.kind == "i", "indicator_")
            require(((features >= 0) & (features < self.n_features_in_)).all(), "indicator_")

    def _check_prediction(self) -> None:
        """Tries no row, which would repeat the warning about dropped columns."""


def _has_large_integers(columns: Columns, dtype: DType) -> bool:
    """Whether some columns are to stay integers, but cannot go by way of floats."""
    if dtype.kind not in "iu" or dtype.itemsize < 8:
        return False
    values = columns.numbers().array()
    return bool(max(values.max(), -values.min()) >= _MAX_EXACT_INTEGER)
