"""CART against an exhaustive search at every node, and against scikit-learn."""

import pickle
import tracemalloc
from itertools import combinations

import mlrs
import numpy as np
import pytest
from mlrs import _core
from mlrs.tree import DecisionTreeClassifier, DecisionTreeRegressor
from scipy import sparse
from sklearn import tree as theirs

from tests.support.memory import linux_only
from tests.support.registry import assert_same

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


def tree_for(criterion, library=mlrs.tree, **params):
    kind = "Classifier" if criterion in CRITERIA[:2] else "Regressor"
    return getattr(library, f"DecisionTree{kind}")(criterion=criterion, random_state=0, **params)


def risk(criterion, Y, w):
    """Weight times impurity, from its definition."""
    total = 0.0
    for y in Y.T:
        mean = w @ y / w.sum()
        if criterion in CRITERIA[:2]:
            p = np.bincount(y, w) / w.sum()
            total += w.sum() * (1 - p @ p if criterion == "gini" else -p[p > 0] @ np.log2(p[p > 0]))
        elif criterion == "poisson":
            total += w @ (y * np.log(np.where(y > 0, y, 1) / mean)) if mean > 0 else np.inf
        else:
            total += (
                w @ (y - mean) ** 2
                if criterion == "squared_error"
                else (np.abs(y[:, None] - y) @ w).min()
            )
    return total / Y.shape[1]


def left_sides(column, is_categorical):
    """Every left side that a split of one column could have."""
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    if is_categorical:
        sides = (
            np.isin(column, some)
            for r in range(1, len(values) + 1)
            for some in combinations(values, r)
        )
        return list(sides)
    return [side for v in values for side in (column <= v, (column <= v) | missing)]


def assert_exhaustive(model, X, Y, w, categorical=(), least=1):
    """At each node: the figures are its rows', and no split would leave less risk."""
    tree = model.tree_
    criterion = model.criterion
    for node, rows in enumerate(model.decision_path(X).toarray().T.astype(bool) & (w > 0)):
        own = risk(criterion, Y[rows], w[rows])
        assert_close = np.testing.assert_allclose
        weight = tree.weighted_n_node_samples
        assert_close([tree.n_node_samples[node], weight[node]], [rows.sum(), w[rows].sum()])
        assert_close(tree.impurity[node] * weight[node], own, atol=1e-9)
        risks = [
            risk(criterion, Y[rows][left], w[rows][left])
            + risk(criterion, Y[rows][~left], w[rows][~left])
            for j in range(X.shape[1])
            for left in left_sides(X[rows, j], j in categorical)
            if min(left.sum(), (~left).sum()) >= least
        ]
        children = [tree.children_left[node], tree.children_right[node]]
        if children[0] >= 0:
            assert_close(tree.impurity[children] @ weight[children], min(risks), atol=1e-9)
        else:
            assert np.ptp(Y[rows], axis=0).max() == 0 or min(risks, default=np.inf) == np.inf


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("outputs", "classes", "least"), [(1, 2, 1), (1, 11, 1), (1, 3, 4), (2, 3, 1)]
)
def test_numeric_splits_equal_an_exhaustive_search(rng, criterion, outputs, classes, least):
    X = np.c_[rng.integers(4, size=(70, 2)), rng.normal(size=70), rng.random(70) < 0.1]
    X[rng.random(X.shape) < [0.2, 0, 0.2, 0]] = np.nan
    Y = rng.integers(classes, size=(70, outputs))
    w = rng.choice([0, 0.3, 1, 2], 70)
    for container in np.asarray, sparse.csr_array:
        model = tree_for(criterion, min_samples_leaf=least).fit(container(X), Y, sample_weight=w)
        assert_exhaustive(model, X, Y, w, least=least)


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    ("outputs", "classes", "least"), [(1, 2, 1), (1, 4, 1), (1, 2, 5), (2, 3, 1)]
)
def test_category_subsets_equal_an_exhaustive_search(rng, criterion, outputs, classes, least):
    X = np.c_[rng.integers(6, size=60), rng.integers(3, size=(60, 2))] * 1.0
    X[rng.random(X.shape) < 0.1] = np.nan
    Y = rng.integers(classes, size=(60, outputs)) + (criterion == "poisson")
    w = rng.choice([0.5, 1, 2], 60)
    model = tree_for(criterion, min_samples_leaf=least, categorical_features=[0, 1]).fit(
        X, Y, sample_weight=w
    )
    assert_exhaustive(model, X, Y, w, categorical=(0, 1), least=least)


