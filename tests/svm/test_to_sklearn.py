"""SVMs through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from tests.support.conversion import (
    assert_agrees_on_classes,
    assert_converts,
    assert_refused_far_from_the_origin,
    data,
)


def dot(A, B):
    return A @ B.T


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        mlrs.SVC(kernel="poly", degree=2, coef0=1, decision_function_shape="ovo"),
        mlrs.SVC(kernel="sigmoid", gamma=0.001, break_ties=True, class_weight="balanced"),
        mlrs.SVC(kernel=dot),
        mlrs.SVR(kernel=dot, C=0.1),
        mlrs.SVR(epsilon=100),
        mlrs.LinearSVC(fit_intercept=False, penalty="l1", C=0.01, dual=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    ("model", "offset", "dtype"),
    [(mlrs.SVC(kernel="linear"), 1.7e9, np.float64)],
    ids=lambda value: type(value).__name__,
)
def test_a_conversion_that_loses_its_digits_far_from_the_origin_is_refused(
    model, offset, dtype, rng
):
    assert_refused_far_from_the_origin(model, offset, dtype, rng)


@pytest.mark.parametrize("absent", range(3))
def test_a_class_of_no_weight_is_still_never_predicted(absent):
    X, y, queries = data(mlrs.SVC())
    assert_converts(mlrs.SVC().fit(X, y, sample_weight=y != absent), queries)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_platt_probabilities_and_linear_coefficients_agree(n_classes, form):
    model = mlrs.SVC(kernel="linear", probability=True, random_state=0)
    X, y, queries = data(model)
    # libsvm couples the pairs by an iteration that stops early.
    with pytest.warns(UserWarning, match="third decimal place"):
        converted = assert_converts(model.fit(form(X), y % n_classes), form(queries), 5e-3)
    assert abs(converted.coef_ - model.coef_).max() < 1e-9
    assert_array_equal(converted.n_support_, model.n_support_)


def test_a_precomputed_kernel_agrees():
    X, y, queries = data(mlrs.SVC())
    assert_converts(mlrs.SVC(kernel="precomputed").fit(dot(X, X), y), dot(queries, X))
