"""`to_sklearn`: a twin says what our model says, to scikit-learn and to the tools built on it."""

import pickle
import warnings

import mlrs
import numpy as np
import pandas as pd
import pytest
import sklearn
from mlrs import to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from registry import ESTIMATORS, assert_same, blurred, outputs, problem
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_diabetes, load_iris
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KDTree
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.tree import plot_tree
from sklearn.utils import all_estimators, get_tags

THEIRS = dict(all_estimators())
SHARED = [entry for entry in ESTIMATORS if entry.name in THEIRS]
OURS_ALONE = [entry for entry in ESTIMATORS if entry.name not in THEIRS]

# The second is SciPy's complaint about how scikit-learn 1.6 calls it.
pytestmark = pytest.mark.filterwarnings("ignore:X has values outside", "ignore:.*`iprint` options")


def data(model, dtype=np.float64):
    """Training rows, their targets, and other rows. No two distances tie."""
    X, y = problem(model, n=160, dtype=dtype)
    X = X if get_tags(model).input_tags.categorical else blurred(model, X)
    return X[:120], y[:120], X[120:]


def assert_twins(model, X, tolerance=1e-9):
    twin = to_sklearn(model)
    assert b"mlrs" not in pickle.dumps(twin)
    assert_same(outputs(model, X), outputs(twin, X), tolerance)
    return twin


def arrays_in(holder):
    if isinstance(holder, np.ndarray):
        return [holder]
    parts = holder if isinstance(holder, list | tuple) else getattr(holder, "__dict__", {}).values()
    return [array for part in parts for array in arrays_in(part)]


def tool(name):
    """Another project's module, whatever its import warns of."""
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip(name)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-9), (np.float32, 2e-4)])
@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_predictions_agree(entry, dtype, tolerance):
    model = entry.make()
    X, y, queries = data(model, dtype)
    twin = assert_twins(model.fit(X, y), queries, tolerance)
    assert type(twin) is THEIRS[entry.name]
    assert_same(outputs(twin, queries), outputs(pickle.loads(pickle.dumps(twin)), queries))


@pytest.mark.parametrize(
    "entry", [e for e in SHARED if get_tags(e.make()).input_tags.sparse], ids=str
)
def test_predictions_agree_after_a_sparse_fit(entry):
    model = entry.make()
    X, y, queries = data(model)
    assert_twins(model.fit(sparse.csr_array(X * (X > 2)), y), sparse.csr_array(queries))


@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_names_of_features_and_classes_survive(entry):
    model = entry.make()
    X, y, _ = data(model)
    X = pd.DataFrame(X).add_prefix("x")
    twin = to_sklearn(model.fit(X, y if is_regressor(model) else np.array(["c", "a", "b"])[y]))
    assert twin.feature_names_in_.tolist() == list(X)
    if hasattr(model, "classes_"):
        assert_array_equal(twin.predict(X), model.predict(X))
    if hasattr(model, "get_feature_names_out"):
        assert_array_equal(twin.get_feature_names_out(), model.get_feature_names_out())


@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_the_model_is_neither_changed_nor_shared(entry):
    model = entry.make()
    X, y, _ = data(model)
    before = pickle.dumps(model.fit(X, y))
    twin = to_sklearn(model)
    assert pickle.dumps(model) == before
    ours = arrays_in([model, X, y])
    assert not any(np.may_share_memory(a, b) for a in arrays_in(twin) for b in ours)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("entry", SHARED, ids=str)
def test_a_twin_trains_with_no_complaint_about_its_parameters(entry):
    model = entry.make()
    X, y, _ = data(model)
    twin = to_sklearn(model.fit(X, y))
    assert entry.params.items() <= twin.get_params().items()
    clone(twin).fit(X, y)
    if hasattr(twin, "partial_fit"):
        twin.partial_fit(X, y)


def dot(A, B):
    return A @ B.T


def city_blocks(a, b):
    return abs(a - b).sum()


WEIGHTS = np.arange(1, 11) / 20


