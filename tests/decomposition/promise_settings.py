"""How the promise suite runs the estimators of `mlrs.decomposition`."""

from tests.support.entry import Entry

ENTRIES = [
    Entry(
        "PCA",
        {"n_components": 1},
        slow=({"svd_solver": "full"}, (100_000, 1000)),
        threaded_rows=60_000,
    ),
    Entry("IncrementalPCA", {"n_components": 1}, threaded_rows=60_000),
    Entry("TruncatedSVD", {"n_components": 1}, threaded_rows=60_000),
]
