"""How the promise suite runs the estimators of `mlrs.ensemble`."""

from tests.support.entry import WEIGHTS_ARE_NOT_COPIES, Entry

ENTRIES = [
    Entry(
        "IsolationForest",
        {"n_estimators": 10, "random_state": 0},
        slow=({"n_estimators": 2000, "max_samples": 1.0}, (100_000, 20)),
        expected_failures=WEIGHTS_ARE_NOT_COPIES,
    ),
    *(
        Entry(
            name,
            {"n_estimators": 5, "random_state": 0},
            slow=({"n_estimators": 1000}, (100_000, 20)),
            threaded_rows=5000,
            expected_failures=WEIGHTS_ARE_NOT_COPIES if name.startswith("Random") else {},
            other_defaults=("categorical_features",),
        )
        for name in (
            "RandomForestClassifier",
            "RandomForestRegressor",
            "RandomForestQuantileRegressor",
            "ExtraTreesClassifier",
            "ExtraTreesRegressor",
        )
    ),
    *(
        Entry(
            name,
            {"max_iter": 5, "min_samples_leaf": 5, "learning_rate": 0.3, "random_state": 0},
            slow=({"max_iter": 100_000, "early_stopping": False}, (100_000, 20)),
            takes_infinities=True,
            expected_failures=dict.fromkeys(
                WEIGHTS_ARE_NOT_COPIES,
                "As in scikit-learn, min_samples_leaf counts rows, whatever their weights.",
            ),
            other_defaults=("categorical_features",),
        )
        for name in ("HistGradientBoostingClassifier", "HistGradientBoostingRegressor")
    ),
    *(
        Entry(
            name,
            {"n_estimators": 5, "learning_rate": 0.3, "random_state": 0},
            slow=({"n_estimators": 100_000}, (100_000, 20)),
            threaded_rows=5000,
        )
        for name in ("GradientBoostingClassifier", "GradientBoostingRegressor")
    ),
]
