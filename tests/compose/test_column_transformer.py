"""`ColumnTransformer`, against scikit-learn's with scikit-learn's parts."""

import pickle
import tracemalloc

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from mlrs.compose import ColumnTransformer, make_column_transformer
from mlrs.impute import SimpleImputer
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import compose, impute, preprocessing
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import make_pipeline

from tests.support.files import saved

NUMBERS = ["age", "income", "ratio"]
WORDS = ["city", "plan"]


def frame(n=200, seed=0):
    rng = np.random.default_rng(seed)
    columns = {
        "age": rng.integers(18, 80, n),
        "city": rng.choice(np.array(["Oslo", "Lima", "Pune", np.nan], dtype=object), n),
        "income": np.where(rng.random(n) < 0.2, np.nan, rng.lognormal(10, 1, n)),
        "plan": pd.Categorical(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), n)),
        "ratio": rng.random(n).astype(np.float32),
        "note": rng.choice(["red fox", "red hen", "old hen"], n),
    }
    return pd.DataFrame(columns, index=np.arange(n)[::-1] * 2)


def table_steps(ours, **params):
    imputer = (mlrs.impute if ours else impute).SimpleImputer
    steps = mlrs.preprocessing if ours else preprocessing
    numbers = make_pipeline(imputer(strategy="median", add_indicator=True), steps.StandardScaler())
    words = make_pipeline(
        imputer(strategy="most_frequent"), steps.OneHotEncoder(handle_unknown="ignore")
    )
    parts = [("numbers", numbers, NUMBERS), ("words", words, WORDS)]
    return (mlrs.compose if ours else compose).ColumnTransformer(parts, **params)


