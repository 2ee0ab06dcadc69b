"""The isolation forest, against a naive walk and against the distributions of its draws."""

import itertools
import math

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs.ensemble import IsolationForest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse


def table(gaps=False):
    """Ties, duplicate rows, mixed units, a constant column and one wild row."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 5)) * [1, 1e-6, 1e6, 1, 0]
    X[:, 3] = np.maximum(X[:, 3].round(), 0)
    X[200:] = X[:10].repeat(10, axis=0)
    X[50, 0] = 1e12
    if gaps:
        X[rng.random(X.shape) < 0.1] = np.nan
    return X


def average_path(n):
    return n - 1 if n <= 2 else 2 * (math.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n


def naive_path_lengths(tree, features, subsample, X):
    """Path lengths from the splits alone. Asserts that the tree is an isolation tree."""
    lengths = np.empty(len(X))
    max_depth = math.ceil(math.log2(len(subsample)))

    def visit(node, rows, queries, depth):
        assert len(rows) > 0
        distinct = np.unique(np.nan_to_num(rows[:, features], nan=-7), axis=0)
        can_split = depth < max_depth and len(distinct) > 1
        assert can_split == (tree.children_left[node] >= 0)
        if not can_split:
            lengths[queries] = depth + average_path(len(rows))
            return
        assert tree.feature[node] in features

        def goes_left(rows):
            values = rows[:, tree.feature[node]]
            return np.where(
                np.isnan(values), tree.missing_go_to_left[node] == 1, values <= tree.threshold[node]
            )

        left, queries_left = goes_left(rows), goes_left(X[queries])
        visit(tree.children_left[node], rows[left], queries[queries_left], depth + 1)
        visit(tree.children_right[node], rows[~left], queries[~queries_left], depth + 1)

    visit(0, subsample, np.arange(len(X)), 0)
    return lengths


@pytest.mark.parametrize("gaps", [False, True])
@pytest.mark.parametrize("params", [{}, {"max_samples": 40, "max_features": 2, "bootstrap": True}])
def test_scores_are_those_of_a_naive_walk(gaps, params):
    X = table(gaps)
    model = IsolationForest(n_estimators=9, random_state=0, **params).fit(X)
    members = zip(model, model.estimators_features_, model.estimators_samples_, strict=True)
    lengths = [
        naive_path_lengths(one.tree_, features, X[rows], X) for one, features, rows in members
    ]
    expected = -(2 ** (-np.mean(lengths, axis=0) / average_path(model.max_samples_)))
    assert_allclose(model.score_samples(X), expected, rtol=1e-13)
    assert_allclose(model[0].predict(X), lengths[0], rtol=1e-13)
    assert_allclose(mlrs.to_sklearn(model).score_samples(X), expected, rtol=1e-13)

    from_sparse = IsolationForest(**model.get_params()).fit(sparse.csr_array(X))
    assert_array_equal(from_sparse.score_samples(sparse.csr_array(X)), model.score_samples(X))


def test_features_and_thresholds_are_drawn_uniformly():
    X = np.array([[0.0, 5, 0], [1, 5, 0.999], [0.001, 5, 1]])
    trees = [one.tree_ for one in IsolationForest(n_estimators=2000, random_state=0).fit(X)]
    assert_allclose(np.bincount([tree.feature[0] for tree in trees]), [1000, 0, 1000], atol=80)
    assert_allclose(np.histogram([tree.threshold[0] for tree in trees], 4, (0, 1))[0], 500, atol=70)


@pytest.mark.parametrize("weights", [[1, 1, 1, 1], [1, 2, 3, 4], [1e9, 1, 2, 7]])
def test_rows_are_drawn_one_by_one_in_proportion_to_their_weights(weights):
    model = IsolationForest(n_estimators=3000, max_samples=2, random_state=0)
    drawn = np.array(model.fit(np.eye(4), sample_weight=weights).estimators_samples_)
    total = sum(weights)
    expected = np.zeros(4)
    for i, j in itertools.permutations(range(4), 2):
        expected[[i, j]] += weights[i] / total * weights[j] / (total - weights[i])
    assert (drawn[:, 0] < drawn[:, 1]).all()
    assert_allclose(np.bincount(drawn.ravel()) / len(drawn), expected, atol=0.03)


def test_rows_of_weight_zero_change_nothing():
    X = table()
    weights = np.arange(len(X)) % 3
    model = IsolationForest(n_estimators=10, max_samples=0.3, contamination=0.1, random_state=0)
    expected = model.fit(X[weights > 0], sample_weight=weights[weights > 0]).decision_function(X)
    assert_array_equal(model.fit(X, sample_weight=weights).decision_function(X), expected)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e9), (100, 1.7e9), (1e-300, 0), (2e307, 0)])
def test_units_do_not_matter(scale, offset):
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[0] = 8, -8
    model = IsolationForest(random_state=0)
    expected = model.fit(X).score_samples(X)
    moved = X * scale + offset
    assert_allclose(model.fit(moved).score_samples(moved), expected, atol=1e-3)
    assert expected.argmin() == 0


@pytest.mark.parametrize("n_rows", [1, 2, 7, 300])
def test_identical_rows_are_not_outliers(n_rows):
    X = np.ones((n_rows, 2))
    assert_array_equal(IsolationForest().fit(X).score_samples(X), -0.5)


def test_contamination_is_the_fraction_of_outliers():
    X = np.random.default_rng(0).normal(size=(500, 3))
    assert (IsolationForest(contamination=0.1, random_state=0).fit_predict(X) < 0).sum() == 50


def test_a_warm_start_equals_one_fit():
    X = table()
    params = {"max_features": 3, "random_state": 0}
    whole = IsolationForest(n_estimators=12, **params).fit(X)
    warm = IsolationForest(n_estimators=5, warm_start=True, **params).fit(X)
    warm.set_params(n_estimators=12).fit(X)
    assert_array_equal(warm.score_samples(X), whole.score_samples(X))
    assert_array_equal(warm.estimators_samples_, whole.estimators_samples_)
    assert_array_equal(warm.estimators_features_, whole.estimators_features_)


def test_each_tree_is_measured_against_its_own_subsample(tmp_path):
    X = np.ones((300, 1))
    model = IsolationForest(n_estimators=5, warm_start=True).fit(X)
    model.set_params(n_estimators=10, max_samples=8).fit(X)
    mlrs.save(model, tmp_path / "model")
    assert_array_equal(mlrs.load(tmp_path / "model").score_samples(X), -0.5)
    with pytest.raises(ValueError, match="different numbers of samples"):
        mlrs.to_sklearn(model)


def test_rare_and_unseen_categories_score_low():
    rng = np.random.default_rng(0)
    # The rare category sorts into the middle, where its code would not stand out as a number.
    kinds = rng.choice(list("abcde"), 2000, p=[0.3, 0.2, 0.01, 0.2, 0.29])
    X = pd.DataFrame({"kind": kinds, "size": rng.normal(size=2000)})
    model = IsolationForest(random_state=0).fit(X)
    scores = model.score_samples(pd.DataFrame({"kind": list("abdecz"), "size": 0.0}))
    assert scores[4:].max() < scores[:4].min() - 0.05


def test_bad_settings_are_named():
    X = table()
    with pytest.raises(ValueError, match="max_features must be"):
        IsolationForest(max_features=6).fit(X)
    with pytest.warns(UserWarning, match="max_samples will be set to n_samples"):
        assert IsolationForest(n_estimators=1, max_samples=301).fit(X).max_samples_ == 300
