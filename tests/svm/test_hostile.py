"""Linear machines on hostile data, judged by their objectives."""

import io

import mlrs
import numpy as np
import pytest
from mlrs.svm import SVC, SVR, LinearSVC
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone

from tests.support import hostile, oracles
from tests.support.margins import assert_optimal, cases, kept

LINEAR_SVCS = {
    "squared hinge": ({}, {"l2": 1, "squared": True}),
    "l1": ({"penalty": "l1"}, {"l2": 0, "l1": 1, "squared": True}),
    "hinge": ({"loss": "hinge"}, {"l2": 1}),
    "crammer_singer": ({"multi_class": "crammer_singer", "C": 0.5}, {"l2": 1}),
}


@pytest.mark.parametrize("seed", hostile.seeds(8))
@pytest.mark.parametrize("name", LINEAR_SVCS)
def test_linear_svc_reaches_the_optimum(seed, name):
    params, objective = LINEAR_SVCS[name]
    for table, X in cases(seed):
        y = 2 * table.labels() - 1
        model = LinearSVC(random_state=0, **params).fit(X, y, table.weights)
        tolerance = 1e-5 if objective.get("squared") else 1e-3
        assert_optimal(model, oracles.Hinge(*kept(table, y), **objective), tolerance)


@pytest.mark.parametrize("seed", hostile.seeds(12))
def test_a_linear_kernel_reaches_the_optimum(seed):
    for table, X in cases(seed):
        ridge = np.r_[np.ones(X.shape[1]), 0]
        for cls, y, epsilon in (SVC, 2 * table.labels() - 1, None), (SVR, table.y, 0.1):
            model = cls(kernel="linear").fit(X, y, table.weights)
            assert_optimal(model, oracles.Hinge(*kept(table, y), ridge, epsilon=epsilon), 3e-3)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.filterwarnings("ignore:This SVC changes in the conversion")
def test_a_linear_kernel_on_huge_units_predicts_from_its_coefficients(rng, container, n_classes):
    table = hostile.plain(rng, 60, 2)
    y = table.labels(n_classes)
    X = container(table.X * 1e15)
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


@pytest.mark.parametrize("seed", hostile.seeds(8))
def test_crammer_singer_reaches_the_optimum(seed):
    for table, X in cases(seed):
        y = table.labels(3 + seed % 2)
        model = LinearSVC(multi_class="crammer_singer", random_state=0).fit(X, y, table.weights)
        assert_optimal(model, oracles.CrammerSinger(*kept(table, y)), 1e-3)


@pytest.mark.parametrize("scale", [1e-5, 1e-9])
@pytest.mark.parametrize("wild", [None, 1e9])
def test_linear_svr_on_tiny_targets(rng, scale, wild):
    table = hostile.plain(rng, 80, 3)
    y = scale * table.y
    y[0] = wild or y[0]
    model = SVR(kernel="linear", epsilon=0).fit(table.X, y)
    # Beside these targets the penalty is nothing, and the size of an outlier does not count.
    problem = oracles.Hinge(*kept(table, (y / scale).clip(max=10)), l2=0, epsilon=0)
    found = problem.value(oracles.coefficients(model) / scale)
    assert found <= 1.003 * problem.value(problem.optimum())
    assert model.n_iter_ < 10_000


@pytest.mark.parametrize("seed", hostile.seeds(10))
def test_probabilities_never_run_against_the_decision_values(seed):
    X = np.random.default_rng(seed).normal(size=(2 + seed % 20, 2))
    model = SVC(probability=True, random_state=0).fit(X, np.arange(len(X)) % 2)
    order = model.decision_function(X).argsort()
    assert np.diff(model.predict_proba(X)[order, 1]).min() > -1e-12


def test_an_outlier_does_not_flatten_the_probabilities(rng):
    X = rng.normal(size=(200, 1))
    y = 3 * X[:, 0] + rng.logistic(size=200) > 0
    model = SVC(kernel="linear", probability=True, random_state=0)
    expected = model.fit(X, y).predict_proba(X)
    assert_allclose(model.fit([*X, [1e9]], [*y, True]).predict_proba(X), expected, atol=0.05)


def test_an_offset_in_another_column_does_not_hide_an_outlier():
    table = hostile.draw(38, n_rows=(30, 60), n_cols=(1, 4))
    assert table.traits == ("offsets", "sentinels")
    y = 2 * table.labels() - 1
    model = LinearSVC(penalty="l1", random_state=0).fit(table.X, y)
    assert_optimal(model, oracles.Hinge(*kept(table, y), l2=0, l1=1, squared=True), 1e-5)
