"""Forests against their own trees, one at a time."""

import pickle

import mlrs
import numpy as np
import pytest
from mlrs.ensemble import (
    ExtraTreesClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from scipy import sparse
from sklearn import datasets, ensemble
from sklearn.base import clone
from sklearn.metrics import r2_score

from tests.support.memory import linux_only
from tests.support.registry import assert_same

FORESTS = [RandomForestClassifier, RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor]


def leaf_values(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


def by_hand(tree, row):
    node = 0
    while tree.children_left[node] >= 0:
        value = row[tree.feature[node]]
        goes_left = (
            tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        )
        node = tree.children_left[node] if goes_left else tree.children_right[node]
    return node


@pytest.mark.parametrize("Forest", FORESTS)
def test_every_prediction_is_the_mean_of_the_trees_traversed_by_hand(rng, Forest):
    X = rng.integers(-1, 4, size=(150, 5)) * 1.0
    y = rng.integers(3, size=150)
    model = Forest(37, min_samples_leaf=2, random_state=0).fit(X, y)
    queries = np.r_[X[:20], rng.integers(8, size=(15, 5)) / 2]
    holed = np.where(rng.random(queries.shape) < 0.2, np.nan, queries)
    for Q in queries, holed, queries[:1], holed[:3], queries.astype(np.float32):
        leaves = np.array([[by_hand(tree.tree_, row) for tree in model] for row in Q])
        expected = np.mean(
            [tree.tree_.value[own, 0] for tree, own in zip(model, leaves.T, strict=True)], axis=0
        )
        for form in Q, sparse.csr_array(Q):
            assert_same(
                [model.apply(form), leaf_values(model, form).reshape(expected.shape)],
                [leaves, expected],
                1e-12,
            )
    paths, starts = model.decision_path(queries)
    assert (paths[:, starts[1] : starts[2]] != model[1].decision_path(queries)).nnz == 0


@pytest.mark.parametrize("Forest", FORESTS)
def test_a_tree_is_the_one_that_its_bag_and_seed_would_grow(rng, Forest):
    X = rng.normal(size=(100, 4))
    y = rng.integers(3, size=100)
    model = Forest(3, bootstrap=True, max_samples=0.6, random_state=0).fit(X, y)
    for tree, rows in zip(model, model.estimators_samples_, strict=True):
        again = clone(tree).fit(X, y, sample_weight=np.bincount(rows, minlength=100))
        assert_same([again.tree_.threshold, len(rows)], [tree.tree_.threshold, 60])


@pytest.mark.parametrize("name", [Forest.__name__ for Forest in FORESTS])
def test_as_accurate_as_scikit_learn(name):
    X, y = datasets.load_digits(return_X_y=True)
    ours, theirs = (
        getattr(m, name)(30, random_state=0).fit(X[::2], y[::2]) for m in (mlrs, ensemble)
    )
    assert ours.score(X[1::2], y[1::2]) > theirs.score(X[1::2], y[1::2]) - 0.02
    sizes = [np.mean([tree.tree_.node_count for tree in model]) for model in (ours, theirs)]
    assert sizes[0] == pytest.approx(sizes[1], rel=0.06)
    assert np.corrcoef(ours.feature_importances_, theirs.feature_importances_)[0, 1] > 0.9


@pytest.mark.parametrize("Forest", FORESTS)
def test_out_of_bag_predictions(rng, Forest):
    X = rng.normal(size=(60, 3))
    y = rng.integers(3, size=60)
    model = Forest(40, bootstrap=True, oob_score=True, random_state=0).fit(X, y)
    is_out = np.array([~np.isin(np.arange(60), rows) for rows in model.estimators_samples_])
    answers = np.array([leaf_values(tree, X) for tree in model])
    expected = np.array([answers[is_out[:, i], i].mean(axis=0) for i in range(60)])
    if expected.ndim == 2:
        assert_same(
            [model.oob_decision_function_, model.oob_score_],
            [expected, np.mean(expected.argmax(axis=1) == y)],
            1e-12,
        )
    else:
        assert_same(
            [model.oob_prediction_, model.oob_score_], [expected, r2_score(y, expected)], 1e-12
        )


def test_a_row_never_out_of_bag_is_nan_and_not_scored():
    X = np.arange(10.0)[:, None]
    y = np.arange(100.0, 110)
    with pytest.warns(UserWarning, match="do not have OOB scores"):
        model = RandomForestRegressor(2, oob_score=True, random_state=0).fit(X, y)
    in_both = np.isin(np.arange(10), np.intersect1d(*model.estimators_samples_))
    assert_same([np.isnan(model.oob_prediction_)], [in_both])
    assert model.oob_score_ == r2_score(y[~in_both], model.oob_prediction_[~in_both])


@pytest.mark.parametrize("Forest", [RandomForestClassifier, RandomForestRegressor])
def test_permutation_importance_is_the_rise_in_error(rng, Forest):
    """Permuting the one bit that decides y makes half the answers wrong, by 1."""
    X = np.c_[rng.normal(size=600), rng.integers(2, size=600), np.zeros(600)]
    model = Forest(50, max_features=None, random_state=0).fit(X, X[:, 1])
    found = model.oob_permutation_importance(X, X[:, 1], random_state=0)
    assert found.importances.shape == (3, 50)
    assert found.importances_mean == pytest.approx([0, 0.5, 0], abs=0.02)


@pytest.mark.parametrize("Forest", FORESTS)
def test_a_warm_start_equals_one_fit(rng, Forest):
    X = rng.normal(size=(80, 3))
    y = rng.integers(2, size=80)
    warm = Forest(4, warm_start=True, random_state=0).fit(X, y)
    before = leaf_values(warm, X)
    assert_same(
        [leaf_values(warm.set_params(n_estimators=9).fit(X, y), X)],
        [leaf_values(Forest(9, random_state=0).fit(X, y), X)],
    )
    del warm.estimators_[4:]
    assert_same([leaf_values(warm, X)], [before])


@pytest.mark.parametrize("trees", [2, 10, 61, 200])
@pytest.mark.parametrize("form", ["dense", "missing", "sparse", "two outputs", "shallow"])
def test_early_exit_predicts_the_class_that_all_the_trees_would(rng, trees, form):
    X = rng.integers(4, size=(900, 5)) * 1.0
    Y = (X[:, :2] + (rng.random((900, 2)) < 0.3)) % 3
    if form == "missing":
        X[rng.random(X.shape) < 0.1] = np.nan
    X = sparse.csr_array(X) if form == "sparse" else X
    model = RandomForestClassifier(
        trees, max_depth=3 if form == "shallow" else None, random_state=0
    )
    model.fit(X[:200], Y[:200] if form == "two outputs" else Y[:200, 0])
    for rows in X, X[500:501], X[600:607]:
        probabilities = np.array(model.predict_proba(rows))
        predicted = model.predict(rows).T.astype(int)[..., None]
        assert_same(
            [np.take_along_axis(probabilities, predicted, -1)[..., 0]], [probabilities.max(axis=-1)]
        )


def test_a_warm_start_keeps_its_classes():
    model = RandomForestClassifier(2, warm_start=True).fit([[0], [1]], ["a", "b"])
    with pytest.raises(ValueError, match="classes of the first fit"):
        model.set_params(n_estimators=3).fit([[0], [1]], ["b", "c"])


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {0: 1, 1: 9}])
def test_class_weights_even_out_the_root(class_weight):
    X = np.zeros((500, 1))
    y = np.arange(500) < 50
    model = RandomForestClassifier(class_weight=class_weight, random_state=0).fit(X, y * 1)
    assert_same([model.predict_proba(X[:1])], [0.5], 0.01)


