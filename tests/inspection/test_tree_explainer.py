"""`TreeExplainer` against the sum over all subsets, against shap, and on awkward input."""

import pickle
import signal
import sys
import threading
import warnings

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.ensemble
import sklearn.svm
import sklearn.tree
from mlrs.inspection import TreeExplainer
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier
from sklearn.exceptions import NotFittedError

from tests.inspection import subsets


def assert_close(found, expected, tolerance=1e-11):
    assert np.shape(found) == np.shape(expected)
    assert_allclose(found, expected, rtol=0, atol=tolerance)


def raw_frame(n_rows=300):
    """Text, ties, gaps, mixed units and one wild row, with a quantity and three classes."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "town": rng.choice([f"town {i}" for i in range(8)], n_rows),
            "rooms": rng.integers(1, 5, n_rows).astype(float),
            "price": rng.normal(size=n_rows).round(1) * 1e6,
            "kind": rng.choice(["flat", "house", "barn"], n_rows),
        }
    )
    y = (X.town < "town 3") * X.rooms + X.price / 1e6 + (X.kind == "barn")
    y += rng.normal(size=n_rows) / 3
    X = X.mask(rng.random(X.shape) < 0.1)
    X.loc[7, "price"] = 1e18
    return X, y.to_numpy(), np.digitize(y, [0.5, 2])


def numbers(n_rows=300, n_features=12):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(n_rows, n_features)).astype(np.float32).astype(float)
    return X, X[:, 0] * X[:, 1] + X.sum(axis=1)


def output_of(model):
    """The function that the values of a model add up to."""
    name = type(model).__name__
    if name == "IsolationForest":
        return lambda X: np.mean([tree.predict(X.to_numpy()) for tree in model], axis=0)
    if "Boosting" in name and is_classifier(model):
        return model.decision_function
    if getattr(model, "loss", None) == "poisson":
        return lambda X: np.log(model.predict(X))
    return model.predict_proba if is_classifier(model) else model.predict


@pytest.fixture
def shap():
    with warnings.catch_warnings(action="ignore"):
        yield pytest.importorskip("shap")


MODELS = [
    mlrs.DecisionTreeClassifier(),
    mlrs.DecisionTreeRegressor(),
    mlrs.ID3Classifier(),
    mlrs.C45Classifier(),
    mlrs.RandomForestClassifier(4, random_state=0),
    mlrs.ExtraTreesRegressor(4, random_state=0),
    mlrs.IsolationForest(n_estimators=4, random_state=0),
    mlrs.GradientBoostingClassifier(n_estimators=4),
    mlrs.GradientBoostingRegressor(n_estimators=4, init="zero"),
    mlrs.HistGradientBoostingClassifier(max_iter=4),
    mlrs.HistGradientBoostingRegressor(max_iter=4, loss="poisson"),
]


@pytest.fixture(params=MODELS, ids=lambda model: type(model).__name__, scope="module")
def fitted(request):
    X, quantities, classes = raw_frame()
    model = clone(request.param)
    model.fit(X, classes if is_classifier(model) else np.abs(quantities), 1 + classes)
    X.loc[1, "town"] = "never seen"
    X.loc[2, ["rooms", "kind"]] = np.nan
    return model, X


def test_values_add_up_to_the_output(fitted):
    model, X = fitted
    explainer = TreeExplainer(model)
    values = explainer.shap_values(X)
    assert_close(values.sum(axis=1) + explainer.expected_value, output_of(model)(X))
    assert_close(explainer.shap_interaction_values(X).sum(axis=2), values)


def test_interventional_values_are_the_sums_over_all_subsets(fitted):
    model, X = fitted
    background = X[1:20]
    explainer = TreeExplainer(model, background)
    values = explainer.shap_values(X[:3])
    interactions = explainer.shap_interaction_values(X[:3])
    for index in range(3):
        worths = subsets.interventional_worths(output_of(model), X.iloc[index], background)
        assert_close(explainer.expected_value, worths[0])
        assert_close(values[index], subsets.values(worths))
        assert_close(interactions[index], subsets.interactions(worths))


def test_path_dependent_values_of_c45_are_those_of_making_features_missing():
    X, _, y = raw_frame()
    model = mlrs.C45Classifier().fit(X, y)
    explainer = TreeExplainer(model)
    nothing = X[:1].mask(np.ones((1, 4), bool))
    for index in range(12):
        worths = subsets.interventional_worths(model.predict_proba, X.iloc[index], nothing)
        assert_close(explainer.shap_values(X.iloc[index]), subsets.values(worths))
        assert_close(explainer.shap_interaction_values(X.iloc[index]), subsets.interactions(worths))


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (sklearn.tree.DecisionTreeRegressor(random_state=0), None),
        (sklearn.ensemble.RandomForestClassifier(3, random_state=0), 2),
        (sklearn.ensemble.ExtraTreesClassifier(3, random_state=0), 40),
        (sklearn.ensemble.GradientBoostingClassifier(n_estimators=3), 2),
        (sklearn.ensemble.HistGradientBoostingRegressor(max_iter=3), None),
        (sklearn.ensemble.HistGradientBoostingClassifier(max_iter=3), 3),
    ],
)
def test_scikit_learns_models_get_the_values_and_shapes_that_shap_gives(shap, model, n_classes):
    X, y = numbers()
    model = clone(model).fit(X, y.argsort().argsort() * n_classes // len(y) if n_classes else y)
    ours = TreeExplainer(model)
    theirs = shap.TreeExplainer(model)
    assert_close(ours.shap_values(X[:9]), theirs.shap_values(X[:9]), 1e-9)
    assert_close(ours.shap_values(X[0]), theirs.shap_values(X[0]), 1e-9)
    assert_close(ours.expected_value, np.squeeze(theirs.expected_value), 1e-9)
    assert_close(ours.shap_interaction_values(X[:2]), theirs.shap_interaction_values(X[:2]), 1e-9)


@pytest.mark.parametrize("is_interventional", [False, True])
def test_a_path_of_200_distinct_features_adds_up(is_interventional):
    X = np.eye(201, 200)
    y = np.append(np.linspace(1, 2, 200), 0)
    model = mlrs.DecisionTreeRegressor().fit(X, y, 1 + 1e6 * (y == 0))
    assert model.get_depth() == 200
    rows = np.vstack([X[::20], np.random.default_rng(0).random((5, 200)) < 0.5])
    explainer = TreeExplainer(model, rows if is_interventional else None)
    sums = explainer.shap_values(rows).sum(axis=1) + explainer.expected_value
    assert_close(sums, model.predict(rows))


def test_all_of_a_large_background_is_used():
    X, y = numbers(20_000, 3)
    model = mlrs.DecisionTreeRegressor(max_depth=4).fit(X, y)
    parts = [TreeExplainer(model, part).shap_values(X[:5]) for part in np.split(X, 4)]
    assert_close(TreeExplainer(model, X).shap_values(X[:5]), np.mean(parts, axis=0))


def test_a_split_of_many_categories_adds_up():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"code": rng.integers(300, size=900), "size": rng.random(900)})
    X["code"] = X["code"].astype("category")
    model = mlrs.DecisionTreeRegressor(max_depth=4).fit(X, rng.random(900))
    explainer = TreeExplainer(model)
    assert_close(explainer.shap_values(X).sum(axis=1) + explainer.expected_value, model.predict(X))


def test_several_targets_are_the_last_axis():
    X, y = numbers()
    model = mlrs.RandomForestRegressor(3, random_state=0).fit(X, np.c_[y, X[:, 2]])
    explainer = TreeExplainer(model)
    assert_close(explainer.shap_values(X).sum(axis=1) + explainer.expected_value, model.predict(X))


@pytest.mark.parametrize("data", [None, [[0.0, 0.0]]])
def test_a_tree_of_one_leaf_credits_nothing(data):
    explainer = TreeExplainer(mlrs.DecisionTreeRegressor().fit([[0, 1], [1, 0]], [3, 3]), data)
    assert explainer.expected_value == 3
    assert_array_equal(explainer.shap_values([[0, 1]] * 20), np.zeros((20, 2)))
    assert_array_equal(explainer.shap_interaction_values([0, 1]), np.zeros((2, 2)))


@pytest.mark.parametrize("n_background", [0, 10])
@pytest.mark.parametrize("n_rows", [1, 300])
def test_the_bits_do_not_depend_on_the_threads(n_rows, n_background):
    X, y = numbers()
    model = mlrs.RandomForestRegressor(16, random_state=0).fit(X, y)
    explainer = TreeExplainer(model, X[:n_background] if n_background else None)
    with mlrs.thread_limit(1):
        serial = explainer.shap_values(X[:n_rows])
    assert_array_equal(explainer.shap_values(X[:n_rows]), serial)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, np.float32, np.ndarray.tolist, sparse.csr_array, sparse.coo_matrix],
)
def test_any_layout_gives_the_same_values(layout):
    X, y = numbers(60)
    X[X < 0] = 0
    X[:, 4] = 0
    model = mlrs.RandomForestRegressor(3, random_state=0).fit(X, y)
    for data, other in (None, None), (X, layout(X)):
        expected = TreeExplainer(model, data).shap_values(X)
        assert_array_equal(TreeExplainer(model, other).shap_values(layout(X)), expected)
        assert not expected[:, 4].any()


def test_an_explainer_outlives_a_pickle_a_new_fit_and_changes_to_its_background():
    X, y = numbers(60)
    model = mlrs.RandomForestRegressor(3, random_state=0).fit(X, y)
    background = X.copy()
    explainer = TreeExplainer(model, background)
    expected = explainer.shap_values(X)
    model.fit(X[:, :2], y)
    background[:] = 0
    assert_array_equal(explainer.shap_values(X), expected)
    assert_array_equal(pickle.loads(pickle.dumps(explainer)).shap_values(X), expected)


def test_infinities_are_taken_where_the_model_takes_them():
    X, y = numbers()
    booster = mlrs.HistGradientBoostingRegressor(max_iter=3).fit(X, y)
    tree = mlrs.DecisionTreeRegressor().fit(X, y)
    X[0, :2] = np.inf, -np.inf
    for explainer in TreeExplainer(booster), TreeExplainer(booster, X):
        sums = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
        assert_close(sums, booster.predict(X))
    with pytest.raises(ValueError, match="inf"):
        TreeExplainer(tree).shap_values(X)
    with pytest.raises(ValueError, match="inf"):
        TreeExplainer(tree, X)


def test_a_call_gives_an_explanation_that_shap_can_draw(shap):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    X, _, y = raw_frame()
    explainer = TreeExplainer(mlrs.C45Classifier().fit(X, np.array(["a", "b", "c"])[y]))
    explanation = explainer(pl.DataFrame(X.astype(object).where(X.notna(), None).to_dict("list")))
    assert_array_equal(explanation.values, explainer.shap_values(X))
    assert_array_equal(explanation.base_values, [explainer.expected_value] * len(X))
    assert explanation.feature_names == list(X)
    assert explanation.display_data[0, 0] == X.town[0]
    assert_array_equal(explanation[:, :, "b"].values, explanation.values[:, :, 1])
    assert explainer(X[:2], interactions=True).shape == (2, 4, 4, 3)
    assert explainer(X.iloc[0]).shape == (4, 3)

    shap.plots.waterfall(explanation[0, :, 1], show=False)
    assert any(X.town[0] in text.get_text() for text in pyplot.gcf().axes[0].get_yticklabels())
    pyplot.close("all")
    shap.plots.beeswarm(explanation[:, :, 1], show=False)
    pyplot.close("all")


def test_only_a_call_needs_shap(monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    X, y = numbers(20)
    explainer = TreeExplainer(mlrs.DecisionTreeRegressor().fit(X, y))
    assert explainer.shap_values(X).shape == X.shape
    with pytest.raises(ModuleNotFoundError, match="pip install shap"):
        explainer(X)


def test_what_cannot_be_explained_is_refused_with_the_reason():
    X, y = numbers(30)
    tree = mlrs.DecisionTreeRegressor()
    with pytest.raises(NotFittedError):
        TreeExplainer(tree)
    for model in None, sklearn.svm.SVR().fit(X, y), sklearn.ensemble.BaggingRegressor().fit(X, y):
        with pytest.raises(TypeError, match="needs a fitted tree, forest or booster"):
            TreeExplainer(model)
    with pytest.raises(TypeError, match=r"needs a fitted tree, forest or booster.*Got Ridge"):
        TreeExplainer(mlrs.Ridge().fit(X, y))
    tree.fit(X, y)
    with pytest.raises(ValueError, match="init estimator"):
        TreeExplainer(mlrs.GradientBoostingRegressor(n_estimators=1, init=tree).fit(X, y))
    with pytest.raises(ValueError, match="3 features"):
        TreeExplainer(tree).shap_values(X[:, :3])
    with pytest.raises(ValueError, match="0 sample"):
        TreeExplainer(tree, X[:0])


def test_a_forest_whose_trees_were_taken_out_is_refused():
    forest = mlrs.RandomForestRegressor(2).fit(*numbers(30))
    forest.estimators_ = []
    with pytest.raises(ValueError, match="trees"):
        TreeExplainer(forest)


def test_a_few_rows_get_the_values_that_they_get_among_many():
    X, y = numbers(60, 5)
    explainer = TreeExplainer(mlrs.RandomForestClassifier(3, random_state=0).fit(X, y > 0))
    expected = explainer.shap_interaction_values(X[:16])
    for n_rows in range(1, 11):
        assert_close(explainer.shap_interaction_values(X[:n_rows]), expected[:n_rows])


@pytest.mark.parametrize("n_background", [0, 2000])
def test_ctrl_c_stops_an_explanation_and_leaves_the_explainer_whole(n_background):
    X, y = numbers(2000)
    model = mlrs.ExtraTreesRegressor(1, random_state=0).fit(X, y)
    # The whole call would take seconds.
    model.estimators_ *= 20 if n_background else 500
    explainer = TreeExplainer(model, X if n_background else None)
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        explainer.shap_interaction_values(X)
    assert_close(explainer.shap_values(X[0]).sum() + explainer.expected_value, y[0], 1e-9)


def test_the_arguments_of_shaps_class_are_taken():
    X, y = numbers(40, 3)
    forest = mlrs.RandomForestClassifier(3, random_state=0).fit(X, y > 0)
    explainer = TreeExplainer(forest, X, "probability", "interventional", ["a", "b", "c"])
    assert explainer.feature_names == ["a", "b", "c"]
    values = explainer.shap_values(X, y, approximate=True, check_additivity=False)
    assert_array_equal(values, TreeExplainer(forest, X).shap_values(X))

    with pytest.warns(UserWarning, match="data is not used"):
        explainer = TreeExplainer(forest, X[:5], feature_perturbation="tree_path_dependent")
    assert_array_equal(explainer.shap_values(X), TreeExplainer(forest).shap_values(X))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model_output": "probability"}, "model_output='probability' is not that"),
        ({"feature_perturbation": "interventional"}, "needs background samples"),
        ({"feature_perturbation": "independent"}, "'feature_perturbation' parameter"),
        ({"feature_names": ["a"]}, "must have 3 names"),
    ],
)
def test_settings_that_cannot_be_kept_are_refused(settings, message):
    X, y = numbers(40, 3)
    with pytest.raises(ValueError, match=message):
        TreeExplainer(mlrs.GradientBoostingClassifier(n_estimators=1).fit(X, y > 0), **settings)
