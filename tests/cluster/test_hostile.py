"""K-means and hierarchies on hostile data, against distances from plain differences."""

import numpy as np
import pytest
from mlrs.cluster import KMeans, MiniBatchKMeans, linkage
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from tests.support import hostile


def squares(A, B):
    return cdist(A, B, "sqeuclidean")


@pytest.mark.parametrize("seed", hostile.seeds(16))
@pytest.mark.parametrize("algorithm", ["lloyd", "elkan"])
def test_k_means_ends_at_a_fixed_point(seed, algorithm):
    table = hostile.draw(seed, n_rows=(100, 400), n_cols=(2, 40))
    given = sparse.csr_array(table.X) if seed % 3 == 2 else table.X
    model = KMeans(4, tol=0, algorithm=algorithm, random_state=seed)
    labels = model.fit(given, sample_weight=table.weights).labels_[table.kept]
    X = table.X[table.kept]
    weights = table.row_weights[table.kept]
    distances = squares(X, model.cluster_centers_)
    own = distances[np.arange(len(X)), labels]
    assert_allclose(own, distances.min(axis=1), rtol=1e-9)
    assert_allclose(model.inertia_, weights @ own, rtol=1e-6)
    for label, centre in enumerate(model.cluster_centers_):
        members = labels == label
        offsets = X[members] - centre
        allowed = 1e-9 * abs(offsets).max(axis=0) + 1e-14 * abs(centre)
        assert (abs(np.average(offsets, axis=0, weights=weights[members])) <= allowed).all()


def between_clusters(method, distances, X, clusters):
    """The linkage of each pair of clusters, from its definition."""
    if method == "ward":
        anchors = np.array([X[rows[0]] for rows in clusters])
        offsets = np.array([(X[rows] - X[rows[0]]).mean(axis=0) for rows in clusters])
        gaps = (anchors[:, None] - anchors) + (offsets[:, None] - offsets)
        inverses = np.array([1 / len(rows) for rows in clusters])
        return np.sqrt(2 * (gaps**2).sum(axis=2) / (inverses[:, None] + inverses))
    reduce = {"single": np.min, "complete": np.max, "average": np.mean}[method]
    to_rows = np.array([reduce(distances[rows], axis=0) for rows in clusters])
    return np.array([reduce(to_rows[:, rows], axis=1) for rows in clusters])


@pytest.mark.parametrize("seed", hostile.seeds(8))
@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_every_merge_is_the_cheapest(seed, method):
    X = hostile.draw(seed, n_rows=(15, 30), n_cols=(1, 8)).X
    distances = cdist(X, X)
    clusters = {row: [row] for row in range(len(X))}
    for new, (a, b, height, _) in enumerate(linkage(X, method), len(X)):
        costs = between_clusters(method, distances, X, list(clusters.values()))
        np.fill_diagonal(costs, np.inf)
        merged = costs[list(clusters).index(a), list(clusters).index(b)]
        # A centroid is rounded in proportion to its distance from the origin. That is the middle of
        # the data, or may be zero in a column that has zeros.
        members = X[clusters[a] + clusters[b]]
        reach = np.maximum(abs(members - np.median(X, axis=0)), abs(members) * (X == 0).any(axis=0))
        rounding = (method == "ward") * 1e-14 * reach.max()
        assert_allclose([height, merged], costs.min(), rtol=1e-9, atol=rounding)
        clusters[new] = clusters.pop(a) + clusters.pop(b)


def test_a_mini_batch_whose_sum_overflows_is_an_error():
    model = MiniBatchKMeans(1, init=[[1.7e308]], n_init=1)
    with pytest.raises(ValueError, match="not finite"):
        model.partial_fit(np.full((2, 1), 1.7e308), sample_weight=[4, 4])
