"""`from_sklearn` on models made of trees: every row goes the way that it went in the original."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs.interop import _exact_boosting
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble, tree
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.utils import get_tags

from tests.support.importing import assert_imports

TREES = [
    tree.DecisionTreeClassifier(criterion="log_loss", class_weight="balanced"),
    tree.DecisionTreeRegressor(max_leaf_nodes=20),
    tree.DecisionTreeRegressor(criterion="absolute_error", splitter="random", ccp_alpha=0.01),
    ensemble.RandomForestClassifier(5, min_samples_leaf=3),
    ensemble.RandomForestRegressor(5, criterion="poisson"),
    ensemble.ExtraTreesClassifier(5, max_leaf_nodes=9),
    ensemble.ExtraTreesRegressor(5),
]
HISTOGRAM = [
    ensemble.HistGradientBoostingClassifier(max_iter=4, min_samples_leaf=3),
    ensemble.HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=3, early_stopping=True),
    ensemble.HistGradientBoostingRegressor("poisson", max_iter=4),
]
OTHERS = [
    ensemble.IsolationForest(n_estimators=5),
    ensemble.IsolationForest(n_estimators=5, max_features=2, bootstrap=True, contamination=0.2),
    ensemble.GradientBoostingClassifier(n_estimators=4, subsample=0.5),
    ensemble.GradientBoostingClassifier(n_estimators=4, init="zero"),
    ensemble.GradientBoostingRegressor(
        n_estimators=4, init=tree.DecisionTreeRegressor(max_depth=2, random_state=0)
    ),
    ensemble.GradientBoostingRegressor(loss="huber", n_estimators=4, max_leaf_nodes=6),
]


def seeded(model):
    return clone(model).set_params(random_state=0)


def problem(n_classes=3):
    """Columns in mixed units, of which one has ties, and one is too fine for float32."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 4))
    y = (abs(X.sum(axis=1)) * 2).astype(int) % n_classes
    X[:, 1] = X[:, 1].round()
    return X * [1, 1, 1e3, 300] + [0, 0, 0, 1.7e9], y


def around_thresholds(original, X):
    """Rows whose cells are within a step of float64 of a threshold, or of an edge of float32."""
    if hasattr(original, "_predictors"):
        thresholds = [one.nodes["num_threshold"] for stage in original._predictors for one in stage]
    else:
        members = np.array(getattr(original, "estimators_", [original]), object).ravel()
        thresholds = [member.tree_.threshold for member in members]
    exact = np.concatenate(thresholds)
    exact = exact[abs(exact) < 1e30]
    rounded = exact.astype(np.float32)
    edges = [np.nextafter(rounded, end) / 2.0 + rounded.astype(float) / 2 for end in (-1e30, 1e30)]
    values = np.concatenate([exact, *edges])
    values = np.concatenate([values, np.nextafter(values, -np.inf), np.nextafter(values, np.inf)])

    rng = np.random.default_rng(1)
    columns = [values[(values >= np.nanmin(own)) & (values <= np.nanmax(own))] for own in X.T]
    return np.column_stack([rng.choice(np.r_[own, 0], 2000) for own in columns])


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", TREES + HISTOGRAM + OTHERS, ids=str)
def test_rows_beside_thresholds_go_the_same_way(model, n_classes):
    X, y = problem(n_classes)
    original = seeded(model).fit(X, y, sample_weight=1 + np.arange(len(y)) % 4 / 3)
    assert_imports(original, np.vstack([X, around_thresholds(original, X)]), 1e-12)


@pytest.mark.parametrize("is_in_training", [False, True])
@pytest.mark.parametrize("model", TREES + HISTOGRAM + OTHERS[:2], ids=str)
def test_missing_values_go_the_same_way(model, is_in_training):
    if not get_tags(model).input_tags.allow_nan or "absolute_error" in str(model):
        pytest.skip("The original takes no missing values.")
    X, y = problem()
    holed = np.where(np.random.default_rng(0).random(X.shape) < 0.1 + 0.2 * y[:, None], np.nan, X)
    assert_imports(seeded(model).fit(holed if is_in_training else X, y), holed, 1e-12)


@pytest.mark.parametrize("model", TREES + OTHERS, ids=str)
def test_sparse_rows_go_the_same_way(model):
    X, y = problem()
    X = sparse.csr_array(X * (X > 0))
    assert_imports(seeded(model).fit(X, y), X, 1e-12)


@pytest.mark.parametrize("model", TREES, ids=str)
def test_several_outputs_may_have_different_numbers_of_classes(model):
    X, y = problem()
    assert_imports(seeded(model).fit(X[::2], np.c_[y % 2, y][::2]), X, 1e-12)


