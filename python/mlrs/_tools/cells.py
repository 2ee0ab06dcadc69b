"""The rows that a user asks to have explained, and their cells as the user knows them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlrs import _table
from mlrs._input import Array, Table


def is_bare_row(X: Table) -> bool:
    """Whether X is one row with no table around it, such as `X[0]` or `X.iloc[0]`."""
    if isinstance(X, list | tuple):
        return len(X) > 0 and not isinstance(X[0], Mapping) and np.ndim(X[0]) == 0
    return len(getattr(X, "shape", ())) == 1


def as_table(X: Table) -> Table:
    """X, with a bare row made into a table of one."""
    if not is_bare_row(X):
        return X
    return X.reshape(1, -1) if hasattr(X, "reshape") else [X]


def cells(X: Table, names: Any) -> Array:
    """A dense table's numbers, or else its cells as objects, with None where one is missing."""
    source = _table.open_table(X, None if names is None else list(names))
    if source.numbers is not None:
        return np.asarray(source.numbers)
    table = np.empty(source.shape, dtype=object)
    for index, column in enumerate(source.columns):
        distinct = column.dictionary()
        table[:, index] = np.fromiter([*distinct.values, None], object)[distinct.codes]
    return table
