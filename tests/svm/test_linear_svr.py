"""`LinearSVR`, held to the optimum of its objective."""

import numpy as np
import pytest
from mlrs import LinearSVR
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from sklearn import svm

LOSSES = {"epsilon_insensitive": 1, "squared_epsilon_insensitive": 2}


def weights_of(model):
    return np.append(model.coef_, model.intercept_)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("epsilon", [0, 0.3])
@pytest.mark.parametrize("hazard", ["ties", "mixed units", "offset", "wild row", "wild target"])
def test_no_direction_descends(loss, epsilon, hazard):
    """Some subgradient is zero, which for a convex objective proves the optimum."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(80, 3)).round(0 if hazard == "ties" else 9)
    y = (X @ [1, -2, 0.5] + rng.normal(size=80)).round(0 if hazard == "ties" else 9)
    weights = np.append(1, rng.integers(3, size=79))
    X *= [1e-3, 1, 1e6] if hazard == "mixed units" else 1
    X += 1e3 * (hazard == "offset")
    X[0] *= 1e5 if hazard == "wild row" else 1
    y[0] *= 1e9 if hazard == "wild target" else 1
    model = LinearSVR(loss=loss, epsilon=epsilon, tol=1e-7).fit(X, y, weights)

    residuals = y - model.predict(X)
    if LOSSES[loss] == 2:
        beta = 2 * weights * (residuals - residuals.clip(-epsilon, epsilon))
        low, high = beta - 1e-6 * (1 + abs(beta)), beta + 1e-6 * (1 + abs(beta))
    else:
        low, high = (
            weights * np.sign(r) * (abs(r) > epsilon) for r in (residuals - 1e-5, residuals + 1e-5)
        )
    design = np.column_stack([X, np.ones(80)])
    scales = np.median(abs(design), axis=0)
    is_free = low < high
    rest = weights_of(model) - low[~is_free] @ design[~is_free]
    best = optimize.lsq_linear(
        (design[is_free] / scales).T, rest / scales, (low[is_free], high[is_free]), method="bvls"
    )
    assert abs(best.fun).max() < 1e-4


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_wide_sparse_data_reaches_liblinear_s_optimum(loss, epsilon):
    rng = np.random.default_rng(0)
    X = sparse.random(150, 5000, 0.002, "csr", random_state=0)
    y = rng.normal(size=150)
    params = {"loss": loss, "epsilon": epsilon, "C": 0.3, "tol": 1e-8, "random_state": 0}
    ours, theirs = (cls(**params).fit(X, y) for cls in (LinearSVR, svm.LinearSVR))
    assert_allclose(weights_of(ours), weights_of(theirs), atol=1e-5)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_the_tolerance_follows_the_unit_of_y(unit):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 3))
    y = X.sum(axis=1) + rng.normal(size=60)
    expected = LinearSVR().fit(X, y).coef_
    assert_allclose(LinearSVR(C=unit).fit(X, y * unit).coef_ / unit, expected, atol=1e-3)


@pytest.mark.parametrize("epsilon", [0, 0.1])
def test_short_documents_that_nearly_repeat_reach_the_optimum(epsilon):
    """Plain coordinate descent crawls on these. The dual, solved by SciPy, bounds the objective."""
    rng = np.random.default_rng(0)
    words = np.tile(sparse.random(40, 3000, density=0.002, random_state=0).toarray(), (5, 1))
    X = sparse.csr_matrix(words * (rng.random(words.shape) < 0.7))
    y = np.tile(rng.normal(size=40), 5)
    model = LinearSVR(C=10, epsilon=epsilon, tol=1e-7, random_state=0).fit(X, y)
    losses = np.maximum(abs(y - model.predict(X)) - epsilon, 0)
    objective = weights_of(model) @ weights_of(model) / 2 + 10 * losses.sum()

    gram = (X @ X.T).toarray() + 1

    def dual(parts):
        beta = parts[:200] - parts[200:]
        gradient = gram @ beta - y
        value = beta @ (gradient - y) / 2 + epsilon * parts.sum()
        return value, np.append(gradient, -gradient) + epsilon

    bounds, options = [(0, 10)] * 400, {"ftol": 1e-14, "gtol": 1e-9}
    best = optimize.minimize(dual, np.zeros(400), jac=True, bounds=bounds, options=options)
    assert objective == pytest.approx(-best.fun, rel=1e-5)
