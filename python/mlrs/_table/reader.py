"""X as an estimator's input.

A fit records the columns' names, and in `_schema` the kind of each that is not a number. Later
input is read by those. Plain arrays of floats go straight through, and the core checks their
values.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from mlrs import _core, _input
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._table import names, sources
from mlrs._table.columns import Contents, Typed
from mlrs._table.inference import Policy, infer
from mlrs._table.schema import NUMBERS, ColumnError, Schema
from mlrs._table.sources import Source, open_table

if TYPE_CHECKING:
    from mlrs._core import UnconvertedArray

_FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
_CSR = (sparse.csr_array, sparse.csr_matrix)

#: The core converts arrays of these types. With fewer values, NumPy has done it before the call.
_CORE_NUMBERS = (*_FLOATS, np.dtype(np.int64), np.dtype(np.int32), np.dtype(np.uint8))
_MIN_SIZE_FOR_CORE = 20_000


def schema_of(estimator: Any) -> Schema:
    schema: Schema = estimator.__dict__.get("_schema", NUMBERS)
    return schema


def set_schema(estimator: Any, schema: Schema) -> None:
    if schema == NUMBERS:
        estimator.__dict__.pop("_schema", None)
    else:
        estimator._schema = schema


def copy_columns(source: Any, target: Any) -> None:
    """Gives `target` the number, names and kinds of the columns that `source` has recorded."""
    for name in "n_features_in_", "feature_names_in_", "_schema":
        target.__dict__.pop(name, None)
        if name in source.__dict__:
            target.__dict__[name] = source.__dict__[name]


def samples(estimator: Any, X: Table, *, reset: bool, accept_sparse: bool = True) -> Table:
    """X for a model with no categories: floats, in C order or as CSR. A fit has `reset`."""
    if not reset:
        return read(estimator, X, accept_sparse=accept_sparse)
    if not _is_borrowable(X, accept_sparse):
        return learn(estimator, X, Policy(), accept_sparse=accept_sparse)
    estimator.n_features_in_ = X.shape[1]
    for name in "feature_names_in_", "_schema":
        estimator.__dict__.pop(name, None)
    return _c_floats(X) if isinstance(X, np.ndarray) else X


def _is_borrowable(X: Table, accept_sparse: bool) -> bool:
    """Whether X is a plain table of floats, which has nothing to read."""
    is_plain = type(X) is np.ndarray or (accept_sparse and type(X) in _CSR)
    return is_plain and X.ndim == 2 and X.dtype in _FLOATS and 0 not in X.shape


def table(X: Table, name: str = "X", *, accept_sparse: bool = True) -> Table:
    """As `samples`, for a table that is not an estimator's input."""
    source = open_table(X)
    if (numbers := source.numbers) is not None:
        return _as_floats(numbers, accept_sparse)
    labels = names.of(source)
    schema = infer(LocalSurvey(source), Policy(), labels, None)
    return _encode(source, schema, labels, name=name)


def learn(
    estimator: Any,
    X: Table,
    policy: Policy,
    *,
    known: Schema | None = None,
    accept_sparse: bool = True,
) -> Table:
    """Training data as floats. Records its schema, which extends any `known` from earlier."""
    source, labels = open_for(estimator, X, reset=known is None)
    is_plain = policy.goes_by_type and (known or NUMBERS).is_numeric
    is_plain = is_plain and not (
        policy.takes_booleans and policy.is_auto and source.may_hold_booleans()
    )
    if is_plain and (numbers := source.numbers) is not None:
        X = _as_floats(numbers, accept_sparse)
        schema = _with_empty_columns(X, known) if policy.choice is not None else known or NUMBERS
    else:
        schema = infer(LocalSurvey(source), policy, labels, known)
        X = _encode(source, schema, labels)
    set_schema(estimator, schema)
    return _checked(estimator, X, labels)


def read(
    estimator: Any,
    X: Table,
    *,
    schema: Schema | None = None,
    accept_sparse: bool = True,
    convert: bool = True,
) -> Table:
    """Other data as floats, by the `schema` given or else the estimator's.

    Without `convert`, an array that is `unconverted` is left so.
    """
    state = estimator.__dict__
    schema = schema or state.get("_schema", NUMBERS)
    if (
        _is_borrowable(X, accept_sparse)
        and X.shape[1] == state.get("n_features_in_")
        and "feature_names_in_" not in state
        and schema.is_numeric
    ):
        return _c_floats(X) if convert and isinstance(X, np.ndarray) else X
    source, labels = open_for(estimator, X, reset=False)
    # A bare array of floats may be the model's own, such as its centres. Its times are seconds.
    is_encoded = _is_borrowable(X, accept_sparse) and not schema.has_categories
    if (schema.is_numeric or is_encoded) and (numbers := source.numbers) is not None:
        if convert or unconverted(numbers) is None:
            numbers = _as_floats(numbers, accept_sparse)
        return _checked(estimator, numbers, labels)
    refuses_unseen = state.get("handle_unknown") == "error"
    return _checked(estimator, _encode(source, schema, labels, refuses_unseen), labels)