@pytest.mark.parametrize(
    ("criterion", "classes"),
    [("gini", 2), ("gini", 4), ("squared_error", 4), ("absolute_error", 4)],
)
def test_many_categories(rng, criterion, classes):
    """Each class has its own scattered levels, so a tree needs one leaf for each."""
    levels = rng.integers(700, size=4000)
    class_of = rng.integers(classes, size=700)
    model = tree_for(criterion).fit([[f"level {level}"] for level in levels], class_of[levels])
    assert model.get_n_leaves() == classes


@pytest.mark.parametrize("criterion", CRITERIA)
@pytest.mark.parametrize(
    "params",
    [
        {"max_depth": 4, "min_samples_leaf": 10},
        {"max_leaf_nodes": 17, "min_samples_leaf": 10},
        {"min_samples_leaf": 0.03},
        {"min_samples_split": 400, "min_samples_leaf": 30},
        {"min_weight_fraction_leaf": 0.04},
        {"min_impurity_decrease": 0.003, "min_samples_leaf": 30},
        {"ccp_alpha": 0.002, "min_samples_leaf": 30},
        {"monotonic_cst": [1, -1, 0, 0], "min_samples_leaf": 60},
    ],
    ids=str,
)
def test_equals_scikit_learn_where_nothing_ties(rng, criterion, params):
    X = rng.normal(size=(1500, 4)).astype(np.float32)
    w = rng.random(1500) + 0.5
    y = np.exp(np.sin(2 * X[:, 0]) - X[:, 1] * X[:, 2] / 3 + rng.normal(size=1500) / 3)
    y = y > 1 if criterion in CRITERIA[:2] else y
    params = {"min_impurity_decrease": 1e-12} | params  # or scikit-learn splits some pure nodes
    if criterion == "absolute_error":  # medians tie easily, so only the first splits are compared
        params = params | {"max_depth": 2}
    ours, other = (
        tree_for(criterion, lib, **params).fit(X, y, sample_weight=w) for lib in (mlrs.tree, theirs)
    )
    method = "predict_proba" if y.dtype == bool else "predict"
    assert_same(
        [getattr(ours, method)(X), ours.feature_importances_],
        [getattr(other, method)(X), other.feature_importances_],
        1e-9,
    )
    if "max_leaf_nodes" not in params:  # there scikit-learn numbers nodes as it makes them
        names = ["children_left", "children_right", "feature", "threshold", "value", "impurity"]
        names += ["n_node_samples", "weighted_n_node_samples", "max_depth", "n_leaves"]
        assert_same(
            [getattr(ours.tree_, n) for n in names], [getattr(other.tree_, n) for n in names], 1e-6
        )
        assert_same(
            [ours.apply(X), ours.decision_path(X).toarray()],
            [other.apply(X), other.decision_path(X).toarray()],
        )


def test_wide_ranks_and_the_row_major_copy(rng):
    """Over 65,536 distinct values in a column, beside enough few-valued columns to be copied."""
    X = np.c_[
        rng.permutation(70_000), rng.integers(3000, size=70_000), rng.integers(4, size=(70_000, 64))
    ]
    y = np.sin(X[:, 0] / 5000) + np.sin(X[:, 1] / 300) + X[:, 2:10] @ rng.random(8) / 3
    ours, other = (
        tree_for("squared_error", lib, max_depth=6).fit(X, y) for lib in (mlrs.tree, theirs)
    )
    assert_same([ours.predict(X)], [other.predict(X)], 1e-9)


