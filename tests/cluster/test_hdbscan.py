"""HDBSCAN, against the paper's definition, and against scikit-learn where nothing ties."""

import mlrs
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from sklearn import cluster

from tests.cluster.density import HAZARDS, distances, table


def in_order(labels):
    """The labels, with clusters numbered by first appearance."""
    names = {}
    return np.array([k if k < 0 else names.setdefault(k, len(names)) for k in labels])


def naive(D, min_cluster_size, min_samples, alpha=1.0, method="eom"):
    """Labels and probabilities, by removing the longest edges of each cluster until it ends."""
    cores = np.sort(D)[:, min_samples - 1]
    reach = np.maximum(D / alpha, np.maximum.outer(cores, cores))
    # The distance at which each pair is first connected.
    joined = squareform(hierarchy.cophenet(hierarchy.single(squareform(reach, checks=False))))
    exits = np.zeros(len(D))

    def choose(rows, birth):
        alive, stability, children = rows, 0.0, [rows]
        density = birth
        while len(children) == 1:
            alive = children[0]
            within = joined[np.ix_(alive, alive)]
            level = within.max()
            firsts = np.argmax((within < level) | np.eye(len(alive), dtype=bool), axis=1)
            large = np.flatnonzero(np.bincount(firsts) >= min_cluster_size)
            children = [alive[firsts == first] for first in large]
            exits[alive] = density = 1 / level if level else max(density, 2 * birth)
            n_leaving = len(alive) - (len(children[0]) if len(children) == 1 else 0)
            stability += n_leaving * (density - birth)
        below = [choose(child, density) for child in children]
        total = sum(value for value, _ in below)
        if birth > 0 and (stability >= total if method == "eom" else not below):
            return stability, [(rows, density)]
        return total, [one for _, chosen in below for one in chosen]

    labels = np.full(len(D), -1)
    probabilities = np.zeros(len(D))
    for label, (rows, death) in enumerate(choose(np.arange(len(D)), 0.0)[1]):
        labels[rows] = label
        probabilities[rows] = [1 if last >= death else last / death for last in exits[rows]]
    return in_order(labels), probabilities


def assert_clusters(model, labels, probabilities):
    assert_array_equal(model.labels_, labels)
    assert_allclose(model.probabilities_, probabilities, rtol=1e-7)


@pytest.mark.parametrize("n_features", [2, 10, 50])
@pytest.mark.parametrize("hazard", HAZARDS)
def test_clusters_are_those_of_the_definition(hazard, n_features):
    X = table(hazard, 300, n_features)
    D = distances(X)
    for size, rank, alpha, method in (5, 5, 1, "eom"), (2, 1, 1, "eom"), (6, 11, 2, "leaf"):
        expected = naive(D, size, rank, alpha, method)
        model = mlrs.HDBSCAN(size, rank, alpha=alpha, cluster_selection_method=method)
        for algorithm in "kd_tree", "brute":
            assert_clusters(model.set_params(algorithm=algorithm).fit(X), *expected)
        assert_clusters(model.set_params(metric="precomputed").fit(D), *expected)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "chebyshev", "cosine", "haversine"])
@pytest.mark.parametrize("layout", [np.asarray, np.float32, sparse.csr_array])
def test_metrics_and_layouts(metric, layout):
    X = table("plain", 200, 2 if metric == "haversine" else 5) / 8
    for alpha in 1, 0.5, 8:
        model = mlrs.HDBSCAN(metric=metric, alpha=alpha).fit(layout(X))
        assert_clusters(model, *naive(distances(X, metric), 5, 5, alpha))


@pytest.mark.parametrize("hazard", ["plain", "ties", "duplicates"])
def test_neither_the_order_of_rows_nor_the_algorithm_matters(hazard):
    X = table(hazard, 5000, 3)
    order = np.random.default_rng(0).permutation(len(X))
    first = mlrs.HDBSCAN(algorithm="kd_tree").fit(X)
    second = mlrs.HDBSCAN(algorithm="brute").fit(X[order])
    assert_array_equal(second.labels_, in_order(first.labels_[order]))
    assert_array_equal(second.probabilities_, first.probabilities_[order])


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_many_neighbours_and_many_copies(algorithm):
    X = table("plain", 400, 3)
    for rows, min_samples in (X, 70), (X[np.arange(400) % 23], 5), (X[np.arange(400) % 23], 70):
        model = mlrs.HDBSCAN(5, min_samples, algorithm=algorithm).fit(rows)
        assert_clusters(model, *naive(distances(rows), 5, min_samples))
        table_fit = mlrs.HDBSCAN(5, min_samples, metric="precomputed").fit(distances(rows))
        assert_allclose(*(np.sort(fit.condensed_tree_[:, 2]) for fit in (model, table_fit)))


