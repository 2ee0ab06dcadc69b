"""Linear models through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest
from mlrs import to_sklearn
from numpy.testing import assert_allclose
from sklearn.base import clone

from tests.support.conversion import (
    assert_agrees_on_classes,
    assert_agrees_on_several_outputs,
    assert_converts,
)

# This is SciPy's complaint about how scikit-learn 1.6 calls it.
pytestmark = pytest.mark.filterwarnings("ignore:.*`iprint` options")


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [mlrs.LinearRegression(solver="qr", positive=True)],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    "model", [mlrs.Ridge(alpha=np.array([1, 50]))], ids=lambda model: type(model).__name__
)
def test_several_outputs_agree(model):
    assert_agrees_on_several_outputs(model)


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
@pytest.mark.filterwarnings("ignore:Setting penalty=None")  # 1.8 says so of its own C=inf.
@pytest.mark.parametrize(
    "params",
    [
        {"C": 0.05},
        {"alpha": 20},
        {"alpha": 0},
        {"penalty": None},
        {"C": np.inf, "solver": "newton-cg", "n_jobs": 2, "dual": True},
        {"penalty": "l1", "C": 0.1},
        {"l1_ratio": 0.5, "alpha": 10, "solver": "lbfgs"},
        {"l1_ratio": 1, "C": 0.1, "solver": "liblinear"},
        {"solver": "gd"},
    ],
    ids=str,
)
def test_a_converted_logistic_model_has_the_same_objective(params, rng):
    X = rng.normal(size=(200, 4))
    y = X[:, 0] + rng.normal(size=200) > 0
    model = mlrs.LogisticRegression(tol=1e-7, max_iter=5000, random_state=0, **params).fit(X, y)
    assert_allclose(clone(assert_converts(model, X)).fit(X, y).coef_, model.coef_, atol=1e-4)


def test_lazy_singular_values_are_converted(rng):
    X = rng.normal(size=(100, 20))
    converted = to_sklearn(mlrs.LinearRegression().fit(X, X[:, 0]))
    assert_allclose(converted.singular_, np.linalg.svd(X - X.mean(axis=0))[1])
