"""Outliers, weights and labels, for linear machines and logistic regression alike."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from mlrs.linear_model import LogisticRegression
from mlrs.neural_network import MLPClassifier
from mlrs.svm import SVC, SVR, LinearSVC
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from tests.support import hostile, oracles
from tests.support.margins import assert_optimal, kept

#: Where a sentinel lies: in one cell, one row, some cells of a column, or several rows.
SENTINEL_CELLS = (np.s_[3, 0], np.s_[3, :], np.s_[::8, 0], np.s_[::8, :])


def with_sentinels(seed):
    table = hostile.make(seed, [], 40, 1 + seed % 4)
    table.X[SENTINEL_CELLS[seed // 4 % 4]] = 1e12
    return table


@pytest.mark.parametrize("seed", [13, 20, 24, 32, 42])
def test_the_optimum_is_reached_with_sentinels_of_1e12(seed):
    table = with_sentinels(seed)
    X = table.X
    signs = 2 * table.labels() - 1
    y = table.labels(3)
    ridge = np.r_[np.ones(X.shape[1]), 0]
    for model, targets, problem in [
        (LinearSVC(loss="hinge"), signs, partial(oracles.Hinge, l2=1)),
        (LinearSVC(multi_class="crammer_singer"), y, oracles.CrammerSinger),
        (SVC(kernel="linear"), signs, partial(oracles.Hinge, l2=ridge)),
        (SVR(kernel="linear"), table.y, partial(oracles.Hinge, l2=ridge, epsilon=0.1)),
        (LogisticRegression(), y, partial(oracles.Logistic, l1=0, l2=1)),
    ]:
        if isinstance(model, LinearSVC):
            model.set_params(random_state=0)
        assert_optimal(model.fit(X, targets), problem(*kept(table, targets)), 1e-3)


@pytest.mark.parametrize("seed", hostile.seeds(2))
@pytest.mark.parametrize(
    ("model", "n_classes", "problem"),
    [
        (LinearSVC(penalty="l1"), 2, partial(oracles.Hinge, l2=0, l1=1, squared=True)),
        (LinearSVC(multi_class="crammer_singer", random_state=0), 3, oracles.CrammerSinger),
        (LogisticRegression(l1_ratio=1), 2, partial(oracles.Logistic, l1=1, l2=0)),
        (LogisticRegression(l1_ratio=0.5), 3, partial(oracles.Logistic, l1=0.5, l2=0.5)),
    ],
)
def test_the_optimum_is_reached_with_an_outlier_row_in_wide_data(seed, model, n_classes, problem):
    table = hostile.make(seed, [], 40, 700)
    y = table.labels(n_classes)
    y[3] = seed % 2
    y = 2 * y - 1 if getattr(problem, "func", None) is oracles.Hinge else y
    # The oracles are too slow here. A near row's fit gives an upper bound on the objective, and a
    # tight one, since the row is a constraint at either distance.
    table.X[3] = 10
    reference = oracles.coefficients(clone(model).set_params(max_iter=5000).fit(table.X, y))
    table.X[3] = 999_999_999
    value = problem(*kept(table, y)).value
    assert value(oracles.coefficients(model.fit(table.X, y))) <= value(reference) * 1.0001 + 1e-4


WEIGHTED = [
    SVC(tol=1e-8, class_weight="balanced"),
    SVC(tol=1e-8, kernel="poly", coef0=1),
    SVR(tol=1e-8),
    LinearSVC(tol=1e-7, class_weight="balanced"),
    LogisticRegression(tol=1e-7, class_weight="balanced"),
]


@pytest.mark.parametrize("seed", hostile.seeds(3))
@pytest.mark.parametrize("model", WEIGHTED, ids=str)
def test_weights_are_repeated_rows(seed, model):
    table = hostile.make(seed, ["zero_weights"], 60, 3)
    y = table.labels(3)
    X = table.X[table.kept]
    rows = np.repeat(np.arange(60), table.weights.astype(int))
    values = getattr(model, "decision_function", model.predict)
    model.fit(table.X[rows], y[rows])
    expected = values(X)
    model.fit(table.X, y, table.weights)
    assert_allclose(values(X), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", [SVC, LinearSVC, LogisticRegression, MLPClassifier])
def test_balanced_evens_out_the_weighted_totals(rng, cls):
    X = rng.normal(size=(6, 2))
    y = [0, 0, 0, 0, 1, 1]
    weights = [1, 0, 0, 1, 2, 4]
    balanced, given = (
        cls(class_weight=class_weight, random_state=0).fit(X, y, weights)
        for class_weight in ("balanced", {0: 2, 1: 2 / 3})
    )
    method = "predict_proba" if cls is MLPClassifier else "decision_function"
    assert_allclose(getattr(balanced, method)(X), getattr(given, method)(X))


def test_a_class_of_no_weight_has_no_part_in_the_balance():
    model = SVC(class_weight="balanced").fit([[0], [1], [2], [3]], [0, 1, 1, 2], [1, 1, 1, 0])
    assert_allclose(model.class_weight_[:2], [1.5, 0.75])


def test_class_weights_are_found_by_the_labels_as_they_are():
    for labels in ["7", "10"], [0.0, 1e20], [False, True]:
        model = SVC(class_weight={labels[0]: 3}).fit([[0], [1]], labels)
        assert model.class_weight_[model.classes_ == labels[0]] == 3
    with pytest.raises(ValueError, match="not in class_weight"):
        SVC(class_weight={7: 3}).fit([[0], [1]], ["7", "10"])


@pytest.mark.parametrize("dtype", ["Int64", "UInt64", "int64[pyarrow]"])
def test_nullable_integer_labels_stay_integers(dtype):
    y = pd.Series([2**60 + 1, 2**60], dtype=dtype)
    for labels in y, y.astype("category"):
        assert SVC().fit([[0], [1]], labels).predict([[0], [1]]).tolist() == y.tolist()
    with pytest.raises(ValueError, match="NaN"):
        SVC().fit([[0], [1]], pd.Series([1, None], dtype=dtype))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cls", [LogisticRegression, LinearSVC])
def test_the_same_values_give_the_same_scores_in_either_dtype(rng, cls, n_classes):
    table = hostile.plain(rng, 300, 2)
    X = (4 * table.X + [1e7, 0]).astype(np.float32)
    in_float32, in_float64 = (
        cls().fit(Z, table.labels(n_classes)).decision_function(Z) for Z in (X, X.astype(float))
    )
    assert in_float32.dtype == np.float32
    assert_allclose(in_float32, in_float64, atol=1e-4)


@pytest.mark.parametrize(
    "model", [LinearSVC(), LogisticRegression(), LogisticRegression(l1_ratio=1)], ids=repr
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_zero_weight_row_of_the_most_negative_float_changes_nothing(model, dtype, container):
    table = hostile.make(0, [])
    X = table.X.astype(dtype)
    y = table.labels(3)
    expected = clone(model).fit(X[1:], y[1:]).coef_
    X[0] = np.finfo(dtype).min
    found = clone(model).fit(container(X), y, np.arange(len(y)) > 0).coef_
    assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize("size", [1e5, 1e7, 1e9])
@pytest.mark.parametrize("shape", [(60, 400), (300, 200)], ids=["wide", "tall"])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC])
def test_a_large_factor_common_to_many_columns_hides_nothing(kind, shape, size):
    """The L2 penalty is the same after a reflection that puts the whole factor in one column."""
    rng = np.random.default_rng(0)
    n_rows, n_cols = shape
    y = rng.integers(2, size=n_rows)
    small = rng.normal(size=shape) + 0.2 * np.outer(y, rng.normal(size=n_cols))
    factor = size * rng.normal(size=n_rows)
    X = small + factor[:, None]

    mirror = np.full(n_cols, n_cols**-0.5) - np.eye(n_cols)[0]
    reflected = small - 2 * np.outer(small @ mirror, mirror) / (mirror @ mirror)
    reflected[:, 0] += factor * n_cols**0.5

    found, expected = (kind().fit(A, y).decision_function(A) for A in (X, reflected))
    assert_allclose(found, expected, atol=0.01)
