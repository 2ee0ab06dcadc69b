"""How the promise suite runs the estimators of `mlrs.neural_network`."""

import numpy as np

from tests.support.entry import Entry

ENTRIES = [
    *(
        Entry(
            name,
            {
                "hidden_layer_sizes": (60,),
                "max_iter": 150,
                "learning_rate_init": 0.01,
                "tol": 0.05,
                "random_state": 0,
            },
            slow=({"max_iter": 10**6, "n_iter_no_change": np.inf}, (50_000, 20)),
            threaded_rows=1000,
        )
        for name in ("MLPClassifier", "MLPRegressor")
    ),
    Entry(
        "BernoulliRBM",
        {"n_components": 4, "n_iter": 2, "random_state": 0},
        expected_failures=dict.fromkeys(
            ["check_methods_subset_invariance", "check_methods_sample_order_invariance"],
            "As in scikit-learn, score_samples flips a random unit of each row.",
        ),
        slow=({"n_iter": 10**6}, (50_000, 20)),
    ),
    Entry(
        "DeepBeliefNetwork",
        {"hidden_layer_sizes": (5, 4), "n_iter": 2, "wake_sleep_iter": 2, "random_state": 0},
        slow=({"n_iter": 10**6}, (50_000, 20)),
    ),
]
