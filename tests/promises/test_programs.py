"""Programs written for scikit-learn, run on each library and compared in value.

A program takes `lib`, which stands for its imports: `lib.svm.SVC` is `sklearn.svm.SVC` or
`mlrs.svm.SVC`. All else comes from scikit-learn either way. Tolerances are tight where the answer
is unique; where it depends on random draws, they are about the spread between seeds.
"""

from importlib import import_module

import joblib
import mlrs
import numpy as np
import pandas as pd
import pytest
from joblib.externals.loky import get_reusable_executor
from numpy.testing import assert_allclose
from sklearn import datasets
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, RFECV, SelectFromModel
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.metrics import adjusted_rand_score
from sklearn.model_selection import (
    GridSearchCV,
    RandomizedSearchCV,
    cross_val_predict,
    cross_val_score,
    cross_validate,
    learning_curve,
    train_test_split,
)
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import MultiOutputRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

# SciPy's complaint about how scikit-learn 1.6 calls it.
pytestmark = pytest.mark.filterwarnings("ignore:.*`iprint` options")


class Library:
    def __init__(self, name):
        self.name = name

    def __getattr__(self, module):
        return import_module(f"{self.name}.{module}")


PROGRAMS = []


def program(**tolerances):
    """Registers a program that returns named values, and each value's tolerance."""

    def register(function):
        PROGRAMS.append(pytest.param(function, tolerances, id=function.__name__))
        return function

    return register


def classes(n, n_classes=2):
    """Training and test rows, then their labels."""
    X, y = datasets.make_classification(
        n, 12, n_informative=5, n_redundant=0, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    return train_test_split(X, y, random_state=0)


def quantities(n):
    X, y = datasets.make_friedman1(n, 7, noise=0.5, random_state=0)
    return train_test_split(X.astype(np.float32).astype(float), y, random_state=0)


@program(scores=0.005, best=0, decisions=0.005)
def grid_search_in_processes(lib, n):
    X, X_test, y, _ = classes(n, 3)
    steps = [("scale", StandardScaler()), ("pca", lib.decomposition.PCA()), ("svc", lib.svm.SVC())]
    grid = {"pca__n_components": [4, 10], "svc__C": [0.1, 3]}
    search = GridSearchCV(Pipeline(steps), grid, cv=3, n_jobs=2, error_score="raise").fit(X, y)
    return {
        "scores": search.cv_results_["mean_test_score"],
        "best": search.best_index_,
        "decisions": search.decision_function(X_test),
    }


@program(scores=1e-9, predicted=1e-9)
def random_search_in_threads(lib, n):
    X, X_test, y, _ = quantities(n)
    space = {"n_neighbors": range(1, 20), "weights": ["uniform", "distance"], "p": [1, 2]}
    model = lib.neighbors.KNeighborsRegressor()
    search = RandomizedSearchCV(model, space, n_iter=6, cv=3, n_jobs=2, random_state=0)
    with joblib.parallel_config("threading"):
        search.fit(X, y)
    return {"scores": search.cv_results_["mean_test_score"], "predicted": search.predict(X_test)}


@program(test_roc_auc=1e-4, test_neg_log_loss=1e-5, coef=1e-4)
def mixed_columns_of_a_frame(lib, n):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n, 3)) * [10, 3, 1], columns=["age", "income", "debt"])
    frame["plan"] = rng.choice(["free", "pro", "team"], n)
    left = frame.age / 10 - 2 * (frame.plan == "pro") + rng.logistic(size=n) > 0
    frame.loc[rng.random(n) < 0.1, "income"] = np.nan
    numbers = make_pipeline(SimpleImputer(), lib.decomposition.PCA(2, whiten=True))
    columns = ColumnTransformer(
        [
            ("numbers", numbers, ["age", "income", "debt"]),
            ("plan", OneHotEncoder(sparse_output=False), ["plan"]),
        ]
    )
    classifier = lib.linear_model.LogisticRegression(class_weight="balanced", tol=1e-8)
    model = make_pipeline(columns, classifier).set_output(transform="pandas")
    y = left.map({True: "left", False: "stayed"})
    found = cross_validate(model, frame, y, cv=3, scoring=["roc_auc", "neg_log_loss"])
    coef = pd.Series(model.fit(frame, y)[-1].coef_[0], model[-1].feature_names_in_)
    return found | {"coef": coef[["numbers__pca0", "numbers__pca1", "plan__plan_pro"]]}


