"""A whole pipeline in one model file."""

import io
import json
import pickle
import zipfile

import mlrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import compose, decomposition, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_selector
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


RAW = X.assign(
    b=X["b"].where(X["c"] > -1),
    color=np.array(["red", "blue", None, np.nan] * 10, object),
    size=pd.Categorical(["S", "M", "L", "M", None] * 8),
    band=pd.cut(X["c"], 3),
)


def raw_pipeline(scaler=None, columns=None, **settings):
    numbers = make_pipeline(mlrs.SimpleImputer(add_indicator=True), scaler or mlrs.StandardScaler())
    inner = mlrs.ColumnTransformer([("codes", mlrs.OrdinalEncoder(dtype=np.float32), [0])])
    parts = [
        ("numbers", numbers, columns or make_column_selector("^[ab]$", dtype_include=np.number)),
        ("words", mlrs.OneHotEncoder(sparse_output=False), slice("color", "size")),
        ("nested", inner, RAW.columns[-1:]),
        ("kept", "passthrough", ["a"]),
    ]
    table = mlrs.ColumnTransformer(parts, **{"remainder": mlrs.MinMaxScaler()} | settings)
    return Pipeline([("table", table), ("model", mlrs.LogisticRegression())])


def test_a_pipeline_on_a_raw_table_is_saved_and_converted():
    pipeline = raw_pipeline().fit(RAW, y)
    expected = pipeline.predict_proba(RAW)
    loaded = mlrs.load(saved(pipeline))
    assert_array_equal(loaded.predict_proba(RAW), expected)
    assert_array_equal(loaded.predict_proba(RAW.to_dict("records")), expected)
    assert_allclose(loaded.predict_proba(RAW.iloc[1].to_dict()), expected[1:2])
    assert_array_equal(loaded[0].get_feature_names_out(), pipeline[0].get_feature_names_out())
    assert_array_equal(clone(loaded).fit(RAW, y).predict_proba(RAW), expected)

    converted = mlrs.to_sklearn(loaded)
    assert b"mlrs" not in pickle.dumps(converted)
    assert_allclose(converted.predict_proba(RAW), expected)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"scaler": preprocessing.StandardScaler()},
            "step 'table__numbers__standardscaler'.*Use mlrs.StandardScaler",
        ),
        ({"remainder": FunctionTransformer()}, "step 'table__remainder'"),
        ({"columns": lambda X: ["a", "b"]}, "ColumnTransformer's transformers in step 'table'"),
    ],
)
def test_a_part_of_a_column_transformer_is_named(settings, message):
    with pytest.raises(TypeError, match=f"cannot hold {message}"):
        saved(raw_pipeline(**settings).fit(RAW, y))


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
        (compose.ColumnTransformer([]), "step 'prepare__reduce'.*Use mlrs.ColumnTransformer"),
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


@pytest.mark.parametrize("settings", [{}, {"analyzer": "char_wb", "strip_accents": "unicode"}])
def test_a_pipeline_with_text_is_saved_and_converted(settings):
    notes = ["Free café", "東京 タワー", "free prize", "Быть или не быть"]
    X = pd.DataFrame({"note": notes, "size": [1.0, 2, 5, 9]})
    counts = make_pipeline(mlrs.CountVectorizer(**settings), mlrs.TfidfTransformer())
    parts = [
        ("counts", counts, "note"),
        ("weights", mlrs.TfidfVectorizer(ngram_range=(1, 2), **settings), "note"),
        ("size", mlrs.MinMaxScaler(), ["size"]),
    ]
    pipeline = make_pipeline(mlrs.ColumnTransformer(parts), mlrs.MultinomialNB())
    expected = pipeline.fit(X, [1, 0, 1, 0]).predict_proba(X)
    loaded = mlrs.load(saved(pipeline))
    for table in X, X.to_dict("records"), X.to_dict("list"):
        assert_array_equal(loaded.predict_proba(table), expected)
    assert_allclose(loaded.predict_proba(X.iloc[1].to_dict()), expected[1:2])
    assert_allclose(mlrs.to_sklearn(loaded).predict_proba(X), expected)
