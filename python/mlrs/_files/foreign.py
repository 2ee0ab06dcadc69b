"""Types, dtypes, and the few objects of other libraries that parameters and categories hold.

Each is rebuilt from a fixed table or by a fixed constructor, so a file cannot choose what runs.
pandas and `sklearn.compose` are imported only to read a file that holds one of their objects.
"""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from mlrs._files.archive import ARRAY_KINDS

_ABSTRACT_TYPES = (
    *(np.generic, np.number, np.integer, np.signedinteger, np.unsignedinteger),
    *(np.inexact, np.floating, np.complexfloating, np.flexible, np.character),
)

#: The types that a file may name, as in `dtype=np.float32`. NumPy 2 renamed `bool_` to `bool`.
_TYPES: dict[str, type] = {
    **{kind.__name__: kind for kind in (bool, int, float, complex, str, bytes, object)},
    **{
        f"numpy.{kind.__name__.removesuffix('_')}": kind
        for kind in (*np.sctypeDict.values(), *_ABSTRACT_TYPES)
    },
}
_TYPE_NAMES = {kind: name for name, kind in _TYPES.items()}

_DTYPE_KINDS = f"{ARRAY_KINDS}cO"


def take_apart(value: Any) -> tuple[str, Any] | None:
    """The kind of a value and its contents, or None if it is none of these objects."""
    if isinstance(value, type) and value in _TYPE_NAMES:
        return "type", _TYPE_NAMES[value]
    if isinstance(value, np.dtype) and value.kind in _DTYPE_KINDS:
        return "dtype", value.str
    if compose := sys.modules.get("sklearn.compose"):  # noqa: SIM102
        if type(value) is compose.make_column_selector:
            return "column_selector", [value.pattern, value.dtype_include, value.dtype_exclude]
    if pandas := sys.modules.get("pandas"):
        if value is pandas.NA or value is pandas.NaT:
            return "pandas", "NA" if value is pandas.NA else "NaT"
        if type(value) is pandas.Interval:
            return "pandas_interval", [value.left, value.right, value.closed]
    return None


def is_pandas_selection(value: Any) -> bool:
    """Whether it is an index of labels or a series of booleans, as used to select columns."""
    pandas = sys.modules.get("pandas")
    if pandas is None:
        return False
    is_mask = isinstance(value, pandas.Series) and value.dtype == bool
    return is_mask or isinstance(value, pandas.Index)


def rebuild(kind: str, contents: Any) -> Any:
    """The value that `take_apart` was given."""
    match kind, contents:
        case "type", str(name) if name in _TYPES:
            return _TYPES[name]
        case "dtype", str(code) if np.dtype(code).kind in _DTYPE_KINDS:
            return np.dtype(code)
        case "column_selector", [str() | None as pattern, include, exclude]:
            from sklearn.compose import make_column_selector

            return make_column_selector(pattern, dtype_include=include, dtype_exclude=exclude)
        case "pandas", "NA" | "NaT":
            import pandas

            return pandas.NA if contents == "NA" else pandas.NaT
        case "pandas_interval", [left, right, str(closed)]:
            import pandas

            return pandas.Interval(left, right, closed)
    raise ValueError(f"it has a value of the unknown or malformed kind {kind!r}.")
