"""`RidgeCV` against refits without each row, in decimals of 80 digits."""

from decimal import Decimal, localcontext

import mlrs
import numpy as np
import pytest
import sklearn
from mlrs.linear_model import Ridge, RidgeCV
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit

HAZARDS = ["ties", "duplicates", "units", "offset", "wild", "wild target", "singletons", "heavy"]


def problem(hazard, n_rows, n_features):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features))
    y = X[:, :2].sum(axis=1) + rng.normal(size=n_rows)
    weights = rng.uniform(0.5, 2, n_rows)
    weights[2] = 0
    if hazard == "ties":
        X = X.round()
    elif hazard == "duplicates":
        X[1], X[:, 1] = X[0], X[:, 0]
        X[1, 1] = X[0, 1]
    elif hazard == "units":
        X *= rng.permutation(np.logspace(-6, 9, n_features))
    elif hazard == "offset":
        X, y = X + 1e6, y + 1e6
    elif hazard.startswith("wild"):
        X[4] *= 1e9
        y[4] *= 1e9 if hazard == "wild target" else 1
    elif hazard == "singletons":
        X[:, -2:] = np.eye(n_rows)[:, 3:5]
    elif hazard == "heavy":
        weights[5] = 1e9
    return X, y, weights


def refitted_predictions(X, y, weights, alpha, fit_intercept):
    """For each row, solves the normal equation of the others by Gauss-Jordan elimination."""
    exact = np.vectorize(Decimal, otypes=[object])
    A = exact(np.column_stack([X, np.ones(len(X))]) if fit_intercept else X)
    predictions = []
    with localcontext(prec=80):
        weighted = A * exact(weights)[:, None]
        rows = np.column_stack([A, exact(y)])
        for i in range(len(X)):
            system = np.delete(weighted, i, axis=0).T @ np.delete(rows, i, axis=0)
            system[np.diag_indices(X.shape[1])] += Decimal(alpha)
            for j in range(len(system)):
                pivot_row = system[j] / system[j, j]
                system -= np.outer(system[:, j], pivot_row)
                system[j] = pivot_row
            predictions.append(float(A[i] @ system[:, -1]))
    return np.array(predictions)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(20, 5), (8, 6), (8, 12)])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_leave_one_out_equals_refitting(hazard, shape, fit_intercept):
    X, y, weights = problem(hazard, *shape)
    alphas = [1.0, 1e-7, 1e8, 1e3]
    columns = [refitted_predictions(X, y, weights, alpha, fit_intercept) for alpha in alphas]
    residuals = y[:, None] - np.column_stack(columns)
    errors = weights[:, None] * residuals**2
    model = RidgeCV(alphas, fit_intercept=fit_intercept, store_cv_results=True)
    for table in X, sparse.csr_array(X):
        model.set_params(scoring="r2").fit(table, y, weights)
        assert_allclose(y[:, None] - model.cv_results_, residuals, rtol=5e-6, atol=1e-6)
        model.set_params(scoring=None).fit(table, y, weights)
        assert_allclose(model.cv_results_, errors, rtol=2e-6, atol=1e-6)
        assert_allclose(model.best_score_, -errors.sum(axis=0).min() / (len(y) - 1), rtol=1e-6)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("heaviest", [1, 1e9])
def test_leaving_out_one_of_several_equal_wide_rows_equals_refitting(fit_intercept, heaviest):
    X, y, weights = problem("ties", 10, 12)
    X = X[[0, 1, 0, 3, 0, 0, 1, 7, 8, 8]]
    weights[[1, 3, 4, 7, 8]] *= heaviest
    alphas = [1e-9, 1.0, 1e6]
    columns = [refitted_predictions(X, y, weights, alpha, fit_intercept) for alpha in alphas]
    model = RidgeCV(alphas, fit_intercept=fit_intercept, scoring="r2", store_cv_results=True)
    for table in X, sparse.csr_array(X):
        assert_allclose(model.fit(table, y, weights).cv_results_, np.transpose(columns), atol=1e-9)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
@pytest.mark.parametrize("per_target", [False, True])
@pytest.mark.parametrize("shape", [(900, 6), (15, 40)])
def test_several_targets_match_scikit_learn(rng, shape, per_target, scoring):
    X = rng.normal(size=shape)
    y = X[:, :3] + rng.normal(size=(len(X), 3)) * [0.1, 2, 30]
    params = {"alpha_per_target": per_target, "scoring": scoring, "store_cv_results": True}
    ours = RidgeCV([0.1, 3, 100, 1e4], **params).fit(X, y)
    theirs = linear_model.RidgeCV([0.1, 3, 100, 1e4], **params).fit(X, y)
    for name in "alpha_", "best_score_", "cv_results_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, strict=True)
    assert_allclose(mlrs.to_sklearn(ours).predict(X), ours.predict(X))


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("cv", [KFold(5), ShuffleSplit(3, test_size=5, random_state=0)])
@pytest.mark.parametrize("shape", [(60, 5), (15, 20)])
@pytest.mark.parametrize("hazard", ["ties", "duplicates", "units", "offset", "wild"])
def test_each_fold_is_a_fit_to_its_training_rows(hazard, shape, cv, fit_intercept):
    X, y, weights = problem(hazard, *shape)
    alphas = [3.0, 0.0, 0.01]
    predictions = []

    def scorer(model, X, y, sample_weight):
        predictions.append(model.predict(X))
        return 0.0

    RidgeCV(alphas, cv=cv, scoring=scorer, fit_intercept=fit_intercept).fit(X, y, weights)
    expected = [
        Ridge(alpha, fit_intercept=fit_intercept)
        .fit(X[train], y[train], weights[train])
        .predict(X[test])
        for train, test in cv.split(X)
        for alpha in alphas
    ]
    assert_allclose(predictions, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_the_model_of_wide_data_is_that_of_ridge(hazard, fit_intercept):
    X, y, weights = problem(hazard, 30, 50)
    y = np.column_stack([y, X[:, 3]])
    model = RidgeCV([10.0, 1e-3], fit_intercept=fit_intercept).fit(X, y, weights)
    expected = Ridge(model.alpha_, fit_intercept=fit_intercept).fit(X, y, weights)
    assert_allclose(model.coef_, expected.coef_, rtol=1e-7, atol=1e-9, strict=True)
    assert_allclose(model.intercept_, expected.intercept_, rtol=1e-7, atol=1e-9, strict=True)


def test_groups_and_weights_are_routed():
    X, y, weights = problem("ties", 60, 5)
    metadata = {"groups": np.arange(60) % 7, "sample_weight": weights}
    alphas = [0.1, 10.0, 1e3]
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = get_scorer("r2").set_score_request(sample_weight=True)
        ridge = Ridge().set_fit_request(sample_weight=True)
        search = GridSearchCV(ridge, {"alpha": alphas}, cv=GroupKFold(3), scoring=scorer)
        search.fit(X, y, **metadata)
        for scoring in None, scorer:
            model = RidgeCV(alphas, cv=GroupKFold(3), scoring=scoring).fit(X, y, **metadata)
            assert_allclose(model.best_score_, search.best_score_)
            assert_array_equal(model.coef_, search.best_estimator_.coef_)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alphas": [1, 0]}, r"alphas\[1\] == 0, must be > 0.0"),
        ({"alphas": [np.nan]}, "alpha"),
        ({"alphas": []}, "at least one"),
        ({"cv": 2, "store_cv_results": True}, "incompatible"),
        ({"cv": 2, "alpha_per_target": True}, "incompatible"),
    ],
)
def test_bad_settings_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        RidgeCV(**params).fit(*problem("ties", 10, 2))
