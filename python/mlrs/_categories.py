"""From a raw table to numbers: each categorical column as codes, and each missing cell as NaN.

Categories are matched by value, never by a frame's own codes, so what a batch's columns happen to
list does not matter. One that training never saw is missing.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import repeat
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse
from sklearn.utils.validation import validate_data

from mlrs import _input
from mlrs import _rules as rules
from mlrs._input import Array, Table

#: For each column: its categories with their codes, in order, or None if it is numeric.
Codebook: TypeAlias = list[dict[Any, int] | None]

CHOICE = rules.one_of("auto", "from_dtype") | rules.ARRAY | rules.NONE
#: A choice that makes every column categorical.
EVERY = "every"

_NUMBER = Real | np.bool_


def learn(
    estimator: Any,
    X: Table,
    choice: Any,
    *,
    reset: bool = True,
    accept_sparse: bool = True,
    takes_booleans: bool = False,
) -> tuple[Table, Codebook | None]:
    """Training data as numbers, and its codebook if it has categories.

    Records its columns if `reset`. With `takes_booleans`, "auto" counts those as categories.
    """
    by_type = choice is None or (isinstance(choice, str) and choice != EVERY)
    takes_booleans = takes_booleans and by_type and choice == "auto"
    if by_type and not _is_raw(X) and not (takes_booleans and _may_hold_booleans(X)):
        return _input.samples(estimator, X, reset=reset, accept_sparse=accept_sparse), None
    columns = _columns(estimator, X, reset=reset)
    chosen = _chosen(columns, choice, getattr(estimator, "feature_names_in_", None))
    if takes_booleans:
        chosen = [was or _holds_booleans(c) for was, c in zip(chosen, columns, strict=True)]
    codebook = [_codes(column, j) if chosen[j] else None for j, column in enumerate(columns)]
    return _encode(columns, codebook), codebook if any(chosen) else None


def apply(
    estimator: Any, X: Table, codebook: Codebook | None, *, accept_sparse: bool = True
) -> Table:
    """Other data as numbers, by the codebook of the training data."""
    if codebook is None and not _is_raw(X):
        return _input.samples(estimator, X, reset=False, accept_sparse=accept_sparse)
    columns = _columns(estimator, X, reset=False)
    return _encode(columns, codebook or [None] * len(columns))


def ordered(categories: Collection[Any]) -> list[Any]:
    """Numbers first and in order, and then the rest, so that no container's own order matters."""
    numbers = sorted(cell for cell in categories if isinstance(cell, _NUMBER))
    return numbers + sorted((cell for cell in categories if not isinstance(cell, _NUMBER)), key=str)


def numbered(categories: Collection[Any]) -> dict[Any, int]:
    return {cell: code for code, cell in enumerate(ordered(categories))}


def are_floats(categories: Iterable[Any]) -> bool:
    """Whether each is a number that a float64 holds exactly."""
    return all(isinstance(cell, _NUMBER) and float(cell) == cell for cell in categories)


def refuse_infinity(table: Array, first_column: int = 0) -> None:
    if (is_infinite := np.isinf(table)).any():
        row, column = np.argwhere(is_infinite)[0]
        place = f"row {row}, column {first_column + column}"
        raise ValueError(f"Input X contains infinity. The first is in {place}.")


def is_plain(X: Table) -> bool:
    """Whether X holds only numbers, which float64 keeps apart."""
    if sparse.issparse(X):
        return True
    X = X if hasattr(X, "columns") else np.asarray(X)
    if _is_raw(X):
        return False
    parts = [X] if isinstance(X, np.ndarray) else _series(X)
    wide = (np.asarray(part) for part in parts if str(part.dtype).lower().endswith("int64"))
    return not any(
        part.size and max(int(part.max()), -int(part.min())) > 2**53
        for part in wide
        if part.dtype.kind in "iu"
    )


def _series(frame: Table) -> list[Any]:
    return (
        [column for _, column in frame.items()]
        if hasattr(frame, "items")
        else list(frame.get_columns())
    )


def _may_hold_booleans(X: Table) -> bool:
    if isinstance(X, list | tuple):
        return True
    dtypes = X.dtypes if hasattr(X, "columns") else [getattr(X, "dtype", None)]
    return any(str(dtype).lower().startswith("bool") for dtype in dtypes)


def _holds_booleans(column: Any) -> bool:
    if _kind(column.dtype) == "number":
        return _may_hold_booleans(column)
    kinds = {type(cell) for cell in _cells(column) if not _is_missing(cell)}
    return bool(kinds) and kinds <= {bool, np.bool_}


def _is_raw(X: Table) -> bool:
    """Whether X may hold anything but numbers."""
    if isinstance(X, np.ndarray):
        return X.dtype.kind in "OUST"
    if hasattr(X, "columns"):
        return any(_kind(dtype) != "number" for dtype in set(X.dtypes))
    return not sparse.issparse(X) and _is_raw(np.asarray(X))


