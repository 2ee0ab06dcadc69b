"""`to_sklearn`: a converted model predicts as ours does, in scikit-learn and in other tools."""

import pickle
import warnings
from importlib import import_module

import mlrs
import numpy as np
import pandas as pd
import pytest
import sklearn
from mlrs import _registry, to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.utils import get_tags

from tests.support.conversion import (
    THEIRS,
    assert_converts,
    data,
    tool,
)
from tests.support.registry import ESTIMATORS, assert_same, outputs, problem

SHARED = [entry for entry in ESTIMATORS if entry.name in THEIRS]


OURS_ALONE = [entry for entry in ESTIMATORS if entry.name not in THEIRS]


# The second is SciPy's complaint about how scikit-learn 1.6 calls it.
pytestmark = pytest.mark.filterwarnings("ignore:X has values outside", "ignore:.*`iprint` options")


def arrays_in(holder):
    if isinstance(holder, np.ndarray):
        return [holder]
    parts = holder if isinstance(holder, list | tuple) else getattr(holder, "__dict__", {}).values()
    return [array for part in parts for array in arrays_in(part)]


@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_a_class_that_scikit_learn_has_too_has_a_counterpart(entry):
    module = import_module(f"mlrs.interop._{_registry.family_of(type(entry.make()))}")
    listed = [counterpart.kind for counterpart in module.COUNTERPARTS]
    assert THEIRS[entry.name] in listed, f"Add it to `COUNTERPARTS` in {module.__name__}."


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-4)])
@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_predictions_agree(entry, dtype, tolerance):
    model = entry.make()
    X, y, queries = data(model, dtype)
    converted = assert_converts(model.fit(X, y), queries, tolerance)
    assert type(converted) is THEIRS[entry.name]
    assert_same(
        outputs(converted, queries), outputs(pickle.loads(pickle.dumps(converted)), queries)
    )


@pytest.mark.parametrize(
    "entry", [e for e in SHARED if get_tags(e.make()).input_tags.sparse], ids=str
)
def test_predictions_agree_after_a_sparse_fit(entry):
    model = entry.make()
    X, y, queries = data(model)
    if get_tags(to_sklearn(entry.make().fit(X, y))).input_tags.sparse:
        queries = sparse.csr_array(queries)
    assert_converts(model.fit(sparse.csr_array(X * (X > 2)), y), queries)


@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_names_of_features_and_classes_survive(entry):
    model = entry.make()
    X, y, _ = data(model)
    X = pd.DataFrame(X).add_prefix("x")
    converted = to_sklearn(model.fit(X, y if is_regressor(model) else np.array(["c", "a", "b"])[y]))
    assert converted.feature_names_in_.tolist() == list(X)
    if hasattr(model, "classes_"):
        assert_array_equal(converted.predict(X), model.predict(X))
    if hasattr(model, "get_feature_names_out"):
        assert_array_equal(converted.get_feature_names_out(), model.get_feature_names_out())


@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_the_model_is_neither_changed_nor_shared(entry):
    model = entry.make()
    X, y, _ = data(model)
    before = pickle.dumps(model.fit(X, y))
    converted = to_sklearn(model)
    assert pickle.dumps(model) == before
    ours = arrays_in([model, X, y])
    assert not any(np.may_share_memory(a, b) for a in arrays_in(converted) for b in ours)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_a_converted_model_refits_without_parameter_warnings(entry):
    model = entry.make()
    X, y, _ = data(model)
    converted = to_sklearn(model.fit(X, y))
    # Parts are converted too, so they are not the objects that were given.
    # A parameter that scikit-learn has deprecated is given under its new name.
    kept = converted.get_params()
    assert entry.has_parts or all(kept[n] in (entry.params[n], "deprecated") for n in entry.params)
    clone(converted).fit(X, y)
    if hasattr(converted, "partial_fit"):
        converted.partial_fit(X, y)


