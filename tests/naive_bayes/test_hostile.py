"""Naive Bayes on hostile data, against its formulas in long doubles."""

import numpy as np
import pytest
from mlrs.naive_bayes import GaussianNB, MultinomialNB
from numpy.testing import assert_allclose

from tests.support import hostile


@pytest.mark.parametrize("seed", hostile.seeds(16))
@pytest.mark.parametrize("n_batches", [1, 3])
def test_gaussian_moments_and_likelihoods(seed, n_batches):
    table = hostile.draw(seed, n_rows=(90, 200))
    y = table.labels(3)
    weights = table.row_weights
    model = GaussianNB()
    for rows in np.array_split(np.arange(len(y)), n_batches):
        model.partial_fit(table.X[rows], y[rows], [0, 1, 2], weights[rows])
    X = table.X[table.kept].astype(np.longdouble)
    y = y[table.kept]
    weights = weights[table.kept]
    smoothing = 1e-3 * np.average((X - np.average(X, 0, weights)) ** 2, 0, weights)
    for label in range(3):
        rows = X[y == label]
        own = weights[y == label]
        mean = rows[0] + np.average(rows - rows[0], 0, own)
        variance = np.average((rows - mean) ** 2, 0, own)
        rounding = 1e-15 * abs(mean)
        assert (abs(model.theta_[label] - mean) <= 1e-12 * np.sqrt(variance) + rounding).all()
        error = 1e-9 * variance + rounding * (np.sqrt(variance) + rounding)
        assert (model.var_[label] >= variance - error).all()
        assert (model.var_[label] <= variance + error + 1.001 * smoothing).all()

    varies = (model.var_ > 0).all(axis=0)
    terms = (X[:, None] - model.theta_)[..., varies] ** 2 / model.var_[:, varies]
    joint = np.log(model.class_prior_) - (terms + np.log(model.var_[:, varies])).sum(axis=2) / 2
    odds = np.exp(joint - joint.max(axis=1, keepdims=True))
    expected = (odds / odds.sum(axis=1, keepdims=True)).astype(float)
    assert_allclose(model.predict_proba(table.X[table.kept]), expected, atol=1e-6)


@pytest.mark.parametrize("seed", hostile.seeds(16))
def test_multinomial_counts(seed):
    table = hostile.draw(seed, n_rows=(90, 200))
    X = abs(table.X)
    y = table.labels(3)
    model = MultinomialNB().fit(X, y, table.weights)
    counts = 1 + np.eye(3)[y].T * table.row_weights @ X.astype(np.longdouble)
    expected = np.log(counts / counts.sum(axis=1, keepdims=True)).astype(float)
    assert_allclose(model.feature_log_prob_, expected, rtol=1e-12, atol=1e-13)