def assert_same(ours, theirs):
    assert type(ours) is type(theirs)
    assert ours.dtype == theirs.dtype
    if sparse.issparse(ours):
        assert ours.has_canonical_format
        ours, theirs = ours.toarray(), theirs.toarray()
    assert_allclose(ours, theirs, rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("n", [5, 200, 9000])
@pytest.mark.parametrize(
    "params",
    [{}, {"sparse_threshold": 0}, {"transformer_weights": {"words": 3}, "sparse_threshold": 1}],
)
def test_a_raw_table_gives_what_scikit_learn_gives(n, params):
    ours = table_steps(True, **params)
    theirs = table_steps(False, **params)
    assert_same(ours.fit_transform(frame(n)), theirs.fit_transform(frame(n)))
    assert ours.output_indices_ == theirs.output_indices_
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    for new in frame(50, seed=1), frame(50, seed=1)[3:4]:
        assert_same(ours.transform(new), theirs.transform(new))


@pytest.mark.parametrize("n", [1, 3, 40])
def test_every_container_is_served_alike(n):
    model = table_steps(True, sparse_threshold=0).fit(frame())
    new = frame(n, seed=2)
    new.iloc[0, [1, 2]] = np.nan
    records = new.astype(object).where(new.notna(), None).to_dict("records")
    containers = [
        records,
        {name: [record[name] for record in records] for name in new},
        pl.from_pandas(new),
        pa.Table.from_pandas(new),
        new.convert_dtypes(),
        new[WORDS + NUMBERS[::-1]].assign(extra=1),
    ]
    for container in containers:
        assert_array_equal(model.transform(container), model.transform(new))
    assert_array_equal(model.transform(records[0]), model.transform(new)[:1])


@pytest.mark.parametrize(
    "key",
    [
        ["c", "a"],
        [-1, 0],
        slice("b", "c"),
        slice(1, None, 2),
        [True, False, True, False],
        np.array([3, 1]),
        pd.Index(["b"], dtype=object),
        [],
        [False] * 4,
        compose.make_column_selector("a|d"),
        lambda X: [1],
    ],
)
@pytest.mark.parametrize("remainder", ["drop", "passthrough", preprocessing.MaxAbsScaler()])
def test_selectors_and_the_remainder(key, remainder):
    X = pd.DataFrame(np.random.default_rng(0).random((20, 4)), columns=list("abcd"))
    ours = make_column_transformer((SimpleImputer(), key), remainder=remainder)
    theirs = compose.make_column_transformer((impute.SimpleImputer(), key), remainder=remainder)
    assert_same(ours.fit_transform(X), theirs.fit_transform(X))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    # scikit-learn lacks the attribute if there is no output.
    assert getattr(theirs, "output_indices_", None) in (ours.output_indices_, None)
    assert_same(mlrs.to_sklearn(ours).transform(X), ours.transform(X))


def test_other_transformers_get_their_columns_as_in_the_fit():
    parts = [
        ("text", CountVectorizer(), "note"),
        ("twice", preprocessing.FunctionTransformer(lambda X: X[["age"]] * 2), ["ratio", "age"]),
        ("as_is", "passthrough", ["income"]),
    ]
    X = frame()
    for threshold in 0, 1:
        ours = ColumnTransformer(parts, sparse_threshold=threshold).fit(X)
        expected = compose.ColumnTransformer(parts, sparse_threshold=threshold).fit_transform(X)
        assert_same(ours.transform(X), expected)
        assert_same(ours.transform(X.to_dict("records")), expected)


def test_passthrough_keeps_objects_and_large_integers():
    X = pd.DataFrame({"id": [2**60 + 1, 3], "n": [1, 2], "word": ["a", "b"]})
    columns = ColumnTransformer([("id", "passthrough", ["id"]), ("n", "passthrough", ["n"])])
    assert columns.fit_transform(X).tolist() == [[2**60 + 1, 1], [3, 2]]
    columns.set_params(n="drop", remainder="passthrough")
    assert columns.fit_transform(X).tolist() == [[2**60 + 1, "a"], [3, "b"]]


def test_passthrough_keeps_dates_beside_numbers():
    X = pd.DataFrame({"n": [1], "day": np.array(["2024-03-01"], "M8[ns]")})
    for parts in [], [("n", "passthrough", ["n"])]:
        result = ColumnTransformer(parts, remainder="passthrough").fit_transform(X)
        assert str(result[0, 1]).startswith("2024-03-01")


def test_sparse_input_stays_sparse():
    X = sparse.random(30, 20, density=0.1, format="coo", random_state=0)
    ours = ColumnTransformer([("a", SimpleImputer(), [5, 2])], remainder="passthrough")
    result = ours.fit_transform(X)
    assert result.format == "csr"
    order = [5, 2, *(j for j in range(20) if j not in (2, 5))]
    assert_array_equal(result.toarray(), X.toarray()[:, order])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_set_output_keeps_names_dtypes_and_the_index(library):
    X = frame().drop(columns="plan")
    X = X if library == "pandas" else pl.from_pandas(X)
    ours = ColumnTransformer([("fill", SimpleImputer(), ["income"])], remainder="passthrough")
    theirs = mlrs.to_sklearn(clone(ours).fit(X)).set_output(transform=library)
    result = ours.set_output(transform=library).fit_transform(X)
    # scikit-learn 1.6 knows a Polars frame by an interface that Polars 2 has dropped.
    if library == "pandas" or not sklearn.__version__.startswith("1.6."):
        assert result.equals(theirs.transform(X))
    assert pickle.loads(pickle.dumps(ours)).transform(X).equals(result)
    with sklearn.config_context(transform_output=library):
        assert ColumnTransformer(**ours.get_params(deep=False)).fit_transform(X).equals(result)


def test_set_output_after_a_fit_on_dicts():
    columns = make_column_transformer((SimpleImputer(), ["a"])).set_output(transform="pandas")
    result = columns.fit_transform([{"a": 1, "b": 2}, {"a": None, "b": 3}])
    assert result.to_dict("list") == {"simpleimputer__a": [1, 1]}


def test_a_subclass_of_a_step_is_not_bypassed():
    class Negating(SimpleImputer):
        def transform(self, X):
            return -super().transform(X.abs())

    X = pd.DataFrame({"a": [1.0, np.nan, -1.0]})
    for part in Negating(), make_pipeline(Negating(), SimpleImputer()):
        columns = ColumnTransformer([("part", part, ["a"])])
        assert_array_equal(columns.fit_transform(X), [[-1], [0], [-1]])
        assert_array_equal(columns.transform(X), [[-1], [0], [-1]])


def test_metadata_reaches_the_part_that_asks_for_it():
    class Shift(BaseEstimator):
        def fit(self, X, y=None):
            return self

        def transform(self, X, by=0):
            return X + by

    X = np.zeros((2, 2))
    with sklearn.config_context(enable_metadata_routing=True):
        shift = Shift().set_transform_request(by=True)
        scaler = mlrs.StandardScaler().set_fit_request(sample_weight=True)
        columns = ColumnTransformer([("shift", shift, [0]), ("scale", scaler, [1])])
        columns.fit(np.eye(2), sample_weight=[1, 3])
        assert columns["scale"].mean_ == 0.75
        assert_array_equal(columns.transform(X, by=2)[:, 0], 2)
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        columns.transform(X, by=2)


def test_parts_and_their_parameters_are_set_by_name():
    columns = table_steps(True).set_params(numbers__simpleimputer__strategy="mean", words="drop")
    assert columns.get_params()["numbers__simpleimputer__strategy"] == "mean"
    assert columns.fit_transform(frame()).shape == (200, 4)


def test_a_model_file_holds_the_parts(tmp_path):
    X = frame().drop(columns="note").assign(visits=1)
    model = table_steps(True, remainder="passthrough").fit(X)
    mlrs.save(model, tmp_path / "model.mlrs")
    loaded = mlrs.load(tmp_path / "model.mlrs")
    assert_same(loaded.transform(X), model.transform(X))
    assert loaded["remainder"].get_feature_names_out().tolist() == ["visits"]
    assert_same(mlrs.to_sklearn(loaded).transform(X), model.transform(X))


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ([("a", SimpleImputer(), "age")], "1D data passed to a transformer"),
        ([("a", SimpleImputer(), ["height"])], "not columns of the dataframe"),
        ([("a", SimpleImputer(), [9])], r"all features must be in \[0, 5\]"),
        ([("a", SimpleImputer(), [0, "age"])], "No valid specification"),
        ([("a", "passthrough", "age")], "'a' transformer should be 2D"),
        ([("a", "drop", [0]), ("a", "drop", [1])], "not unique"),
        ([("a", SimpleImputer(), ["age", "note"])], "non-numeric data:\n.*\nColumn 'note'"),
        ([("a", CountVectorizer(), "note"), ("b", "passthrough", ["note"])], "For a sparse output"),
    ],
)
def test_errors_name_their_cause_and_leave_no_fit(parts, message):
    columns = ColumnTransformer(parts, sparse_threshold=1)
    with pytest.raises(ValueError, match=message):
        columns.fit_transform(frame())
    assert not hasattr(columns, "transformers_")


