"""How the promise suite runs the estimators of `mlrs.svm`."""

from tests.support.entry import WEIGHTS_ARE_NOT_COPIES, Entry

ENTRIES = [
    Entry(
        "SVC", slow=({}, (80_000, 20)), threaded_rows=2000, expected_failures=WEIGHTS_ARE_NOT_COPIES
    ),
    Entry(
        "SVR", slow=({}, (80_000, 20)), threaded_rows=2000, expected_failures=WEIGHTS_ARE_NOT_COPIES
    ),
    *(
        Entry(
            name,
            slow=({}, (80_000, 20)),
            threaded_rows=2000,
            expected_failures=WEIGHTS_ARE_NOT_COPIES,
        )
        for name in ("NuSVR", "OneClassSVM")
    ),
    Entry(
        "NuSVC",
        slow=({}, (80_000, 20)),
        threaded_rows=2000,
        expected_failures=WEIGHTS_ARE_NOT_COPIES
        | {
            "check_class_weight_classifiers": "As in scikit-learn. Such weights make nu infeasible."
        },
    ),
    Entry(
        "LinearSVR",
        {"random_state": 0},
        slow=({"C": 1e4, "tol": 1e-12, "max_iter": 10**6}, (100_000, 100)),
    ),
    Entry(
        "LinearSVC",
        {"random_state": 0},
        slow=({"loss": "hinge", "C": 1e4, "tol": 1e-12, "max_iter": 10**6}, (50_000, 200)),
    ),
]
