"""Standard errors and tests, against the textbook's formulas and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from mlrs.linear_model import LinearRegression, LogisticRegression, Ridge
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning


def assert_agrees(ours, theirs, rtol=1e-7):
    for name, expected in [
        ("coef", theirs.params),
        ("std_errors", theirs.bse),
        ("statistics", theirs.tvalues),
        ("p_values", theirs.pvalues),
    ]:
        assert_allclose(getattr(ours, name), np.ravel(expected, order="F"), rtol=rtol)
    intervals = np.reshape(theirs.conf_int(1 - ours.confidence), (-1, 2))
    assert_allclose(ours.intervals, intervals, rtol=rtol)
    assert ours.log_likelihood == pytest.approx(theirs.llf)
    assert ours.degrees_of_freedom == theirs.df_resid


@pytest.mark.parametrize("n", [5, 40, 300_000])
@pytest.mark.parametrize("intercept", [True, False])
def test_least_squares_summary_matches_statsmodels(rng, n, intercept):
    X = rng.normal(size=(n, 3)) + 2
    weights = rng.random(n) + 0.1
    y = X @ [10 / np.sqrt(n), 0, 0] + rng.normal(size=n)
    model = LinearRegression(fit_intercept=intercept).fit(X, y, weights)
    theirs = sm.WLS(y, sm.add_constant(X) if intercept else X, weights).fit()
    assert_agrees(model.summary(X, y, weights, confidence=0.9), theirs)


def test_logistic_on_spector_and_mazzeos_grades():
    data = sm.datasets.spector.load_pandas()
    X = data.exog
    y = data.endog
    summary = LogisticRegression(C=np.inf).fit(X, y).summary(X, y)
    assert_agrees(summary, sm.Logit(y, sm.add_constant(X)).fit(disp=0))
    assert summary.names == ["intercept", "GPA", "TUCE", "PSI"]
    assert str(summary).splitlines()[2].split()[:3] == ["GPA", "2.8261", "1.2629"]


def test_classes_are_measured_against_the_first(rng):
    X = rng.normal(size=(200, 2)) + 5
    y = rng.integers(3, size=200)
    names = np.array(["a", "b", "c"])[y]
    summary = LogisticRegression(penalty=None).fit(X, names).summary(X, names)
    assert_allclose(summary.std_errors, sm.MNLogit(y, sm.add_constant(X)).fit(disp=0).bse.T.ravel())
    assert summary.names[2:4] == ["b: x1", "c: intercept"]


def test_logistic_weights_are_counts(rng):
    X = rng.normal(size=(50, 2))
    y = rng.integers(2, size=50)
    counts = rng.integers(4, size=50)
    model = LogisticRegression(C=np.inf).fit(X, y, counts)
    repeated = model.summary(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(model.summary(X, y, counts).std_errors, repeated.std_errors)


def test_each_target_has_its_own_terms(rng):
    X = pd.DataFrame(rng.normal(size=(30, 1)), columns=["größe"])
    Y = rng.normal(size=(30, 2))
    summary = LinearRegression().fit(X, Y).summary(X, Y)
    assert summary.names == ["y0: intercept", "y0: größe", "y1: intercept", "y1: größe"]
    alone = LinearRegression().fit(X, Y[:, 1]).summary(X, Y[:, 1])
    assert_allclose(summary.p_values[2:], alone.p_values)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_exact_fit_has_no_error(dtype):
    X = np.arange(6, dtype=dtype)[:, None]
    summary = LinearRegression().fit(X, X[:, 0] / 4 + 1).summary(X, X[:, 0] / 4 + 1)
    assert_allclose(summary.std_errors, 0, atol=1e-15)
    assert_allclose(summary.p_values, 0, atol=1e-15)


def test_an_invalid_summary_is_refused_with_the_reason(rng):
    X = rng.normal(size=(40, 2))
    y = rng.integers(2, size=40)
    twice = X[:, [0, 1, 1]]
    free = LogisticRegression(C=np.inf)
    for model, rows, labels, reason in [
        (Ridge(), X, y, "penalty"),
        (LinearRegression(positive=True), X, y, "bound"),
        (LinearRegression(), twice, y, "collinear"),
        (LinearRegression(), X[:3], y[:3], "3 rows are too few"),
        (LogisticRegression(), X, y, "penalty"),
        (LogisticRegression(C=np.inf, class_weight="balanced"), X, y, "class weights"),
        (free, twice, y, "collinear"),
    ]:
        with pytest.raises(ValueError, match=f"would be invalid.*{reason}"):
            model.fit(rows, labels).summary(rows, labels)
    for model in LinearRegression(), free:
        with pytest.raises(ValueError, match="not the optimum"):
            model.fit(X, y).summary(X[:20], y[:20])
    with pytest.warns(ConvergenceWarning):
        free.fit(X, X[:, 0] > 0)
    with pytest.raises(ValueError, match="separable"):
        free.summary(X, X[:, 0] > 0)
