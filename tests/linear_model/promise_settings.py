"""How the promise suite runs the estimators of `mlrs.linear_model`."""

from tests.support.entry import Entry

ENTRIES = [
    Entry("Lasso", {"alpha": 0.01}),
    Entry("ElasticNet", {"alpha": 0.01}),
    Entry("LassoCV", {"alphas": 10, "cv": 3}, slow=({"alphas": 10**6}, (400, 3000))),
    Entry("ElasticNetCV", {"alphas": 10, "cv": 3}),
    Entry(
        "LinearRegression",
        slow=({"solver": "gd", "tol": 0, "max_iter": 10**8, "learning_rate": 1e-9}, (50_000, 20)),
        other_defaults=("tol",),
    ),
    Entry("Ridge"),
    Entry("RidgeCV"),
    Entry("RidgeClassifier"),
    Entry(
        "LogisticRegressionCV",
        {"Cs": [0.1, 1.0], "cv": 2, "tol": 1e-6},
        slow=({"Cs": 5000}, (50_000, 20)),
        other_defaults=(
            "alphas",
            "l1_ratios",
            "penalty",
            "scoring",
            "solver",
            "use_legacy_attributes",
        ),
    ),
    Entry(
        "LogisticRegression",
        slow=({"solver": "gd", "tol": 0, "max_iter": 10**8, "learning_rate": 1e-9}, (50_000, 20)),
        other_defaults=("penalty", "solver", "C", "alpha", "dual", "intercept_scaling"),
    ),
]
