"""Every estimator that both libraries have: its common settings, its data and its cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mlrs

from trials import costs
from trials.data import Shape
from trials.trial import scale_and_encode, sklearn_classes, ten_neighbours

CODES = ("integers", "few-valued", "one-hot")
LAYOUTS = ("float64", "float32", "fortran", "frame")
DENSE = (*LAYOUTS, *CODES, "embeddings", "sorted", "duplicates", "mixed-units")
SPARSE = ("sparse-text", "hashed")
ANY = (*DENSE, *SPARSE)
CLASSES = ("many-classes",)
TARGETS = ("many-targets",)
MISSING = ("missing",)


@dataclass(frozen=True)
class Entry:
    cost: Callable[[Shape, costs.Settings], float]
    kinds: tuple[str, ...]
    #: A draw takes one of these sets of settings.
    variants: list[costs.Settings]


def variants(*changes: costs.Settings, **common: Any) -> list[costs.Settings]:
    """The `common` settings alone, and with each of the `changes`."""
    return [common | change for change in ({}, *changes)]


NEAREST = variants(
    {"n_neighbors": 1}, {"n_neighbors": 30}, {"metric": "cosine"}, {"metric": "manhattan"}
)
VOTING = [*NEAREST, {"weights": "distance"}]
WITHIN = variants({"weights": "distance"}, radius=ten_neighbours)
KERNELS = variants({"kernel": "linear"}, {"kernel": "poly"})
MACHINES = [*KERNELS, {"C": 10}]
TREES = variants({"max_depth": 5}, {"min_samples_leaf": 10}, {"max_features": "sqrt"})
FORESTS = variants({"max_depth": 8}, {"min_samples_leaf": 5}, {"n_estimators": 50}, n_estimators=10)
EXACT = variants({"subsample": 0.5}, {"max_depth": 6}, n_estimators=15)
HISTOGRAMS = variants({"max_depth": 4}, {"l2_regularization": 1}, max_iter=20)
RIDGES = variants({"alpha": 100}, {"alpha": 0.01}, {"fit_intercept": False})
LASSOS = variants({"alpha": 0.01}, {"positive": True}, alpha=0.1)
NETWORKS = variants({"hidden_layer_sizes": (64, 32)}, {"solver": "sgd"}, max_iter=5)
SMOOTHING = variants({"alpha": 0.1})
WORDS = variants(
    {"ngram_range": (1, 2)}, {"min_df": 2}, {"analyzer": "char_wb", "ngram_range": (2, 4)}
)
LINKAGES = variants({"linkage": "average"}, {"linkage": "complete"}, {"linkage": "single"})
CENTRES = variants({"n_clusters": 2}, {"n_clusters": 100}, {"n_init": 3}, n_clusters=8)
COMPONENTS = variants({"n_components": 10}, {"n_components": 50}, n_components=2)
STRATEGIES = variants(
    {"strategy": "median"}, {"strategy": "most_frequent"}, {"add_indicator": True}
)
LOGISTIC = variants(
    {"C": 0.01}, {"C": 100}, {"class_weight": "balanced"}, {"tol": 1e-2}, max_iter=1000
)

# fmt: off
CATALOGUE = {
    "KMeans": Entry(costs.kmeans, ANY, CENTRES),
    "MiniBatchKMeans": Entry(costs.kmeans, ANY, CENTRES),
    "AgglomerativeClustering": Entry(costs.scalar_pairs, DENSE, LINKAGES),
    "DBSCAN": Entry(costs.neighbours, ANY, variants({"min_samples": 10}, eps=ten_neighbours)),
    "HDBSCAN": Entry(costs.scalar_pairs, DENSE, variants({"min_cluster_size": 15}, copy=True)),
    "NearestNeighbors": Entry(costs.neighbours, ANY, NEAREST),
    "KNeighborsClassifier": Entry(costs.neighbours, ANY + CLASSES, VOTING),
    "KNeighborsRegressor": Entry(costs.neighbours, ANY + TARGETS, VOTING),
    "RadiusNeighborsClassifier": Entry(costs.neighbours, ANY + CLASSES, WITHIN),
    "RadiusNeighborsRegressor": Entry(costs.neighbours, ANY + TARGETS, WITHIN),
    "LocalOutlierFactor": Entry(costs.neighbours, ANY, variants({"novelty": True}, n_neighbors=20)),
    "TSNE": Entry(costs.tsne, DENSE, variants({"perplexity": 10}, perplexity=30, max_iter=300)),

    "SVC": Entry(costs.kernel_machine, ANY + CLASSES, MACHINES),
    "SVR": Entry(costs.kernel_machine, ANY, MACHINES),
    "NuSVC": Entry(costs.kernel_machine, ANY + CLASSES, KERNELS),
    "NuSVR": Entry(costs.kernel_machine, ANY, MACHINES),
    "OneClassSVM": Entry(costs.kernel_machine, ANY, variants({"nu": 0.05})),
    "LinearSVC": Entry(costs.liblinear, ANY + CLASSES,
                       variants({"C": 0.01}, {"loss": "hinge"}, {"penalty": "l1"})),
    "LinearSVR": Entry(costs.liblinear, ANY,
                       variants({"epsilon": 0.1}, {"loss": "squared_epsilon_insensitive"})),

    "LinearRegression": Entry(costs.least_squares, ANY + TARGETS,
                              variants({"fit_intercept": False})),
    "Ridge": Entry(costs.least_squares, ANY + TARGETS, [*RIDGES, {"positive": True}]),
    "RidgeClassifier": Entry(costs.ridge_classes, ANY + CLASSES, RIDGES),
    "RidgeCV": Entry(costs.leave_one_out, ANY + TARGETS,
                     variants({"alphas": (0.01, 0.1, 1, 10, 100, 1000)})),
    "Lasso": Entry(costs.iterative, ANY + TARGETS, LASSOS),
    "ElasticNet": Entry(costs.iterative, ANY + TARGETS, LASSOS),
    "LassoCV": Entry(costs.path, ANY, variants({"cv": 3})),
    "ElasticNetCV": Entry(costs.path, ANY, variants({"l1_ratio": 0.9}, cv=3)),
    "LogisticRegression": Entry(costs.iterative, ANY + CLASSES, LOGISTIC),
    "LogisticRegressionCV": Entry(costs.path, ANY, variants({"scoring": "neg_log_loss"}, cv=3)),

    "PCA": Entry(costs.decomposition, ANY, [*COMPONENTS, {}, {"whiten": True, "n_components": 5}]),
    "IncrementalPCA": Entry(costs.decomposition, DENSE, COMPONENTS),
    "TruncatedSVD": Entry(costs.decomposition, DENSE + 4 * SPARSE, COMPONENTS),

    "DecisionTreeClassifier": Entry(costs.tree, ANY + CLASSES + MISSING,
                                    [*TREES, {"criterion": "entropy"}]),
    "DecisionTreeRegressor": Entry(costs.tree, ANY + TARGETS + MISSING, TREES),
    "RandomForestClassifier": Entry(costs.classifying_forest, ANY + CLASSES + MISSING, FORESTS),
    "RandomForestRegressor": Entry(costs.forest, ANY + TARGETS + MISSING, FORESTS),
    "ExtraTreesClassifier": Entry(costs.classifying_forest, ANY + CLASSES, FORESTS),
    "ExtraTreesRegressor": Entry(costs.forest, ANY + TARGETS, FORESTS),
    "IsolationForest": Entry(costs.isolation, ANY,
                             variants({"contamination": 0.05}, n_estimators=30)),
    "GradientBoostingClassifier": Entry(costs.exact_boosting, ANY + CLASSES, EXACT),
    "GradientBoostingRegressor": Entry(costs.exact_boosting, ANY,
                                       [*EXACT, {"loss": "huber", "n_estimators": 15}]),
    "HistGradientBoostingClassifier": Entry(costs.histogram_boosting, DENSE + CLASSES + MISSING,
                                            HISTOGRAMS),
    "HistGradientBoostingRegressor": Entry(costs.histogram_boosting, DENSE + MISSING, [
        *HISTOGRAMS, {"loss": "absolute_error", "max_iter": 20}]),

    "GaussianNB": Entry(costs.bayes, DENSE + CLASSES, variants()),
    "MultinomialNB": Entry(costs.bayes, ANY + SPARSE + CLASSES, SMOOTHING),
    "ComplementNB": Entry(costs.bayes, ANY + SPARSE + CLASSES, SMOOTHING),
    "BernoulliNB": Entry(costs.bayes, ANY + SPARSE + CLASSES, SMOOTHING),
    "CategoricalNB": Entry(costs.categorical_bayes, CODES, SMOOTHING),

    "MLPClassifier": Entry(costs.network, ANY + CLASSES, NETWORKS),
    "MLPRegressor": Entry(costs.network, ANY + TARGETS, NETWORKS),
    "BernoulliRBM": Entry(costs.boltzmann, ("one-hot", "sparse-text"),
                          variants({"batch_size": 100}, n_components=16, n_iter=3, batch_size=10)),

    "StandardScaler": Entry(costs.passes, ANY + MISSING, variants({"with_mean": False})),
    "MinMaxScaler": Entry(costs.passes, DENSE + MISSING, variants({"clip": True})),
    "SimpleImputer": Entry(costs.imputing, ("missing",) * 4 + LAYOUTS, STRATEGIES),
    "OneHotEncoder": Entry(costs.encoding, (*CODES, "strings", "strings"), variants(
        {"handle_unknown": "ignore"}, {"drop": "first"}, {"min_frequency": 5})),
    "OrdinalEncoder": Entry(costs.encoding, (*CODES, "strings", "strings"), variants(
        {"handle_unknown": "use_encoded_value", "unknown_value": -1})),
    "ColumnTransformer": Entry(costs.encoding, ("table", "table", "frame"),
                               variants(transformers=scale_and_encode)),
    "CountVectorizer": Entry(costs.vectorizing, ("documents",), WORDS),
    "TfidfVectorizer": Entry(costs.vectorizing, ("documents",), WORDS),
    "TfidfTransformer": Entry(costs.passes, SPARSE, variants({"sublinear_tf": True})),
}
# fmt: on


def uncovered() -> list[str]:
    """The estimators of both libraries that have no entry."""
    return sorted(set(mlrs.__all__) & set(sklearn_classes()) - set(CATALOGUE))