def test_nested_pipelines_are_converted_throughout():
    X, y, queries = data(mlrs.SVC())
    union = make_union(mlrs.PCA(2), mlrs.KMeans(3, random_state=0))
    columns = make_column_transformer((union, [0, 1, 2, 3]), remainder=mlrs.PCA(3))
    inner = make_pipeline(StandardScaler(), "passthrough", columns)
    model = make_pipeline(inner, make_pipeline(mlrs.SVC())).fit(X, y)
    converted = assert_converts(model, queries)
    assert type(model[-1][0]) is mlrs.SVC
    assert not np.may_share_memory(converted[0][0].mean_, model[0][0].mean_)


def test_a_step_that_cannot_be_pickled_is_no_obstacle():
    X, y, queries = data(mlrs.Ridge())
    model = make_pipeline(FunctionTransformer(lambda X: X**2), mlrs.Ridge()).fit(X, y)
    assert_allclose(to_sklearn(model).predict(queries), model.predict(queries))


@pytest.mark.parametrize(
    "model",
    [
        GridSearchCV(mlrs.SVC(), {"C": [0.1, 1]}, cv=2),
        CalibratedClassifierCV(mlrs.LinearSVC(), cv=2),
        BaggingClassifier(mlrs.DecisionTreeClassifier(), 3, random_state=0),
        StackingClassifier([("bayes", mlrs.GaussianNB())], mlrs.LogisticRegression(), cv=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_meta_estimators_are_converted_throughout(model):
    X, y, queries = data(model)
    assert_converts(clone(model).fit(X, y), queries)


def test_output_and_routing_settings_survive():
    X, y, _ = data(mlrs.Ridge())
    frame = to_sklearn(mlrs.PCA(2).set_output(transform="pandas").fit(X)).transform(X)
    assert list(frame) == ["pca0", "pca1"]
    with sklearn.config_context(enable_metadata_routing=True):
        converted = assert_converts(mlrs.Ridge().set_fit_request(sample_weight="w").fit(X, y), X)
    assert converted.get_metadata_routing().fit.requests == {"sample_weight": "w"}


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        mlrs.RandomForestClassifier(9, random_state=0),
        mlrs.RandomForestRegressor(9, random_state=0),
        mlrs.SVC(probability=True, random_state=0),
        mlrs.SVR(),
        mlrs.LogisticRegression(),
        make_pipeline(StandardScaler(), mlrs.PCA(4), mlrs.LogisticRegression()),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore:This SVC changes in the conversion")
def test_onnx_runtime_reproduces_our_prediction(model, n_classes):
    skl2onnx = tool("skl2onnx")
    runtime = tool("onnxruntime")
    X, y, queries = data(mlrs.SVC(), np.float32)
    model = clone(model).fit(X, y % n_classes)
    options = None if is_regressor(model) else {"zipmap": False}
    # skl2onnx reads attributes that scikit-learn has deprecated.
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        graph = skl2onnx.to_onnx(to_sklearn(model), X[:1], options=options)
    session = runtime.InferenceSession(
        graph.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    found = session.run(None, {"X": queries})
    assert_allclose(found[0].ravel(), model.predict(queries), atol=1e-4)
    if not is_regressor(model):
        tolerance = 5e-3 if isinstance(model, mlrs.SVC) else 1e-5
        assert_allclose(found[1], model.predict_proba(queries), atol=tolerance)


@pytest.mark.parametrize("entry", OURS_ALONE, ids=str)
def test_a_class_with_no_counterpart_is_refused(entry):
    model = entry.make()
    model.fit(*problem(model))
    for holder in model, make_pipeline(model):
        with pytest.raises(TypeError, match=f"{entry.name} has no counterpart"):
            to_sklearn(holder)


def test_a_subclass_is_refused_since_it_may_predict_otherwise():
    class Ridge(mlrs.Ridge):
        pass

    with pytest.raises(TypeError, match="no counterpart"):
        to_sklearn(Ridge().fit([[0], [1]], [0, 1]))


def test_what_is_not_a_fitted_model_is_refused():
    for model in mlrs.SVC(), make_pipeline(mlrs.SVC()):
        with pytest.raises(NotFittedError):
            to_sklearn(model)
    with pytest.raises(TypeError, match="fitted estimator"):
        to_sklearn(mlrs.SVC)
