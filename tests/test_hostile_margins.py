"""Linear machines and logistic regression on hostile data, judged by their objectives."""

import io
import warnings
from functools import partial

import dask.array as da
import hostile
import mlrs
import numpy as np
import oracles
import pandas as pd
import pytest
from distributed import Client
from mlrs.linear_model import LogisticRegression
from mlrs.neural_network import MLPClassifier
from mlrs.svm import SVC, SVR, LinearSVC
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

CONTAINERS = (np.float64, np.float32, sparse.csr_array)

LINEAR_SVCS = {
    "squared hinge": ({}, {"l2": 1, "squared": True}),
    "l1": ({"penalty": "l1"}, {"l2": 0, "l1": 1, "squared": True}),
    "hinge": ({"loss": "hinge"}, {"l2": 1}),
    "crammer_singer": ({"multi_class": "crammer_singer", "C": 0.5}, {"l2": 1}),
}


def assert_optimal(model, problem, tolerance):
    least = problem.value(problem.optimum())
    assert problem.value(oracles.coefficients(model)) <= least + tolerance * (least + 0.1)


def cases(seed):
    """A table with a far row and a table with other traits, each with its X in some container."""
    far = hostile.far_row(seed)
    yield far, CONTAINERS[seed % 3](far.X)
    table = hostile.draw(seed, n_rows=(30, 60), n_cols=(1, 4))
    yield table, CONTAINERS[seed % 2 * 2](table.X)


def kept(table, y):
    """The design, targets and weights of the rows that have weight."""
    return oracles.with_ones(table.X[table.kept]), y[table.kept], table.row_weights[table.kept]


@pytest.mark.parametrize("seed", hostile.seeds(8))
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 0), (2, 1), (3, 0), (3, 0.5)])
def test_logistic_regression(seed, n_classes, l1_ratio):
    for table, X in cases(seed):
        y = table.labels(n_classes)
        model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y, table.weights)
        assert_optimal(model, oracles.Logistic(*kept(table, y), l1_ratio, 1 - l1_ratio), 1e-5)


@pytest.mark.parametrize("seed", hostile.seeds(8))
@pytest.mark.parametrize("name", LINEAR_SVCS)
def test_linear_svc(seed, name):
    params, objective = LINEAR_SVCS[name]
    for table, X in cases(seed):
        y = 2 * table.labels() - 1
        model = LinearSVC(random_state=0, **params).fit(X, y, table.weights)
        tolerance = 1e-5 if objective.get("squared") else 1e-3
        assert_optimal(model, oracles.Hinge(*kept(table, y), **objective), tolerance)


