"""The promises, for the estimators that read documents and not tables.

Those that hold for any input are the tests of `test_promises`, with another `entry`.
"""

import signal
import threading
from itertools import repeat

import mlrs
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from tests.promises.test_promises import (  # noqa: F401
    test_a_bad_parameter_is_named,
    test_has_scikit_learns_methods_and_attributes,
    test_many_small_fits_keep_memory_flat,
    test_pickles,
    test_takes_scikit_learns_parameters_and_defaults,
    test_unpickles_from_misaligned_buffers,
)
from tests.support.conversion import assert_converts
from tests.support.registry import TEXT_ESTIMATORS, assert_same, outputs, problem


@pytest.fixture(params=TEXT_ESTIMATORS, ids=str)
def entry(request):
    return request.param


def test_a_tuned_pipeline_is_saved_and_converted(entry, tmp_path):
    documents, y = problem(entry.make())
    pipeline = Pipeline([("words", entry.make()), ("model", mlrs.MultinomialNB())])
    search = GridSearchCV(pipeline, {"words__min_df": [1, 5]}, cv=2, error_score="raise")
    best = search.fit(documents, y).best_estimator_
    mlrs.save(best, tmp_path / "model")
    copy = mlrs.load(tmp_path / "model")
    assert_same(outputs(copy, documents), outputs(best, documents))
    assert copy[0].get_params() == best[0].get_params()
    assert_converts(best[0], documents)


def test_documents_are_not_metadata(entry):
    assert not hasattr(entry.make(), "set_fit_request")
    assert not hasattr(entry.make(), "set_transform_request")


@pytest.mark.parametrize("analyzer", ["char", str.split])
def test_ctrl_c_stops_a_fit_and_leaves_no_model(entry, analyzer):
    model = entry.make(analyzer=analyzer, ngram_range=(1, 1))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        model.fit(repeat("word " * 10_000, 100_000))
    with pytest.raises(NotFittedError):
        check_is_fitted(model)


def test_a_failed_fit_keeps_the_last_model(entry):
    documents, _ = problem(entry.make())
    model = entry.make().fit(documents)
    before = outputs(model, documents)
    with pytest.raises(ValueError, match="invalid document"):
        model.fit(["other words", None])
    assert_same(outputs(model, documents), before)
