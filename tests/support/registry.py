"""Every estimator. Listing one here holds it to all the promises of test_promises.py."""

from dataclasses import dataclass, field

import mlrs
import numpy as np
from sklearn.base import is_regressor
from sklearn.utils import get_tags

WEIGHTS_ARE_NOT_COPIES = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "As in scikit-learn, a weight is not exactly a repeated row: "
    "random draws, gamma='scale' and stopping points differ.",
)


@dataclass
class Entry:
    name: str
    #: Settings under which a fit is repeatable, and converges on `problem`.
    params: dict = field(default_factory=dict)
    #: Settings and a shape of noise on which a fit takes many seconds.
    slow: tuple[dict, tuple[int, int]] | None = None
    #: Whether that time goes on queries, and not on the fit.
    is_lazy: bool = False
    #: Whether numbers are categories too, so that X is encoded and not borrowed.
    encodes_numbers: bool = False
    #: Rows of `problem` enough to use the thread pool.
    threaded_rows: int = 20_000
    expected_failures: dict = field(default_factory=dict)
    #: Parameters whose default is not scikit-learn's. docs/migrating.md says why.
    other_defaults: tuple = ()

    def make(self, **params):
        return getattr(mlrs, self.name)(**self.params | params)

    def __str__(self):
        return self.name


ESTIMATORS = [
    Entry(
        "SVC", slow=({}, (80_000, 20)), threaded_rows=2000, expected_failures=WEIGHTS_ARE_NOT_COPIES
    ),
    Entry(
        "SVR", slow=({}, (80_000, 20)), threaded_rows=2000, expected_failures=WEIGHTS_ARE_NOT_COPIES
    ),
    Entry(
        "LinearSVC",
        {"random_state": 0},
        slow=({"loss": "hinge", "C": 1e4, "max_iter": 10**6}, (50_000, 20)),
    ),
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
    *(
        Entry(name, slow=({}, (300_000, 40)), is_lazy=True, threaded_rows=4000)
        for name in ("NearestNeighbors", "KNeighborsClassifier", "KNeighborsRegressor")
    ),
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
            "ExtraTreesClassifier",
            "ExtraTreesRegressor",
        )
    ),
    Entry(
        "LinearRegression",
        slow=({"solver": "gd", "tol": 0, "max_iter": 10**8, "learning_rate": 1e-9}, (50_000, 20)),
        other_defaults=("tol",),
    ),
    Entry("Ridge"),
    Entry(
        "LogisticRegression",
        slow=({"solver": "gd", "tol": 0, "max_iter": 10**8, "learning_rate": 1e-9}, (50_000, 20)),
        other_defaults=("penalty", "solver", "C", "alpha", "dual", "intercept_scaling"),
    ),
    Entry(
        "PCA",
        {"n_components": 1},
        slow=({"svd_solver": "full"}, (100_000, 1000)),
        threaded_rows=60_000,
    ),
    *(
        Entry(name, threaded_rows=60_000)
        for name in ("GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "MixedNB")
    ),
    *(Entry(name, encodes_numbers=True) for name in ("CategoricalNB", "AODE")),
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

METHODS = ("predict", "predict_proba", "decision_function", "transform")


def problem(model, n=120, d=10, dtype=np.float64):
    """Three overlapping clusters of small whole numbers, which every dtype holds exactly."""
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n)
    X = rng.integers(5, size=(n, d)) + 2 * rng.integers(2, size=(3, d))[y]
    return X.astype(dtype), (y + X[:, 0] / 4 if is_regressor(model) else y)


def blurred(model, X):
    """With noise that makes rounding show, as far as the model takes such values."""
    tags, noisy = get_tags(model).input_tags, X + np.random.default_rng(0).normal(size=X.shape)
    noisy = noisy.round() if tags.categorical else noisy
    return (abs(noisy) if tags.positive_only else noisy).astype(X.dtype)


def outputs(model, X):
    """All that a fitted model says about X."""
    found = [getattr(model, method)(X) for method in METHODS if hasattr(model, method)]
    found += model.kneighbors(X) if hasattr(model, "kneighbors") else []
    return [np.asarray(output) for output in found or [model.labels_, model.distances_]]


def assert_same(ours, theirs, tolerance=0):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance, equal_nan=False)
