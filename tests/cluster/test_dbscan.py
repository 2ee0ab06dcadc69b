"""DBSCAN, against scikit-learn's expansion of a full table of distances."""

import mlrs
import numpy as np
import pytest
from mlrs.cluster import dbscan
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import cluster
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from tests.cluster.density import HAZARDS, distances, table


def assert_same(model, expected):
    assert_array_equal(model.core_sample_indices_, expected.core_sample_indices_)
    assert_array_equal(model.labels_, expected.labels_)


def oracle(D, eps, min_samples=5, sample_weight=None):
    model = cluster.DBSCAN(eps, min_samples=min_samples, metric="precomputed")
    return model.fit(D, sample_weight=sample_weight)


def radius(D, n_neighbors):
    """A distance that is just past a typical row's neighbour of this rank, and is no tie."""
    return 1.0001 * np.median(np.partition(D, n_neighbors)[:, n_neighbors]) + 1e-6


@pytest.mark.parametrize("n_features", [2, 10, 50])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_labels_are_those_of_the_expansion(hazard, n_features):
    X = table(hazard, 700, n_features)
    D = distances(X)
    for rank, min_samples in (1, 1), (3, 4), (9, 12), (150, 170):
        eps = radius(D, rank)
        expected = oracle(D, eps, min_samples)
        for algorithm in "kd_tree", "brute":
            model = mlrs.DBSCAN(eps, min_samples=min_samples, algorithm=algorithm)
            assert_same(model.fit(X), expected)
    assert_array_equal(model.components_, X[model.core_sample_indices_])


@pytest.mark.parametrize(
    "metric", ["euclidean", "cityblock", "chebyshev", "cosine", "hamming", "haversine"]
)
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
def test_metrics_and_layouts(metric, layout):
    X = table("ties" if metric == "hamming" else "plain", 400, 2 if metric == "haversine" else 5)
    X = X / 8
    D = distances(X, metric)
    eps = radius(D, 3)
    assert_same(mlrs.DBSCAN(eps, metric=metric).fit(layout(X)), oracle(D, eps))


def test_the_order_of_minkowski_and_a_callable():
    X = table("plain", 100, 3)
    D = distances(X, "minkowski", p=3)
    eps = radius(D, 4)
    for params in (
        {"metric": "minkowski", "p": 3},
        {"metric": "minkowski", "metric_params": {"p": 3}},
        {"metric": lambda a, b, p: np.linalg.norm(a - b, p), "metric_params": {"p": 3}},
    ):
        assert_same(mlrs.DBSCAN(eps, **params).fit(X), oracle(D, eps))


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_distance_of_exactly_eps_is_within_it(algorithm):
    X = 1e9 + np.arange(200.0)[:, None] * np.ones(3)
    model = mlrs.DBSCAN(np.sqrt(3), min_samples=3, algorithm=algorithm)
    assert set(model.fit_predict(X)) == {0}
    assert set(model.set_params(eps=np.nextafter(np.sqrt(3), 0)).fit_predict(X)) == {-1}


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("choices", [[0.25, 1, 6], [-2, 1, 2, 6]])
def test_weights(algorithm, choices):
    X = table("duplicates", 500, 2)
    weights = np.random.default_rng(0).choice(choices, len(X))
    D = distances(X)
    eps = radius(D, 4)
    expected = oracle(D, eps, sample_weight=weights)
    assert_same(mlrs.DBSCAN(eps, algorithm=algorithm).fit(X, sample_weight=weights), expected)
    assert_same(mlrs.DBSCAN(eps, metric="precomputed").fit(D, sample_weight=weights), expected)


def test_a_distance_that_overflows_is_not_taken_to_be_beyond_a_huge_eps():
    with pytest.raises(ValueError, match="rescaled"):
        mlrs.DBSCAN(1e300, min_samples=2).fit([[0], [1e200]])


def test_a_row_of_weight_zero_is_no_bridge():
    X = [[0], [0], [1], [2], [2]]
    labels = mlrs.DBSCAN(1, min_samples=2).fit_predict(X, sample_weight=[1, 1, 0, 1, 1])
    assert labels.tolist() == [0, 0, 0, 1, 1]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.EfficiencyWarning")  # From 1.6's DBSCAN.
def test_sparse_graphs_need_no_diagonal_and_no_symmetry():
    X = table("duplicates", 300, 2)
    eps = radius(distances(X), 5)
    for graph in (
        radius_neighbors_graph(X, 2 * eps, mode="distance"),
        kneighbors_graph(X, 5, mode="distance"),
    ):
        assert_same(mlrs.DBSCAN(eps, metric="precomputed").fit(graph), oracle(graph, eps))


@pytest.mark.parametrize("n_features", [2, 40])
def test_neighbourhoods_that_would_fill_memory(n_features):
    X = table("plain", 50_000, n_features)
    assert not mlrs.DBSCAN(1e6).fit_predict(X).any()
    assert not mlrs.DBSCAN().fit_predict(np.ones_like(X)).any()


@pytest.mark.parametrize(
    ("D", "message"), [(np.ones((3, 2)), "square"), (np.eye(3) - 1, "Negative values")]
)
def test_bad_distances(D, message):
    with pytest.raises(ValueError, match=message):
        mlrs.DBSCAN(metric="precomputed").fit(D)


@pytest.mark.parametrize("params", [{}, {"p": 1, "min_samples": 9}, {"metric": "chebyshev"}])
def test_the_function_is_scikit_learns(params):
    X = table("duplicates", 300, 2)
    params = {"eps": 0.35, "sample_weight": 1 + np.arange(300) % 3} | params
    for ours, theirs in zip(dbscan(X, **params), cluster.dbscan(X, **params), strict=True):
        assert_array_equal(ours, theirs)
