"""Columns of many levels: noise does no harm, and a real effect is learnt."""

import os
from pathlib import Path

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs import _core
from sklearn.base import clone

from tests.support.registry import assert_same

# The warning about nearly unique columns is tested with the table reader.
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

RUN = {"threads": 1, "progress": None}
CART = ["DecisionTree", "RandomForest", "ExtraTrees"]
CASES = [(family, task) for family in CART for task in ("two", "four", "value", "outputs")]
CASES += [(family, task) for family in ("ID3", "C45") for task in ("two", "four")]


def model_for(family, task, **params):
    kind = "Classifier" if task in ("two", "four") else "Regressor"
    model = getattr(mlrs, family + kind)()
    usual = {"n_estimators": 15, "random_state": 0, "categorical_features": None}
    return model.set_params(**{k: v for k, v in usual.items() if k in model.get_params()} | params)


def with_levels(model, *columns):
    """A copy that takes `columns` for categorical, as ID3 takes all."""
    model = clone(model)
    if "categorical_features" in model.get_params():
        model.set_params(categorical_features=list(columns))
    return model


def targets(rng, task, mean):
    noisy = mean + rng.normal(size=len(mean)) / 2
    return {
        "two": noisy > 0,
        "four": np.digitize(noisy, [-0.7, 0, 0.7]),
        "value": noisy,
        "outputs": np.c_[noisy, rng.normal(size=len(mean)) - mean],
    }[task]


def levels_of(rng, rows_a_level, n_train, n_test):
    """Codes for training rows and then test rows, whose codes are new only if all are unique."""
    if rows_a_level == 1:
        return np.arange(n_train + n_test)
    n_levels = n_train // rows_a_level
    return np.r_[rng.permutation(n_train) % n_levels, rng.integers(n_levels, size=n_test)]


def score(model, X, y, n_train):
    return model.fit(X[:n_train], y[:n_train]).score(X[n_train:], y[n_train:])


@pytest.mark.parametrize(("family", "task"), CASES)
@pytest.mark.parametrize("params", [{}, {"min_samples_leaf": 5}, {"max_depth": 4}], ids=str)
def test_noise_costs_at_most_a_point(rng, family, task, params):
    X = rng.integers(-2, 3, size=(3900, 4))
    y = targets(rng, task, X[:, 0] / 2 + X[:, 1] * X[:, 2] / 5)
    model = model_for(family, task)
    if not params.keys() <= model.get_params().keys():
        pytest.skip("ID3 has no limit on its leaves")
    model.set_params(**params)

    def mean_score(model, X):
        if family not in CART:
            return score(model, X, y, 900)
        return np.mean([score(model.set_params(random_state=s), X, y, 900) for s in range(2)])

    without = mean_score(model, X)
    for rows_a_level in 1, 2, 5, 30:
        noise = levels_of(rng, rows_a_level, 900, 3000)
        # A shallow forest of few trees varies by more than a point from seed to seed.
        slack = 0.04 if "max_depth" in params and family in CART[1:] else 0.01
        assert mean_score(with_levels(model, 4), np.c_[X, noise]) > without - slack


@pytest.mark.parametrize("family", [*CART, "ID3", "C45"])
def test_names_and_tickets_of_a_passenger_list(rng, family):
    """There are 891 rows and 681 tickets. Those who share one share a deck and some luck."""
    party_sizes = np.repeat([1, 2, 3, 4, 5, 6, 7], [547, 94, 21, 11, 2, 3, 3])
    costs = []
    for _ in range(12):
        ticket = rng.permutation(np.repeat(np.arange(681), party_sizes))
        deck = rng.integers(3, size=681)[ticket]
        is_woman = rng.random(891) < 0.35
        luck = rng.normal(size=681)[ticket] + rng.logistic(size=891)
        y = 3 * is_woman - deck + luck > 0
        X = np.c_[is_woman, deck, rng.integers(4, size=891), np.arange(891), ticket]
        model = model_for(family, "two")
        costs.append(score(model, X[:, :3], y, 600) - score(with_levels(model, 3, 4), X, y, 600))
    assert np.mean(costs) < 0.01