@pytest.mark.parametrize("Forest", FORESTS)
def test_nine_of_ten_rows_weighted_zero(Forest):
    X = np.arange(10.0)[:, None]
    y = np.arange(10) % 2
    assert Forest(20).fit(X, y, sample_weight=np.eye(10)[3]).predict(X).tolist() == [1] * 10


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("Forest", FORESTS)
def test_features_are_drawn_until_one_can_split(Forest, container):
    X = np.zeros((40, 51))
    y = np.arange(40) % 2
    X[:, 17] = y
    assert_same([Forest(20, max_features=1).fit(container(X), y).predict(container(X))], [y])


def test_a_pickle_is_a_quarter_of_scikit_learns_and_whole():
    X, y = datasets.load_digits(return_X_y=True)
    ours, theirs = (
        m.RandomForestClassifier(20, random_state=0).fit(X, y) for m in (mlrs, ensemble)
    )
    names = ["value", "impurity", "n_node_samples", "weighted_n_node_samples", "missing_go_to_left"]
    before = [getattr(ours[3].tree_, name) for name in names]
    ours.predict(X)
    assert len(pickle.dumps(ours)) < len(pickle.dumps(theirs)) / 4
    assert_same(
        [getattr(pickle.loads(pickle.dumps(ours))[3].tree_, name) for name in names], before
    )


