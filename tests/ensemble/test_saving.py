"""Forests in model files and pickles."""

import pickle

import mlrs
import numpy as np
import pytest
from mlrs._estimator.saving import describe
from sklearn.tree import DecisionTreeClassifier

from tests.files.continued import FORESTS
from tests.support.files import saved
from tests.support.model_files import FOLDER
from tests.support.registry import problem


@pytest.mark.parametrize("name", FORESTS)
def test_a_forest_of_format_1_still_knows_its_bags(name):
    old = mlrs.load(FOLDER / "1" / f"{name}.mlrs")
    for model in old, mlrs.load(saved(old)):
        for tree, drawn in zip(model, model.estimators_samples_, strict=True):
            assert (len(drawn), len(set(drawn))) == (24, tree.tree_.n_node_samples[0])


def test_each_tree_of_a_forest_comes_back_as_it_was():
    X, y = problem(mlrs.SVC())
    model = mlrs.RandomForestClassifier(2, max_depth=1, warm_start=True).fit(X, y)
    model.set_params(n_estimators=4, max_depth=3, max_features=1, max_samples=20).fit(X, y)
    model[3].fit(X, np.array(["a", "b", "c"])[y])
    loaded = mlrs.load(saved(model))
    for ours, theirs in zip(model, loaded, strict=True):
        assert (ours.get_params(), ours.max_features_) == (
            theirs.get_params(),
            theirs.max_features_,
        )
        assert ours.predict(X).tolist() == theirs.predict(X).tolist()
    assert all(map(np.array_equal, model.estimators_samples_, loaded.estimators_samples_))


def test_only_the_first_of_a_run_of_odd_trees_is_saved_whole():
    X, y = problem(mlrs.SVC())
    model = mlrs.RandomForestClassifier(3, max_depth=1).fit(X, y)
    assert not any("estimator" in tree for tree in describe(model).state["trees"])
    records = describe(model.set_params(max_depth=2)).state["trees"]
    assert ["estimator" in tree for tree in records] == [True, False, False]
    assert [tree.max_depth for tree in mlrs.load(saved(model))] == [1, 1, 1]


def test_a_member_of_another_library_pickles_and_is_refused_by_files():
    X, y = problem(mlrs.SVC())
    model = mlrs.RandomForestClassifier(3).fit(X, y)
    model.estimators_[1] = DecisionTreeClassifier().fit(X, y)
    assert list(map(type, pickle.loads(pickle.dumps(model)))) == list(map(type, model))
    with pytest.raises(TypeError, match="cannot hold RandomForestClassifier's trees, a sklearn"):
        saved(model)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesClassifier"])
def test_a_file_holds_little_more_than_the_leaves(tmp_path, rng, name):
    X = rng.normal(size=(4000, 3))
    y = rng.normal(size=4000)
    y = y if name.endswith("Regressor") else y > 0
    forest = getattr(mlrs, name)(n_estimators=3, random_state=0).fit(X, y)
    mlrs.save(forest, tmp_path / "forest")
    loaded = mlrs.load(tmp_path / "forest")

    assert (tmp_path / "forest").stat().st_size < 10 * sum(tree.tree_.node_count for tree in forest)
    for array in "threshold", "value", "impurity", "n_node_samples", "weighted_n_node_samples":
        assert np.array_equal(getattr(loaded[0].tree_, array), getattr(forest[0].tree_, array))