@pytest.mark.parametrize(("family", "task"), CASES)
def test_a_real_effect_of_a_thousand_levels_is_learnt(rng, family, task):
    level = levels_of(rng, 30, 30_000, 3000)
    X = np.c_[rng.integers(2, size=len(level)), level]
    effect = rng.normal(size=1000)[level]
    y = targets(rng, task, effect + X[:, 0] / 2)
    model = model_for(family, task, **({"n_estimators": 3} if family in CART[1:] else {}))
    known = np.c_[X[:, 0], np.digitize(effect, np.linspace(-2, 2, 15))]
    assert score(with_levels(model, 1), X, y, 30_000) > score(model, known, y, 30_000) - 0.06


def test_a_column_that_only_stands_in_for_a_number_does_not_displace_it(rng):
    level = levels_of(rng, 5, 1000, 4000)
    number = rng.normal(size=200)[level]
    X = np.c_[rng.normal(size=5000), number, level]
    y = targets(rng, "two", 0.7 * (X[:, 0] + number))
    for family in "DecisionTree", "C45":
        model = model_for(family, "two", min_samples_leaf=5)
        assert score(with_levels(model, 2), X, y, 1000) > score(model, X[:, :2], y, 1000) - 0.015


def test_useless_columns_use_up_no_draws(rng):
    X = np.c_[rng.normal(size=(600, 2)), *(levels_of(rng, m, 600, 0) for m in (1, 1, 2, 3, 5))]
    model = with_levels(model_for("RandomForest", "two", max_features=2), 2, 3, 4, 5, 6)
    assert {tree.tree_.feature[0] for tree in model.fit(X, X[:, 1] > 0)} == {1}


@pytest.mark.parametrize("scale", [1e-9, 1, 1000])
def test_weight_is_no_evidence(rng, scale):
    X = np.c_[levels_of(rng, 2, 400, 0)]
    weights = scale * rng.choice([1, 2, 50], 400)
    model = with_levels(model_for("DecisionTree", "two"), 0)
    assert model.fit(X, rng.integers(2, size=400), weights).get_n_leaves() == 1


def test_rows_of_no_weight_change_nothing(rng):
    X = np.c_[rng.normal(size=900), rng.integers(150, size=900)]
    y = targets(rng, "value", X[:, 0] + np.sin(X[:, 1]))
    is_kept = rng.random(900) < 0.7
    model = with_levels(model_for("DecisionTree", "value"), 1)
    weighted = clone(model).fit(X, y, is_kept * 1.0)
    assert weighted.feature_importances_[1] > 0.05
    assert_same([weighted.predict(X)], [model.fit(X[is_kept], y[is_kept]).predict(X)])


def test_an_outlying_target_hides_no_effect(rng):
    X = np.c_[levels_of(rng, 20, 1000, 0)]
    y = targets(rng, "value", 2.0 * (X[:, 0] % 2))
    y[0] = 1e12
    model = with_levels(model_for("DecisionTree", "value", criterion="absolute_error"), 0)
    assert np.median(np.abs(model.fit(X, y).predict(X) - y)) < 0.5


def test_one_output_of_many_is_evidence_enough(rng):
    X = np.c_[levels_of(rng, 10, 500, 0)]
    Y = np.c_[rng.integers(3, size=(500, 20)), X % 3]
    model = with_levels(model_for("DecisionTree", "four"), 0).fit(X, Y)
    assert np.mean(model.predict(X)[:, -1] == Y[:, -1]) > 0.95


@pytest.mark.parametrize("family", [*CART, "ID3"])
def test_parity_of_well_filled_levels_is_learnt(rng, family):
    X = rng.integers(20, size=(6000, 2))
    model = with_levels(model_for(family, "two"), 0, 1)
    assert score(model, X, X.sum(axis=1) % 2, 5000) > 0.9


@pytest.mark.parametrize("family", ["DecisionTree", "ID3", "C45"])
def test_unseen_levels_follow_the_levels_of_one_row(family):
    """Regulars are of class 0 or 1, and those who came once are of class 2."""
    X = np.c_[np.r_[np.arange(400) % 40, 40 + np.arange(100)]]
    y = np.r_[np.arange(400) % 2, [2] * 100]
    model = with_levels(model_for(family, "four"), 0).fit(X, y)
    assert model.predict([[0], [1], [50], [999], [np.nan]]).tolist() == [0, 1, 2, 2, 2]


