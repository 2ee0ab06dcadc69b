"""How the promise suite runs the estimators of `mlrs.tree`."""

from tests.support.entry import Entry

ENTRIES = [
    *(
        Entry(
            name,
            {"random_state": 0},
            slow=({"criterion": slow}, (400_000, 20)),
            other_defaults=("categorical_features",),
        )
        for name, slow in [
            ("DecisionTreeClassifier", "entropy"),
            ("DecisionTreeRegressor", "absolute_error"),
        ]
    ),
    Entry("ID3Classifier", encodes_numbers=True, threaded_rows=5000),
    Entry("C45Classifier", slow=({}, (400_000, 20)), threaded_rows=5000),
]
