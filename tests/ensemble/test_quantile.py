"""The quantile regression forest, against Meinshausen's formula in exact fractions."""

from fractions import Fraction

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs.ensemble import RandomForestQuantileRegressor, RandomForestRegressor
from numpy.testing import assert_array_equal
from scipy import sparse

LEVELS = ["0", "0.05", "0.1", "0.25", "0.3", "0.5", "0.7", "0.95", "1"]
QUANTILES = [float(level) for level in LEVELS]


def problem():
    """Ties, duplicate rows, mixed units, gaps and one wild target."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(120, 3)).round(1) * [1, 1e-6, 1e6]
    X[100:] = X[:20]
    y = (X[:, 0] + rng.normal(size=120)).round(1)
    y[7] = 1e12
    X[rng.random(X.shape) < 0.05] = np.nan
    return X, y


def naive_quantiles(model, X, y, weights, queries):
    training_leaves = model.apply(X)
    result = []
    for leaves in model.apply(queries):
        mass = dict.fromkeys(sorted(y), Fraction(0))
        for shares_leaf in (training_leaves == leaves).T:
            rows = np.flatnonzero(shares_leaf & (weights > 0))
            for row in rows:
                mass[y[row]] += Fraction(int(weights[row]), int(weights[rows].sum()))
        values = [value for value in mass if mass[value]]
        cdf = np.cumsum([mass[value] for value in values])
        result.append([values[np.argmax(cdf >= Fraction(level) * cdf[-1])] for level in LEVELS])
    return np.array(result)


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, "frame"])
@pytest.mark.parametrize(("n_trees", "min_leaf"), [(1, 10), (10, 1), (6, 5)])
def test_quantiles_are_meinshausens(is_weighted, form, n_trees, min_leaf):
    X, y = problem()
    X = (
        pd.DataFrame(X, columns=list("abc")).assign(d=list("xyz") * 40)
        if form == "frame"
        else form(X)
    )
    weights = np.arange(120) % 4 if is_weighted else np.ones(120)
    model = RandomForestQuantileRegressor(n_trees, min_samples_leaf=min_leaf, random_state=0)
    model.fit(X, y, weights if is_weighted else None)
    expected = naive_quantiles(model, X, y, weights, X[:30])
    assert_array_equal(model.predict(X[:30], quantiles=QUANTILES), expected)


def test_each_output_has_its_own_quantiles():
    X, y = problem()
    Y = np.column_stack([y, np.arange(120.0)])
    model = RandomForestQuantileRegressor(4, random_state=0).fit(X, Y)
    expected = [naive_quantiles(model, X, column, np.ones(120), X[:10]) for column in Y.T]
    assert_array_equal(model.predict(X[:10], QUANTILES), np.stack(expected, axis=1))
    assert model.predict(X).shape == (120, 2)


def test_a_warm_start_fills_every_leaf_with_the_last_rows(tmp_path):
    X, y = problem()
    model = RandomForestQuantileRegressor(3, min_samples_leaf=1, warm_start=True, random_state=0)
    model.fit(X[:80], y[:80]).set_params(n_estimators=5).fit(X[80:], y[80:])
    mlrs.save(model, tmp_path / "model")
    expected = naive_quantiles(model, X[80:], y[80:], np.ones(40), X[:30])
    assert_array_equal(mlrs.load(tmp_path / "model").predict(X[:30], QUANTILES), expected)


def test_the_default_is_the_median_and_the_mean_is_the_forests():
    X, y = problem()
    params = {"min_samples_leaf": 3, "max_features": 2, "random_state": 0}
    model = RandomForestQuantileRegressor(5, **params).fit(X, y)
    assert_array_equal(model.predict(X), model.predict(X, [0.5])[:, 0])
    assert_array_equal(
        model.predict(X, "mean"), RandomForestRegressor(5, **params).fit(X, y).predict(X)
    )
    assert_array_equal(model.set_params(default_quantiles=0.9).predict(X), model.predict(X, 0.9))


def test_an_interval_covers_what_it_should():
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(6000, 4))
    y = 3 * X[:, 0] + (0.2 + X[:, 1]) * rng.normal(size=6000)
    model = RandomForestQuantileRegressor(min_samples_leaf=10, random_state=0)
    model.fit(X[:3000], y[:3000])
    low, high = model.predict(X[3000:], [0.05, 0.95]).T
    assert 0.88 < np.mean((low <= y[3000:]) & (y[3000:] <= high)) < 0.92


@pytest.mark.parametrize(("n_features", "least"), [(1, 0.82), (2, 0.85), (4, 0.87)])
def test_the_default_covers_noise_where_the_trees_are_alike(n_features, least):
    rng = np.random.default_rng(0)
    X = rng.uniform(size=(4000, n_features))
    y = X[:, 0] * rng.normal(size=4000)
    model = RandomForestQuantileRegressor(random_state=0).fit(X[:2000], y[:2000])
    low, high = model.predict(X[2000:], [0.05, 0.95]).T
    assert least < np.mean((low <= y[2000:]) & (y[2000:] <= high)) < 0.93


@pytest.mark.parametrize("quantiles", [95, -0.1, np.nan, [], [[0.5]], [0.1, [0.2]], "median"])
def test_bad_levels_are_refused(quantiles):
    model = RandomForestQuantileRegressor(1).fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="'quantiles'"):
        model.predict([[0]], quantiles)


def test_reordered_trees_are_refused():
    X, y = problem()
    model = RandomForestQuantileRegressor(3, random_state=0).fit(X, y)
    model.estimators_.reverse()
    with pytest.raises(ValueError, match="estimators_ has changed"):
        model.predict(X)