def open_for(estimator: Any, X: Table, *, reset: bool) -> tuple[Source, list[str] | None]:
    """X, and the names of its columns, which are recorded if `reset` and else checked."""
    expected = None if reset else names.fitted(estimator)
    source = open_table(X, expected)
    if reset:
        names.record(estimator, source)
        return source, names.fitted(estimator)
    names.check(estimator, source, expected)
    return source, expected


class LocalSurvey:
    """The `Survey` of a table in this process."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.n_rows = source.shape[0]

    def contents(self) -> list[Contents]:
        contents = []
        for index, column in enumerate(self.source.columns):
            try:
                contents.append(column.contents())
            except (TypeError, ValueError) as error:
                raise self.source.located(error, index) from None
        return contents

    def distinct(self, indices: list[int]) -> list[set[Any]]:
        return [self.source.columns[index].distinct() for index in indices]


def _as_floats(numbers: Table, accept_sparse: bool) -> Table:
    """A table of plain numbers as floats, in C order or as CSR."""
    if isinstance(numbers, np.ndarray) and numbers.dtype.kind != "c":
        return _c_floats(numbers)
    if accept_sparse and type(numbers) in _CSR and numbers.dtype in _FLOATS:
        return numbers
    formats = "csr" if accept_sparse else False
    return check_array(
        numbers, accept_sparse=formats, dtype=float_type(numbers), ensure_all_finite=False
    )


def float_type(X: Table) -> np.dtype[Any]:
    """The type of float that a table of numbers is read as."""
    return np.dtype(np.float32 if X.dtype.char == "f" else np.float64)


def unconverted(X: Table) -> UnconvertedArray | None:
    """X as the core takes it, if it is a large array that the core is to make floats in C order."""
    if not isinstance(X, np.ndarray) or X.size < _MIN_SIZE_FOR_CORE:
        return None
    flags = X.flags
    needs_copy = flags.fnc or (flags.c_contiguous and X.dtype not in _FLOATS)
    if needs_copy and flags.aligned and X.ndim == 2 and X.dtype in _CORE_NUMBERS:
        return {"stored": X.T if flags.fnc else X, "is_by_column": flags.fnc}
    return None


def _c_floats(X: Array) -> Array:
    """Floats in C order."""
    if X.dtype not in _CORE_NUMBERS:
        # This keeps the order, which the core changes faster than NumPy.
        X = np.asarray(X, float_type(X))
    if (table := unconverted(X)) is not None:
        return _core.converted(table, runner())
    return _input.contiguous(X, float_type(X))


def _with_empty_columns(X: Table, known: Schema | None) -> Schema:
    """The schema of plain numbers: which columns have had no value so far."""
    if sparse.issparse(X):
        return NUMBERS
    candidates = np.flatnonzero(np.isnan(X[0])).tolist() if known is None else known.kinds
    return Schema({index: "empty" for index in candidates if np.isnan(X[:, index]).all()})


def _encode(
    source: Source,
    schema: Schema,
    labels: list[str] | None,
    refuses_unseen: bool = False,
    name: str = "X",
) -> Array:
    is_short = source.shape[0] <= sources.MAX_ROWS_READ_BY_CELL and not schema.is_numeric
    if is_short and (rows := source.rows()) is not None:
        try:
            return np.array(
                [schema.encode_row(row, refuses_unseen=refuses_unseen) for row in rows], float
            )
        except (TypeError, ValueError):
            # The columns give the same error with its name, and all the values at fault.
            pass
    columns = source.columns
    dtypes = {c.values.dtype if isinstance(c, Typed) else np.dtype(object) for c in columns}
    are_numbers = schema.is_numeric and all(dtype.kind in "biuf" for dtype in dtypes)
    X = np.empty(source.shape, sources.float_type(dtypes) if are_numbers else np.float64, order="F")
    for index, column in enumerate(columns):
        try:
            X[:, index] = schema.encode(index, column, refuses_unseen=refuses_unseen)
        except ColumnError as error:
            label = index if labels is None else labels[index]
            raise ValueError(f"Column {label!r} of {name} {error}") from None
        except (TypeError, ValueError) as error:
            raise source.located(error, index) from None
    return _c_floats(X)


def _checked(estimator: Any, X: Table, labels: list[str] | None) -> Table:
    """X, unless it has a value that the core would refuse: here the error can name the column."""
    if labels is None or not isinstance(X, np.ndarray) or X.dtype.kind != "f":
        return X
    if _core.all_finite(X.T if X.flags.fnc else X, runner()):
        return X
    is_refused = (
        np.isinf(X) if estimator.__sklearn_tags__().input_tags.allow_nan else ~np.isfinite(X)
    )
    if getattr(estimator, "_allows_infinities", False):
        is_refused &= schema_of(estimator).is_categorical(X.shape[1])
    if not is_refused.any():
        return X
    row, column = divmod(int(is_refused.argmax()), X.shape[1])
    what = "NaN" if math.isnan(X[row, column]) else "infinity or a value too large for its dtype"
    raise ValueError(
        f"Input X contains {what}. The first is in row {row}, column {column} ({labels[column]!r})."
    )
