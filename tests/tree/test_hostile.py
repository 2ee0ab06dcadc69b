"""Trees and forests on hostile but ordinary tables, against a search in exact arithmetic."""

import math
from collections import Counter
from contextlib import suppress
from fractions import Fraction
from itertools import accumulate, combinations
from typing import NamedTuple

import mlrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.support import hostile

CRITERIA = ["gini", "entropy", "squared_error", "absolute_error", "poisson"]


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    criterion: str
    params: dict

    @property
    def classifies(self):
        return self.criterion in CRITERIA[:2]

    def model(self, family="DecisionTree", **params):
        kind = getattr(mlrs, family + ("Classifier" if self.classifies else "Regressor"))
        return kind(criterion=self.criterion, random_state=0, **self.params | params)


def draw(seed):
    """A table of `hostile`, whose targets and weights have units and sentinels too."""
    table = hostile.draw(seed, n_rows=(12, 40), n_cols=(1, 4))
    rng = np.random.default_rng([seed, 2])
    criterion = CRITERIA[seed % len(CRITERIA)]
    X = table.X.copy()
    n = len(X)
    categorical = []
    if rng.random() < 0.3:
        categorical = [0]
        X[:, 0] = rng.integers(5, size=n)
    if rng.random() < 0.3:
        X[rng.random(X.shape) < 0.15] = np.nan
    if criterion in CRITERIA[:2]:
        y = table.labels(rng.choice([2, 5]))
    else:
        y = np.floor(np.exp(table.y)) if criterion == "poisson" else table.y
        y = (y + rng.choice([0, 0, 0, 1.7e9])) * 10.0 ** rng.integers(-9, 19)
        if rng.random() < 0.5 or not y[table.kept].any():
            outliers = rng.choice(np.flatnonzero(table.kept), rng.integers(1, 4))
            sentinel = rng.choice([*hostile.SENTINELS, 1e18])
            y[outliers] = abs(sentinel) if criterion == "poisson" else sentinel
    weights = table.row_weights * 10.0 ** rng.choice([0, rng.integers(-9, 19)])
    if rng.random() < 0.3:
        weights = weights * 10 ** rng.uniform(-2, 2, n)
    params = {"min_samples_leaf": int(rng.choice([1, 1, 3])), "categorical_features": categorical}
    return Case(X, y, weights, criterion, params)


def mean(pairs):
    return sum(y * w for y, w in pairs) / sum(w for _, w in pairs)


def median(pairs):
    pairs = sorted(pairs)
    passed = list(accumulate(w for _, w in pairs))
    return next(y for (y, _), weight in zip(pairs, passed, strict=True) if 2 * weight >= passed[-1])


def class_fractions(pairs):
    totals = Counter()
    for label, weight in pairs:
        totals[label] += weight
    return {label: weight / totals.total() for label, weight in totals.items()}


def deviance(y, centre):
    """y ln(y / centre) - y + centre, by its series where that would cancel."""
    lead = (y - centre) / centre
    if abs(lead) < 1e-3:
        return float(centre) * sum(float(-lead) ** k / (k * (k - 1)) for k in range(2, 8))
    return float(centre - y) + (float(y) * math.log(y / centre) if y else 0)


def risk(criterion, pairs):
    """Weight times impurity, of exact pairs of a target and a weight."""
    weight = sum(w for _, w in pairs)
    if criterion == "gini":
        return weight * (1 - sum(p * p for p in class_fractions(pairs).values()))
    if criterion == "entropy":
        return -weight * sum(p * math.log2(p) for p in class_fractions(pairs).values())
    if criterion == "absolute_error":
        centre = median(pairs)
        return sum(w * abs(y - centre) for y, w in pairs)
    centre = mean(pairs)
    if criterion == "poisson":
        return sum(w * deviance(y, centre) for y, w in pairs) if centre else math.inf
    return sum(w * (y - centre) ** 2 for y, w in pairs)


