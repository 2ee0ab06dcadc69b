"""How the promise suite runs the estimators of `mlrs.compose`."""

from mlrs.impute import SimpleImputer

from tests.support.entry import Entry

ENTRIES = [
    Entry("ColumnTransformer", {"transformers": [("fill", SimpleImputer(), slice(None))]}),
]
