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
            {"radius": 5.0},
            slow=({"radius": 9.0}, (300_000, 40)),
            is_lazy=True,
            threaded_rows=2000,
        )
        for name in ("RadiusNeighborsClassifier", "RadiusNeighborsRegressor")
    ),
    Entry("LocalOutlierFactor", {"novelty": True}, slow=({}, (300_000, 40)), threaded_rows=4000),
]
