"""The one reader of X: from whatever users pass to the floats that the core borrows.

| module | its job |
| --- | --- |
| `sources`, `frames` | open an array, a frame, rows or dicts as a table |
| `columns` | hold one column as numbers, times, or codes into its distinct values |
| `levels`, `times` | say which values are the same, and put times on one scale |
| `inference` | learn a schema from training data |
| `schema` | read a column by its kind |
| `names` | record and check the columns' names |
| `reader` | do those in turn for an estimator |
| `verbatim`, `casts`, `distinct` | read cells as they are, for the preprocessing steps |
"""

from mlrs._table.inference import CHOICE, EVERY, UNKNOWN, Policy, infer
from mlrs._table.levels import Levels
from mlrs._table.reader import (
    LocalSurvey,
    copy_columns,
    float_type,
    learn,
    open_for,
    read,
    samples,
    schema_of,
    set_schema,
    table,
    unconverted,
)
from mlrs._table.schema import NUMBERS, Schema
from mlrs._table.sources import open_table

__all__ = [
    "CHOICE",
    "EVERY",
    "NUMBERS",
    "UNKNOWN",
    "Levels",
    "LocalSurvey",
    "Policy",
    "Schema",
    "copy_columns",
    "float_type",
    "infer",
    "learn",
    "open_for",
    "open_table",
    "read",
    "samples",
    "schema_of",
    "set_schema",
    "table",
    "unconverted",
]
