"""Exported graphs against their models, on rows that the export has not seen."""

import mlrs
import numpy as np
import pytest
import sklearn.compose
import sklearn.ensemble
import sklearn.impute
import sklearn.preprocessing
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tests.support.conversion import tool

pd = tool("pandas")
onnx = tool("onnx")
runtime = tool("onnxruntime")
tool("skl2onnx")

CITIES = [f"City {index}" for index in range(70)]


def raw(seed, n_rows=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "city": rng.choice(CITIES + ["Elsewhere", "Zürich"] * (seed > 0), n_rows),
            "plan": rng.choice(["basic", "Pro", "team"], n_rows, p=[0.6, 0.35, 0.05]),
            # float32 cannot keep these apart.
            "clock": 1.7e9 + rng.integers(40, size=n_rows),
            "spend": rng.normal(size=n_rows).round(1),
        }
    )
    y = (X["plan"] == "Pro") + (X["clock"] % 8 > 3) * 1 + X["city"].str.endswith(tuple("147"))
    y = (y + (rng.random(n_rows) < 0.2)).to_numpy() % 3
    return X.mask(rng.random(X.shape) < 0.1), y


def serve(graph, X):
    """As the manual does it."""
    session = runtime.InferenceSession(graph.SerializeToString())
    feed = {}
    for one in session.get_inputs():
        if isinstance(X, np.ndarray):
            feed[one.name] = X
        elif one.type == "tensor(string)":
            feed[one.name] = X[one.name].to_numpy(object, na_value="")
        else:
            dtype = np.float32 if one.type == "tensor(float)" else np.float64
            feed[one.name] = X[one.name].to_numpy(dtype, na_value=np.nan)
    return session.run(None, feed)


def assert_exports(model, X, queries, tolerance=1e-11):
    graph = mlrs.to_onnx(model, X)
    onnx.checker.check_model(graph)
    found = serve(graph, queries)
    if not hasattr(model, "predict"):
        expected = model.transform(queries)
        expected = expected.toarray() if sparse.issparse(expected) else expected
        assert_allclose(found[0], expected, atol=tolerance)
    elif is_regressor(model):
        assert_allclose(found[0], model.predict(queries), atol=tolerance)
    else:
        assert_array_equal(found[0], model.predict(queries))
    if hasattr(model, "predict_proba"):
        assert_allclose(found[1], model.predict_proba(queries), atol=tolerance)
    return graph


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (mlrs.DecisionTreeClassifier(), 3),
        (mlrs.DecisionTreeRegressor(min_samples_split=1000), 3),
        (mlrs.C45Classifier(), 3),
        (mlrs.ID3Classifier(), 3),
        (mlrs.RandomForestClassifier(6, min_samples_leaf=3, random_state=0), 3),
        (mlrs.ExtraTreesRegressor(5, random_state=0), 3),
        (mlrs.IsolationForest(n_estimators=5, contamination=0.2, random_state=0), 3),
        (mlrs.GradientBoostingClassifier(n_estimators=5, loss="exponential"), 2),
        (mlrs.GradientBoostingRegressor(n_estimators=5, init="zero"), 3),
        (mlrs.HistGradientBoostingClassifier(max_iter=5), 2),
        (mlrs.HistGradientBoostingClassifier(max_iter=5), 3),
        (mlrs.HistGradientBoostingRegressor(max_iter=5, loss="poisson"), 3),
    ],
    ids=lambda value: type(value).__name__,
)
def test_trees_take_raw_frames(model, n_classes):
    X, y = raw(0)
    y = np.array(["a", "b", "c"])[y % n_classes] if is_classifier(model) else y
    assert_exports(clone(model).fit(X, y), X, raw(1)[0])


@pytest.mark.parametrize("library", ["mlrs", "sklearn"])
@pytest.mark.parametrize(
    "last", [mlrs.LogisticRegression(), mlrs.RandomForestClassifier(3, random_state=0)], ids=type
)
def test_the_ordinary_pipeline(library, last):
    compose, impute, steps = mlrs, mlrs, mlrs
    if library == "sklearn":
        compose, impute, steps = sklearn.compose, sklearn.impute, sklearn.preprocessing
    words = make_pipeline(
        impute.SimpleImputer(strategy="most_frequent"), steps.OneHotEncoder(handle_unknown="ignore")
    )
    numbers = make_pipeline(impute.SimpleImputer(add_indicator=True), steps.StandardScaler())
    columns = compose.ColumnTransformer(
        [("words", words, ["city", "plan"]), ("numbers", numbers, ["clock", "spend"])]
    )
    X, y = raw(0)
    assert_exports(make_pipeline(columns, clone(last)).fit(X, y > 0), X, raw(1)[0])


