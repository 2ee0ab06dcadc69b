"""How the promise suite runs the estimators of `mlrs.compose`."""

from mlrs.impute import SimpleImputer

from tests.support.entry import Entry

#: The column transformer does not claim to take NaN, so its part has another marker.
PARTS = [("fill", SimpleImputer(missing_values=-1), slice(0, None))]

ENTRIES = [
    Entry("ColumnTransformer", {"transformers": PARTS}, has_parts=True),
]
