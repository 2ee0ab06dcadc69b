"""Measures of fit, robust errors and intervals for new rows, against statsmodels."""

import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from mlrs import thread_limit
from mlrs.linear_model import LinearRegression, LogisticRegression
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

COV_TYPES = ["nonrobust", "HC0", "HC1", "HC2", "HC3"]


def summarize(X, y, weights=None, *, intercept=True, **settings):
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    return model.summary(X, y, weights, **settings)


@pytest.mark.parametrize("cov_type", COV_TYPES)
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [7, 2500])
def test_least_squares(rng, cov_type, intercept, n):
    X = rng.normal(size=(n, 3)) + 2
    y = X[:, 0] + X[:, 1] * rng.normal(size=n)
    weights = rng.random(n) + 0.1
    design = sm.add_constant(X) if intercept else X
    theirs = sm.WLS(y, design, weights).fit(cov_type=cov_type, use_t=True)
    # One more row is wild, and has no weight.
    rows = np.vstack([X, [1e12] * 3]), np.append(y, -1e12), np.append(weights, 0)
    ours = summarize(*rows, intercept=intercept, cov_type=cov_type, confidence=0.9)
    assert_allclose(ours.std_errors, theirs.bse)
    assert_allclose(ours.p_values, theirs.pvalues, rtol=1e-6)
    assert_allclose(
        [ours.r_squared, ours.adjusted_r_squared, ours.aic, ours.bic],
        [theirs.rsquared, theirs.rsquared_adj, theirs.aic, theirs.bic],
    )

    found = ours.predict_intervals(X, weights[::-1])
    expected = theirs.get_prediction(design, weights=weights[::-1])
    assert_allclose(found.mean, expected.predicted_mean)
    assert_allclose(found.std_errors, expected.se_mean)
    assert_allclose(found.confidence_intervals, expected.conf_int(alpha=0.1))
    assert_allclose(found.prediction_intervals, expected.conf_int(obs=True, alpha=0.1))


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_logistic_with_counts(rng, cov_type, intercept, n_classes):
    X = rng.normal(size=(120, 2)) + 1
    y = np.digitize(X[:, 0] + rng.normal(size=120), [1, 2][: n_classes - 1])
    counts = rng.integers(4, size=120)
    model = LogisticRegression(C=np.inf, fit_intercept=intercept).fit(X, y, counts)
    ours = model.summary(X, y, counts, cov_type=cov_type)
    design = sm.add_constant(X) if intercept else X
    peer = sm.Logit if n_classes == 2 else sm.MNLogit
    theirs = peer(y.repeat(counts), design.repeat(counts, axis=0)).fit(disp=0, cov_type=cov_type)
    n_terms = theirs.params.size
    assert_allclose(ours.std_errors, theirs.bse.T.ravel(), rtol=1e-6)
    assert_allclose(ours.r_squared, theirs.prsquared, rtol=1e-5)
    assert_allclose(ours.adjusted_r_squared, 1 - (theirs.llf - n_terms) / theirs.llnull, rtol=1e-5)
    assert_allclose(ours.aic, 2 * n_terms - 2 * theirs.llf)
    assert_allclose(ours.bic, np.log(theirs.nobs) * n_terms - 2 * theirs.llf)

    if n_classes > 2:
        with pytest.raises(ValueError, match="two classes"):
            ours.predict_intervals(X)
        return
    found = ours.predict_intervals(X)
    expected = theirs.get_prediction(design)
    assert_allclose(found.mean, expected.predicted, rtol=1e-6)
    assert_allclose(found.std_errors, expected.se, rtol=1e-6)
    assert_allclose(found.confidence_intervals, expected.conf_int(), rtol=1e-6)


@pytest.mark.parametrize("cov_type", COV_TYPES)
def test_offsets_and_units_change_nothing(rng, cov_type):
    X = rng.integers(50, size=(60, 2)).astype(float)
    y = X[:, 0] + rng.integers(9, size=60)
    units = np.array([2.0**-40, 2.0**30])
    moved = (X + 1e12) * units
    plain = summarize(X, y, cov_type=cov_type)
    far = summarize(moved, y + 1e12, cov_type=cov_type)
    assert_allclose(far.std_errors[1:] * units, plain.std_errors[1:], rtol=1e-10)
    assert_allclose([far.r_squared, far.aic], [plain.r_squared, plain.aic], rtol=1e-10)
    expected = plain.predict_intervals(X)
    found = far.predict_intervals(moved)
    assert_allclose(found.std_errors, expected.std_errors, rtol=1e-10)
    assert_allclose(found.mean - 1e12, expected.mean, atol=2e-4)


