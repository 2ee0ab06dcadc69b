"""Each class and function that both libraries have, under the runner."""

import inspect
import pickle
from importlib import import_module

import mlrs
import numpy as np
import pytest
from mlrs import _registry
from mlrs._runner import estimators, names
from scipy import sparse
from sklearn.base import clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_html_repr
from sklearn.utils.validation import check_is_fitted

from tests.runner.support import has_twin

pytestmark = pytest.mark.filterwarnings("ignore")

KINDS = [
    getattr(import_module(f"sklearn.{path}"), name)
    for path, own in names.CLASSES.items()
    for name in own
]
SETTINGS = {"n_estimators": 3, "max_iter": 5, "radius": 9.0, "novelty": True, "perplexity": 5}
OUTPUTS = ("predict", "predict_proba", "decision_function", "transform")


def problem(kind, X):
    if kind.__name__ == "ColumnTransformer":
        return kind([("scale", StandardScaler(), [0])], remainder="passthrough"), X
    model = kind()
    model.set_params(**{name: SETTINGS[name] for name in SETTINGS.keys() & model.get_params()})
    if kind.__name__ == "TSNE":
        model.set_params(max_iter=250)
    if kind.__name__.endswith("Vectorizer"):
        return model, ["red fish", "blue fish"] * 30
    return model, abs(X).round() if kind.__name__.endswith(("Encoder", "lNB")) else abs(X)


def outputs(model, X):
    results = [getattr(model, name)(X) for name in OUTPUTS if hasattr(model, name)]
    return [one.toarray() if sparse.issparse(one) else one for one in results]


def test_the_names_are_all_that_both_libraries_have():
    listed = {
        (path, name)
        for table in (names.CLASSES, names.FUNCTIONS)
        for path, own in table.items()
        for name in own
    }
    shared = {
        (path, name)
        for path in (*map(_registry.public_module, _registry.FAMILIES), "metrics")
        for name in import_module(f"mlrs.{path}").__all__
        if hasattr(import_module(f"sklearn.{path}"), name)
    }
    assert listed <= shared
    assert {name for _, name in shared - listed} == {
        *("KDTree", "dbscan", "make_column_transformer"),
        *("export_graphviz", "export_text", "plot_tree"),
    }


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)
def test_a_class_runs_on_mlrs_and_converts(installed, data, kind):
    model, X = problem(kind, data[0])
    y = data[1]
    description = repr(model)
    assert model.fit(X, y) is model
    ours = outputs(model, X)
    check_is_fitted(model)
    assert repr(model) == repr(clone(model)) == description
    pickled = pickle.dumps(model)
    assert has_twin(model)

    mlrs.uninstall()
    assert b"mlrs" not in pickled
    for converted in model, pickle.loads(pickled):
        for expected, found in zip(ours, outputs(converted, X), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-6)
    if hasattr(model, "partial_fit"):
        pickle.loads(pickled).partial_fit(X, y)

    mlrs.install()
    model.fit(X, y)
    assert not any(map(estimators._is_state, estimators._own(model))), "The old fit is left."


@pytest.mark.parametrize(
    "kind", [kind for kind in KINDS if "warm_start" in inspect.signature(kind).parameters]
)
def test_a_warm_start_follows_a_conversion(installed, data, kind):
    model, X = problem(kind, data[0])
    vars(model.fit(X, data[1]))
    steps = "n_estimators" if hasattr(model, "n_estimators") else "max_iter"
    model.set_params(warm_start=True, **{steps: 6}).fit(X, data[1]).predict(X)
    assert len(getattr(model, "estimators_", range(6))) == 6


def test_a_notebook_can_show_a_model_that_stays_on_mlrs(installed, data):
    model, X = problem(import_module("sklearn.compose").ColumnTransformer, data[0])
    assert "StandardScaler" in estimator_html_repr(model.fit(X))
    assert has_twin(model)


@pytest.mark.parametrize(
    ("path", "name"), [(path, name) for path, own in names.FUNCTIONS.items() for name in own]
)
def test_a_function_that_was_imported_before_runs_on_mlrs(monkeypatch, data, path, name):
    function = getattr(import_module(f"sklearn.{path}"), name)

    def call():
        result = function(data[0], 3) if path == "neighbors" else function(*data)
        return result.toarray() if hasattr(result, "toarray") else result

    expected = call()
    monkeypatch.setattr(f"mlrs.{path}.{name}", lambda *args, **kwargs: "ours")
    mlrs.install()
    try:
        assert call() == "ours"
        monkeypatch.setattr(f"mlrs.{path}.{name}", lambda *args, **kwargs: 1 / 0)
        np.testing.assert_equal(call(), expected)
    finally:
        mlrs.uninstall()
    monkeypatch.setattr(f"mlrs.{path}.{name}", lambda *args, **kwargs: "ours")
    np.testing.assert_equal(call(), expected)
