"""A program that ran on scikit-learn still runs, and means the same."""

import copy
import gc
import inspect
import pickle
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import mlrs
import numpy as np
import pandas as pd
import pytest
import sklearn
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import RFE
from sklearn.impute import SimpleImputer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import cross_validate
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, export_text, plot_tree
from sklearn.utils.validation import has_fit_parameter

from tests.runner.support import has_twin

pytestmark = pytest.mark.usefixtures("installed")


def test_the_answer_is_that_of_mlrs():
    X = 1.7e9 + np.arange(5.0)[:, None]
    model = KNeighborsClassifier(1, algorithm="brute").fit(X, range(5))
    assert model.predict(X + 0.1).tolist() == [0, 1, 2, 3, 4]


def test_classes_and_methods_look_as_they_did(data):
    model = SVC().fit(*data)
    assert type(model) is SVC
    assert not isinstance(model, mlrs.SVC)
    assert not hasattr(model, "predict_proba")
    assert not hasattr(model, "unheard_of_")
    assert (model.predict.__name__, model.predict.__self__) == ("predict", model)
    assert has_fit_parameter(model, "sample_weight")
    assert list(inspect.signature(model.predict).parameters) == ["X"]
    assert has_twin(model)
    with pytest.raises(NotFittedError):
        SVC().predict(data[0])


def test_uninstalling_leaves_no_trace(data):
    mlrs.uninstall()
    before = dict(vars(SVC))
    mlrs.install()
    mlrs.install()
    model = SVC()
    fit = model.fit
    mlrs.uninstall()
    assert dict(vars(SVC)) == before
    assert not has_twin(fit(*data))


def test_a_subclass_keeps_its_methods_and_its_state(data):
    class Doubling(StandardScaler):
        def transform(self, X):
            return 2 * (X - self.mean_)

    X = data[0]
    assert_allclose(make_pipeline(Doubling()).fit_transform(X), 2 * (X - X.mean(axis=0)))
    columns = make_column_transformer((Doubling(), [0]))
    assert_allclose(columns.fit_transform(X)[:, 0], 2 * (X[:, 0] - X[:, 0].mean()))


def test_a_patched_method_is_not_skipped(monkeypatch, data):
    monkeypatch.setattr(SVC, "fit", lambda self, X, y: "patched")
    assert SVC().fit(*data) == "patched"


def test_what_mlrs_refuses_goes_to_scikit_learn(data):
    X, y = data
    weights = np.r_[-0.1, np.ones(59)]
    tree = DecisionTreeClassifier().fit(X[:9], y[:9])
    assert has_twin(tree)
    tree.fit(X, y, sample_weight=weights)
    assert not has_twin(tree)
    assert tree.tree_.n_node_samples[0] == 60


def test_a_refusal_does_not_use_up_an_iterator():
    documents = iter(["aa " * 200, "bb"])
    model = CountVectorizer(dtype=np.int8)
    assert model.fit_transform(documents).shape == (2, 2)
    assert not has_twin(model)


def test_a_fit_that_would_not_convert_goes_to_scikit_learn():
    model = CategoricalNB().fit([[0.5], [2.5]], [0, 1])
    assert model.n_categories_.tolist() == [3]


def test_settings_that_mean_otherwise_in_mlrs_go_to_scikit_learn(data):
    X = data[0]
    assert PCA(svd_solver="arpack").fit_transform(X).shape == (60, 3)
    X[0, 0] = np.nan
    SimpleImputer(copy=False).fit_transform(X)
    assert np.isfinite(X).all()
    dates = np.array([["2020-01-01"], ["2020-01-03"]], "datetime64[D]")
    assert StandardScaler().fit(dates).scale_ == [1]


def test_errors_are_those_of_scikit_learn(data):
    X, y = data
    with pytest.raises(ValueError, match="'C' parameter") as caught:
        SVC(C=-1).fit(X, y)
    assert type(caught.value).__module__.startswith("sklearn")
    assert not caught.value.__context__

    model = GaussianNB().fit(X, y)
    holed = np.where(X > 1, np.nan, X)
    with pytest.raises(ValueError, match="NaN"):
        model.predict(holed)
    assert has_twin(model)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(holed, y)
    with pytest.raises(ValueError, match="could not convert"):
        DecisionTreeClassifier().fit(pd.DataFrame({"colour": ["red", "blue"]}), [0, 1])


def test_warnings_point_at_the_program():
    with pytest.warns(ConvergenceWarning) as caught:
        KMeans(2).fit([[0], [0]])
    assert [one.filename for one in caught] == [__file__]