@pytest.mark.filterwarnings("ignore:Found unknown")
@pytest.mark.parametrize(
    "encoder",
    [
        mlrs.OneHotEncoder(handle_unknown="infrequent_if_exist", min_frequency=5, drop="first"),
        mlrs.OneHotEncoder(handle_unknown="ignore", max_categories=3),
        mlrs.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, min_frequency=5),
    ],
)
def test_encoders(encoder):
    X = raw(0)[0]
    assert_exports(clone(encoder).fit(X), X, raw(1)[0])


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (mlrs.Ridge(), 1e-11),
        (mlrs.LinearSVC(), 0),
        (mlrs.SVC(), 0),
        (mlrs.SVR(), 1e-4),
        (mlrs.GaussianNB(), 1e-11),
        (mlrs.KNeighborsClassifier(), 1e-11),
        (mlrs.KMeans(3, random_state=0), 0),
        (make_pipeline(mlrs.MinMaxScaler(clip=True), mlrs.PCA(2)), 1e-11),
        (GridSearchCV(mlrs.DecisionTreeRegressor(), {"max_depth": [1, 2]}, cv=2), 1e-11),
    ],
    ids=lambda value: type(value).__name__,
)
def test_models_of_numbers(model, tolerance):
    X, queries = np.random.default_rng(0).normal(size=(2, 60, 3))
    assert_exports(clone(model).fit(X, (X[:, 0] > 0) + 5.0), X, queries, tolerance)


def test_a_passthrough_takes_text_to_a_forest():
    X, y = raw(0)
    columns = mlrs.ColumnTransformer(
        [("a", mlrs.MinMaxScaler(), ["spend"])], remainder="passthrough"
    )
    model = make_pipeline(columns, mlrs.RandomForestClassifier(3, random_state=0))
    assert_exports(model.fit(X, y), X, raw(1)[0])


def test_a_forest_of_scikit_learn_keeps_its_rounding():
    X, queries = np.random.default_rng(0).normal(size=(2, 60, 3))
    model = sklearn.ensemble.RandomForestRegressor(3, random_state=0).fit(X, X[:, 0])
    assert_exports(model, X, queries)


def test_a_booster_of_scikit_learn_takes_a_respelt_level_as_unseen():
    X = pd.DataFrame({"c": ["Pro", "basic", "basic"] * 30})
    model = sklearn.ensemble.HistGradientBoostingRegressor(max_iter=2, categorical_features=["c"])
    assert_exports(model.fit(X, X["c"] == "Pro"), X, pd.DataFrame({"c": ["Pro", "PRO", "pRo"]}))


def test_float32_is_rounded_between_steps_as_in_the_model():
    X, queries = np.random.default_rng(0).normal(100, size=(2, 200, 3)).astype(np.float32)
    scaler = mlrs.StandardScaler().fit(X)
    assert_array_equal(serve(mlrs.to_onnx(scaler, X), queries)[0], scaler.transform(queries))


@pytest.mark.parametrize(
    ("levels", "matched", "rejected"),
    [
        (
            ["Pro", "é", "a.b"],
            ["PRO", " Pro", "É", "axb", "17", "東京"],
            ["pRo", "e\u0301", "\uff30ro"],
        ),
        (["01", "2", "x"], ["1", "3", "X", "b7"], ["1.0", "+2", "true"]),
        (["2024-01-05", "2024-02-01", "x"], ["never"], ["5 Jan 2024", "2024/02/01"]),
    ],
)
def test_a_respelt_level_is_matched_or_rejected(levels, matched, rejected):
    X = pd.DataFrame({"c": [*levels, None]})
    model = mlrs.DecisionTreeRegressor(categorical_features=["c"]).fit(X, range(4))
    graph = assert_exports(model, X, pd.DataFrame({"c": matched}))
    for text in rejected:
        with pytest.raises(Exception, match="another spelling of a known level in column 'c'"):
            serve(graph, pd.DataFrame({"c": [text]}))