@program(sigmoid=1e-3, isotonic=1e-9)
def calibration(lib, n):
    X, X_test, y, _ = classes(n, 3)
    models = {"sigmoid": lib.svm.LinearSVC(), "isotonic": lib.naive_bayes.GaussianNB()}
    return {
        method: CalibratedClassifierCV(model, method=method, cv=3).fit(X, y).predict_proba(X_test)
        for method, model in models.items()
    }


@program(neighbours=1e-12, trees=0.03, out_of_bag=0.03)
def bagging(lib, n):
    X, X_test, y, y_test = classes(n)
    near = BaggingClassifier(lib.neighbors.KNeighborsClassifier(), max_features=0.5, random_state=0)
    trees = BaggingClassifier(lib.tree.DecisionTreeClassifier(), 30, oob_score=True, random_state=0)
    return {
        "neighbours": near.fit(X, y).predict_proba(X_test),
        "trees": trees.fit(X, y).score(X_test, y_test),
        "out_of_bag": trees.oob_score_,
    }


@program(errors=1e-9, decisions=1e-9)
def boosting(lib, n):
    X, X_test, y, _ = classes(n)
    stump = lib.tree.DecisionTreeClassifier(max_depth=1)
    model = AdaBoostClassifier(stump, n_estimators=20, random_state=0).fit(X, y)
    return {"errors": model.estimator_errors_, "decisions": model.decision_function(X_test)}


@program(stacked=0.002, voted=1e-5)
def stacking_and_voting(lib, n):
    X, X_test, y, _ = classes(n, 3)
    members = [
        ("near", lib.neighbors.KNeighborsClassifier()),
        ("bayes", lib.naive_bayes.GaussianNB()),
    ]
    linear = lib.linear_model.LogisticRegression(tol=1e-8, max_iter=1000)
    stack = StackingClassifier([*members, ("svc", lib.svm.SVC())], linear, cv=3)
    vote = VotingClassifier([*members, ("linear", linear)], voting="soft", weights=[2, 1, 1])
    return {
        "stacked": stack.fit(X, y).predict_proba(X_test),
        "voted": vote.fit(X, y).predict_proba(X_test),
    }


@program(ranking=0, scores=1e-9, kept=0)
def feature_elimination(lib, n):
    X, _, y, _ = classes(n)
    ranked = RFE(lib.svm.SVC(kernel="linear", C=0.1), n_features_to_select=3).fit(X, y)
    X, _, y, _ = quantities(n)
    forest = lib.ensemble.ExtraTreesRegressor(30, random_state=0)
    return {
        "ranking": ranked.ranking_,
        "scores": RFECV(lib.linear_model.Ridge(), cv=3).fit(X, y).cv_results_["mean_test_score"],
        "kept": SelectFromModel(forest, threshold=0.04).fit(X, y).get_support(indices=True),
    }


@program(svr=1e-3, forest=0.06, impurity=0.03)
def importances(lib, n):
    X, X_test, y, y_test = quantities(n)
    models = {
        "svr": lib.svm.SVR(C=10),
        "forest": lib.ensemble.RandomForestRegressor(50, random_state=0),
    }
    return {
        name: permutation_importance(
            model.fit(X, y), X_test, y_test, n_repeats=3, random_state=0
        ).importances_mean
        for name, model in models.items()
    } | {"impurity": models["forest"].feature_importances_}


@program(tree=1e-9, each_row=1e-5)
def dependence_curves(lib, n):
    X, _, y, _ = quantities(n)
    tree = lib.tree.DecisionTreeRegressor(min_samples_leaf=20, random_state=0).fit(X, y)
    linear = lib.linear_model.LogisticRegression(tol=1e-8).fit(X, y > 14)
    return {
        "tree": partial_dependence(tree, X, (0, 3), grid_resolution=6, method="brute").average,
        "each_row": partial_dependence(linear, X, [3], grid_resolution=6, kind="both").individual,
    }


@program(bayes=1e-9, topics=0.005)
def sparse_text(lib, n):
    rng = np.random.default_rng(0)
    topic = rng.integers(3, size=n)
    words = np.array([f"word{i}" for i in range(200)])
    texts = [" ".join(words[(rng.zipf(1.3, 15) + 5 * t) % 200]) for t in topic]
    bayes = make_pipeline(TfidfVectorizer(), lib.naive_bayes.MultinomialNB(alpha=0.1))
    margins = make_pipeline(TfidfVectorizer(), OneVsRestClassifier(lib.svm.LinearSVC()))
    return {
        "bayes": cross_val_predict(bayes, texts, topic, cv=3, method="predict_proba"),
        "topics": margins.fit(texts, np.eye(3, dtype=int)[topic]).decision_function(texts),
    }