def test_errors_in_new_data_name_the_column():
    model = table_steps(True).fit(frame())
    with pytest.raises(ValueError, match=r"columns are missing: \{'city'\}"):
        model.transform(frame().drop(columns="city"))
    with pytest.raises(ValueError, match=r"infinity .* row 0, column 1 \('income'\)"):
        model.transform(frame().assign(income=np.inf))


def test_no_array_stands_between_the_steps():
    X = np.random.default_rng(0).random((2000, 300))
    chain = make_pipeline(SimpleImputer(), mlrs.StandardScaler(), mlrs.MinMaxScaler())
    model = ColumnTransformer([("all", chain, slice(None))]).fit(X)
    tracemalloc.start()
    result = model.transform(X)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    # The result is the core's, whose memory is not traced.
    assert peak < X.nbytes / 20
    assert_array_equal(result, model["all"].transform(X))


@pytest.mark.parametrize(
    ("gap", "output"), [(np.nan, "default"), (np.nan, "pandas"), (None, "default")]
)
@pytest.mark.parametrize("route", ["ours", "theirs", "passthrough"])
def test_none_in_a_dict_is_the_gap_that_the_frame_of_the_fit_had(gap, output, route):
    X = pd.DataFrame({"city": ["Oslo", "Oslo", "Lima", gap]}, dtype=object)
    imputer = (impute if route == "theirs" else mlrs.impute).SimpleImputer(strategy="most_frequent")
    part = "passthrough" if route == "passthrough" else imputer
    encoder = mlrs.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    model = make_pipeline(ColumnTransformer([("part", part, ["city"])]), encoder)
    expected = np.asarray(model.set_output(transform=output).fit_transform(X))
    if route != "theirs":
        model = mlrs.load(saved(model))
    assert_array_equal(model.transform([{"city": "Lima"}, {"city": None}]), expected[2:])
    assert_array_equal(model.transform({"city": ["Lima", None]}), expected[2:])
    assert_array_equal(model.transform({"city": None}), expected[3:])


def test_the_diagram_shows_the_parts():
    columns = table_steps(ours=True, remainder="passthrough")
    for model in columns, make_pipeline(clone(columns)).fit(frame().drop(columns="note")):
        html = sklearn.utils.estimator_html_repr(model)
        assert html.count('class="sk-parallel-item"') == (3 if model is columns else 2)
        assert "<div>OneHotEncoder</div>" in html
