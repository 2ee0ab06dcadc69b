"""`from_sklearn`: our model answers as the original does, for every class that both have."""

import mlrs
import numpy as np
import pandas as pd
import pytest
import sklearn
from mlrs import from_sklearn
from mlrs.interop._nested import converted_copy
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import compose, decomposition, impute, linear_model, preprocessing, svm
from sklearn.base import is_regressor
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline, make_union
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

from tests.interop.test_interop import arrays_in
from tests.support.conversion import THEIRS
from tests.support.importing import assert_imports, fitted
from tests.support.registry import ALL_ESTIMATORS, blurred, problem

SHARED = [entry for entry in ALL_ESTIMATORS if entry.name in THEIRS]
TABULAR = [entry for entry in SHARED if get_tags(entry.make()).input_tags.two_d_array]

pytestmark = pytest.mark.filterwarnings("ignore:X has values outside")


def original_of(entry):
    """scikit-learn's estimator, with the settings of the promise suite, but for `probability`."""
    original = converted_copy(entry.make())
    names = original.get_params().keys() & {"probability"}
    return original.set_params(**dict.fromkeys(names, False))


def data(entry, dtype=np.float64):
    model = entry.make()
    X, y = problem(model, n=80, dtype=dtype)
    X = X if get_tags(model).input_tags.categorical else blurred(model, X)
    return X[:60], y[:60], X[:20] if get_tags(model).input_tags.categorical else X[60:]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-4)])
@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_every_class_that_both_have_is_imported(entry, dtype, tolerance):
    X, y, queries = data(entry, dtype)
    original = fitted(original_of(entry), X, y)
    imported = assert_imports(original, queries, tolerance)
    assert type(imported) is getattr(mlrs, entry.name)
    for name in "labels_", "core_sample_indices_", "embedding_", "children_":
        assert_array_equal(getattr(imported, name, 0), getattr(original, name, 0))
    theirs = arrays_in([original, X, y])
    assert not any(np.may_share_memory(a, b) for a in arrays_in(imported) for b in theirs)


@pytest.mark.parametrize("entry", TABULAR, ids=str)
def test_a_sparse_fit_is_imported(entry):
    original = original_of(entry)
    X, y, queries = data(entry)
    if not get_tags(original).input_tags.sparse:
        pytest.skip("The original takes no sparse rows.")
    # PCA scores only dense rows.
    queries = queries if entry.name == "PCA" else sparse.csr_array(queries)
    assert_imports(fitted(original, sparse.csr_array(X * (X > 1)), y), queries)


# scikit-learn's outlier factor warns so about the rows that it has itself converted.
@pytest.mark.filterwarnings("ignore:X does not have valid feature names, but LocalOutlierFactor")
@pytest.mark.parametrize("entry", TABULAR, ids=str)
def test_names_survive_and_the_model_can_be_fitted_again(entry):
    X, y, _ = data(entry)
    X = pd.DataFrame(X).add_prefix("x")
    y = y if is_regressor(entry.make()) else np.array(["b", "a", "b"])[y]
    original = fitted(original_of(entry), X, y)
    imported = assert_imports(original, X, 1e-6)
    assert imported.feature_names_in_.tolist() == list(X)
    if hasattr(original, "get_feature_names_out"):
        assert_array_equal(imported.get_feature_names_out(), original.get_feature_names_out())
    fitted(imported, X, y)


def raw_frame():
    rng = np.random.default_rng(0)
    colours = np.array(["red", "blue", "green", np.nan, None], object)
    frame = pd.DataFrame(
        {
            "age": np.where(rng.random(90) < 0.1, np.nan, rng.normal(40, 9, 90)),
            "colour": pd.Series(rng.choice(colours, 90), dtype=object),
            "note": rng.choice(["good dog", "bad dog", "very good cat"], 90),
            "size": rng.normal(size=90),
            "rest": rng.integers(5, size=90),
        }
    )
    return frame, (frame["size"] + rng.normal(size=90) > 0).to_numpy()


@pytest.mark.parametrize(
    "remainder", ["drop", "passthrough", preprocessing.MinMaxScaler()], ids=str
)
def test_a_pipeline_on_a_raw_frame_is_ours_throughout(remainder):
    frame, y = raw_frame()
    numbers = make_pipeline(
        impute.SimpleImputer(add_indicator=True), preprocessing.StandardScaler()
    )
    words = make_pipeline(
        impute.SimpleImputer(strategy="constant"),
        preprocessing.OneHotEncoder(handle_unknown="ignore"),
    )
    columns = compose.make_column_transformer(
        (numbers, ["age"]),
        (words, ["colour"]),
        (TfidfVectorizer(), "note"),
        ("passthrough", compose.make_column_selector("size")),
        (preprocessing.StandardScaler(), []),
        remainder=remainder,
    )
    original = fitted(make_pipeline(columns, linear_model.LogisticRegression()), frame, y)
    imported = assert_imports(original, frame.replace("red", "pink"))
    assert type(imported[0]) is mlrs.ColumnTransformer
    assert type(imported[0]["pipeline-2"][1]) is mlrs.OneHotEncoder
    assert_array_equal(imported[0].get_feature_names_out(), original[0].get_feature_names_out())


def test_a_search_holds_our_models_and_other_steps_stay_as_they_are():
    X, y = problem(mlrs.SVC())
    union = make_union(decomposition.PCA(2), preprocessing.FunctionTransformer(np.sqrt))
    steps = make_pipeline(union, svm.SVC())
    search = GridSearchCV(steps, {"svc": [svm.SVC(), RandomForestClassifier(2)]}, cv=2).fit(X, y)
    imported = from_sklearn(search)
    assert_array_equal(imported.predict(X), search.predict(X))
    kinds = [type(part) for _, part in imported.best_estimator_[0].transformer_list]
    assert kinds == [mlrs.PCA, preprocessing.FunctionTransformer]
    assert type(imported.estimator[1]) is type(imported.param_grid["svc"][0]) is mlrs.SVC


def test_the_parts_of_other_estimators_are_left_alone():
    X, y = problem(mlrs.SVC())
    original = fitted(make_pipeline(AdaBoostClassifier(n_estimators=2)), X, y)
    assert type(from_sklearn(original)[0].estimators_[0]) is DecisionTreeClassifier


def test_output_and_routing_settings_survive():
    X, y = problem(mlrs.Ridge())
    pca = from_sklearn(decomposition.PCA(2).set_output(transform="pandas").fit(X))
    assert list(pca.transform(X)) == ["pca0", "pca1"]
    with sklearn.config_context(enable_metadata_routing=True):
        ridge = from_sklearn(linear_model.Ridge().set_fit_request(sample_weight="w").fit(X, y))
    assert ridge.get_metadata_routing().fit.requests == {"sample_weight": "w"}


def test_what_is_not_a_fitted_model_of_a_shared_class_is_refused():
    class Ridge(linear_model.Ridge):
        pass

    for model in Ridge(), linear_model.BayesianRidge(), mlrs.Ridge():
        with pytest.raises(TypeError, match="has a counterpart"):
            from_sklearn(model.fit([[0], [1]], [0, 1]))
    for model in svm.SVC(), make_pipeline(svm.SVC()):
        with pytest.raises(NotFittedError):
            from_sklearn(model)
    with pytest.raises(TypeError, match="fitted estimator"):
        from_sklearn(svm.SVC)