def test_the_pruning_path(rng):
    X = rng.normal(size=(200, 3)).astype(np.float32)
    y = rng.normal(size=200)
    ours, other = (
        tree_for("squared_error", lib).cost_complexity_pruning_path(X, y)
        for lib in (mlrs.tree, theirs)
    )
    assert_same([ours.ccp_alphas, ours.impurities], [other.ccp_alphas, other.impurities], 1e-12)
    for alpha, impurity in list(zip(ours.ccp_alphas, ours.impurities, strict=True))[::20]:
        predicted = tree_for("squared_error", ccp_alpha=alpha).fit(X, y).predict(X)
        assert np.mean((predicted - y) ** 2) == pytest.approx(impurity)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("criterion", CRITERIA)
def test_monotonic_constraints_hold_with_missing_values(rng, criterion, splitter):
    X = rng.normal(size=(300, 3))
    y = rng.integers(2, size=300)
    X[rng.random(X.shape) < 0.1] = np.nan
    model = tree_for(criterion, splitter=splitter, monotonic_cst=[1, -1, 0]).fit(X, y)
    level = (lambda Z: model.predict_proba(Z)[:, 1]) if criterion in CRITERIA[:2] else model.predict
    assert model.get_n_leaves() > 3
    assert np.all(level(X + np.array([0.5, -0.5, 0])) >= level(X) - 1e-12)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
def test_random_splits_route_training_rows_as_they_were_grown(rng, criterion, container):
    X = np.c_[rng.normal(size=600), rng.integers(-2, 3, size=600)]
    y = rng.integers(3, size=600)
    X[::7, 1] = np.nan
    model = tree_for(criterion, splitter="random").fit(container(X), y)
    assert_same(
        [model.predict(container(X)), model.decision_path(X).sum(axis=0).A1],
        [y, model.tree_.n_node_samples],
    )


def test_random_thresholds_are_uniform():
    X = np.r_[0, 1, 2, 100.0][:, None]
    thresholds = [
        DecisionTreeRegressor(splitter="random", random_state=s).fit(X, X[:, 0]).tree_.threshold[0]
        for s in range(300)
    ]
    assert_same([np.percentile(thresholds, [25, 50, 75])], [[25, 50, 75]], 10)


@pytest.mark.parametrize(
    "x", [1.7e9 + np.arange(0, 40, 10), np.arange(1, 5) * 1e-9, np.arange(4) * 5e-324]
)
def test_float64_stays_float64(x):
    model = DecisionTreeClassifier().fit(x[:, None], [0, 0, 1, 1])
    assert (model.get_n_leaves(), model.predict(x[:, None]).tolist()) == (2, [0, 0, 1, 1])


@pytest.mark.parametrize("criterion", CRITERIA[2:])
@pytest.mark.parametrize(("scale", "offset"), [(1e-9, 1e-9), (1, 1e9)])
def test_the_units_of_the_target_change_nothing(criterion, scale, offset):
    y = np.repeat([0, 1], [3, 5]) * scale + offset
    model = tree_for(criterion).fit(np.arange(8)[:, None], y)
    assert (model.get_n_leaves(), model.tree_.threshold[0]) == (2, pytest.approx(2.5))


def test_a_split_on_missingness():
    model = DecisionTreeClassifier().fit([[5], [5], [np.nan], [np.nan]], [0, 0, 1, 1])
    assert model.predict([[5], [np.nan], [1e300]]).tolist() == [0, 1, 0]


def test_missing_values_never_seen_follow_most_rows():
    for y in [0, 1, 1], [1, 1, 0]:
        assert DecisionTreeClassifier().fit([[0], [1], [2]], y).predict([[np.nan]]) == 1


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize(
    "pair", [(1 + 2**-52, 1 + 2**-51), (1.7e308, 1.79e308), (-1.79e308, 1.79e308)]
)
def test_a_threshold_separates_any_two_floats(pair, splitter):
    model = DecisionTreeClassifier(splitter=splitter).fit(np.c_[list(pair)], [0, 1])
    assert pair[0] <= model.tree_.threshold[0] < pair[1]


