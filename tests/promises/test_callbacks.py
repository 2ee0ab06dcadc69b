"""scikit-learn's callbacks, and the metadata that it routes unasked."""

import mlrs
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.utils import metadata_routing
from sklearn.utils.validation import has_fit_parameter

from tests.support.registry import ESTIMATORS

callback = pytest.importorskip("sklearn.callback")

needs_auto_requests = pytest.mark.skipif(
    not hasattr(metadata_routing, "AutoRequestMixin"), reason="needs scikit-learn 1.10"
)


class Recorder(callback.FitCallback):
    """Notes each call, and stops the fit after `n_steps` subtasks."""

    def __init__(self, n_steps=None):
        self.n_steps = n_steps
        self.events = []
        self.models = []
        self.tables = []

    def setup(self, estimator, context):
        self.events.append("setup")

    def teardown(self, estimator, context):
        self.events.append("teardown")

    def on_fit_task_begin(self, estimator, context):
        self.events.append(f"begin {context.task_name}")

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.events.append(f"end {context.task_name}")
        self.models.append(fitted_estimator)
        self.tables.append(X)
        return len(self.models) == self.n_steps


class Propagated(Recorder, getattr(callback, "AutoPropagatedCallbackMixin", object)):
    max_propagation_depth = None


ONE_TASK = ["setup", "begin fit", "end fit", "teardown"]


@pytest.fixture
def data(rng):
    X = rng.normal(size=(90, 3))
    y = (X + rng.normal(size=X.shape)).argmax(axis=1)
    return pd.DataFrame(X * [1, 30, 0.1], columns=list("abc")), y


@pytest.mark.parametrize("l1_ratio", [0, 0.5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_newton_step_is_a_task(data, l1_ratio, dtype):
    X, y = data[0].astype(dtype), data[1]
    recorder = Recorder()
    plain = mlrs.LogisticRegression(l1_ratio=l1_ratio)
    watched = clone(plain).set_callbacks(recorder).fit(X, y)
    steps = ["begin newton-iter", "end newton-iter"] * watched.n_iter_[0]
    assert recorder.events == [*ONE_TASK[:2], *steps, *ONE_TASK[2:]]
    assert len(watched.loss_curve_) == watched.n_iter_[0] > 2
    expected = plain.fit(X, y).predict_proba(X)
    np.testing.assert_allclose(watched.predict_proba(X), expected, atol=1e-4)
    errors = [abs(model.predict_proba(X) - expected).max() for model in recorder.models]
    assert errors[0] > 1e-2 > 1e-4 > errors[-1]


def test_a_callback_stops_the_fit_with_no_warning(data):
    recorder = Recorder(n_steps=2)
    model = mlrs.LogisticRegression().set_callbacks(recorder).fit(*data)
    assert model.n_iter_ == [2]
    np.testing.assert_array_equal(model.coef_, recorder.models[1].coef_)
    with pytest.warns(ConvergenceWarning, match="in 2 steps") as caught:
        model.set_params(max_iter=2).set_callbacks(Recorder()).fit(*data)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "model",
    [mlrs.StandardScaler(), mlrs.LogisticRegression(C=np.inf), mlrs.LogisticRegressionCV(Cs=2)],
    ids=str,
)
def test_other_fits_are_one_task(data, model):
    recorder = Recorder()
    clone(model).set_callbacks(recorder).fit(*data)
    assert recorder.events == ONE_TASK


def test_a_scaler_shows_callbacks_the_table_itself(data):
    X, _ = data
    recorder = Recorder()
    scaler = mlrs.StandardScaler().set_callbacks(recorder)
    scaler.partial_fit(X).partial_fit(X).fit_transform(X)
    mlrs.compose.make_column_transformer((scaler, ["a", "b"])).fit(X)
    assert recorder.events == ONE_TASK * 4
    assert [type(table) for table in recorder.tables] == [pd.DataFrame] * 4


def test_a_pipeline_passes_its_callbacks_on(data):
    recorder = Propagated()
    pipeline = make_pipeline(mlrs.StandardScaler(), mlrs.LogisticRegression())
    pipeline.set_callbacks(recorder).fit(*data)
    assert recorder.events.count("end newton-iter") == pipeline[-1].n_iter_[0]
    assert recorder.events.count("setup") == recorder.events.count("teardown") == 1


def test_a_failed_fit_tears_its_callbacks_down(data):
    recorder = Recorder()
    model = mlrs.LogisticRegression().set_callbacks(recorder)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.fit(data[0], [0, 1])
    assert recorder.events == ["setup", "begin fit", "teardown"]


def test_a_model_file_leaves_callbacks_out(data, tmp_path):
    recorder = Recorder()
    mlrs.save(mlrs.StandardScaler().set_callbacks(recorder).fit(*data), tmp_path / "model")
    mlrs.load(tmp_path / "model").fit(*data)
    assert recorder.events == ONE_TASK


def test_an_unknown_argument_is_refused(data):
    with pytest.raises((TypeError, ValueError), match="unexpected keyword argument 'weights'"):
        mlrs.LogisticRegression().fit(*data, weights=1)


@needs_auto_requests
def test_metadata_reaches_a_callback_that_requests_it(data):
    class Listener(callback.FitCallback):
        def on_fit_task_end(self, estimator, context, *, note=None):
            notes.add(note)

    notes = set()
    with sklearn.config_context(enable_metadata_routing=True):
        listener = Listener().set_on_fit_task_end_request(note=True)
        mlrs.LogisticRegression().set_callbacks(listener).fit(*data, note="first")
        mlrs.StandardScaler().set_callbacks(listener).partial_fit(*data, note="second")
    assert notes == {"first", "second"}


@needs_auto_requests
@pytest.mark.parametrize("entry", ESTIMATORS, ids=str)
def test_weights_are_requested_unasked(entry):
    model = entry.make()
    with sklearn.config_context(enable_metadata_routing=True):
        requested = metadata_routing.get_routing_for_object(model).consumes(
            "fit", ["sample_weight"]
        )
    assert requested or not has_fit_parameter(model, "sample_weight")


@needs_auto_requests
def test_weights_reach_every_step_unless_refused(data):
    X, y = data
    weights = np.arange(len(X)) % 3
    rows = np.arange(len(X))
    options = {"cv": [(rows, rows)], "params": {"sample_weight": weights}, "return_estimator": True}
    with sklearn.config_context(enable_metadata_routing=True):
        unweighted = mlrs.StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(unweighted, mlrs.StandardScaler(), mlrs.GaussianNB())
        (fitted,) = cross_validate(pipeline, X, y, **options)["estimator"]
    np.testing.assert_allclose(fitted[0].mean_, X.mean())
    np.testing.assert_allclose(fitted[1].mean_, np.average(fitted[0].transform(X), 0, weights))
    np.testing.assert_allclose(fitted[2].class_count_, np.bincount(y, weights))