# Forests of scikit-learn 1.10 warn so about the rows that they have themselves encoded.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names:UserWarning:sklearn")
@pytest.mark.parametrize("n_levels", [7, 40])
@pytest.mark.parametrize("model", [TREES[1], *TREES[-2:], *HISTOGRAM], ids=str)
def test_categories_and_unseen_levels_go_the_same_way(model, n_levels):
    if "categorical_features" not in model.get_params():
        pytest.skip("The original takes no categories.")
    X, y = problem()
    codes = np.random.default_rng(0).integers(n_levels, size=(2, len(y)))
    words = pd.Series([f"{'aB'[code % 2]}{code}" for code in codes[0]]).mask(y + codes[1] < 2)
    frame = pd.DataFrame({"x": X[:, 0], "word": words, "z": X[:, 2], "code": codes[1] * 10})
    original = seeded(model).set_params(categorical_features=["word", "code"])
    original.fit(frame, (codes.sum(axis=0) + y // 2) % 3)

    unseen = frame.assign(word=words.mask(y == 0, "new"), code=frame["code"].mask(y == 1, 5))
    respelt = frame.assign(word=words.str.upper())
    queries = pd.concat([frame, unseen, respelt])
    imported = assert_imports(original, queries, 1e-12, converts_back=model in HISTOGRAM)
    assert imported.is_categorical_.tolist() == [False, True, False, True]


def test_none_as_a_level_is_refused():
    X = np.array([["a"], ["b"], [None]] * 9, object)
    original = ensemble.HistGradientBoostingRegressor(max_iter=1, categorical_features=[0])
    with pytest.raises(ValueError, match="None as a level"):
        mlrs.from_sklearn(original.fit(X, np.arange(27)))


def test_exponential_loss_and_monotonic_constraints_carry_over():
    X, y = problem(2)
    for model in (
        ensemble.GradientBoostingClassifier(loss="exponential", n_estimators=4),
        ensemble.RandomForestClassifier(3, monotonic_cst=[1, 0, -1, 0]),
    ):
        assert_imports(seeded(model).fit(X, y), X, 1e-12)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_an_initial_classifier_may_be_certain(n_classes):
    X, y = problem(n_classes)
    init = tree.DecisionTreeClassifier(max_depth=4, random_state=0)
    original = ensemble.GradientBoostingClassifier(n_estimators=2, init=init).fit(X, y)
    if _exact_boosting._clips_as_float32():
        with pytest.raises(ValueError, match="clips the probabilities"):
            mlrs.from_sklearn(original)
    else:
        assert_imports(original, X, 1e-12)


def test_an_initial_estimator_is_converted_too():
    X, y = problem()
    X = X[:, :2].astype(np.float32)
    original = ensemble.GradientBoostingRegressor(n_estimators=3, init=LinearRegression())
    assert type(assert_imports(original.fit(X, y), X, 1e-5).init_) is mlrs.LinearRegression


@pytest.mark.parametrize("model", [TREES[0], TREES[2]], ids=str)
def test_every_node_keeps_its_statistics(model):
    X, y = problem()
    original = seeded(model).fit(X, y, sample_weight=np.linspace(0.1, 3, len(y)))
    imported = mlrs.from_sklearn(original)
    for name in "children_left", "feature", "n_node_samples", "weighted_n_node_samples", "impurity":
        assert_array_equal(getattr(imported.tree_, name), getattr(original.tree_, name))
    assert_allclose(imported.tree_.value, original.tree_.value, rtol=1e-15)
    assert_allclose(imported.feature_importances_, original.feature_importances_, atol=1e-12)


def test_importances_of_histogram_boosting_are_the_gains_of_the_original():
    original = seeded(HISTOGRAM[0]).fit(*problem())
    nodes = np.concatenate([one.nodes for stage in original._predictors for one in stage])
    splits = nodes[nodes["is_leaf"] == 0]
    gains = np.bincount(splits["feature_idx"], splits["gain"])
    assert_allclose(mlrs.from_sklearn(original).feature_importances_, gains / gains.sum())


@pytest.mark.parametrize("model", [TREES[1], TREES[5], OTHERS[-1]], ids=str)
def test_nodes_grown_best_first_keep_their_numbers(model, tmp_path):
    X, y = problem()
    original = seeded(model).fit(X, y)
    imported = mlrs.from_sklearn(original)
    mlrs.save(imported, tmp_path / "model")
    for other in imported, mlrs.load(tmp_path / "model"), mlrs.to_sklearn(imported):
        assert_array_equal(other.apply(X), original.apply(X))

    ours, theirs = (
        np.array(getattr(one, "estimators_", [one]), object).flat[0] for one in (imported, original)
    )
    assert_array_equal(ours.decision_path(X).toarray(), theirs.decision_path(X).toarray())
    assert_array_equal(ours.tree_.apply(X), theirs.apply(X))
    for name in "children_left", "children_right", "feature", "n_node_samples", "value":
        assert_allclose(getattr(ours.tree_, name), getattr(theirs.tree_, name))
    for node in np.flatnonzero(theirs.tree_.feature >= 0):
        children = [theirs.tree_.children_left[node], theirs.tree_.children_right[node]]
        assert [child for child, _ in ours.tree_.branches(node)] == children


def test_node_numbers_that_are_no_permutation_are_refused():
    imported = mlrs.from_sklearn(seeded(TREES[1]).fit(*problem()))
    flat = imported.tree_._rust_tree.to_flat()
    flat["node_ids"][1] = 1000
    with pytest.raises(ValueError, match="node ids"):
        mlrs._core.tree.Tree(flat)


def test_a_score_of_zero_gives_the_second_class():
    X, y = [[0.0], [0.0], [1.0], [1.0]], ["a", "b", "a", "b"]
    original = ensemble.GradientBoostingClassifier(n_estimators=2).fit(X, y)
    assert original.predict(X).tolist() == ["b"] * 4
    for model in mlrs.from_sklearn(original), mlrs.GradientBoostingClassifier().fit(X, y):
        assert not model.decision_function(X).any()
        assert model.predict(X).tolist() == next(model.staged_predict(X)).tolist() == ["b"] * 4
