"""From the arrays, targets and weights that users pass, to what the core borrows.

The core checks values (finiteness, signs of weights), in passes that it makes anyway or in
parallel. This package checks types and shapes, and `_table` reads X.
"""

from mlrs._input.arrays import (
    Array,
    CoreTable,
    Table,
    aligned,
    contiguous,
    csr,
    from_core,
    narrowed,
    to_core,
)
from mlrs._input.labels import declare_classes, encode_labels, known_labels, targets
from mlrs._input.weights import (
    NO_WEIGHT,
    class_weights,
    sample_weights,
    with_class_weights,
    with_unweighted_outliers_zeroed,
)

__all__ = [
    "NO_WEIGHT",
    "Array",
    "CoreTable",
    "Table",
    "aligned",
    "class_weights",
    "contiguous",
    "csr",
    "declare_classes",
    "encode_labels",
    "from_core",
    "known_labels",
    "narrowed",
    "sample_weights",
    "targets",
    "to_core",
    "with_class_weights",
    "with_unweighted_outliers_zeroed",
]
