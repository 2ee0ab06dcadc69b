"""`from_sklearn` on the settings that change a family's state, and on what it has to refuse."""

import pickle

import numpy as np
import pytest
from mlrs import from_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from sklearn import (
    cluster,
    decomposition,
    impute,
    linear_model,
    manifold,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.base import clone
from sklearn.feature_extraction import text
from sklearn.metrics import DistanceMetric
from sklearn.metrics.pairwise import laplacian_kernel

from tests.support.importing import assert_agree, assert_imports, fitted

ROWS = np.random.default_rng(0).gamma(2, size=(90, 4))
X = ROWS[:60]
QUERIES = ROWS[60:]
Y = X[:, :3].argmax(axis=1)
INDICATORS = (X[:, :3] > 2).astype(int)


def assert_refused(original, reason):
    with pytest.raises(ValueError, match=f"cannot be converted to mlrs.*{reason}"):
        from_sklearn(original)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        svm.SVC(kernel="linear", decision_function_shape="ovo"),
        svm.SVC(kernel="poly", degree=2, coef0=1, break_ties=True, class_weight="balanced"),
        svm.NuSVR(kernel="linear"),
        svm.OneClassSVM(kernel="sigmoid", gamma=0.01),
        svm.LinearSVC(multi_class="crammer_singer", fit_intercept=False),
        linear_model.LogisticRegression(C=0.1),
        linear_model.LogisticRegressionCV(Cs=2, cv=2),
        linear_model.LassoCV(cv=2),
        linear_model.RidgeClassifier(fit_intercept=False),
        naive_bayes.BernoulliNB(binarize=2.0),
        naive_bayes.ComplementNB(norm=True),
        neighbors.KNeighborsClassifier(weights="distance", p=3, metric_params={"w": [1, 2, 3, 4]}),
        neighbors.KNeighborsRegressor(metric="seuclidean", metric_params={"V": np.arange(1.0, 5)}),
        neighbors.KNeighborsRegressor(metric="cosine"),
        neighbors.RadiusNeighborsClassifier(1.0, outlier_label="most_frequent"),
        neighbors.LocalOutlierFactor(5, novelty=True, contamination=0.2),
        neural_network.MLPClassifier((4, 3), "tanh", solver="lbfgs", max_iter=5, random_state=0),
        neural_network.MLPRegressor(hidden_layer_sizes=4, early_stopping=True, max_iter=3),
        decomposition.IncrementalPCA(2, whiten=True),
        preprocessing.StandardScaler(with_mean=False, with_std=False),
        preprocessing.MinMaxScaler((-1, 2), clip=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_are_imported(model, n_classes):
    assert_imports(fitted(clone(model), X, Y % n_classes), QUERIES, 1e-8)


@pytest.mark.parametrize(
    "model",
    [
        linear_model.LinearRegression(),
        linear_model.Lasso(0.01),
        linear_model.RidgeCV(alpha_per_target=True),
        linear_model.RidgeClassifier(),
        neighbors.KNeighborsClassifier(),
        neighbors.RadiusNeighborsRegressor(9.0),
        neural_network.MLPClassifier(4, max_iter=3, random_state=0),
    ],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs_are_imported(model):
    assert_imports(fitted(clone(model), X, INDICATORS * 1.0), QUERIES)


@pytest.mark.parametrize(
    "model",
    [
        naive_bayes.GaussianNB(var_smoothing=0),
        naive_bayes.MultinomialNB(),
        naive_bayes.BernoulliNB(binarize=2.0),
        naive_bayes.ComplementNB(),
        naive_bayes.CategoricalNB(min_categories=12),
        preprocessing.StandardScaler(),
        preprocessing.MinMaxScaler(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_partial_fit_goes_on_from_the_statistics_of_the_original(model):
    rows = X.round()
    imported = from_sklearn(clone(model).fit(rows[:30], Y[:30])).partial_fit(rows[30:], Y[30:])
    method = "transform" if hasattr(model, "transform") else "predict_proba"
    assert_allclose(getattr(imported, method)(rows), getattr(model.fit(rows, Y), method)(rows))


@pytest.mark.filterwarnings("ignore:X has values outside")
def test_models_that_take_steps_go_on_from_where_they_were():
    network = neural_network.MLPRegressor(hidden_layer_sizes=4, max_iter=9, random_state=0)
    for model, name in [
        (network, "intercepts_"),
        (neural_network.BernoulliRBM(2, learning_rate=1e-4), "components_"),
        (cluster.MiniBatchKMeans(2, random_state=0), "cluster_centers_"),
    ]:
        imported = from_sklearn(fitted(model, X, Y)).partial_fit(X, Y)
        before, after = (np.hstack(getattr(one, name)) for one in (model, imported))
        assert 0 < abs(after - before).max() < 0.1


def test_a_model_without_the_statistics_of_its_rows_cannot_go_on():
    for model in linear_model.Ridge(), decomposition.PCA(2):
        with pytest.raises(ValueError, match="cannot go on"):
            from_sklearn(model.fit(X, Y)).partial_fit(X, Y)


def test_an_incremental_pca_goes_on_as_the_original_does():
    original = decomposition.IncrementalPCA(2).fit(X[:30])
    with pytest.warns(UserWarning, match="approximate"):
        imported = from_sklearn(original).partial_fit(X[30:])
    original.partial_fit(X[30:])
    for name in "components_", "explained_variance_ratio_", "mean_", "var_":
        assert_allclose(getattr(imported, name), getattr(original, name), atol=1e-9)


def test_kernels_that_are_given_or_computed_are_imported():
    given = svm.SVC(kernel="precomputed").fit(laplacian_kernel(X), Y)
    assert_imports(given, laplacian_kernel(QUERIES, X))
    computed = svm.SVR(kernel=laplacian_kernel).fit(X, Y)
    assert_allclose(from_sklearn(computed).predict(QUERIES), computed.predict(QUERIES))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_probabilities_of_a_machine_agree_as_far_as_libsvm_couples_them():
    original = svm.SVC(probability=True, random_state=0).fit(X, Y)
    with pytest.warns(UserWarning, match="third decimal place"):
        found = from_sklearn(original).predict_proba(QUERIES)
    assert_allclose(found, original.predict_proba(QUERIES), atol=5e-3)


@pytest.mark.parametrize(
    "metric", [{}, {"metric": "chebyshev"}, {"metric": "manhattan"}, {"p": 3}], ids=str
)
def test_a_kd_tree_is_imported(metric):
    original = neighbors.KDTree(X, **metric)
    assert_agree(from_sklearn(original).query(QUERIES, 3), original.query(QUERIES, 3), 1e-12)


def test_a_hierarchy_can_be_cut_again():
    imported = from_sklearn(cluster.AgglomerativeClustering(compute_distances=True).fit(X))
    assert_allclose(imported.linkage_matrix_, linkage(X, "ward"))
    imported = from_sklearn(cluster.AgglomerativeClustering().fit(X))
    assert_array_equal(imported.cut(4), cluster.AgglomerativeClustering(4).fit_predict(X))
    with pytest.raises(ValueError, match="no heights"):
        imported.cut(height=1)


def test_hdbscan_keeps_its_tree_where_rows_are_not_finite():
    rows = X.copy()
    rows[[3, 20], 0] = np.nan, np.inf
    original = fitted(cluster.HDBSCAN(), rows, None)
    ours, theirs = (one.dbscan_clustering(1.9, 2) for one in (from_sklearn(original), original))
    assert_array_equal(ours[:, None] == ours, theirs[:, None] == theirs)
    assert len(set(theirs)) > 3


def test_a_model_that_did_not_keep_its_rows_takes_no_new_ones():
    with pytest.raises(ValueError, match="training rows"):
        from_sklearn(fitted(cluster.HDBSCAN(), X, None)).predict(X)
    with pytest.raises(ValueError, match="training rows"):
        from_sklearn(manifold.TSNE(perplexity=3, max_iter=250).fit(X[:9])).transform(X)


@pytest.mark.filterwarnings("ignore:Found unknown", "ignore:Skipping features")
@pytest.mark.parametrize(
    "model",
    [
        preprocessing.OneHotEncoder(
            drop="first", max_categories=3, handle_unknown="infrequent_if_exist"
        ),
        preprocessing.OrdinalEncoder(
            min_frequency=9,
            handle_unknown="use_encoded_value",
            unknown_value=-1,
            encoded_missing_value=-2,
        ),
        impute.SimpleImputer(strategy="median", add_indicator=True),
        impute.SimpleImputer(strategy="constant", fill_value=7, keep_empty_features=True),
    ],
    ids=lambda model: type(model).__name__,
)
def test_missing_and_rare_values_are_treated_alike(model):
    rows = np.where(ROWS < 0.5, np.nan, ROWS.round())
    rows[:60, 3] = np.nan
    assert_imports(clone(model).fit(rows[:60]), rows)


def test_an_imputer_of_whole_numbers_is_imported():
    rows = X.astype(int)
    model = impute.SimpleImputer(missing_values=0, strategy="constant", fill_value=-1)
    assert_imports(fitted(model, rows, None), rows)


def test_a_vectoriser_weighs_terms_as_in_its_fit():
    documents = ["the cat sat", "the the dog", "a cat and a dog"]
    original = text.TfidfVectorizer(ngram_range=(1, 2), use_idf=False).fit(documents)
    assert_imports(original.set_params(norm="l1"), [*documents, "new cat"])


def test_what_ours_would_answer_otherwise_is_refused():
    measure = DistanceMetric.get_metric("canberra")
    assert_refused(neighbors.KNeighborsRegressor(metric=measure).fit(X, X[:, 0]), "metric=")
    piles = neighbors.LocalOutlierFactor(2, novelty=True)
    assert_refused(fitted(piles, X[:9].repeat(4, axis=0), None), "adds 1e-10")
    assert_refused(fitted(decomposition.PCA(whiten=True), X * [1, 1, 1, 0], None), "no variance")
    graph = neighbors.kneighbors_graph(X, 9)
    partial = cluster.AgglomerativeClustering(5, connectivity=graph, compute_full_tree=False)
    assert_refused(partial.fit(X), "stops early")


def test_the_probabilities_of_earlier_logistic_regressions_are_refused():
    for scheme, y, reason in ("ovr", Y, "against the rest"), ("multinomial", Y % 2, "doubles"):
        original = fitted(linear_model.LogisticRegression(), X, y)
        original.multi_class = scheme
        assert_refused(original, reason)


def test_categorical_bayes_cuts_a_fraction_to_a_code():
    original = naive_bayes.CategoricalNB().fit([[0], [1], [2], [2]], [0, 1, 0, 0])
    rows = [[-0.5], [0.5], [1.9], [2.0]]
    assert_allclose(from_sklearn(original).predict_proba(rows), original.predict_proba(rows))


def test_a_row_on_the_boundary_of_one_class_stays_an_outlier():
    original = svm.OneClassSVM(kernel="linear").fit([[1.0], [1.0], [2.0], [4.0]])
    rows = [[1.0], [1.5], [2.0]]
    assert original.decision_function(rows)[1] == 0
    assert_array_equal(from_sklearn(original).predict(rows), original.predict(rows))


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler"])
@pytest.mark.parametrize("fitted_on", [np.float32, np.float64])
def test_scalers_keep_the_last_digit_which_a_tree_may_split_on(name, fitted_on, rng):
    X = (rng.normal(size=(200, 2)) - 119).round(2)
    original = getattr(preprocessing, name)().fit(X.astype(fitted_on))
    imported = pickle.loads(pickle.dumps(from_sklearn(original)))
    for rows in X, X.astype(np.float32):
        assert_array_equal(imported.transform(rows), original.transform(rows))
    assert_array_equal(imported.fit_transform(rows), clone(imported).fit_transform(rows))
