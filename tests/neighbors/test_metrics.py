"""The metrics beyond Minkowski's, against SciPy and plain formulas, in every family."""

import pickle

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs.cluster import DBSCAN, HDBSCAN, AgglomerativeClustering, linkage
from mlrs.manifold import TSNE
from mlrs.metrics import silhouette_samples
from mlrs.neighbors import (
    KDTree,
    KNeighborsClassifier,
    KNeighborsRegressor,
    LocalOutlierFactor,
    NearestNeighbors,
    kneighbors_graph,
    radius_neighbors_graph,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs

BOOLEAN = ["jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
METRICS = [
    *("mahalanobis", "seuclidean", "correlation", "canberra", "braycurtis", "nan_euclidean"),
    *BOOLEAN,
]
#: One of each way to compute a distance.
ROUTES = ["mahalanobis", "seuclidean", "correlation", "canberra", "nan_euclidean", "russellrao"]


def rows(metric, n=90, d=7, density=0.6, seed=0, *, has_ties=True):
    """Rows with many zeros. With ties, they are whole numbers, with copies and two zero rows."""
    rng = np.random.default_rng(seed)
    X = rng.integers(1, 4, (n, d)).astype(float) if has_ties else rng.uniform(1, 4, (n, d))
    n_full = 0 if has_ties else 3
    X[:, n_full:] *= rng.random((n, d - n_full)) < density
    if has_ties:
        X[[3, 11]] = 0
        X[-4:] = X[5]
    if metric == "nan_euclidean":
        X[:, 1:][rng.random((n, d - 1)) < density / 4] = np.nan
    return X


def expected_distances(metric, Q, X):
    if metric == "nan_euclidean":
        return np.sqrt(np.nanmean((Q[:, None] - X) ** 2, axis=2) * X.shape[1])
    if metric == "seuclidean":
        return cdist(Q, X, metric, V=X.var(axis=0, ddof=1))
    if metric == "mahalanobis":
        return cdist(Q, X, metric, VI=np.linalg.inv(np.cov(X.T)))
    D = cdist(Q != 0, X != 0, metric) if metric in BOOLEAN else cdist(Q, X, metric)
    # SciPy has NaN for 0 / 0.
    return np.nan_to_num(D, nan=metric == "correlation")


def square(metric, X):
    D = expected_distances(metric, X, X)
    np.fill_diagonal(D, 0)
    return np.maximum(D, D.T)


def assert_finds(model, Q, D, k=9):
    distances, indices = model.kneighbors(Q, k)
    assert_allclose(distances, np.sort(D)[:, :k], rtol=1e-10, atol=1e-14)
    assert_allclose(distances, np.take_along_axis(D, indices, 1), rtol=1e-10, atol=1e-14)
    assert (np.diff(indices)[np.diff(distances) == 0] > 0).all()


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("form", [np.asarray, np.float32, sparse.csr_array])
def test_neighbours_are_the_nearest_by_the_formula(metric, form):
    X = rows(metric)
    Q = rows(metric, 70, seed=1)
    model = NearestNeighbors(metric=metric).fit(form(X))
    for queries in Q, sparse.csr_array(Q):
        assert_finds(model, queries, expected_distances(metric, Q, X))


@pytest.mark.parametrize("metric", ["canberra", "braycurtis", "nan_euclidean", *BOOLEAN])
def test_very_sparse_rows_give_the_bits_of_dense_ones(metric):
    X = rows(metric, d=300, density=0.015)
    stored = sparse.csr_array(X)
    stored.data[0] = X[0, stored.indices[0]] = 0
    dense = NearestNeighbors(metric=metric).fit(X)
    assert_finds(dense, X, expected_distances(metric, X, X))
    for queries in X, stored:
        found = NearestNeighbors(metric=metric).fit(stored).kneighbors(queries)
        assert_array_equal(found, dense.kneighbors(X))


@pytest.mark.parametrize("metric", ["canberra", "correlation", "jaccard"])
def test_negative_values_mixed_units_and_a_wild_row(metric):
    X = (rows(metric, has_ties=False) - 2).round(1) * np.logspace(-2, 1, 7)
    X[4] *= 1e12
    assert_finds(NearestNeighbors(metric=metric).fit(X), X, expected_distances(metric, X, X))


@pytest.mark.parametrize("metric", ["mahalanobis", "correlation"])
def test_a_map_keeps_copies_equal_and_loses_nothing_to_an_offset(metric):
    X = rows(metric)
    D = expected_distances(metric, X, X)
    found = []
    for algorithm in "kd_tree", "brute":
        model = NearestNeighbors(metric=metric, algorithm=algorithm).fit(X + 1e12)
        assert_finds(model, X + 1e12, D)
        assert not model.kneighbors(X[5:6] + 1e12)[0].any()
        assert model._search.index.uses_tree() == (
            algorithm == "kd_tree" and metric != "correlation"
        )
        found.append(model.kneighbors())
    assert_array_equal(*found)


def test_a_constant_row_is_uncorrelated_with_all():
    X = np.array([[0.1] * 7, [0.7] * 7, range(7)])
    assert (NearestNeighbors(metric="correlation").fit(X).kneighbors(None, 2)[0] == 1).all()
    with pytest.raises(ValueError, match="constant row"):
        linkage(X, "average", "correlation")


def test_mahalanobis_takes_either_matrix_in_any_units():
    X = rows("mahalanobis")
    D = expected_distances("mahalanobis", X, X)
    units = np.logspace(-9, 9, 7)
    scales = np.outer(units, units)
    V = np.cov(X.T)
    for params in None, {"V": V * scales}, {"VI": np.linalg.inv(V) / scales}:
        model = NearestNeighbors(metric="mahalanobis", metric_params=params).fit(X * units)
        assert_finds(model, X * units, D)


def test_mahalanobis_takes_a_pseudo_inverse():
    X = rows("mahalanobis")
    wide = np.column_stack([X[:, :3], np.ones(len(X)), X[:, 3:], X[:, 0] + X[:, 1]])
    params = {"VI": np.linalg.pinv(np.cov(wide.T), rcond=1e-10)}
    model = NearestNeighbors(metric="mahalanobis", metric_params=params).fit(wide)
    assert_finds(model, wide, expected_distances("mahalanobis", X, X))


@pytest.mark.parametrize(
    ("metric", "params", "message"),
    [
        ("mahalanobis", {"VI": np.diag([1, -1, 1])}, "positive semi-definite"),
        ("mahalanobis", {"VI": np.eye(2)}, "Mahalanobis matrix"),
        ("mahalanobis", {"VI": np.full((3, 3), np.nan)}, "VI"),
        ("mahalanobis", {"V": np.ones((3, 3))}, "singular"),
        ("mahalanobis", None, "singular"),
        ("mahalanobis", {"w": 1}, "takes no parameter 'w'"),
        ("seuclidean", {"V": [1, 0, 1]}, "positive variance"),
        ("pyfunc", None, "func"),
    ],
)
def test_bad_arguments_are_named(metric, params, message):
    with pytest.raises((TypeError, ValueError), match=message):
        NearestNeighbors(metric=metric, metric_params=params).fit(np.eye(3))


def test_rows_with_no_feature_in_common_are_infinitely_far():
    X = pd.DataFrame({"a": [0, np.nan, 3, np.nan], "b": [np.nan, 1, 5, np.nan]})
    model = KNeighborsRegressor(3, metric="nan_euclidean", weights="distance").fit(X, [1, 2, 6, 9])
    distances, indices = model.kneighbors()
    assert_allclose(distances[0], [18**0.5, np.inf, np.inf])
    assert indices[0].tolist() == [2, 1, 3]
    assert model.predict(None)[[0, 3]].tolist() == [6, 3]
    assert DBSCAN(5, min_samples=2, metric="nan_euclidean").fit_predict(X).tolist() == [
        0,
        -1,
        0,
        -1,
    ]
    for fit in (
        LocalOutlierFactor(2, metric="nan_euclidean").fit,
        AgglomerativeClustering(metric="nan_euclidean", linkage="average").fit,
        AgglomerativeClustering(metric="nan_euclidean", linkage="single").fit,
        TSNE(metric="nan_euclidean", init="random", perplexity=2).fit,
        lambda X: silhouette_samples(X, [0, 0, 1, 1], metric="nan_euclidean"),
    ):
        with pytest.raises(ValueError, match="no feature is present in both"):
            fit(X)


@pytest.mark.parametrize("metric", ROUTES)
def test_other_families_agree_with_precomputed_distances(metric):
    X = rows(metric, has_ties=False)
    D = square(metric, X)
    labels = np.arange(len(X)) % 3
    assert_allclose(
        silhouette_samples(X, labels, metric=metric),
        silhouette_samples(D, labels, metric="precomputed"),
        atol=1e-12,
    )
    for method in "single", "average":
        assert_allclose(linkage(X, method, metric)[:, 2], linkage(D, method, "precomputed")[:, 2])

    eps = np.median(np.sort(D)[:, 3]) * 1.001
    dbscan = [
        DBSCAN(eps, metric=one).fit_predict(data) for one, data in ((metric, X), ("precomputed", D))
    ]
    assert_array_equal(*dbscan)
    assert_allclose(
        LocalOutlierFactor(metric=metric).fit(X).negative_outlier_factor_,
        LocalOutlierFactor(metric="precomputed").fit(D).negative_outlier_factor_,
    )


@pytest.mark.parametrize("metric", ["mahalanobis", "seuclidean", "correlation", "canberra", "dice"])
def test_new_rows_are_measured_as_the_training_rows_were(metric):
    X = rows(metric, has_ties=False)
    Q = rows(metric, 9, seed=1, has_ties=False)
    D = square(metric, X)
    ours = HDBSCAN(metric=metric).fit(X)
    given = HDBSCAN(metric="precomputed").fit(D)
    assert_allclose(*(np.sort(one._linkage_matrix[:, 2]) for one in (ours, given)))
    assert_array_equal(ours.predict(X[:9]), ours.labels_[:9])

    tsne = TSNE(metric=metric, perplexity=5, max_iter=250, random_state=0).fit(X)
    twin = TSNE(metric="precomputed", init="random", perplexity=5, max_iter=250).fit(D)
    twin.embedding_ = tsne.embedding_
    assert_allclose(tsne.transform(Q), twin.transform(expected_distances(metric, Q, X)), atol=1e-3)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("metric", [*METRICS, "sokalmichener"])
def test_models_are_saved_and_converted_both_ways(metric, tmp_path):
    X = rows(metric, has_ties=False)
    Q = rows(metric, 9, seed=1, has_ties=False)
    model = KNeighborsClassifier(metric=metric).fit(X, np.arange(len(X)) % 2)
    mlrs.save(model, tmp_path / "model")
    converted = mlrs.to_sklearn(model)
    for copy in (
        pickle.loads(pickle.dumps(model)),
        mlrs.load(tmp_path / "model"),
        converted,
        mlrs.from_sklearn(converted),
    ):
        assert_allclose(copy.kneighbors(Q)[0], model.kneighbors(Q)[0])


def test_bray_curtis_of_negative_values_has_the_formulas_of_scikit_learn():
    X = rows("braycurtis", has_ties=False) - 1
    found = NearestNeighbors(metric="braycurtis").fit(X).kneighbors()
    assert_allclose(found, theirs.NearestNeighbors(metric="braycurtis").fit(X).kneighbors())

    D = square("braycurtis", X)
    labels = np.arange(len(X)) % 3
    assert_allclose(linkage(X, "average", "braycurtis"), linkage(D, "average", "precomputed"))
    assert_allclose(
        silhouette_samples(X, labels, metric="braycurtis"),
        silhouette_samples(D, labels, metric="precomputed"),
    )


@pytest.mark.parametrize("form", [sparse.csr_array, sparse.csr_matrix])
def test_a_function_gets_sparse_rows_as_matrices(form):
    def manhattan(a, b):
        assert a.shape == b.shape == (1, 7)
        return abs(a - b).sum()

    X = rows("manhattan", 12)
    for settings in (
        {"metric": manhattan},
        {"metric": "pyfunc", "metric_params": {"func": manhattan}},
    ):
        assert_finds(NearestNeighbors(**settings).fit(form(X)), form(X), cdist(X, X, "cityblock"))


def test_a_fitted_index_stands_for_its_rows_and_its_metric():
    X = rows("manhattan")
    y = np.arange(len(X)) % 2
    D = cdist(X, X, "cityblock")
    for index in KDTree(X, p=1), NearestNeighbors(p=1).fit(X):
        model = KNeighborsClassifier().fit(index, y)
        assert (model.effective_metric_, model.n_features_in_) == ("manhattan", 7)
        for copy in model, pickle.loads(pickle.dumps(model)), mlrs.to_sklearn(model):
            assert_allclose(copy.kneighbors(X)[0], np.sort(D)[:, :5])

    tree = theirs.BallTree(X, metric="manhattan")
    assert_finds(KNeighborsClassifier(p=1).fit(tree, y), X, D)
    with pytest.raises(ValueError, match="another metric"):
        KNeighborsClassifier().fit(tree, y)
    for estimator in NearestNeighbors(), theirs.NearestNeighbors().fit(X):
        with pytest.raises(TypeError, match="not a fitted neighbour estimator of mlrs"):
            KNeighborsClassifier().fit(estimator, y)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
@pytest.mark.parametrize("include_self", [True, False, "auto"])
def test_the_graph_functions_match_scikit_learns(mode, include_self):
    X = rows("manhattan", has_ties=False)
    fitted = NearestNeighbors(p=1).fit(pd.DataFrame(X, columns=list("abcdefg")))
    settings = {"mode": mode, "include_self": include_self, "p": 1}
    for function in kneighbors_graph, radius_neighbors_graph:
        expected = getattr(theirs, function.__name__)(X, 4, **settings).toarray()
        for source in X, fitted:
            assert_allclose(function(source, 4, **settings).toarray(), expected)
        with pytest.raises(ValueError, match="Got 2 for p"):
            function(fitted, 4)
