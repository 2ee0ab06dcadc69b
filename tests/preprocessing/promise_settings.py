"""How the promise suite runs the estimators of `mlrs.preprocessing`."""

from tests.support.entry import Entry

ENTRIES = [
    Entry("MinMaxScaler", threaded_rows=200_000),
    Entry("StandardScaler", threaded_rows=200_000),
    Entry(
        "OneHotEncoder",
        {"sparse_output": False, "handle_unknown": "ignore"},
        encodes_numbers=True,
    ),
    Entry(
        "OrdinalEncoder",
        {"handle_unknown": "use_encoded_value", "unknown_value": -1},
        encodes_numbers=True,
    ),
]