def left_sides(column, is_categorical):
    missing = np.isnan(column)
    values = np.unique(column[~missing])
    if is_categorical:
        sizes = range(1, len(values) + 1)
        return [np.isin(column, some) for size in sizes for some in combinations(values, size)]
    sides = [column <= value for value in values]
    return sides + [side | missing for side in sides if missing.any()]


def exact_pairs(case, rows):
    targets = case.y[rows].tolist()
    return list(zip(map(Fraction, targets), map(Fraction, case.weights[rows]), strict=True))


def assert_value_is_right(case, rows, value):
    pairs = exact_pairs(case, rows)
    if case.classifies:
        assert_allclose(
            value, [float(class_fractions(pairs).get(c, 0)) for c in np.unique(case.y)], 1e-12
        )
    elif case.criterion == "absolute_error":
        half = case.weights[rows].sum() / 2 * (1 + 1e-12)
        assert case.weights[rows] @ (case.y[rows] < value[0]) <= half
        assert case.weights[rows] @ (case.y[rows] > value[0]) <= half
    else:
        size = mean([(abs(y), w) for y, w in pairs])
        assert abs(value[0] - mean(pairs)) <= 1e-13 * size


def assert_is_greedy(case, model):
    """Each node has the value of its rows, and no split of them would gain more than its own."""
    tree = model.tree_
    members = model.decision_path(case.X).toarray().T.astype(bool) & (case.weights > 0)
    for node, depth in enumerate(tree.compute_node_depths()):
        rows = np.flatnonzero(members[node])
        assert tree.n_node_samples[node] == len(rows)
        assert_allclose(tree.weighted_n_node_samples[node], case.weights[rows].sum())
        assert_value_is_right(case, rows, tree.value[node, 0])
        if depth > model.max_depth or np.ptp(case.y[rows]) == 0:
            continue
        whole = risk(case.criterion, exact_pairs(case, rows))
        assert_allclose(tree.impurity[node] * case.weights[rows].sum(), float(whole), 1e-6)

        def gain(left, rows=rows, whole=whole):
            sides = rows[left], rows[~left]
            return whole - sum(risk(case.criterion, exact_pairs(case, side)) for side in sides)

        gains = [
            gain(left)
            for j, column in enumerate(case.X[rows].T)
            for left in left_sides(column, j in model.categorical_features)
            if min(left.sum(), (~left).sum()) >= model.min_samples_leaf
        ]
        best = max(gains, default=-math.inf)
        if tree.children_left[node] < 0:
            assert best == -math.inf
            continue
        if case.criterion == "absolute_error":
            # An outlying target adds to the risk of every split alike, so it excuses no worse one.
            distances = abs(case.y[rows] - tree.value[node, 0, 0])
            scale = best + case.weights[rows].sum() * np.median(distances[distances > 0])
        else:
            scale = whole
        assert best - gain(members[tree.children_left[node], rows]) <= 1e-7 * scale


@pytest.mark.parametrize("seed", range(60))
def test_every_split_is_the_best(seed):
    case = draw(seed)
    is_sparse = seed % 3 == 0 and not case.params["categorical_features"]
    params = {"categorical_features": None} if is_sparse else {}
    X = sparse.csr_array(case.X) if is_sparse else case.X
    model = case.model(max_depth=3, **params).fit(X, case.y, case.weights)
    assert_is_greedy(case, model.set_params(**case.params))


@pytest.mark.parametrize("seed", range(60, 75))
def test_every_split_of_a_forest_is_the_best_for_its_bag(seed):
    case = draw(seed)
    forest = case.model("RandomForest", n_estimators=2, max_depth=2, max_features=None)
    forest.fit(case.X, case.y, case.weights)
    for tree, rows in zip(forest, forest.estimators_samples_, strict=True):
        assert case.weights[rows].all()
        assert_is_greedy(
            case._replace(weights=np.bincount(rows, minlength=len(case.y)) * 1.0), tree
        )