def test_weights_of_very_different_sizes(rng):
    X = rng.normal(size=(300, 3))
    w = 10.0 ** rng.choice([-30, 0], 300)
    model = DecisionTreeClassifier(max_depth=1).fit(X, X[:, 1] > 0, sample_weight=w)
    assert model.tree_.feature[0] == 1


def test_a_very_deep_tree_needs_no_recursion():
    X = np.arange(3000.0)[:, None]
    model = pickle.loads(pickle.dumps(DecisionTreeClassifier(ccp_alpha=1e-12).fit(X, X[:, 0] % 2)))
    assert (model.get_depth(), model.score(X, X[:, 0] % 2)) == (2999, 1)


def test_the_nodes_are_read_only():
    tree = DecisionTreeClassifier().fit([[0], [1]], [0, 1]).tree_
    with pytest.raises(ValueError, match="read-only"):
        tree.threshold[0] = 7
    with pytest.raises(AttributeError, match="read-only"):
        tree.feature = None


def test_no_damaged_tree_can_predict_out_of_bounds(rng):
    X = rng.integers(4, size=(40, 3)) * 1.0
    y = rng.integers(3, size=40)
    models = [
        DecisionTreeClassifier(categorical_features=[0]),
        DecisionTreeRegressor(),
        mlrs.ID3Classifier(),
    ]
    refused = 0
    for parts in [model.fit(X, y).tree_._rust_tree.to_flat() for model in models] * 300:
        name = rng.choice([name for name, part in parts.items() if np.ndim(part) and len(part) > 1])
        damaged = parts[name].copy()
        damaged[rng.integers(len(damaged))] = rng.choice([0, 1, 2, 6, 200])
        try:
            tree = _core.tree.Tree(parts | {name: damaged[: len(damaged) - (rng.random() < 0.1)]})
        except ValueError:
            refused += 1
        else:
            run = {"threads": 1, "progress": None}
            assert (
                _core.tree.Predictor([tree], run).apply(X, run.copy).max() < tree.shape()["n_nodes"]
            )
    assert 200 < refused < 900


def plain_table(rng, rows, wide):
    """Two-valued, few-valued, constant and continuous columns; if `wide`, past one vector a row."""
    flags = rng.random((rows, 11)) < rng.choice([0.1, 0.5], 11)
    levels = np.c_[rng.integers(4, size=(rows, 2)), np.ones(rows)]
    X = np.c_[flags, levels, rng.normal(size=(rows, 34 if wide else 1))]
    return np.r_[X, X[:5]].astype(np.float32)[:, rng.permutation(X.shape[1])]


@pytest.mark.parametrize("criterion", ["gini", "entropy", "squared_error", "poisson"])
@pytest.mark.parametrize("weights", [[0, 1, 2], [0.3, 1]], ids=["whole", "fractional"])
@pytest.mark.parametrize(
    ("outputs", "classes", "least"), [(1, 2, 1), (1, 5, 1), (1, 3, 4), (2, 3, 1)]
)
def test_complete_data_equals_an_exhaustive_search(
    rng, criterion, weights, outputs, classes, least
):
    """Dense data with nothing missing is searched eight features at a time."""
    X = plain_table(rng, 60, wide=False)
    Y = rng.integers(classes, size=(len(X), outputs))
    w = rng.choice(weights, len(X))
    model = tree_for(criterion, min_samples_leaf=least).fit(X, Y, sample_weight=w)
    assert_exhaustive(model, X, Y, w, least=least)


@pytest.mark.parametrize("splitter", ["best", "random"])
@pytest.mark.parametrize("wide", [False, True])
@pytest.mark.parametrize(
    ("criterion", "classes"), [("gini", 2), ("gini", 9), ("entropy", 3), ("squared_error", 50)]
)
@pytest.mark.parametrize(
    "params", [{}, {"max_features": 3}, {"min_weight_fraction_leaf": 0.003}], ids=str
)
def test_simd_split_search_gives_the_tree_of_the_scalar_search(
    rng, splitter, wide, criterion, classes, params
):
    """Sparse columns are always tried one by one."""
    X = plain_table(rng, 1500, wide)
    y = (X.sum(axis=1) * 3 + rng.normal(size=len(X))).astype(int) % classes
    w = 1 + (X[:, 0] > 0)
    dense, alone = (
        tree_for(criterion, splitter=splitter, **params).fit(form(X), y, sample_weight=w).tree_
        for form in (np.asarray, sparse.csr_array)
    )
    names = ["feature", "threshold", "n_node_samples", "value"]
    assert_same([getattr(dense, n) for n in names], [getattr(alone, n) for n in names], 1e-12)