@pytest.mark.parametrize("family", [*CART, "C45"])
def test_threads_change_nothing(rng, family):
    X = np.c_[rng.normal(size=(20_000, 3)), *(levels_of(rng, m, 20_000, 0) for m in (1, 5, 30))]
    y = targets(rng, "four", X[:, 0] + np.sin(X[:, 5]))
    params = {"max_features": 2} if family in CART else {}
    params |= {"n_estimators": 1} if family in CART[1:] else {}
    model = with_levels(model_for(family, "four", **params), 3, 4, 5)
    with mlrs.thread_limit(1):
        alone = model.fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(model.fit(X, y).predict_proba(X), alone)


@pytest.mark.parametrize("method", ["best", "random", "id3", "c4.5"])
@pytest.mark.parametrize("n_levels", [0, 3, 40])
def test_codes_beyond_a_trees_levels_are_missing(rng, method, n_levels):
    """A warm start appends levels. With none at first, the column was numeric and all missing."""
    codes = rng.integers(n_levels + 3, size=900)
    later = np.c_[codes, rng.integers(3, size=900)] * 1.0
    earlier = np.where(later >= [n_levels, 3], np.nan, later)
    labels = np.c_[(np.minimum(codes, n_levels) + (rng.random(900) < 0.1)) % 3].astype(np.uint32)
    classes = {"labels": labels, "n_classes": [3]}
    settings = {"method": method, "criterion": "entropy", "confidence": None, "monotonic": []}
    settings |= {"max_depth": None, "max_leaf_nodes": None, "max_features": 2}
    settings |= {"min_samples_split": 2, "min_samples_leaf": 1, "min_weight_fraction_leaf": 0}
    settings |= {"min_impurity_decrease": 0, "ccp_alpha": 0}

    def grow(X, n_levels, seeds):
        problem = {
            "x": X,
            "n_categories": [n_levels or None, 3],
            "targets": classes,
            "weights": None,
        }
        bootstrap = {"n_draws": 900, "balances_classes": False}
        return _core.ensemble.grow_trees(problem, settings, bootstrap, seeds, RUN)

    old = grow(earlier, n_levels, [1, 2, 3])
    bags = {"n_rows": 900, "weights": None, "n_draws": 900, "seeds": [1, 2, 3]}
    predictor = _core.tree.Predictor(old, RUN)

    def answers(X):
        return [
            predictor.predict(X, RUN.copy),
            predictor.apply(X, RUN.copy),
            _core.ensemble.oob_predictions(predictor, [bags], X, RUN),
            _core.ensemble.oob_permutation_importances(predictor, bags, X, classes, 0, RUN),
            _core.ensemble.grew_on_bags(old, bags, X, RUN),
        ]

    for found, expected in zip(answers(later), answers(earlier), strict=True):
        np.testing.assert_array_equal(found, expected)
    new = grow(later, n_levels + 3, [4, 5, 6])
    halves = predictor.predict(earlier, RUN.copy) + _core.tree.Predictor(new, RUN).predict(
        later, RUN.copy
    )
    assert_same(
        [_core.tree.Predictor(old + new, RUN).predict(later, RUN.copy)], [halves / 2], 1e-12
    )


@pytest.mark.skipif("MLRS_DATA" not in os.environ, reason="MLRS_DATA names no folder")
def test_adult_with_a_row_id():
    path = Path(os.environ["MLRS_DATA"]) / "adult.csv.gz"
    X = pd.read_csv(path, keep_default_na=False, na_values=[""])
    y = X.pop(X.columns[-1])
    forest = mlrs.RandomForestClassifier(30, random_state=0)
    raw = score(forest, X, y, 32_561)
    assert raw > score(forest, pd.get_dummies(X), y, 32_561)
    assert score(forest, X.assign(id=X.index.map("row {}".format)), y, 32_561) > raw - 0.005


@pytest.mark.parametrize(
    "cls", [mlrs.DecisionTreeClassifier, mlrs.ExtraTreesClassifier, mlrs.C45Classifier]
)
@pytest.mark.parametrize("rows_per_level", [1, 3])
def test_copies_of_rows_are_no_evidence_for_their_identifiers(rng, cls, rows_per_level):
    numbers = rng.normal(size=(600, 3))
    y = numbers[:, 0] + rng.normal(size=600) > 1
    X = np.c_[np.arange(600) // rows_per_level, numbers]
    oversampled = np.r_[np.arange(600), rng.choice(np.flatnonzero(y), 400)]
    model = cls(categorical_features=[0]).fit(X[oversampled], y[oversampled])
    assert model.feature_importances_[0] == 0