def test_an_imprecise_conversion_is_silent(data):
    X, y = data
    model = KMeans(2, random_state=0).fit((X + 1e5).astype(np.float32))
    constant = GaussianNB().fit(np.c_[X, np.ones(60)], y)
    with warnings.catch_warnings(action="error"):
        assert model.cluster_centers_.shape == (2, 4)
        assert constant.var_.shape == (2, 5)
    times = 1.7e9 + 10 * np.arange(4.0)[:, None]
    assert DecisionTreeClassifier().fit(times, [0, 0, 1, 1]).tree_.node_count == 1


def test_changes_to_the_fitted_state_count(data):
    X, y = data
    assigned = LinearRegression().fit(X, y)
    assigned.intercept_ = 9.0
    assert_allclose(assigned.predict(X), X @ assigned.coef_ + 9)
    edited = LinearRegression().fit(X, y)
    edited.coef_[:] = 0
    assert np.ptp(edited.predict(X)) == 0
    assert np.ptp(edited.fit(X, y).predict(X)) > 0
    assert has_twin(edited)
    assert edited.coef_.any()


def test_a_parameter_that_is_set_after_the_fit_counts(data):
    X, y = data
    model = KNeighborsClassifier(1).fit(X, y).set_params(n_neighbors=60)
    assert_allclose(model.predict_proba(X)[:, 1], y.mean())


def test_attributes_that_the_program_added_outlast_a_fit(data):
    model = Ridge()
    model.columns_ = ["age"]
    vars(model.fit(*data))
    assert model.fit(*data).columns_ == ["age"]


def test_a_chosen_number_of_components_is_a_numpy_integer(data):
    assert PCA("mle").fit(data[0]).n_components_.dtype == np.intp


@pytest.mark.parametrize("n_components", [4, 5, None])
def test_a_singular_pca_still_ranks_rows_by_likelihood(data, n_components):
    X = data[0]
    repeated = np.c_[X, X[:, :2]]
    model = PCA(n_components).fit(repeated)
    offsets = model.score_samples(repeated) - PCA().fit(X).score_samples(X)
    assert np.ptp(offsets) < 1e-6
    assert np.isfinite(model.score(repeated))
    assert model.noise_variance_ == 0


def test_a_copy_is_independent(data):
    model = Ridge().fit(*data)
    copy.deepcopy(model).coef_[:] = 0
    assert has_twin(model)
    assert model.coef_.any()
    assert b"mlrs" not in pickle.dumps(Ridge().fit(*data).predict)


def test_partial_fit_goes_on_across_a_conversion(data):
    X = data[0]
    model = StandardScaler().partial_fit(X[:20]).partial_fit(X[20:40])
    assert has_twin(model)
    assert model.n_samples_seen_ == 40
    assert_allclose(model.partial_fit(X[40:]).var_, X.var(axis=0))


def test_a_warm_start_keeps_the_earlier_trees(data):
    X, y = data
    model = RandomForestClassifier(2, warm_start=True).fit(X, y)
    leaves = model.apply(X)
    assert has_twin(model.set_params(n_estimators=4).fit(X, y))
    assert len(model.estimators_) == len(model.estimators_samples_) == 4
    assert_array_equal(model.set_params(n_estimators=6).fit(X, y).apply(X)[:, :2], leaves)


@pytest.mark.parametrize("is_copied", [False, True])
def test_a_warm_start_after_a_conversion_scores_rows_out_of_bag(rng, is_copied):
    X, noise = rng.normal(size=(200, 4)), rng.integers(2, size=200)
    model = RandomForestClassifier(30, warm_start=True, oob_score=True, random_state=0)
    first = model.fit(X, noise).estimators_[0]
    if is_copied:
        model = copy.deepcopy(model)
    for size in 31, 32:
        model.set_params(n_estimators=size).fit(X, noise)
        assert model.oob_score_ < 0.7
        assert len(model.estimators_) == size
    assert is_copied or model.estimators_[0] is first
    for tree, rows in zip(model.estimators_, model.estimators_samples_, strict=True):
        assert_array_equal(tree.predict(X[rows]), noise[rows])


def test_a_warm_start_keeps_a_list_of_trees_that_was_changed(data):
    model = RandomForestClassifier(3, warm_start=True).fit(*data)
    del model.estimators_[0]
    kept = list(model.estimators_)
    assert model.fit(*data).estimators_[:2] == kept
    assert not hasattr(model, "estimators_samples_")