@pytest.mark.parametrize("classes", [2, 3, 9])
@pytest.mark.parametrize("seed", range(12))
def test_uneven_weights_leave_ties_to_the_order_of_the_draws(seed, classes):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(60, 10))
    y = rng.integers(classes, size=60)
    weights = 10 ** rng.uniform(-4, 4, 60)
    dense, alone = (
        tree_for("gini").fit(form(X), y, weights).tree_ for form in (np.asarray, sparse.csr_array)
    )
    assert_same([dense.feature], [alone.feature])


@pytest.mark.parametrize("seed", range(8))
def test_threads_stop_at_the_same_one_of_many_perfect_features(seed):
    rng = np.random.default_rng(seed)
    y = rng.random(400) < 0.05
    X = rng.normal(size=(400, 1500)) + 20 * y[:, None] * rng.choice([-1, 1], 1500)
    weights = np.where(y, 1e-4, 1) * rng.uniform(0.5, 1, 400)
    with mlrs.thread_limit(1):
        alone = tree_for("squared_error").fit(X, y, weights).tree_
    assert_same([tree_for("squared_error").fit(X, y, weights).tree_.feature], [alone.feature])


@pytest.mark.parametrize("criterion", ["gini", "squared_error"])
@pytest.mark.parametrize("weights", [[0, 1, 2], [0.3, 1]], ids=["whole", "fractional"])
def test_numbers_beside_categories_equal_an_exhaustive_search(rng, criterion, weights):
    """The numeric columns are complete, so they are still searched eight at a time."""
    X = plain_table(rng, 80, wide=False)
    X = np.c_[rng.choice([0, 1, 2, 3, 4, np.nan], size=(len(X), 2)), X]
    Y = rng.integers(2, size=(len(X), 1))
    w = rng.choice(weights, len(X))
    model = tree_for(criterion, categorical_features=[0, 1]).fit(X, Y, sample_weight=w)
    assert_exhaustive(model, X, Y, w, categorical=(0, 1))


def test_simd_random_splits_treat_missing_values_as_scalar_ones_do(rng):
    X = plain_table(rng, 600, wide=False)
    y = rng.integers(3, size=605)
    X[rng.random(X.shape) < 0.2] = np.nan
    dense, alone = (
        tree_for("gini", splitter="random").fit(form(X), y).tree_
        for form in (np.asarray, sparse.csr_array)
    )
    names = ["feature", "threshold", "n_node_samples", "missing_go_to_left"]
    assert_same([getattr(dense, n) for n in names], [getattr(alone, n) for n in names])


@pytest.mark.parametrize("rows", [1, 2, 3, 13, 300, 1100])
def test_interleaved_prediction_reaches_the_leaves_of_a_plain_traversal(rng, rows):
    X = rng.integers(9, size=(1100, 5)) * 1.0
    y = rng.integers(4, size=1100)
    forest = mlrs.RandomForestClassifier(7, random_state=0).fit(X, y)
    for tree, leaves in zip(forest, forest.apply(X[:rows]).T, strict=True):
        nodes = tree.tree_
        at = np.zeros(rows, int)
        for _ in range(nodes.max_depth):
            is_left = X[np.arange(rows), nodes.feature[at]] <= nodes.threshold[at]
            below = np.where(is_left, nodes.children_left[at], nodes.children_right[at])
            at = np.where(below < 0, at, below)
        assert_same([leaves], [at])