def test_numbers_as_text_times_and_other_frames():
    polars = tool("polars")
    days = np.arange(4).astype("M8[D]")
    X = polars.DataFrame({"label": ["1", "2.5", None, "4"], "day": days, "n": [3, 3, 7, 8]})
    model = mlrs.ExtraTreesClassifier(5, categorical_features=["n"]).fit(X, [0, 1, 0, 1])
    graph = mlrs.to_onnx(model, X)
    served = pd.DataFrame(
        {"label": ["1", "2.5", None, "4"], "day_seconds": np.arange(4) * 86400, "n": [3, 3, 7, 8]}
    )
    assert_allclose(serve(graph, served)[1], model.predict_proba(X))
    with pytest.raises(Exception, match="no plain number in column 'label'"):
        serve(graph, served.assign(label="12 kg"))


def test_the_graph_fails_where_the_model_does():
    X, y = raw(0)
    graph = mlrs.to_onnx(mlrs.DecisionTreeClassifier(handle_unknown="error").fit(X, y), X)
    with pytest.raises(Exception, match="unknown category in column 'plan'"):
        serve(graph, X.assign(plan="new"))
    with pytest.raises(Exception, match="rejects infinity"):
        serve(graph, X.assign(spend=np.inf))
    rows = np.eye(3)
    graph = mlrs.to_onnx(mlrs.LogisticRegression().fit(rows, [0, 1, 1]), rows)
    with pytest.raises(Exception, match="a gap or infinity"):
        serve(graph, rows * np.nan)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (make_pipeline(mlrs.TfidfVectorizer(), mlrs.Ridge()), ["aa", "bb"], "split and fold text"),
        (sklearn.ensemble.BaggingRegressor(n_estimators=2), [[0.0], [1.0]], "round the thresholds"),
        (mlrs.MixedNB(), [[0.0], [1.0]], "no counterpart"),
        (mlrs.ID3Classifier(), [[2**60], [2**60 + 1]], "float64 cannot stand"),
        (mlrs.OneHotEncoder(), np.array([[""], [None]], object), "cannot tell them apart"),
        (mlrs.GradientBoostingRegressor(init=mlrs.Ridge()), [[0.0], [1.0]], "without init"),
    ],
)
def test_refusals(model, X, reason):
    with pytest.raises(ValueError, match=reason):
        mlrs.to_onnx(clone(model).fit(X, [0, 1]), X)


def test_a_graph_that_differs_only_at_thresholds_is_refused(monkeypatch):
    from mlrs.interop._onnx import leaves

    monkeypatch.setattr(leaves, "_MODES", np.array([b"LEAF", b"BRANCH_LT", b"BRANCH_EQ"]))
    X = np.array([[0.0], [1.0]])
    with pytest.raises(ValueError, match="values at thresholds in column 'x0'"):
        mlrs.to_onnx(mlrs.DecisionTreeRegressor().fit(X, [0, 1]), X)


@pytest.mark.parametrize("name", ["GradientBoostingClassifier", "HistGradientBoostingClassifier"])
def test_a_tie_goes_to_the_class_that_the_booster_gives(name):
    X = np.array([[0.0], [0.0], [1.0], [1.0]])
    model = getattr(mlrs, name)().fit(X, [0, 1, 0, 1])
    assert_exports(model, X, X)


@pytest.mark.parametrize("name", ["RandomForestClassifier", "GradientBoostingClassifier"])
def test_gaps_are_rejected_where_scikit_learns_trees_refuse_them(name, rng):
    X = pd.DataFrame({"town": rng.choice(list("abcdefghijklmnop"), 60), "size": rng.random(60)})
    columns = sklearn.compose.make_column_transformer(
        (sklearn.preprocessing.OneHotEncoder(), ["town"]), remainder="passthrough"
    )
    model = make_pipeline(columns, getattr(sklearn.ensemble, name)(n_estimators=2))
    assert_exports(model.fit(X, X["size"] > 0.5), X, X)
    with pytest.raises(Exception, match="a gap in the input"):
        serve(mlrs.to_onnx(model, X), X.assign(size=np.nan))


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scikit_learns_scalers_keep_their_last_digit(name, dtype, rng):
    X = (rng.normal(size=(200, 2)) - 119).round(2).astype(dtype)
    scaler = getattr(sklearn.preprocessing, name)().fit(X)
    for model in scaler, mlrs.from_sklearn(scaler):
        assert_array_equal(serve(mlrs.to_onnx(model, X), X)[0], scaler.transform(X))