@pytest.mark.filterwarnings("ignore:Mind that for 0 < p < 1")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        mlrs.SVC(kernel="poly", degree=2, coef0=1, decision_function_shape="ovo"),
        mlrs.SVC(kernel="sigmoid", gamma=0.001, break_ties=True, class_weight="balanced"),
        mlrs.SVC(kernel=dot),
        mlrs.SVR(kernel=dot, C=0.1),
        mlrs.SVR(epsilon=100),
        mlrs.LinearSVC(fit_intercept=False, penalty="l1", C=0.01, dual=True),
        mlrs.LinearRegression(solver="qr", positive=True),
        mlrs.KMeans(2, metric="minkowski", random_state=0),
        mlrs.PCA(0.8, whiten=True),
        mlrs.ComplementNB(norm=True),
        mlrs.BernoulliNB(binarize=3, fit_prior=False),
        mlrs.DecisionTreeClassifier(max_leaf_nodes=7, class_weight="balanced", random_state=0),
        mlrs.DecisionTreeRegressor(criterion="absolute_error", random_state=0),
        mlrs.DecisionTreeRegressor(criterion="friedman_mse", min_samples_split=500),
        mlrs.KNeighborsClassifier(weights="distance", metric="cosine", algorithm="kd_tree"),
        mlrs.KNeighborsClassifier(metric="manhattan", metric_params={"w": WEIGHTS}),
        mlrs.KNeighborsRegressor(metric="seuclidean", metric_params={"V": WEIGHTS}),
        mlrs.KNeighborsRegressor(metric="p", p=3),
        mlrs.KNeighborsRegressor(p=0.5, algorithm="ball_tree"),
        mlrs.NearestNeighbors(metric="infinity"),
        mlrs.NearestNeighbors(metric=city_blocks),
        mlrs.MLPClassifier((5, 4), "tanh", dropout=0.2, tol=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    X, y, queries = data(model)
    assert_twins(clone(model).fit(X, y % n_classes), queries)


@pytest.mark.parametrize(
    "model",
    [
        mlrs.RandomForestClassifier(3, random_state=0),
        mlrs.ExtraTreesRegressor(3, random_state=0),
        mlrs.KNeighborsClassifier(),
        mlrs.KNeighborsRegressor(),
        mlrs.Ridge(alpha=np.array([1, 50])),
        mlrs.MLPClassifier((5,), tol=1, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs_agree(model):
    X, _, queries = data(model)
    assert_twins(clone(model).fit(X, (X[:, :2] > 3).astype(int)), queries)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_platt_probabilities_and_linear_weights_agree(n_classes, form):
    model = mlrs.SVC(kernel="linear", probability=True, random_state=0)
    X, y, queries = data(model)
    # libsvm couples the pairs by an iteration that stops early.
    twin = assert_twins(model.fit(form(X), y % n_classes), form(queries), 5e-3)
    assert abs(twin.coef_ - model.coef_).max() < 1e-9
    assert_array_equal(twin.n_support_, model.n_support_)


def test_a_precomputed_kernel_agrees():
    X, y, queries = data(mlrs.SVC())
    assert_twins(mlrs.SVC(kernel="precomputed").fit(dot(X, X), y), dot(queries, X))


@pytest.mark.parametrize("absent", range(3))
def test_a_class_of_no_weight_is_still_never_predicted(absent):
    X, y, queries = data(mlrs.SVC())
    assert_twins(mlrs.SVC().fit(X, y, sample_weight=y != absent), queries)
    assert_twins(mlrs.GaussianNB(priors=[0.2, 0.3, 0.5]).fit(X, y, y != absent), queries)


@pytest.mark.filterwarnings("ignore:The solver 'liblinear' was deprecated")
@pytest.mark.filterwarnings("ignore:Setting penalty=None")  # 1.8 says so of its own C=inf.
@pytest.mark.parametrize(
    "params",
    [
        {"C": 0.05},
        {"alpha": 20},
        {"alpha": 0},
        {"penalty": None},
        {"C": np.inf, "solver": "newton-cg", "n_jobs": 2, "dual": True},
        {"penalty": "l1", "C": 0.1},
        {"l1_ratio": 0.5, "alpha": 10, "solver": "lbfgs"},
        {"l1_ratio": 1, "C": 0.1, "solver": "liblinear"},
        {"solver": "gd"},
    ],
    ids=str,
)
def test_a_logistic_twin_has_the_same_objective(params, rng):
    X = rng.normal(size=(200, 4))
    y = X[:, 0] + rng.normal(size=200) > 0
    model = mlrs.LogisticRegression(tol=1e-7, max_iter=5000, random_state=0, **params).fit(X, y)
    assert_allclose(clone(assert_twins(model, X)).fit(X, y).coef_, model.coef_, atol=1e-4)


def test_a_poisson_network_agrees_where_scikit_learn_has_one():
    model = mlrs.MLPRegressor("poisson", (4,), "tanh", tol=1, random_state=0)
    X, y, queries = data(model)
    model.fit(X, y)
    if "loss" in THEIRS["MLPRegressor"]().get_params():
        assert_twins(model, queries)
    else:
        with pytest.raises(ValueError, match="poisson"):
            to_sklearn(model)


def test_a_constant_feature_is_still_left_out_of_gaussian_bayes():
    X, y, queries = data(mlrs.GaussianNB())
    X[:, 3], queries[:, 3] = 7, 1e6
    model = mlrs.GaussianNB().fit(X, y)
    assert_twins(model, queries)
    assert not model.var_[:, 3].any()


def test_a_component_of_no_variance_is_still_whitened_to_zero(rng):
    X = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 4))
    with pytest.warns(UserWarning, match="whitened to zero"):
        model = mlrs.PCA(whiten=True).fit(X)
    twin = assert_twins(model, rng.normal(size=(5, 4)))
    assert_allclose(twin.inverse_transform(twin.transform(X)), X, atol=1e-9)


@pytest.mark.parametrize("metric", [{}, {"metric": "infinity"}, {"p": 3}], ids=str)
def test_a_kd_tree_finds_the_same_rows(metric, rng):
    X, queries = rng.normal(size=(200, 3)), rng.normal(size=(20, 3))
    ours = mlrs.KDTree(X, **metric)
    twin = to_sklearn(ours)
    assert type(twin) is KDTree
    assert not np.may_share_memory(np.asarray(twin.data), X)
    assert_same(ours.query(queries, 4), twin.query(queries, 4), 1e-12)


@pytest.mark.parametrize("kind", [mlrs.RandomForestClassifier, mlrs.ExtraTreesRegressor])
def test_missing_values_take_the_same_paths(kind, rng):
    X = rng.normal(size=(300, 3))
    X[rng.random(X.shape) < 0.3] = np.nan
    y = np.isnan(X[:, 0]) ^ (X[:, 1] > 0)
    model = kind(10, random_state=0).fit(X[:200], y[:200])
    twin = assert_twins(model, X)
    assert_array_equal(twin.apply(X), model.apply(X))
    assert_allclose(twin.feature_importances_, model.feature_importances_)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_decimals_that_lie_on_a_threshold_keep_their_side(dtype, rng):
    X = (rng.integers(-300, 300, size=(2000, 2)) / 100).astype(dtype)
    model = mlrs.RandomForestRegressor(5, random_state=0).fit(X[:200], rng.normal(size=200))
    assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


def test_a_forest_agrees_on_rescaled_whole_numbers_in_float32(rng):
    X = StandardScaler().fit_transform(rng.integers(60, size=(300, 3)).astype(np.float32))
    assert_twins(mlrs.RandomForestRegressor(10, random_state=0).fit(X, rng.normal(size=300)), X)


@pytest.mark.parametrize("kind", [mlrs.RandomForestRegressor, mlrs.ExtraTreesRegressor])
def test_a_forest_agrees_on_rescaled_whole_numbers_in_float64(kind):
    X, y = load_diabetes(return_X_y=True)
    model = kind(10, random_state=0).fit(X, y)
    assert_array_equal(to_sklearn(model).apply(X), model.apply(X))


def test_a_lone_split_of_timestamps_is_exact_or_refused():
    y = [0, 0, 1, 1]
    apart = 1.7e9 + np.c_[[50, 60, 70, 80]]
    assert to_sklearn(mlrs.DecisionTreeClassifier().fit(apart, y)).predict(apart).tolist() == y
    with pytest.raises(ValueError, match="cannot keep apart"):
        to_sklearn(mlrs.DecisionTreeClassifier().fit(apart - 50, y))


def test_a_tree_with_the_midpoints_of_an_old_file_is_refused():
    model = mlrs.DecisionTreeClassifier().fit([[2], [3]], [0, 1])
    core = model.tree_._core
    old = type(core)(core.parts() | {"thresholds": np.array([2.5])})
    model.tree_ = type(model.tree_)(old, None, True)
    assert model.predict([[2.5], [2.5 + 1e-9]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="fitted again"):
        to_sklearn(model)


@pytest.mark.parametrize(
    ("model", "offset", "dtype"),
    [
        (mlrs.KMeans(5, random_state=0), 1.7e9, np.float64),
        (mlrs.MiniBatchKMeans(5, random_state=0), 1e5, np.float32),
        (mlrs.KNeighborsRegressor(algorithm="brute"), 1.7e9, np.float64),
        (mlrs.SVC(kernel="linear"), 1.7e9, np.float64),
        (mlrs.PCA(), 1e6, np.float32),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_twin_that_loses_its_digits_far_from_the_origin_is_refused(model, offset, dtype, rng):
    X = rng.normal(size=(100, 3)).astype(dtype)
    assert_twins(clone(model).fit(X, X[:, 0] > 0), X, 1e-4)
    with pytest.raises(ValueError, match="loses too many digits"):
        to_sklearn(clone(model).fit(X + offset, X[:, 0] > 0))


def test_neighbouring_float32_values_stay_apart():
    X = 1 + np.arange(40, dtype=np.float32)[:, None] * np.finfo(np.float32).eps
    assert_twins(mlrs.DecisionTreeClassifier().fit(X, np.arange(40) % 2), X)


def test_a_forest_keeps_its_out_of_bag_score_and_invents_no_bags():
    model = mlrs.RandomForestClassifier(40, oob_score=True, random_state=0)
    twin = to_sklearn(model.fit(*problem(model)))
    assert twin.oob_score_ == model.oob_score_
    assert not hasattr(twin, "estimators_samples_")


def test_nested_pipelines_are_converted_throughout():
    X, y, queries = data(mlrs.SVC())
    union = make_union(mlrs.PCA(2), mlrs.KMeans(3, random_state=0))
    columns = make_column_transformer((union, [0, 1, 2, 3]), remainder=mlrs.PCA(3))
    inner = make_pipeline(StandardScaler(), "passthrough", columns)
    model = make_pipeline(inner, make_pipeline(mlrs.SVC())).fit(X, y)
    twin = assert_twins(model, queries)
    assert type(model[-1][0]) is mlrs.SVC
    assert not np.may_share_memory(twin[0][0].mean_, model[0][0].mean_)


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
    assert_twins(clone(model).fit(X, y), queries)


def test_output_and_routing_settings_survive():
    X, y, _ = data(mlrs.Ridge())
    frame = to_sklearn(mlrs.PCA(2).set_output(transform="pandas").fit(X)).transform(X)
    assert list(frame) == ["pca0", "pca1"]
    with sklearn.config_context(enable_metadata_routing=True):
        twin = assert_twins(mlrs.Ridge().set_fit_request(sample_weight="w").fit(X, y), X)
    assert twin.get_metadata_routing().fit.requests == {"sample_weight": "w"}


@pytest.mark.parametrize("kind", [mlrs.RandomForestClassifier, mlrs.ExtraTreesRegressor])
def test_shap_values_add_up_to_our_prediction(kind):
    X, y = load_iris(return_X_y=True)
    model = kind(20, random_state=0).fit(X[::2], y[::2])
    explainer = tool("shap").TreeExplainer(to_sklearn(model))
    values = explainer.shap_values(X)
    ours = model.predict(X) if is_regressor(model) else model.predict_proba(X)
    assert_allclose(values.sum(axis=1) + explainer.expected_value, ours, atol=1e-9)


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
def test_onnx_runtime_reproduces_our_prediction(model, n_classes):
    skl2onnx, runtime = tool("skl2onnx"), tool("onnxruntime")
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


def test_plot_tree_draws_our_splits():
    axes = tool("matplotlib.figure").Figure().subplots()
    tool("matplotlib.backends.backend_agg").FigureCanvasAgg(axes.figure)
    model = mlrs.DecisionTreeClassifier().fit([[1], [2], [4], [5]], ["low", "low", "high", "high"])
    boxes = plot_tree(
        to_sklearn(model), feature_names=["size"], class_names=model.classes_, ax=axes
    )
    texts = [box.get_text() for box in boxes if "samples" in box.get_text()]
    assert texts[0].startswith("size <= 3.0\ngini = 0.5\nsamples = 4\nvalue = [2, 2]")
    assert [text.split()[-1] for text in texts[1:]] == ["low", "high"]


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


STEPS = np.arange(4.0)[:, None]
COLOURS = pd.DataFrame({"colour": ["red", "blue", "red", "blue"]})


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (mlrs.DecisionTreeClassifier(), COLOURS, r"\['colour'\] are categorical"),
        (mlrs.RandomForestRegressor(2, categorical_features=[0]), STEPS, r"\[0\] are categorical"),
        (mlrs.DecisionTreeClassifier(), 1.7e9 + STEPS, "float32.*feature 0.*threshold 17"),
        (mlrs.ExtraTreesRegressor(2, random_state=0), 1 + 1e-9 * STEPS, "float32"),
        (mlrs.DecisionTreeClassifier(max_depth=1), 1e60 * STEPS, "float32"),
        (mlrs.DecisionTreeClassifier(max_depth=1), 1e-60 * STEPS, "float32"),
        (mlrs.KMeans(2, metric="manhattan", random_state=0), STEPS, "only Euclidean.*manhattan"),
        (mlrs.KMeans(2, metric="minkowski", p=3, random_state=0), STEPS, "only Euclidean.*p=3"),
        (mlrs.AgglomerativeClustering(linkage="centroid"), STEPS, "linkage='centroid'"),
        (mlrs.CategoricalNB(), COLOURS, r"codes.*\['blue', 'red'\]"),
        (mlrs.CategoricalNB(), STEPS - 1, r"codes.*\[-1, 0, 1\]"),
        (mlrs.GaussianNB(var_smoothing=0), STEPS % 2, "Raise var_smoothing"),
        (mlrs.MultinomialNB(alpha=0), np.eye(4), "Raise alpha"),
        (mlrs.BernoulliNB(alpha=0), STEPS, "Raise alpha"),
        (mlrs.PCA(whiten=True), 1e-20 * STEPS, "cannot whiten"),
        (mlrs.NearestNeighbors(metric="chebyshev"), sparse.csr_array(STEPS), "cannot search"),
        (mlrs.NearestNeighbors(p=np.inf, metric_params={"w": [2]}), STEPS, "weighted Chebyshev"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    model = clone(model).fit(X, [0, 1, 0, 1])
    with pytest.raises(ValueError, match=f"cannot be converted.*{reason}"):
        to_sklearn(model)


@pytest.mark.parametrize("metric", [{"metric": "haversine"}, {"w": [1, 2]}, {"p": 0.5}], ids=str)
def test_a_kd_tree_with_another_metric_is_refused(metric):
    with pytest.raises(ValueError, match="unweighted Minkowski"):
        to_sklearn(mlrs.KDTree(np.eye(2), **metric))


def test_singular_values_that_were_put_off_reach_the_twin(rng):
    X = rng.normal(size=(100, 20))
    twin = to_sklearn(mlrs.LinearRegression().fit(X, X[:, 0]))
    assert_allclose(twin.singular_, np.linalg.svd(X - X.mean(axis=0))[1])
