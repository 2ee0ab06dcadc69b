"""Data on which plain Newton boosting diverges, learns nothing, or learns noise."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss


@pytest.mark.parametrize(
    "cls", [mlrs.HistGradientBoostingClassifier, mlrs.GradientBoostingClassifier]
)
def test_rare_classes_do_not_make_the_fit_diverge(cls, rng):
    X = rng.normal(size=(12_000, 4))
    y = (X[:, 0] + rng.normal(size=len(X)) > 0).astype(int)
    y[X[:, 1] > 3.1] = 2
    y[rng.choice(len(X), 8)] = 3
    model = cls(random_state=0).fit(X[:8000], y[:8000])
    steps = np.diff(list(model.staged_decision_function(X[:8000])), axis=0)
    assert abs(steps).max() <= 5 + 1e-9

    prior = np.tile(np.bincount(y[:8000]) / 8000, (4000, 1))
    loss = log_loss(y[8000:], model.predict_proba(X[8000:]), labels=range(4))
    assert loss < 0.9 * log_loss(y[8000:], prior, labels=range(4))


def test_the_gamma_loss_survives_a_wild_target(rng):
    X = rng.normal(size=(1000, 5))
    y = np.exp(X[:, 0])
    y[0] = 1e6
    predicted = mlrs.HistGradientBoostingRegressor("gamma").fit(X, y).predict(X)
    assert np.median(abs(np.log(predicted / y))) < 0.1


@pytest.mark.parametrize("n_rows_each", [5, 8, 30])
def test_many_levels_of_few_rows_are_learnt(n_rows_each, rng):
    level = np.arange(1000 * n_rows_each) % 1000
    effect = rng.normal(size=1000)[level]
    X = pd.DataFrame({"level": pd.Categorical(level)})
    y = effect + 0.1 * rng.normal(size=len(X))
    model = mlrs.HistGradientBoostingRegressor(early_stopping=False).fit(X, y)
    assert model.score(X, effect) > 0.95


@pytest.mark.parametrize("n_rows_each", [5, 20])
@pytest.mark.parametrize("target", ["rare class", "uneven noise"])
def test_many_levels_of_noise_are_never_split(target, n_rows_each, rng):
    n_rows = 10_000
    level = rng.integers(n_rows // n_rows_each, size=n_rows)
    X = pd.DataFrame({"x": rng.normal(size=n_rows), "level": pd.Categorical(level)})
    if target == "rare class":
        y = rng.random(n_rows) < 0.01 * np.exp(X["x"])
        model = mlrs.HistGradientBoostingClassifier(max_iter=30)
    else:
        y = X["x"] + np.exp(X["x"]) * rng.normal(size=n_rows)
        model = mlrs.HistGradientBoostingRegressor(max_iter=30)
    assert model.fit(X, y).feature_importances_.tolist() == [1, 0]


def test_a_custom_loss_in_small_units_learns_the_same(rng):
    X = rng.normal(size=(500, 3))
    y = X[:, 0] + rng.normal(size=500)

    def fit(unit):
        def loss(y_true, scores):
            return unit * (scores - y_true), np.full(len(y_true), unit)

        return mlrs.HistGradientBoostingRegressor(loss, max_iter=10).fit(X, y).predict(X)

    assert_allclose(fit(2.0**-40), fit(1.0), atol=1e-9)
    with pytest.raises(ValueError, match="return ones"):
        fit(0.0)


@pytest.mark.parametrize("special", [0, np.nan])
def test_one_level_among_many_is_learnt(special, rng):
    level = rng.integers(1, 1000, size=20_000).astype(float)
    level[:200] = special
    y = 0.5 * (np.arange(20_000) < 200) + 0.5 * rng.normal(size=20_000)
    model = mlrs.HistGradientBoostingRegressor(categorical_features=[0], early_stopping=False)
    own, other = model.fit(level[:, None], y).predict([[special], [1]])
    assert own > 0.2
    assert abs(other) < 0.05


@pytest.mark.parametrize("loss", ["absolute_error", "quantile"])
@pytest.mark.parametrize("sign", [1, -1])
def test_targets_that_are_mostly_tied_are_learnt(loss, sign, rng):
    X = rng.integers(10, size=(500, 1))
    y = sign * np.where(X[:, 0] > 6, 10.0, 0.0)
    for model in (
        mlrs.HistGradientBoostingRegressor(loss, quantile=0.5),
        mlrs.GradientBoostingRegressor(loss=loss, alpha=0.5),
    ):
        assert_allclose(model.fit(X, y).predict(X), y, atol=0.01)
