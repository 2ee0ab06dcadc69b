"""How the promise suite runs the estimators of `mlrs.manifold`."""

from tests.support.entry import Entry

ENTRIES = [
    # A principal start is rounded differently by each instruction set, which descent magnifies.
    Entry(
        "TSNE",
        {"perplexity": 2, "max_iter": 250, "init": "random", "random_state": 0},
        slow=({"max_iter": 100_000, "n_iter_without_progress": 100_000}, (5000, 5)),
        threaded_rows=600,
    ),
]
