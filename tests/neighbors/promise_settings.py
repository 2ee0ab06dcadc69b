"""How the promise suite runs the estimators of `mlrs.neighbors`."""

from tests.support.entry import Entry

ENTRIES = [
    *(
        Entry(name, slow=({}, (300_000, 40)), is_lazy=True, threaded_rows=4000)
        for name in ("NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor")
    ),
]
