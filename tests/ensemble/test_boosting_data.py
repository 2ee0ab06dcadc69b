"""Boosting on awkward data: extreme units, zero weights, wild rows, raw frames and sparse rows."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from tests.ensemble.boosting_support import (
    ALL,
    EXACT,
    HISTOGRAM,
    REGRESSORS,
    make,
    scores,
    stopping,
    table,
    table_for,
    weights_for,
)

SCALES = [1e-200, 1e-30, 1e30, 1e200]


def fit_scores(cls, X, y, weights=None, **params):
    return scores(make(cls, min_samples_leaf=20, **params).fit(X, y, weights), X)


@pytest.mark.parametrize("cls", ALL)
def test_the_scale_and_offset_of_x_change_nothing(cls):
    X, y = table_for(cls)
    expected = fit_scores(cls, X, y)
    assert_array_equal(fit_scores(cls, X * [*SCALES, 1], y), expected)
    assert_array_equal(fit_scores(cls, X + 1e13, y), expected)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("cls", ALL)
def test_the_scale_of_the_weights_changes_nothing(cls, scale):
    X, y = table_for(cls)
    weights = weights_for(y)
    plain, scaled = [make(cls, min_samples_leaf=20).fit(X, y, weights * s) for s in (1, scale)]
    assert_allclose(scores(scaled, X), scores(plain, X), atol=1e-6)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_, atol=1e-6)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("cls", "loss"),
    [
        *((HISTOGRAM[1], loss) for loss in ("squared_error", "absolute_error", "poisson", "gamma")),
        *((EXACT[1], loss) for loss in ("squared_error", "huber", "quantile")),
    ],
)
def test_predictions_scale_with_y(cls, loss, scale):
    X, y = table()
    weights = weights_for(y)
    plain, scaled = [
        make(cls, loss=loss, min_samples_leaf=20).fit(X, y * s, weights) for s in (1, scale)
    ]
    assert_allclose(scaled.predict(X) / scale, plain.predict(X), rtol=1e-5)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_, atol=1e-5)


@pytest.mark.parametrize("cls", REGRESSORS)
def test_predictions_shift_with_y(cls):
    X, y = table()
    assert_allclose(fit_scores(cls, X, y + 1e9) - 1e9, fit_scores(cls, X, y), atol=1e-5)


@pytest.mark.parametrize("scale", [1e-200, 1e-6])
@pytest.mark.parametrize(
    ("cls", "params"),
    [(EXACT[1], {}), (HISTOGRAM[1], {}), (HISTOGRAM[1], {"scoring": "neg_mean_absolute_error"})],
)
def test_small_targets_do_not_stop_a_fit(cls, params, scale):
    X, y = table()
    params = params | stopping(cls) | {"n_stages": 15}
    found = fit_scores(cls, X, y * scale, **params) / scale
    assert_allclose(found, fit_scores(cls, X, y, **params), rtol=1e-5)


@pytest.mark.parametrize("subsample", [1.0, 0.6])
@pytest.mark.parametrize("cls", ALL)
def test_rows_of_weight_zero_change_nothing(cls, subsample, rng):
    X, y = table_for(cls, 3)
    X += rng.normal(size=X.shape)
    weights = weights_for(y) * (rng.random(len(y)) < 0.7)
    is_kept = weights > 0
    X[~is_kept] *= 1e100
    if cls in REGRESSORS:
        y[~is_kept] = 1e300
    params = stopping(cls) | {"subsample": subsample, "min_samples_leaf": 10}
    full = make(cls, **params).fit(X, y, weights)
    kept = make(cls, **params).fit(X[is_kept], y[is_kept], weights[is_kept])
    assert_allclose(scores(full, X[is_kept]), scores(kept, X[is_kept]), atol=1e-6)
    assert_allclose(full.train_score_, kept.train_score_, atol=1e-6)


def test_automatic_early_stopping_counts_the_rows_that_have_weight():
    X, y = table(n=10_001)
    model = make(HISTOGRAM[1], 1)
    assert model.fit(X, y).do_early_stopping_
    assert not model.fit(X, y, np.arange(len(y))).do_early_stopping_
    assert model.train_score_.shape == model.validation_score_.shape == (0,)


@pytest.mark.parametrize("cls", [HISTOGRAM[0], EXACT[0]])
def test_a_class_of_one_row_is_not_held_out(cls):
    X, y = table(2, n=40)
    y[7] = 2
    model = make(cls, 20, min_samples_leaf=1, validation_fraction=0.8, **stopping(cls, 20))
    assert model.fit(X, y).predict(X[7:8]) == 2


@pytest.mark.parametrize("cls", ALL)
def test_a_wild_row_of_x_is_only_the_largest(cls):
    X, y = table_for(cls)
    X[0] = 10
    expected = fit_scores(cls, X, y)
    X[0] = 1e300
    assert_array_equal(fit_scores(cls, X, y), expected)


@pytest.mark.parametrize("cls", REGRESSORS)
def test_a_wild_target_does_not_move_a_fit_of_the_median(cls):
    X, y = table()
    y[0] = 1e3
    expected = fit_scores(cls, X, y, loss="absolute_error")
    for wild in 1e30, 1e300:
        y[0] = wild
        assert_allclose(fit_scores(cls, X, y, loss="absolute_error"), expected)


@pytest.mark.parametrize("cls", ALL)
def test_sparse_rows_equal_dense_ones(cls, rng):
    X, y = table_for(cls, 3)
    X[rng.random(X.shape) < 0.6] = 0
    X[rng.random(X.shape) < 0.05] = np.nan
    weights = weights_for(y)
    assert_allclose(
        fit_scores(cls, sparse.csr_array(X), y, weights, **stopping(cls)),
        fit_scores(cls, X, y, weights, **stopping(cls)),
        atol=1e-12,
    )


def raw_frame(n, seed):
    rng = np.random.default_rng(seed)
    shop = rng.integers(300, size=n)
    size = rng.normal(size=n)
    frame = pd.DataFrame(
        {
            "id": [f"row {seed}-{index}" for index in range(n)],
            "noise": [f"n{level}" for level in rng.integers(1000, size=n)],
            "shop": [f"s{level}" for level in shop],
            "size": np.where(rng.random(n) < 0.05, np.nan, size),
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(99, size=n), "D"),
        }
    )
    return frame, np.random.default_rng(9).normal(size=300)[shop] + size + rng.normal(size=n) / 2


@pytest.mark.parametrize("cls", ALL)
def test_identifiers_and_noise_do_no_harm_beside_an_informative_category(cls):
    (X, y), (X_test, y_test) = raw_frame(6000, 0), raw_frame(3000, 1)
    if cls not in REGRESSORS:
        y, y_test = y > 0, y_test > 0

    def quality(columns):
        model = make(cls, 25, learning_rate=0.2).fit(X[columns], y)
        return model.score(X_test[columns], y_test)

    with pytest.warns(UserWarning, match="'id' of X is nearly unique"):
        with_all = quality(list(X))
    assert with_all > quality(["shop", "size", "day"]) - 0.015
    assert with_all > quality(["size", "day"]) + 0.08


@pytest.mark.parametrize("cls", REGRESSORS)
def test_unknown_categories(cls):
    X = pd.DataFrame({"colour": ["red", "blue", None] * 30})
    model = make(cls).fit(X, [0, 1, 5] * 30)
    assert (model.categories_, model.is_categorical_.tolist()) == ([["blue", "red"]], [True])
    unknown = pd.DataFrame({"colour": ["green"]})
    assert model.predict(unknown) == model.predict(X)[2]
    with pytest.raises(ValueError, match="unknown categories"):
        model.set_params(handle_unknown="error").predict(unknown)


def test_an_infinity_is_a_number_but_no_category():
    X = np.array([[1.0], [2], [np.inf]] * 30)
    y = [0, 1, 5] * 30
    model = mlrs.HistGradientBoostingRegressor(learning_rate=1.0, max_iter=2)
    assert_allclose(
        model.fit(X, y, X_val=X, y_val=y).predict([[-np.inf], [np.inf]]), [0, 5], 0, 1e-6
    )
    model.set_params(categorical_features=[0])
    for form in X, pd.DataFrame(X, columns=["a"]):
        with pytest.raises(ValueError, match=r"got inf|infinity"):
            model.fit(form, y)