@linux_only
@pytest.mark.parametrize("name", ["RandomForestClassifier", "ExtraTreesClassifier"])
def test_training_holds_no_more_than_x_again(run_script, name):
    extra = run_script(f"""
        import numpy as np, mlrs
        from tests.support.memory import peak_during
        X = np.random.default_rng(0).random((100_000, 150), np.float32)
        model = mlrs.{name}(4, max_depth=5, n_jobs=2)
        print(peak_during(lambda: model.fit(X, X[:, 0] > X[:, 1])) - X.nbytes / 2**20)
    """)
    # Each thread takes about 150 bytes a row, and the allocator's share varies by a MiB or two.
    assert float(extra) < 2 * 15 + 3


def noise(rng, rows=400):
    """Labels that no honest score can predict."""
    return rng.normal(size=(rows, 4)), rng.integers(2, size=rows)


@pytest.mark.parametrize("change", ["one more row", "another order", "no bootstrap", "a refit"])
def test_trees_that_may_have_seen_a_row_do_not_score_it(rng, change):
    X, y = noise(rng)
    model = RandomForestClassifier(60, warm_start=True, random_state=0)
    rows = {"one more row": np.s_[1:], "another order": np.s_[::-1]}.get(change, np.s_[:])
    model.set_params(bootstrap=change != "no bootstrap").fit(X[rows], y[rows])
    for tree in model if change == "a refit" else ():
        tree.fit(X, y)
    with pytest.warns(UserWarning, match="of 30 of the 90 trees"):
        model.set_params(n_estimators=90, bootstrap=True, oob_score=True).fit(X, y)
    assert model.oob_score_ < 0.6
    assert model.oob_permutation_importance(X, y).importances.shape == (4, 30)


def test_each_tree_keeps_its_own_bag_when_weights_and_settings_change(rng):
    X, y = noise(rng)
    model = RandomForestRegressor(20, warm_start=True, oob_score=True, random_state=0).fit(X, y)
    first = model.estimators_samples_
    model.set_params(n_estimators=30, max_samples=150).fit(X, y, rng.uniform(0.5, 2, 400))
    bags = model.estimators_samples_
    assert_same(bags[:20], first)
    is_out = np.array([~np.isin(np.arange(400), rows) for rows in bags])
    answers = np.array([tree.predict(X) for tree in model])
    assert_same([model.oob_prediction_], [answers.mean(axis=0, where=is_out)], 1e-12)


def test_permutation_importance_refuses_other_rows(rng):
    X, y = noise(rng)
    model = RandomForestClassifier(5, random_state=0).fit(X, y)
    with pytest.raises(ValueError, match="training rows"):
        model.oob_permutation_importance(X[::-1], y[::-1])


@pytest.mark.parametrize(("shift", "recall"), [(0, 0), (6, 1)])
def test_a_rare_class_in_every_balanced_bag_is_still_scored_honestly(rng, shift, recall):
    y = np.arange(1000) < 20
    X = rng.normal(size=(1000, 4)) + shift * y[:, None]
    model = RandomForestClassifier(50, class_weight="balanced", oob_score=True, random_state=0)
    found = model.fit(X, y).oob_decision_function_.argmax(axis=1)
    assert not np.isnan(model.oob_decision_function_).any()
    assert found[y].mean() == pytest.approx(recall, abs=0.15)
    assert model.oob_score_ == (found == y).mean()
    unscored = clone(model).set_params(oob_score=False).fit(X, y)
    assert_same([model.predict_proba(X)], [unscored.predict_proba(X)])


def test_a_change_to_a_member_reaches_the_forest():
    X = [[0], [1]]
    forest = RandomForestRegressor(2, bootstrap=False).fit(X, [0, 2])
    assert forest.predict(X).tolist() == [0, 2]
    forest[0].fit(X, [4, 6])
    assert forest.predict(X).tolist() == [2, 4]
    forest[1].tree_ = forest[0].tree_
    assert forest.predict(X).tolist() == [4, 6]
    forest[0].fit([["a"], ["b"]], [0, 1])
    with pytest.raises(ValueError, match="other categories"):
        forest.predict(X)


@pytest.mark.parametrize("name", ["RandomForestRegressor", "ExtraTreesClassifier"])
def test_trees_that_share_many_cores_are_those_of_one(rng, name):
    X = rng.normal(size=(40_000, 4))
    y = X[:, 0] + rng.normal(size=len(X))
    y = y if name.endswith("Regressor") else y > 0
    alone = getattr(mlrs, name)(n_estimators=2, n_jobs=1, random_state=0).fit(X, y)
    shared = getattr(mlrs, name)(n_estimators=2, random_state=0)
    mlrs._core.project(lambda: shared.fit(X, y), 16)

    for ours, expected in zip(shared, alone, strict=True):
        assert np.array_equal(ours.tree_.threshold, expected.tree_.threshold)
        assert np.array_equal(ours.tree_.value, expected.tree_.value)
