"""How the promise suite runs the estimators of `mlrs.cluster`."""

from tests.support.entry import WEIGHTS_ARE_NOT_COPIES, Entry

ENTRIES = [
    Entry(
        "KMeans",
        {"n_clusters": 3, "random_state": 0},
        slow=({"n_clusters": 2000, "n_init": 100}, (100_000, 20)),
        threaded_rows=60_000,
        expected_failures=WEIGHTS_ARE_NOT_COPIES,
    ),
    Entry(
        "MiniBatchKMeans",
        {"n_clusters": 3, "random_state": 0},
        slow=({"max_no_improvement": None, "max_iter": 10**6}, (10_000, 20)),
        threaded_rows=60_000,
        expected_failures=WEIGHTS_ARE_NOT_COPIES,
    ),
    Entry("AgglomerativeClustering", slow=({}, (100_000, 40)), threaded_rows=4000),
    Entry("DBSCAN", {"eps": 0.05, "metric": "cosine"}, slow=({"eps": 0.3}, (300_000, 40))),
    Entry(
        "HDBSCAN",
        slow=({}, (200_000, 40)),
        takes_infinities=True,
        threaded_rows=4000,
        other_defaults=("copy",),
    ),
]