def test_nearly_collinear_columns_agree_with_exact_arithmetic(rng):
    a = rng.normal(size=12)
    X = np.column_stack([a, a + 1e-8 * rng.normal(size=12)])
    y = rng.normal(size=12)
    exact, target = (np.vectorize(Fraction)(values) for values in (X, y))
    (p, q), (_, r) = exact.T @ exact
    solver = np.array([[r, -q], [-q, p]]) @ exact.T / (p * r - q * q)
    hat = exact @ solver
    variances = ((target - hat @ target) / (1 - hat.diagonal())) ** 2

    summary = summarize(X, y, intercept=False, cov_type="HC3")
    assert_allclose(summary.std_errors**2, (solver**2 @ variances).astype(float), rtol=1e-5)
    errors = summary.predict_intervals(X).std_errors
    assert_allclose(errors**2, (hat**2 @ variances).astype(float), rtol=1e-5)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC2"])
def test_targets_sparse_rows_and_threads(rng, cov_type):
    X = rng.normal(size=(5000, 12)) * (rng.random((5000, 12)) < 0.5)
    Y = rng.normal(size=(5000, 2)) * [1, 50]
    both = summarize(X, Y, cov_type=cov_type)
    rows = sparse.csr_array(X)
    alone = LinearRegression().fit(X, Y[:, 1]).summary(rows, Y[:, 1], cov_type=cov_type)
    assert_allclose(both.r_squared[1], alone.r_squared)
    found = both.predict_intervals(X).prediction_intervals
    assert_allclose(found[:, 1], alone.predict_intervals(rows).prediction_intervals)
    with thread_limit(1):
        assert_array_equal(summarize(X, Y, cov_type=cov_type).std_errors, both.std_errors)


def test_exact_fits_and_refusals():
    X = np.array([[0.0, 0], [1, 0], [2, 0], [3, 0], [4, 1]])
    y = np.array([0.0, 2, 1, 3, 9])
    constant = summarize(X, np.ones(5), cov_type="HC0")
    assert np.isnan(constant.r_squared)
    assert_array_equal(constant.std_errors, 0)
    with pytest.raises(ValueError, match="row 4 has a leverage of 1"):
        summarize(X, y, cov_type="HC3")
    with pytest.raises(ValueError, match="cov_type"):
        summarize(X, y, cov_type="HC4")
    with pytest.raises(ValueError, match="NaN"):
        summarize(X, y).predict_intervals([[np.nan, 0]])
    labels = [0, 1, 1, 0, 1]
    with pytest.raises(ValueError, match="use HC0"):
        LogisticRegression(C=np.inf).fit(X[:, :1], labels).summary(X[:, :1], labels, cov_type="HC3")


def test_a_summary_outlives_its_model(rng):
    X = pd.DataFrame(rng.normal(size=(9, 2)), columns=["a", "b"])
    y = rng.normal(size=9)
    model = LinearRegression().fit(X, y)
    expected = model.predict(X)
    summary = model.summary(X, y)
    model.fit(X[["b"]], y)
    assert_allclose(pickle.loads(pickle.dumps(summary)).predict_intervals(X).mean, expected)
    with pytest.raises(ValueError, match="feature names"):
        summary.predict_intervals(X[["b", "a"]])


@pytest.mark.parametrize("backend", ["pandas", "polars", "pyarrow"])
def test_notebooks_and_frames(rng, backend):
    X = pd.DataFrame({"<b>&": rng.normal(size=9)})
    summary = summarize(X, rng.normal(size=9), cov_type="HC1")
    page = summary._repr_html_()
    assert f"<th>&lt;b&gt;&amp;</th><td>{summary.coef[1]:.5g}</td>" in page
    assert "HC1 standard errors" in page
    frame = summary.to_frame(backend)
    assert type(frame).__module__.startswith(backend)
    assert np.asarray(frame["term"]).tolist() == summary.names
    assert_array_equal(frame["upper"], summary.intervals[:, 1])
