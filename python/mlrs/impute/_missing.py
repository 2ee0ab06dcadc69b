"""Which values are missing, in each form of a table, and the record of where a fit found them."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from mlrs._input import Array, Table
from mlrs._table.casts import is_na
from mlrs._tools.columnwise import Coded, Columns, Numbers


def is_nan(value: Any) -> bool:
    return isinstance(value, float | np.floating) and bool(value != value)


def marks_nan(marker: Any) -> bool:
    """Whether `missing_values=marker` makes NaN a missing value. If not, NaN is refused."""
    return is_nan(marker) or is_na(marker)


def in_numbers(columns: Columns, marker: Any) -> Numbers:
    """Some columns as numbers, with NaN for each missing value."""
    numbers = columns.numbers()
    if marks_nan(marker):
        return numbers
    _require_numeric(marker, numbers.dtype)
    rounded = float(numbers.dtype.type(marker))
    return numbers.without_nan().then(("mark", np.array([rounded])))


def in_sparse(matrix: Table, marker: Any) -> Table:
    """A copy of a sparse matrix as CSC floats, with NaN for each missing value."""
    if not marks_nan(marker):
        _require_numeric(marker, matrix.dtype)
        if marker == 0:
            raise ValueError(
                "Imputation not possible when missing_values == 0 and input is sparse. "
                "Provide a dense array, such as X.toarray()."
            )
    copy = matrix.tocsc(copy=True).astype(np.float32 if matrix.dtype == "f" else float, copy=False)
    copy.sum_duplicates()
    if np.isinf(copy.data).any():
        raise ValueError("Input X contains infinity or a value too large for its dtype.")
    if not marks_nan(marker):
        if np.isnan(copy.data).any():
            raise ValueError(f"Input X contains NaN, but missing_values is {marker!r}.")
        copy.data[copy.data == copy.dtype.type(marker)] = np.nan
    return copy


def among_values(coded: Coded, marker: Any) -> set[Any]:
    """The objects that are missing, if they are among the distinct values of some columns."""
    if not marks_nan(marker):
        for index, values in enumerate(coded.values):
            if any(value is np.nan for value in values):
                raise ValueError(
                    f"Input X contains NaN in column {index}, but missing_values is {marker!r}."
                )
        return {marker}
    missing: set[Any] = {np.nan}
    if coded.none_is_null or is_na(marker):
        missing.add(None)
    if pandas := sys.modules.get("pandas"):
        missing.update((pandas.NA, pandas.NaT))
    return missing


def _require_numeric(marker: Any, dtype: np.dtype[Any]) -> None:
    if not isinstance(marker, Real):
        raise ValueError(
            "'X' and 'missing_values' types are expected to be both numerical. X is "
            f"{dtype}, and missing_values is {marker!r}."
        )


@dataclass(eq=False)
class MissingIndicator:
    """The columns that had a missing value in a fit, out of `n_features_in_`."""

    features_: Array
    n_features_in_: int

    def transform(self, X: Table) -> Table:
        """Those columns of a mask that says which values are missing."""
        if getattr(X, "dtype", None) != np.dtype(bool):
            raise ValueError("The indicator of an imputer takes a mask of booleans.")
        return X[:, self.features_]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """A name for the indicator of each of those columns."""
        if input_features is None:
            input_features = [f"x{index}" for index in range(self.n_features_in_)]
        names = np.asarray(input_features, dtype=object)[self.features_]
        return np.array([f"missingindicator_{name}" for name in names], dtype=object)