def test_a_few_copies_do_not_break_up_their_cluster():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    X[500:] += 12
    X = np.r_[X, np.repeat(X[::250], 10, axis=0)]
    model = mlrs.HDBSCAN(10).fit(X)
    assert_array_equal(model.labels_, X[:, 0] > 6)
    assert model.probabilities_.min() > 0
    assert np.isfinite(model.condensed_tree_).all()


def test_groups_of_nothing_but_copies_are_clusters():
    X = np.repeat([[0], [1], [3], [100], [101]], 8, axis=0)
    assert_clusters(mlrs.HDBSCAN().fit(X), np.arange(40) // 8, 1)


def test_a_row_that_is_as_near_to_two_clusters_is_in_neither():
    X = np.array([[0], [1], [2], [6], [10], [11], [12]])
    assert mlrs.HDBSCAN(3, 1).fit_predict(X).tolist() == [0, 0, 0, -1, 1, 1, 1]


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"cluster_selection_method": "leaf"},
        {"max_cluster_size": 30},
        {"allow_single_cluster": True, "min_cluster_size": 120},
        {"allow_single_cluster": True, "min_cluster_size": 200, "cluster_selection_epsilon": 0.6},
    ],
    ids=str,
)
def test_scikit_learn_agrees_where_no_distances_tie(params):
    X = table("plain", 300, 2)
    params = {"min_samples": 1, "store_centers": "both", "copy": True} | params
    ours = mlrs.HDBSCAN(**params).fit(X)
    theirs = cluster.HDBSCAN(**params).fit(X)
    assert_clusters(ours, in_order(theirs.labels_), theirs.probabilities_)
    names = [theirs.labels_[ours.labels_ == k][0] for k in range(len(ours.centroids_))]
    assert_allclose(ours.centroids_, theirs.centroids_[names])
    assert_array_equal(ours.medoids_, theirs.medoids_[names])
    assert_array_equal(ours.dbscan_clustering(0.3), in_order(theirs.dbscan_clustering(0.3)))