@pytest.mark.parametrize("seed", hostile.seeds(12))
def test_linear_kernel(seed):
    for table, X in cases(seed):
        ridge = np.r_[np.ones(X.shape[1]), 0]
        for cls, y, epsilon in (SVC, 2 * table.labels() - 1, None), (SVR, table.y, 0.1):
            model = cls(kernel="linear").fit(X, y, table.weights)
            assert_optimal(model, oracles.Hinge(*kept(table, y), ridge, epsilon=epsilon), 3e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_linear_kernel_on_huge_units_predicts_from_its_weights(rng, container, n_classes):
    table = hostile.plain(rng, 60, 2)
    y, X = table.labels(n_classes), container(table.X * 1e15)
    model = SVC(kernel="linear", probability=True, random_state=0, decision_function_shape="ovo")
    # Under either scale, the penalty is nothing.
    expected = clone(model).fit(1e3 * table.X, y)
    file = io.BytesIO()
    mlrs.save(model.fit(X, y), file)
    for fitted in model, mlrs.load(file):
        for method in "decision_function", "predict_proba":
            values = getattr(expected, method)(1e3 * table.X)
            assert_allclose(getattr(fitted, method)(X), values, atol=0.02)
    with pytest.raises(ValueError, match="cannot be converted"):
        mlrs.to_sklearn(model)


def test_a_linear_kernel_on_wide_data_with_a_column_of_huge_units(rng):
    table = hostile.plain(rng, 30, 150)
    y = table.labels()
    values = []
    for unit in 1e3, 1e12:
        X = table.X * np.r_[unit, np.ones(149)]
        values.append(SVC(kernel="linear").fit(X, y).decision_function(X))
    assert_allclose(*values, atol=0.01)


#: Where a sentinel lies: in one cell, one row, some cells of a column, or several rows.
FAR_CELLS = (np.s_[3, 0], np.s_[3, :], np.s_[::8, 0], np.s_[::8, :])


def with_far_cells(seed):
    table = hostile.make(seed, [], 40, 1 + seed % 4)
    table.X[FAR_CELLS[seed // 4 % 4]] = 1e12
    return table


@pytest.mark.parametrize("seed", [13, 20, 24, 32, 42])
def test_sentinels_of_1e12(seed):
    table = with_far_cells(seed)
    X, signs, y = table.X, 2 * table.labels() - 1, table.labels(3)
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


@pytest.mark.parametrize("seed", hostile.seeds(8))
def test_crammer_and_singer(seed):
    for table, X in cases(seed):
        y = table.labels(3 + seed % 2)
        model = LinearSVC(multi_class="crammer_singer", random_state=0).fit(X, y, table.weights)
        assert_optimal(model, oracles.CrammerSinger(*kept(table, y)), 1e-3)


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
def test_a_whole_far_row_in_wide_data(seed, model, n_classes, problem):
    table = hostile.make(seed, [], 40, 700)
    y = table.labels(n_classes)
    y[3] = seed % 2
    y = 2 * y - 1 if getattr(problem, "func", None) is oracles.Hinge else y
    # The oracles are too slow here. A near row's fit gives an upper bound on the objective, and a
    # tight one, since the row is a constraint at either distance.
    table.X[3] = 10
    rival = oracles.coefficients(clone(model).set_params(max_iter=5000).fit(table.X, y))
    table.X[3] = 999_999_999
    value = problem(*kept(table, y)).value
    assert value(oracles.coefficients(model.fit(table.X, y))) <= value(rival) * 1.0001 + 1e-4


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("seed", hostile.seeds(3))
def test_logistic_regression_with_no_penalty_depends_only_on_the_span(seed, n_classes):
    rng = np.random.default_rng(seed)
    table = hostile.plain(rng, 200, 6)
    y = table.labels(n_classes)
    X = table.X * np.logspace(0, -11, 6) @ np.linalg.qr(rng.normal(size=(6, 6)))[0]
    expected = LogisticRegression(C=np.inf).fit(table.X, y).predict_proba(table.X)
    assert_allclose(LogisticRegression(C=np.inf).fit(X, y).predict_proba(X), expected, atol=2e-3)


def test_logistic_regression_with_no_penalty_on_a_smooth_spectrum_with_offsets():
    table = hostile.draw(136, n_rows=(100, 200), n_cols=(4, 10))
    assert table.traits[:2] == ("smooth_spectrum", "offsets")
    model = LogisticRegression(C=np.inf).fit(table.X, table.labels())
    assert_optimal(model, oracles.Logistic(*kept(table, table.labels()), 0, 0), 1e-3)


def test_logistic_regression_with_no_penalty_on_polynomial_columns(rng):
    t = rng.uniform(size=300)
    y = 2 * np.sin(25 * t) + rng.logistic(size=300) > 0
    bases = np.polynomial.legendre.legvander(2 * t - 1, 15), np.vander(t, 16, increasing=True)
    fits = [LogisticRegression(C=np.inf).fit(X[:, 1:], y).predict_proba(X[:, 1:]) for X in bases]
    assert_allclose(*fits, atol=2e-3)


@pytest.mark.parametrize("scale", [1e-5, 1e-9])
@pytest.mark.parametrize("wild", [None, 1e9])
def test_linear_svr_on_tiny_targets(rng, scale, wild):
    table = hostile.plain(rng, 80, 3)
    y = scale * table.y
    y[0] = wild or y[0]
    model = SVR(kernel="linear", epsilon=0).fit(table.X, y)
    # Beside these targets the penalty is nothing, and the size of a wild one does not count.
    problem = oracles.Hinge(*kept(table, (y / scale).clip(max=10)), l2=0, epsilon=0)
    found = problem.value(oracles.coefficients(model) / scale)
    assert found <= 1.003 * problem.value(problem.optimum())
    assert model.n_iter_ < 10_000


@pytest.mark.parametrize("sentinel", [999_999_999, -999_999_999])
def test_gradient_descent_does_not_stop_at_a_far_row(rng, sentinel):
    table = hostile.plain(rng, 40, 2)
    table.X[0, 0] = sentinel
    model = LogisticRegression(solver="gd", tol=1e-3, max_iter=10**5).fit(table.X, table.labels())
    assert_optimal(model, oracles.Logistic(*kept(table, table.labels()), 0, 1), 1e-4)


@pytest.mark.parametrize("seed", hostile.seeds(60))
def test_the_warning_of_separation_agrees_with_a_linear_programme(seed):
    rng = np.random.default_rng(seed)
    X = (30 * rng.normal(size=(rng.integers(6, 30), rng.integers(1, 3)))).round()
    scores = X @ rng.normal(size=(X.shape[1], rng.integers(2, 6))) / 15
    winners = (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)
    winners[:2] = 0, 1
    y = np.unique(winners, return_inverse=True)[1]
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        LogisticRegression(C=np.inf).fit(X, y)
    assert ["separable" in str(w.message) for w in told] == [True] * oracles.is_separable(X, y)


def test_a_far_row_on_the_wrong_side_is_not_separation():
    X, y = [[0], [1], [2], [3], [4], [5], [1e9]], [0, 0, 1, 0, 1, 1, 0]
    model = LogisticRegression(C=np.inf).fit(X, y)
    assert_allclose(model.predict_proba(X)[:, 1], [0.5] * 6 + [0], atol=1e-6)
    with pytest.warns(ConvergenceWarning, match="separable"):
        model.fit(X, [0, 0, 0, 1, 1, 1, 1])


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
    y, X = table.labels(3), table.X[table.kept]
    rows = np.repeat(np.arange(60), table.weights.astype(int))
    values = getattr(model, "decision_function", model.predict)
    model.fit(table.X[rows], y[rows])
    expected = values(X)
    model.fit(table.X, y, table.weights)
    assert_allclose(values(X), expected, atol=1e-5)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("cls", [SVC, LinearSVC, LogisticRegression, MLPClassifier])
def test_balanced_evens_out_the_weighted_totals(rng, cls):
    X, y = rng.normal(size=(6, 2)), [0, 0, 0, 0, 1, 1]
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


@pytest.mark.parametrize("seed", hostile.seeds(10))
def test_probabilities_never_run_against_the_decision_values(seed):
    X = np.random.default_rng(seed).normal(size=(2 + seed % 20, 2))
    model = SVC(probability=True, random_state=0).fit(X, np.arange(len(X)) % 2)
    order = model.decision_function(X).argsort()
    assert np.diff(model.predict_proba(X)[order, 1]).min() > -1e-12


def test_a_far_row_does_not_flatten_the_probabilities(rng):
    X = rng.normal(size=(200, 1))
    y = 3 * X[:, 0] + rng.logistic(size=200) > 0
    model = SVC(kernel="linear", probability=True, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit([*X, [1e9]], [*y, True]).predict_proba(X), expected, atol=0.05)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cls", [LogisticRegression, LinearSVC])
def test_the_same_values_give_the_same_scores_in_either_dtype(rng, cls, n_classes):
    table = hostile.plain(rng, 300, 2)
    X = (4 * table.X + [1e7, 0]).astype(np.float32)
    single, double = (
        cls().fit(Z, table.labels(n_classes)).decision_function(Z) for Z in (X, X.astype(float))
    )
    assert single.dtype == np.float32
    assert_allclose(single, double, atol=1e-4)


@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_sentinels_that_one_class_never_has(rng, l1_ratio):
    table = hostile.plain(rng, 60, 1)
    y = table.labels(3)
    X = np.where(((np.arange(60) % 8 == 0) & (y != 0))[:, None], 999_999_999, y[:, None] + table.X)
    model = LogisticRegression(l1_ratio=l1_ratio).fit(X, y)
    problem = oracles.Logistic(oracles.with_ones(X), y, np.ones(60), l1_ratio, 1 - l1_ratio)
    assert_optimal(model, problem, 1e-5)


@pytest.mark.xdist_group("dask")
def test_logistic_regression_in_parts_with_a_far_row_alone_in_the_first():
    table = hostile.make(0, ["offsets"], 41, 2)
    table.X[0] = 999_999_999
    y, chunks = table.labels(), (1, 40)
    model = LogisticRegression()
    here = {"host": "127.0.0.1", "protocol": "tcp", "worker_dashboard_address": "127.0.0.1:0"}
    no_dashboard = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with Client(processes=False, dashboard_address=None, scheduler_kwargs=no_dashboard, **here):
        mlrs.dask.fit(model, da.from_array(table.X, (chunks, 2)), da.from_array(y, (chunks,)))
    assert_optimal(model, oracles.Logistic(*kept(table, y), 0, 1), 1e-5)


def test_an_offset_in_another_column_does_not_hide_a_far_row():
    table = hostile.draw(38, n_rows=(30, 60), n_cols=(1, 4))
    assert table.traits == ("offsets", "sentinels")
    y = 2 * table.labels() - 1
    model = LinearSVC(penalty="l1", random_state=0).fit(table.X, y)
    assert_optimal(model, oracles.Hinge(*kept(table, y), l2=0, l1=1, squared=True), 1e-5)


@pytest.mark.parametrize(
    "model", [LinearSVC(), LogisticRegression(), LogisticRegression(l1_ratio=1)], ids=repr
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_weightless_row_of_the_least_float_changes_nothing(model, dtype, container):
    table = hostile.make(0, [])
    X, y = table.X.astype(dtype), table.labels(3)
    expected = clone(model).fit(X[1:], y[1:]).coef_
    X[0] = np.finfo(dtype).min
    found = clone(model).fit(container(X), y, np.arange(len(y)) > 0).coef_
    assert_allclose(found, expected, atol=1e-3)
