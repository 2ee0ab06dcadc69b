"""scikit-learn's partial dependence, by the walk of our trees."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from mlrs.tree._dependence import of_mean
from numpy.testing import assert_allclose
from sklearn import ensemble, tree
from sklearn.inspection import PartialDependenceDisplay, partial_dependence

WALKED = [
    mlrs.DecisionTreeRegressor(max_depth=6),
    mlrs.RandomForestRegressor(4, random_state=0),
    mlrs.GradientBoostingRegressor(n_estimators=4),
    mlrs.GradientBoostingClassifier(n_estimators=4),
    mlrs.HistGradientBoostingRegressor(max_iter=4),
    mlrs.HistGradientBoostingClassifier(max_iter=4),
]


@pytest.fixture
def problem(rng):
    """Correlated features, on which the two methods differ."""
    X = (rng.normal(size=(300, 3)) + rng.normal(size=(300, 1))).astype(np.float32)
    return X, np.digitize(X[:, 0] * X[:, 1] + X[:, 2], [0, 1.5])


def curve(model, X, features, **settings):
    return partial_dependence(model, X, features, grid_resolution=7, **settings).average


@pytest.mark.parametrize("model", WALKED, ids=lambda model: type(model).__name__)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_the_default_is_scikit_learns_recursion(problem, model, n_classes):
    X, y = problem
    converted = mlrs.to_sklearn(model.fit(X, y % n_classes))
    for features in [1], [2, 0]:
        expected = curve(converted, X, features, method="recursion")
        assert_allclose(curve(model, X, features), expected, atol=1e-12)
        assert not np.allclose(curve(model, X, features, method="brute"), expected)


def naive(nodes, node, fixed):
    """The mean value under a node, where `fixed` has the values of some features."""
    branches = nodes.branches(node)
    if not branches:
        return nodes.value[node, :, 0]
    children = [child for child, _ in branches]
    if nodes.feature[node] not in fixed:
        weights = nodes.weighted_n_node_samples[children]
        return np.average([naive(nodes, child, fixed) for child in children], 0, weights)
    value = fixed[nodes.feature[node]]
    if pd.isna(value):
        goes_left = nodes.missing_go_to_left[node]
    elif listed := branches[0][1]:
        goes_left = value in listed
    elif listed := branches[1][1]:
        goes_left = value not in listed
    else:
        goes_left = value <= nodes.threshold[node]
    return naive(nodes, children[0 if goes_left else 1], fixed)


def test_categories_missing_values_weights_and_outputs(rng):
    X = pd.DataFrame({"a": rng.normal(size=200), "b": rng.choice(list("pqrs"), 200)})
    X["c"] = rng.choice([1.7e9, 1.7e9 + 1, np.nan], 200)
    Y = np.column_stack([X["a"] * (X["b"] > "q"), X["c"].fillna(1.7e9 + 3) - 1.7e9])
    model = mlrs.RandomForestRegressor(3, max_depth=6).fit(X, Y, rng.random(200))
    found = partial_dependence(model, X, ["c", "b"], categorical_features=["b", "c"])
    numbers, letters = found.grid_values
    assert found.average.shape == (2, len(numbers), 4)
    for i, j in np.ndindex(len(numbers), 4):
        expected = [naive(member.tree_, 0, {2: numbers[i], 1: letters[j]}) for member in model]
        assert_allclose(found.average[:, i, j], np.mean(expected, axis=0), atol=1e-12)


def test_a_booster_weighs_its_branches_by_sample_weight():
    X = np.array([[0.0, 0], [0, 1], [1, 0], [1, 1]])
    y = np.array([0.0, 1, 10, 15])
    weights = np.array([1.0, 3, 1, 3])
    model = mlrs.HistGradientBoostingRegressor(max_iter=1, learning_rate=1, min_samples_leaf=1)
    assert_allclose(curve(model.fit(X, y, weights), X, [0]), [[-6.5, 6.5]], rtol=1e-6)


def test_other_models_get_the_brute_method(problem):
    X, y = problem
    with_init = mlrs.GradientBoostingRegressor(n_estimators=3, init=mlrs.Ridge())
    for model in mlrs.ExtraTreesRegressor(3), mlrs.RandomForestClassifier(3), with_init:
        model.fit(X, y)
        assert_allclose(curve(model, X, [0]), curve(model, X, [0], method="brute"))
    with pytest.warns(UserWarning, match="non-constant init"):
        curve(with_init, X, [0], method="recursion")


def test_the_display_draws_the_walk(problem):
    X, y = problem
    model = mlrs.DecisionTreeRegressor().fit(X, y)
    display = PartialDependenceDisplay.from_estimator(
        model, X, [0], grid_resolution=7, method="recursion", ax=Figure().subplots()
    )
    assert_allclose(display.lines_[0, 0].get_ydata(), curve(model, X, [0])[0])


def test_no_model_passes_for_a_public_class_of_scikit_learn(problem):
    public = [getattr(module, name) for module in (ensemble, tree) for name in module.__all__]
    classes = tuple(cls for cls in public if isinstance(cls, type) and "Base" not in cls.__name__)
    for model in WALKED:
        curve(model.fit(*problem), problem[0], [0])
        assert not isinstance(model, classes)


def test_the_order_of_imports_does_not_matter(run_script):
    script = """
        import sys, mlrs, numpy as np
        X = np.arange(4.0)[:, None]
        model = mlrs.GradientBoostingRegressor().fit(X, X[:, 0])
        assert "sklearn.ensemble" not in sys.modules
        from sklearn.inspection import partial_dependence
        print(abs(partial_dependence(model, X, [0]).average.mean()) < 1e-6)
    """
    assert run_script(script) == "True"


def test_a_walk_on_every_feature_is_a_prediction_even_where_rows_are_shared(problem):
    X, y = problem
    X = X.astype(float)
    X[::5, 1] = np.nan
    model = mlrs.C45Classifier().fit(X, y)
    assert_allclose(of_mean(model, X[:, ::-1], np.array([2, 1, 0])).T, model.predict_proba(X))


@pytest.mark.parametrize("model", WALKED, ids=lambda model: type(model).__name__)
def test_other_columns_than_those_of_the_fit_are_refused(problem, model):
    X, y = problem
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    model.fit(frame, y)
    with pytest.raises(ValueError, match="same order"):
        curve(model, frame[["c", "b", "a"]], ["a"])
    with pytest.raises(ValueError, match="X has 1 features"):
        curve(model.fit(X, y), X[:, 2:], [0])
