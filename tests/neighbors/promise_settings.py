"""How the promise suite runs the estimators of `mlrs.neighbors`."""

from tests.support.entry import Entry

ENTRIES = [
    *(
        Entry(name, slow=({}, (300_000, 40)), is_lazy=True, threaded_rows=4000)
        for name in ("NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor")
    ),
    *(
        Entry(
            name,
            {"radius": 12.0, "weights": "distance"},
            slow=({"radius": 9.0}, (300_000, 40)),
            is_lazy=True,
            threaded_rows=2000,
        )
        for name in ("RadiusNeighborsClassifier", "RadiusNeighborsRegressor")
    ),
    Entry(
        "LocalOutlierFactor",
        {"novelty": True, "n_neighbors": 5},
        slow=({}, (300_000, 40)),
        threaded_rows=4000,
    ),
]