def test_a_column_transformer_with_frames_in_and_out(data):
    frame = pd.DataFrame({"size": [1, np.nan, 3, 5], "colour": list("abab"), "other": range(4)})
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    parts = (numbers, ["size"]), (OneHotEncoder(sparse_output=False), ["colour"])
    model = make_column_transformer(*parts, remainder=PCA(1)).set_output(transform="pandas")
    result = model.fit_transform(frame)
    assert has_twin(model)
    assert type(numbers[0]) is SimpleImputer
    assert b"mlrs" not in pickle.dumps(model)
    assert type(model.named_transformers_["pipeline"][0]) is SimpleImputer
    mlrs.uninstall()
    pd.testing.assert_frame_equal(model.transform(frame), result)
    pd.testing.assert_frame_equal(model.fit_transform(frame), result)


def test_set_output_after_the_fit(data):
    model = StandardScaler().fit(data[0]).set_output(transform="pandas")
    assert isinstance(model.transform(data[0]), pd.DataFrame)
    assert has_twin(model)


def test_metadata_is_routed(data):
    X, y = data
    weights = (y == 1) + 0.0
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_column_transformer((scaler, [0])).fit(X, sample_weight=weights)
        assert has_twin(model)
        assert_allclose(model["standardscaler"].mean_, X[y == 1, 0].mean())


@pytest.mark.parametrize(
    "model",
    [
        AdaBoostClassifier(n_estimators=3),
        BaggingClassifier(n_estimators=3),
        RFE(LogisticRegression(), n_features_to_select=2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_meta_estimators_reach_into_their_parts(data, model):
    assert sklearn.clone(model).fit(*data).score(*data) > 0.7


def test_a_subclass_of_an_ensemble_grows_its_own_trees(data):
    class Boosting(GradientBoostingRegressor):
        pass

    ours = Boosting(n_estimators=3, random_state=0).fit(*data).predict(data[0])
    mlrs.uninstall()
    assert_array_equal(ours, Boosting(n_estimators=3, random_state=0).fit(*data).predict(data[0]))


def test_cross_validation_converts_nothing(data):
    X, y = data
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(np.where(y, "a", "b"))})
    model = HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2)
    found = cross_validate(model, frame, y, cv=2, scoring="roc_auc", return_estimator=True)
    assert all(map(has_twin, found["estimator"]))
    assert found["test_score"].min() == 1


def test_the_tools_of_scikit_learn_read_the_trees(data):
    axes = FigureCanvasAgg(Figure()).figure.gca()
    X, y = data
    assert "feature_" in export_text(DecisionTreeClassifier().fit(X, y))
    assert len(plot_tree(DecisionTreeClassifier(max_depth=1).fit(X, y), ax=axes)) >= 3
    booster = GradientBoostingRegressor(n_estimators=3).fit(X, y)
    assert np.ptp(partial_dependence(booster, X, [0], method="recursion")["average"]) > 0


def test_shap_explains_a_forest(data):
    shap = pytest.importorskip("shap")
    X, y = data
    model = RandomForestClassifier(3).fit(X, y)
    expected = model.predict_proba(X)
    explainer = shap.TreeExplainer(model)
    totals = explainer.shap_values(X).sum(axis=1) + explainer.expected_value
    assert_allclose(totals, expected, atol=1e-6)


def test_skl2onnx_converts_a_pipeline(data):
    skl2onnx = pytest.importorskip("skl2onnx")
    onnxruntime = pytest.importorskip("onnxruntime")
    X = data[0].astype(np.float32)
    model = make_pipeline(StandardScaler(), Ridge()).fit(X, data[1])
    expected = model.predict(X)
    session = onnxruntime.InferenceSession(skl2onnx.to_onnx(model, X).SerializeToString())
    assert_allclose(session.run(None, {"X": X})[0].ravel(), expected, atol=1e-5)


def test_threads_predict_while_one_reads_the_state(data):
    X, y = data
    model = RandomForestClassifier(5).fit(X, y)
    expected = model.predict(X)

    def work(index):
        assert index % 4 != 3 or len(model.estimators_) == 5
        return model.predict(X)

    with ThreadPoolExecutor(4) as pool:
        assert all((found == expected).all() for found in pool.map(work, range(12)))


def test_a_model_that_its_parameters_refer_to_is_freed():
    class Owner:
        def split(self, text):
            return text.split()

    owner = Owner()
    owner.model = CountVectorizer(analyzer=owner.split).fit(["a b"])
    reference = weakref.ref(owner.model)
    del owner
    gc.collect()
    assert reference() is None
