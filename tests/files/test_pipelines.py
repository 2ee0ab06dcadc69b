"""A whole pipeline in one model file."""

import io
import json
import zipfile

import mlrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.base import clone
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.support.files import saved

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "c"])
y = np.where(X["a"] > 0, "yes", "no")


def nested(step):
    inner = Pipeline([("skip", "passthrough"), ("reduce", step)])
    return Pipeline([("none", None), ("prepare", inner), ("model", mlrs.LogisticRegression())])


def test_a_loaded_pipeline_predicts_from_frames_and_dicts():
    pipeline = nested(mlrs.PCA(2)).set_output(transform="pandas").fit(X, y)
    pipeline.threshold_ = 0.4
    loaded = mlrs.load(saved(pipeline))
    assert (type(loaded), repr(loaded), loaded.threshold_) == (Pipeline, repr(pipeline), 0.4)
    expected = pipeline.predict_proba(X)
    assert_array_equal(loaded.predict_proba(X), expected)
    records = X[["c", "a", "b"]].to_dict("records")
    assert_allclose(loaded.predict_proba(records), expected)
    assert_allclose(loaded.predict_proba(X.to_dict("list")), expected)
    assert_allclose(loaded.predict_proba(records[0]), expected[:1])
    assert_allclose(mlrs.to_sklearn(loaded).predict_proba(X), expected)
    assert_array_equal(clone(loaded).fit(X, y).predict_proba(X), expected)


def test_an_unfitted_pipeline_round_trips():
    pipeline = nested(mlrs.PCA(2)).set_params(verbose=True)
    assert repr(mlrs.load(saved(pipeline))) == repr(pipeline)


class OwnPCA(mlrs.PCA):
    pass


class OwnPipeline(Pipeline):
    pass


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (decomposition.PCA(), "step 'prepare__reduce', a sklearn.*Use mlrs.PCA in its place"),
        (OwnPCA(), "step 'prepare__reduce', a .*OwnPCA.*Use mlrs.PCA in its place"),
        (FunctionTransformer(), "step 'prepare__reduce', a .*Use an mlrs estimator"),
        (OwnPipeline([("pca", mlrs.PCA())]), "step 'prepare__reduce', a .*OwnPipeline"),
        (object(), "step 'prepare__reduce', a builtins.object"),
        (mlrs.KMeans(init=print), "KMeans's init in step 'prepare__reduce', a builtins"),
        (make_pipeline(mlrs.PCA(), memory="cache"), "the memory of step 'prepare__reduce'"),
    ],
)
def test_a_step_that_cannot_be_saved_is_named(step, message, tmp_path):
    with pytest.raises(TypeError, match=f"cannot hold {message}"):
        mlrs.save(nested(step), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("group", "entries", "reason"),
    [
        ("params", {"memory": "cache"}, "has no state, and the parameters"),
        ("params", {"steps": [["name", 1]]}, "is not a name and a step"),
        ("params", {"steps": [["name", {"type": "eval"}]]}, "malformed kind 'type'"),
        ("attributes", {"predict": 1}, "'predict' is not a fitted attribute"),
        ("attributes", {"_final_estimator": 1}, "is not a fitted attribute"),
    ],
)
def test_a_bad_pipeline_is_refused_with_the_reason(group, entries, reason):
    with zipfile.ZipFile(saved(make_pipeline(mlrs.Ridge()))) as source:
        header = json.loads(source.read("model.json"))
    header[group] |= entries
    with zipfile.ZipFile(file := io.BytesIO(), "w") as out:
        out.writestr("model.json", json.dumps(header))
    with pytest.raises(ValueError, match=f"Cannot load.*{reason}"):
        mlrs.load(file)
