"""Steps that act on each column by itself, and the lazy tables that pass between them.

Imputing, scaling and encoding need not make a table for the next step to read. Each takes some
`Columns` and returns others, which only describe the result. When one is at last asked for its
`output`, the core computes every part straight into its place. A step's own `transform` is a chain
of one step, and a `ColumnTransformer` is a `Stack` of chains.

| kind of `Columns` | what it describes |
| --- | --- |
| `Selection` | some columns of the input, not read yet |
| `Numbers` | an array of floats, and the operations that each value is to go through |
| `Coded` | codes into each column's distinct values, so that a step maps only those |
| `Lookup` | codes, and a number for each distinct value |
| `Indicators` | codes, and for each distinct value the column that holds a 1 |
| `Sparse` | a SciPy matrix |
| `Stack` | other columns side by side |

A step subclasses `ColumnStep`. Its `fit` begins with `self._read(X, reset=True)`, so that X may be
`Columns` too, and its `_map` turns columns into columns. Both ask for the form that suits them, by
`numbers()` or `coded()`, unless `matrix` shows that the input is sparse. Any kind can give either
form, at worst by computing itself. Each form covers all its columns at once, so a wide table of
numbers costs no Python for each column, and one row costs no NumPy for each.

Nothing is ever modified: columns may share arrays with the input, and with a fitted step.
"""

from mlrs._tools.columnwise.columns import (
    Coded,
    Columns,
    Indicators,
    Lookup,
    Numbers,
    Selection,
    Sparse,
    Stack,
)
from mlrs._tools.columnwise.step import ColumnStep, input_names, lazy_transform

__all__ = [
    "Coded",
    "ColumnStep",
    "Columns",
    "Indicators",
    "Lookup",
    "Numbers",
    "Selection",
    "Sparse",
    "Stack",
    "input_names",
    "lazy_transform",
]