def _kind(dtype: Any) -> str:
    """What a NumPy, pandas or Polars type says of its cells: "number", "category" or "other"."""
    name = str(dtype).lower()
    if name.startswith(("categor", "enum", "dictionary")):
        return "category"
    numeric = ("int", "uint", "float", "double", "bool", "decimal", "complex", "sparse")
    return "number" if name.startswith(numeric) and "interval" not in name else "other"


def _columns(estimator: Any, X: Table, *, reset: bool) -> list[Any]:
    """The columns of X, as arrays or series. Records or checks their number and names."""
    if sparse.issparse(X):
        raise TypeError("Sparse data cannot have categorical features. Use X.toarray().")
    if not hasattr(X, "columns"):
        # NumPy would turn the numbers in a list that also has strings into strings.
        X = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if len(X.shape) != 2:
        raise ValueError(f"Expected 2D array, got {X.ndim}D array instead. Reshape your data.")
    if 0 in X.shape:
        what = "feature(s)" if X.shape[0] else "sample(s)"
        raise ValueError(
            f"Found array with 0 {what} (shape={X.shape}) while a minimum of 1 is required."
        )
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    if isinstance(X, np.ndarray):
        if X.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        return list(X.T)
    return _series(X)


def _cells(column: Any) -> list[Any]:
    cells: list[Any] = column.tolist() if hasattr(column, "tolist") else column.to_list()
    return cells


def _is_missing(cell: Any) -> bool:
    """None, NaN, NaT, and pandas' NA, which is neither equal nor unequal to itself."""
    same = cell == cell
    return cell is None or not (isinstance(same, bool | np.bool_) and same)


def _distinct(column: Any) -> list[Any]:
    try:
        return [cell for cell in set(_cells(column)) if not _is_missing(cell)]
    except TypeError as error:
        raise TypeError(
            f"Each cell of the argument must be a string or a number: {error}"
        ) from None


def _chosen(columns: list[Any], choice: Any, names: Array | None) -> list[bool]:
    """Whether each column is categorical."""
    if choice is None:
        return [False] * len(columns)
    if isinstance(choice, str):
        if choice == "from_dtype":
            return [_kind(column.dtype) == "category" for column in columns]
        return [choice == EVERY or _holds_categories(column) for column in columns]
    listed = np.asarray(choice)
    if listed.dtype.kind == "b":
        if listed.shape != (len(columns),):
            raise ValueError(
                "categorical_features set as a boolean mask must have shape (n_features,), "
                f"got: {listed.shape}"
            )
        return [bool(wanted) for wanted in listed]
    by_name = listed.dtype.kind in "OUST"
    known = list(range(len(columns))) if not by_name else [] if names is None else list(names)
    wanted = listed.ravel().tolist()
    if unknown := [item for item in wanted if item not in known]:
        raise ValueError(f"categorical_features lists {unknown}, which are not columns of X.")
    return [item in wanted for item in known]


def _holds_categories(column: Any) -> bool:
    if _kind(column.dtype) != "other":
        return _kind(column.dtype) == "category"
    if str(column.dtype).lower().startswith("str"):
        return True
    cells = _distinct(column)
    for cell in cells:
        if not isinstance(cell, str | bytes | _NUMBER) and not hasattr(cell, "__float__"):
            raise TypeError(
                f"Each cell of the argument must be a string or a number, not {cell!r}. "
                "Turn dates into numbers, or list the column in categorical_features."
            )
    return any(isinstance(cell, str | bytes) for cell in cells)


def _codes(column: Any, place: int) -> dict[Any, int]:
    codes = numbered(_distinct(column))
    if np.inf in codes or -np.inf in codes:
        cells = (float(cell) if isinstance(cell, _NUMBER) else 0 for cell in _cells(column))
        refuse_infinity(_floats(cells)[:, None], place)
    return codes


def _encode(columns: list[Any], codebook: Codebook) -> Array:
    table = np.empty((len(columns[0]), len(columns)))
    for j, (column, codes) in enumerate(zip(columns, codebook, strict=True)):
        if codes is not None:
            table[:, j] = _floats(map(codes.get, _cells(column), repeat(np.nan)))
            continue
        try:
            table[:, j] = _numbers(column)
        except ValueError as error:
            name = getattr(column, "name", j)
            raise ValueError(f"Column {name!r} of X is taken as numeric, but: {error}") from None
    return table


def _numbers(column: Any) -> Array:
    values = np.asarray(column)
    if values.dtype.kind in "biuf":
        return values
    return _floats(np.nan if _is_missing(cell) else float(cell) for cell in _cells(column))


def _floats(cells: Iterable[float]) -> Array:
    return np.fromiter(cells, np.float64)