@pytest.mark.parametrize("seed", range(40))
def test_a_leaf_of_random_splits_has_the_value_of_its_rows(seed):
    case = draw(seed)
    model = case.model(splitter="random").fit(case.X, case.y, case.weights)
    leaves = np.where(case.weights > 0, model.apply(case.X), -1)
    for leaf in np.flatnonzero(model.tree_.children_left < 0):
        assert_value_is_right(case, np.flatnonzero(leaves == leaf), model.tree_.value[leaf, 0])


def models(case):
    """Every family that suits the case, with limits that count rows and weight."""
    yield case.model(min_samples_leaf=0.07, min_samples_split=0.2)
    yield case.model(splitter="random", min_weight_fraction_leaf=0.1)
    yield case.model("RandomForest", n_estimators=3, max_features=1)
    yield case.model("ExtraTrees", n_estimators=3)
    if case.classifies:
        yield case.model(class_weight="balanced")
        yield mlrs.C45Classifier(categorical_features=case.params["categorical_features"])
        yield mlrs.ID3Classifier()


def nodes(model):
    names = "feature", "threshold", "missing_go_to_left", "n_node_samples"
    trees = getattr(model, "estimators_", [model])
    return np.hstack([[getattr(tree.tree_, name) for name in names] for tree in trees])


@pytest.mark.parametrize("seed", range(40))
def test_rows_of_no_weight_change_nothing(seed):
    case = draw(seed)
    rng = np.random.default_rng(seed)
    positions = rng.integers(len(case.y), size=25)
    rubbish = rng.choice([np.nan, 0, 1, 999_999_999], (25, case.X.shape[1]))
    X = np.insert(case.X, positions, rubbish, axis=0)
    y = np.insert(case.y, positions, case.y[0] if case.classifies else -999_999_999)
    weights = np.insert(case.weights, positions, 0)
    for model in models(case):
        expected = nodes(model.fit(case.X, case.y, case.weights))
        assert_array_equal(nodes(model.fit(X, y, weights)), expected, str(model))


@pytest.mark.parametrize("seed", range(20))
def test_the_unit_of_the_weights_changes_nothing(seed):
    case = draw(seed)
    weights = 1.0 * (case.weights > 0)
    for model in models(case):
        expected = nodes(model.fit(case.X, case.y, weights))
        # To C4.5, a weight above 1 is so many cases.
        for unit in (1e-200, 1e-9, 0.05) + (1e18,) * (type(model) is not mlrs.C45Classifier):
            assert_array_equal(nodes(model.fit(case.X, case.y, unit * weights)), expected)


def test_an_export_takes_the_same_paths_or_is_refused():
    exported = 0
    for case in map(draw, range(40)):
        for family in "RandomForest", "ExtraTrees":
            model = case.model(family, n_estimators=2, categorical_features=None)
            model.fit(np.nan_to_num(case.X), case.y, case.weights)
            converted = None
            with suppress(ValueError):
                converted = mlrs.to_sklearn(model)
            if converted is not None:
                exported += 1
                thresholds = np.concatenate([tree.tree_.threshold for tree in model])
                values = np.r_[thresholds, np.nextafter(thresholds, np.inf)]
                queries = np.random.default_rng(0).choice(values, (300, case.X.shape[1]))
                queries = np.r_[queries, np.nan_to_num(case.X)]
                assert_array_equal(converted.apply(queries), model.apply(queries))
    assert 40 < exported < 80


@pytest.mark.parametrize("family", ["DecisionTree", "RandomForest", "ExtraTrees"])
def test_targets_of_any_scale_give_the_right_tree_or_are_refused(family):
    X = np.random.default_rng(0).integers(2, size=(200, 4))
    weights = np.arange(200) > 0
    model = getattr(mlrs, f"{family}Regressor")(random_state=0)
    for scale in 0, 1e-149, 1e140:
        model.fit(X, scale * (X[:, 2] + 0.1))
        assert_allclose(model.feature_importances_, [0, 0, scale > 0, 0], atol=1e-12)
    for scale in 1e-300, 1e-170, 1e160, 1e200, 1e300, 1.5e308:
        with pytest.raises(ValueError, match="rescale"):
            model.fit(X, np.where(weights, scale * (X[:, 2] + 0.1), 1), weights)