@program(best=0, silhouette=1e-9, inertia=1e-6, agreement=1e-12)
def choosing_clusters(lib, n):
    X, _ = datasets.make_blobs(n, 10, centers=4, cluster_std=2, random_state=0)
    X = lib.decomposition.PCA(0.9).fit_transform(StandardScaler().fit_transform(X))
    fits = {k: lib.cluster.KMeans(k, n_init=5, random_state=0).fit(X) for k in range(2, 7)}
    scores = {k: lib.metrics.silhouette_score(X, fit.labels_) for k, fit in fits.items()}
    best = max(scores, key=scores.get)
    merged = lib.cluster.AgglomerativeClustering(best).fit_predict(X)
    return {
        "best": best,
        "silhouette": scores[best],
        "inertia": fits[best].inertia_,
        "agreement": adjusted_rand_score(merged, fits[best].labels_),
    }


@program(curve=1e-9, several=0.005)
def wrapped_targets(lib, n):
    X, X_test, y, _ = quantities(n)
    linear = lib.linear_model.LinearRegression()
    logged = TransformedTargetRegressor(linear, func=np.log1p, inverse_func=np.expm1)
    several = MultiOutputRegressor(lib.svm.SVR()).fit(X, np.c_[y, y * X[:, 0]])
    return {"curve": learning_curve(logged, X, y, cv=3)[2], "several": several.predict(X_test)}


@program(accuracy=0.04, curve=1e-9)
def networks_and_batches(lib, n):
    X, _, y, _ = classes(n)
    network = lib.neural_network.MLPClassifier(
        (30,), learning_rate_init=0.02, tol=0.01, random_state=0
    )
    bayes = lib.naive_bayes.BernoulliNB()
    return {
        "accuracy": cross_val_score(make_pipeline(StandardScaler(), network), X, y, cv=3).mean(),
        "curve": learning_curve(bayes, X, y, cv=3, exploit_incremental_learning=True)[2],
    }


@pytest.fixture(autouse=True, scope="module")
def _stop_workers():
    """joblib keeps its processes for minutes, and each holds a copy of both libraries."""
    yield
    get_reusable_executor(reuse=True).shutdown()


@pytest.mark.parametrize(("run", "tolerances"), PROGRAMS)
def test_a_program_gives_the_same_values_on_both(run, tolerances):
    ours, theirs = (run(Library(name), 600) for name in ("mlrs", "sklearn"))
    for name, tolerance in tolerances.items():
        assert_allclose(ours[name], theirs[name], rtol=0, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    ("module", "name", "params", "tolerance"),
    [
        ("svm", "SVR", {}, 0.005),
        ("neighbors", "KNeighborsRegressor", {}, 1e-9),
        ("linear_model", "Ridge", {}, 1e-9),
        ("tree", "DecisionTreeRegressor", {"min_samples_leaf": 20}, 1e-9),
        ("ensemble", "RandomForestRegressor", {"bootstrap": False, "min_samples_leaf": 20}, 1e-9),
    ],
)
def test_a_dumped_model_serves_from_mapped_memory(module, name, params, tolerance, tmp_path):
    X, X_test, y, _ = quantities(400)

    def run(lib):
        model = getattr(getattr(lib, module), name)(**params)
        model = make_pipeline(lib.decomposition.PCA(), model).fit(X, y)
        joblib.dump((model, X_test), tmp_path / lib.name)
        loaded, rows = joblib.load(tmp_path / lib.name, mmap_mode="r")
        assert isinstance(loaded[0].components_, np.memmap)
        assert_allclose(loaded.predict(rows), model.predict(X_test), rtol=1e-12)
        return loaded.predict(rows)

    assert_allclose(run(Library("mlrs")), run(Library("sklearn")), rtol=0, atol=tolerance)


def test_recursive_partial_dependence_is_the_default():
    X, _, y, _ = quantities(600)
    ours, theirs = (
        Library(name).tree.DecisionTreeRegressor(min_samples_leaf=20).fit(X, y)
        for name in ("mlrs", "sklearn")
    )

    def curve(model, method="auto"):
        return partial_dependence(model, X, [0], grid_resolution=10, method=method).average

    assert_allclose(curve(ours, "brute"), curve(theirs, "brute"))
    assert_allclose(curve(mlrs.to_sklearn(ours)), curve(theirs))
    assert_allclose(curve(ours), curve(theirs))
    assert abs(curve(ours, "brute") - curve(theirs)).max() > 0.01