@pytest.mark.parametrize(
    ("epsilon", "single", "expected"),
    [
        (0, False, [0, 1, 2, 3]),
        (5, False, [0, 0, 1, 2]),
        (99, False, [0, 0, 1, 1]),
        (99, True, [0, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize("method", ["eom", "leaf"])
def test_epsilon_keeps_close_clusters_together(epsilon, single, expected, method):
    X = np.add.outer([0, 3, 50, 60], [0, 0.1, 0.2]).reshape(-1, 1)
    model = mlrs.HDBSCAN(3, 1, epsilon, allow_single_cluster=single)
    labels = model.set_params(cluster_selection_method=method).fit_predict(X)
    assert_array_equal(labels, np.repeat(expected, 3))


def test_a_cut_is_dbscan_without_borders():
    X = table("duplicates", 500, 2)
    dbscan = mlrs.DBSCAN(0.35).fit(X)
    core = dbscan.core_sample_indices_
    labels = mlrs.HDBSCAN().fit(X).dbscan_clustering(0.35, 1)
    assert_array_equal(in_order(labels[core]), dbscan.labels_[core])


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_rows_that_are_not_finite_are_set_aside(layout):
    X = table("plain", 100, 2)
    clean = mlrs.HDBSCAN(store_centers="both").fit(X[3:])
    X[:3] = [[np.nan, 0], [0, -np.inf], [np.inf, np.nan]]
    model = mlrs.HDBSCAN(store_centers="both").fit(layout(X))
    assert_clusters(
        model, np.r_[-3, -2, -3, clean.labels_], np.r_[np.nan, 0, np.nan, clean.probabilities_]
    )
    assert_allclose(model.centroids_, clean.centroids_)
    assert_array_equal(model.predict(X), model.labels_)
    assert model.predict(X[:2]).tolist() == [-3, -2]
    cut = model.dbscan_clustering(0.8)
    assert_array_equal(cut, np.r_[-3, -2, -3, clean.dbscan_clustering(0.8)])
    assert_array_equal(cut, in_order(mlrs.to_sklearn(model).dbscan_clustering(0.8)))


def test_sparse_and_infinite_distances():
    D = distances(table("plain", 150, 2))
    expected = naive(D, 5, 5)
    model = mlrs.HDBSCAN(metric="precomputed")
    assert_clusters(model.fit(sparse.csr_array(D)), *expected)

    apart = np.where(np.kron(np.eye(2), np.ones_like(D)), np.tile(D, (2, 2)), np.inf)
    labels = model.fit_predict(apart)
    assert_array_equal(labels[:150], in_order(labels[150:]))
    assert set(labels[:150]) & set(labels[150:]) <= {-1}


def test_max_distance_stands_for_missing_neighbours():
    chain = sparse.csr_array(np.eye(8, k=1) + np.eye(8, k=-1))
    model = mlrs.HDBSCAN(3, metric="precomputed", allow_single_cluster=True)
    with pytest.raises(ValueError, match="fewer than 3 neighbors"):
        model.fit(chain)
    labels = model.set_params(metric_params={"max_distance": 9}).fit_predict(chain)
    assert labels.tolist() == [-1, 0, 0, 0, 0, 0, 0, -1]


@pytest.mark.parametrize(
    ("D", "message"),
    [
        (np.ones((6, 5)), "square"),
        (np.tri(6), "symmetric"),
        (np.eye(6) - 1, "Negative values"),
        (np.full((6, 6), np.nan), "NaN"),
        (sparse.csr_array(np.kron(np.eye(2), np.ones((6, 6)))), "2 connected components"),
        (np.ones((4, 4)), r"min_samples \(5\) must be at most"),
    ],
)
def test_bad_distances(D, message):
    with pytest.raises(ValueError, match=message):
        mlrs.HDBSCAN(metric="precomputed").fit(D)


def test_predictions_follow_the_clusters():
    X = table("duplicates", 300, 2)
    model = mlrs.HDBSCAN(10).fit(X)
    assert_clusters(model, *model.predict(X, return_probability=True))
    firm = X[model.probabilities_ == 1]
    assert_array_equal(model.predict(firm + 1e-6), model.predict(firm))
    assert_array_equal(model.predict([[99, 99]], return_probability=True), [[-1], [0]])


@pytest.mark.parametrize("metric", ["euclidean", "precomputed", lambda a, b: abs(a - b)[0]])
def test_a_new_row_belongs_until_its_cluster_is_born(metric):
    X = np.array([[0.0], [1], [2], [10], [11], [12]])
    new = np.array([[1.5], [-4], [19.9], [20]])
    if metric == "precomputed":
        X, new = abs(X - X.T), abs(new - X.T)
    labels, probabilities = mlrs.HDBSCAN(3, 2, metric=metric).fit(X).predict(new, True)
    assert labels.tolist() == [0, 0, 1, -1]
    assert_allclose(probabilities, [1, 1 / 4, 1 / 7.9, 0])


def test_the_condensed_tree_accounts_for_every_row():
    model = mlrs.HDBSCAN().fit(table("ties", 400, 3))
    parents, children, _, sizes = model.condensed_tree_.T
    assert_array_equal(children, np.delete(np.arange(len(children) + 1), 400))
    totals = np.bincount(parents.astype(int), sizes)
    assert_array_equal(totals[400:], np.r_[400, sizes[400:]])
    assert_array_equal(totals[model.cluster_nodes_], np.bincount(model.labels_ + 1)[1:])


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_very_sparse_rows_have_the_hierarchy_of_their_dense_form(metric):
    """The rows are more than one window of the inverted index holds."""
    rng = np.random.default_rng(0)
    X = np.zeros((4300, 200))
    np.put_along_axis(X, rng.integers(200, size=(len(X), 5)), rng.random((len(X), 5)), axis=1)
    dense, stored = (mlrs.HDBSCAN(metric=metric).fit(f(X)) for f in (np.array, sparse.csr_array))
    assert_allclose(stored._linkage_matrix[:, 2], dense._linkage_matrix[:, 2], rtol=1e-12)