@pytest.mark.parametrize("seed", range(30))
def test_poisson_subsets_are_exact_where_categories_have_only_zeros(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(7, size=(25, 1))
    y = rng.integers(1, 9, 25) * (X[:, 0] > rng.integers(3))
    w = 10 ** rng.uniform(-1, 1, 7)[X[:, 0]]
    model = tree_for("poisson", categorical_features=[0]).fit(X, y, w)
    assert_exhaustive(model, X, y[:, None], w, categorical=[0])


def test_balanced_class_weight_evens_out_the_weighted_totals():
    model = DecisionTreeClassifier(class_weight="balanced")
    model.fit(np.zeros((5, 1)), [0, 0, 0, 1, 1], sample_weight=[7, 0, 0, 1, 2])
    assert_same([model.predict_proba([[0]])], [[[0.5, 0.5]]], 1e-12)


def test_an_outlying_target_of_low_weight_costs_the_mean_no_digits():
    model = DecisionTreeRegressor().fit(np.zeros((2, 1)), [1e18, 3], sample_weight=[1e-18, 1])
    assert model.predict([[0]]) == pytest.approx(4)


@pytest.mark.parametrize("unit", [1, 0.1, 1e-9, 1e18])
def test_a_value_midway_between_two_goes_left(unit):
    for low in range(40):
        model = DecisionTreeClassifier().fit(unit * np.c_[[low, low + 2]], [0, 1])
        assert model.predict(unit * np.c_[[low + 1, low + 1.0001]]).tolist() == [0, 1]


def test_only_the_values_need_a_table_of_nodes_by_classes(rng):
    X = rng.normal(size=(2000, 3))
    model = DecisionTreeClassifier().fit(X, np.arange(2000) % 1000)
    tracemalloc.start()
    depth = model.get_depth()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**20
    assert depth == model.decision_path(X).sum(axis=1).max() - 1


@linux_only
def test_many_categories_and_classes_need_no_table_of_both(run_script):
    extra = run_script("""
        import numpy as np, mlrs
        from tests.support.memory import peak_during
        levels = np.arange(40_000) // 2
        X, y = levels[:, None], levels % 2000
        shared = {"categorical_features": [0], "max_depth": 2}
        models = [
            mlrs.DecisionTreeClassifier(ccp_alpha=1e-12, **shared),
            mlrs.C45Classifier(min_samples_leaf=1, **shared),
            mlrs.ID3Classifier(),
        ]
        print(peak_during(lambda: [model.fit(X, y).feature_importances_ for model in models]))
    """)
    assert float(extra) < 40  # The table would be 305 MiB.


@pytest.mark.parametrize(("dtype", "order"), [(float, "F"), (np.float32, "F"), (np.int64, "C")])
def test_a_wide_table_of_any_layout_takes_the_same_paths(dtype, order, rng):
    X = rng.integers(9, size=(70, 2000)).astype(float)
    model = DecisionTreeRegressor(random_state=0).fit(X, rng.normal(size=(70, 3)))
    other = np.asarray(X, dtype, order=order)
    assert_same([model.predict(other), model.apply(other)], [model.predict(X), model.apply(X)])
    assert (model.decision_path(other) != model.decision_path(sparse.csr_matrix(X))).nnz == 0


@pytest.mark.parametrize("criterion", ["gini", "entropy"])
@pytest.mark.parametrize(("n_classes", "min_samples_leaf"), [(2, 1), (2, 30), (4, 1)])
def test_one_hot_columns_split_as_they_do_when_sparse(criterion, n_classes, min_samples_leaf):
    rng = np.random.default_rng(0)
    codes = rng.geometric(0.3, size=(1500, 3)).clip(max=11)
    X = np.hstack([rng.normal(size=(1500, 1)), *np.eye(12)[codes.T], np.ones((1500, 1))])
    y = (codes[:, 0] + codes[:, 1] // 2 + (rng.random(1500) < 0.2)) % n_classes
    weights = rng.integers(0, 50, size=1500)
    model = DecisionTreeClassifier(
        criterion=criterion, min_samples_leaf=min_samples_leaf, max_depth=7, random_state=0
    )

    expected = model.fit(sparse.csr_array(X), y, sample_weight=weights).predict_proba(X)
    np.testing.assert_allclose(model.fit(X, y, sample_weight=weights).predict_proba(X), expected)
