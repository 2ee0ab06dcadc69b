"""Every search against a sorted table of all distances."""

import pickle

import numpy as np
import pytest
from mlrs.cluster import linkage
from mlrs.neighbors import KDTree, KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import neighbors as theirs
from sklearn.metrics.pairwise import cosine_distances, haversine_distances

from tests.support.registry import assert_same

ALGORITHMS = ["auto", "kd_tree", "ball_tree", "brute"]


def sorted_table(table):
    order = np.argsort(table, axis=1, kind="stable")
    return np.take_along_axis(table, order, axis=1), order


def assert_finds(model, queries, table, ks, radius):
    """For data whose distances are exact, so that ties must fall by index."""
    distances, indices = sorted_table(table)
    for k in ks:
        found = model.kneighbors(queries, k)
        assert_same(found[1:], [indices[:, :k]])
        np.testing.assert_allclose(found[0], distances[:, :k], rtol=1e-14)
    found = model.radius_neighbors(queries, radius)[1]
    assert [list(f) for f in found] == [
        list(i[d <= radius]) for d, i in zip(distances, indices, strict=True)
    ]


def metrics_on_a_grid(d):
    w = np.arange(d) % 3 + (d == 1)
    plain = ["euclidean", "sqeuclidean", "cityblock", "chebyshev", "hamming"]
    weighted = [{"p": p, "w": w} for p in (1, 2, np.inf)]
    return [(name, {}) for name in plain] + [("minkowski", params) for params in weighted]


@pytest.mark.parametrize("container", [np.float64, np.float32, sparse.csr_array])
@pytest.mark.parametrize(
    ("n", "d", "density"), [(7, 1, 1), (900, 2, 1), (700, 9, 0.6), (150, 45, 1), (90, 300, 0.01)]
)
def test_ties_fall_by_index_in_every_algorithm(rng, n, d, density, container):
    X, Q = (rng.integers(-4, 5, (m, d)) * (rng.random((m, d)) < density) * 1.0 for m in (n, 37))
    for metric, params in metrics_on_a_grid(d):
        table = cdist(Q, X, metric, **params)
        own = cdist(X, X, metric, **params)
        np.fill_diagonal(own, np.inf)
        radius = np.sort(table[0])[5]
        for algorithm in "kd_tree", "brute":
            model = NearestNeighbors(
                algorithm=algorithm, metric=metric, p=None, metric_params=params
            )
            model.fit(container(X))
            assert_finds(model, container(Q), table, [1, 5, min(n, 60), n], radius)
            assert_finds(model, container(Q[:1]), table[:1], [5], radius)
            assert_finds(model, None, own, [3], radius)


ORACLES = {
    "cosine": lambda Q, X, p: cosine_distances(Q, X),
    "haversine": lambda Q, X, p: haversine_distances(Q, X),
    "minkowski": lambda Q, X, p: cdist(Q, X, "minkowski", p=p),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "p", "d"),
    [("haversine", 2, 2), ("cosine", 2, 5), ("cosine", 2, 70)]
    + [("minkowski", p, d) for p in (0.05, 0.5, 1, 2, 3, 2.5) for d in (3, 20, 40)],
)
def test_every_algorithm_gives_the_same_bits(rng, metric, p, d, dtype):
    X, Q = (np.round(rng.uniform(-1.5, 1.5, (n, d)), 1).astype(dtype) for n in (500, 40))
    X[:20], X[20], Q[0], Q[1] = X[100:120], 0, X[5], 0
    answers = [
        NearestNeighbors(algorithm=a, metric=metric, p=p).fit(X).kneighbors(Q, 9)
        for a in ALGORITHMS
    ]
    for answer in answers[1:]:
        assert_same(answer, answers[0])
    (distances, indices), table = answers[0], ORACLES[metric](Q.astype(float), X.astype(float), p)
    np.testing.assert_allclose(distances, np.sort(table)[:, :9], rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(
        distances, np.take_along_axis(table, indices, 1), rtol=1e-9, atol=1e-12
    )
    assert np.all(np.lexsort((indices, distances)) == np.arange(9))


def test_very_sparse_manhattan_distances_keep_their_digits(rng):
    X = sparse.random_array((150, 3000), density=0.004, rng=rng).toarray()
    X *= rng.choice([-1, 1e6], X.shape)
    X[1], X[2], X[3] = X[0], X[0] * (1 + 1e-12), 0
    found = NearestNeighbors(p=1).fit(sparse.csr_array(X)).kneighbors(sparse.csr_array(X), 150)[0]
    np.testing.assert_allclose(found, np.sort(cdist(X, X, "cityblock")), rtol=1e-10)


@pytest.mark.parametrize("metric", ["manhattan", "euclidean"])
def test_a_sparse_row_at_just_the_radius_is_a_neighbour(metric):
    X = sparse.csr_array(([0.6, 0.25, 0.6, 0.75], [0, 1, 0, 1], [0, 2, 4]), shape=(2, 400))
    distances, _ = NearestNeighbors(metric=metric).fit(X).radius_neighbors(radius=0.5)
    assert [list(found) for found in distances] == [[0.5], [0.5]]


def test_sparse_manhattan_ties_are_those_of_dense_rows(rng):
    X = (rng.random((300, 400)) < 0.02) * rng.integers(1, 10, (300, 400)) / 10
    dense, stored = (NearestNeighbors(p=1).fit(Z).kneighbors() for Z in (X, sparse.csr_array(X)))
    assert_same(stored, dense)


def test_sparse_cosine_ties_at_one(rng):
    X = sparse.random_array((200, 3000), density=0.002, rng=rng, format="csr")
    table = cosine_distances(X[:30], X).round(12)
    found = NearestNeighbors(metric="cosine").fit(X).kneighbors(X[:30], 12)
    assert_same(found, [part[:, :12] for part in sorted_table(table)], 1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_sketch_loses_nothing(rng, metric, dtype):
    """Long rows near a plane of few dimensions, with duplicates, an offset and outliers."""
    X = np.round(rng.normal(size=(5600, 5)) @ rng.normal(size=(5, 100)) * 2) + 300
    X[:50], X[50], X[-1] = X[100:150], 1e7, -1e6
    X, Q = X[:5000].astype(dtype), X[5000:].astype(dtype)
    Q[:20] = X[:20]
    model = NearestNeighbors(metric=metric).fit(X)
    before = model.kneighbors(Q[:100])  # too few to make a sketch
    distances, indices = model.kneighbors(Q)
    assert_same([distances[:100], indices[:100]], before)
    expected = sorted_table(cdist(Q, X, metric))
    np.testing.assert_allclose(distances, expected[0][:, :5], rtol=1e-9, atol=1e-14)
    assert metric == "cosine" or np.all(indices == expected[1][:, :5])


def test_many_queries_come_back_in_their_own_order(rng):
    X = rng.integers(300, size=(40_000, 2)) * 1.0
    Q = rng.integers(300, size=(1500, 2)) * 1.0
    tree, brute = (NearestNeighbors(algorithm=a).fit(X) for a in ("kd_tree", "brute"))
    assert_same(tree.kneighbors(Q), brute.kneighbors(Q))
    radii = rng.integers(4, size=len(Q))
    assert (
        tree.radius_neighbors_graph(Q, radii) != brute.radius_neighbors_graph(Q, radii)
    ).nnz == 0


def test_auto_looks_at_the_data_and_not_at_the_column_count(rng):
    noise = rng.normal(size=(20_000, 24))
    sheet = noise[:, :2] @ rng.normal(size=(2, 24))
    for X, suits_tree in (sheet, True), (noise, False):
        model = NearestNeighbors().fit(X)
        first = model.kneighbors(X[:1])
        assert not model._search.index.uses_tree()
        model.kneighbors(X[:20])
        assert model._search.index.uses_tree() == suits_tree
        assert_same(model.kneighbors(X[:1]), first)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("shape", [(21_000, 21), (4500, 101), (130, 3301)])
def test_a_query_alone_has_the_bits_that_it_has_in_a_batch(metric, shape, rng):
    """Alone, it reads the rows in place, and threads share them out."""
    X = rng.normal(size=shape)
    X[1::2] = X[::2]
    model = NearestNeighbors(metric=metric, algorithm="brute").fit(X)
    distances, indices = model.kneighbors(X[:40])
    assert_same(model.kneighbors(X[7:8]), (distances[7:8], indices[7:8]))
    within = model.radius_neighbors(X[7:8], distances[7, 3])
    assert_same([part[0] for part in within], (distances[7, :4], indices[7, :4]))


def test_long_and_short_neighbourhoods_of_a_tree_keep_their_places(rng):
    X = rng.integers(40, size=(900, 2)) * 1.0
    radii = rng.choice([0, 2, 25], len(X))
    table = np.sqrt(((X[:, None] - X) ** 2).sum(axis=2))
    np.fill_diagonal(table, np.inf)
    distances, indices = NearestNeighbors().fit(X).radius_neighbors(radius=radii)
    for query, row in enumerate(table):
        order = np.argsort(row, kind="stable")[: np.sum(row <= radii[query])]
        assert_same((distances[query], indices[query]), (row[order], order))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("d", [1, 50])
def test_an_offset_costs_no_digits(algorithm, container, d):
    X = np.full((5, d), 1.7e9)
    query = np.full((3, d), 1.7e9)
    X[:, 0] += np.arange(5)
    query[:, 0] += 3.1
    found = NearestNeighbors(algorithm=algorithm).fit(container(X)).kneighbors(container(query), 1)
    assert_same(found, [0.1, 3], 1e-6)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("dtype", "scale"), [("f4", 1e-30), ("f4", 1e30), ("f8", 1e-120), ("f8", 1e120)]
)
def test_units_change_nothing(rng, algorithm, dtype, scale):
    X = rng.normal(size=(100, 40))
    found, expected = (
        NearestNeighbors(algorithm=algorithm).fit(Z).kneighbors()
        for Z in ((X * scale).astype(dtype), X)
    )
    assert_same([found[0] / scale, found[1]], expected, 1e-5)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_squares_out_of_range_are_refused(rng, scale):
    with pytest.raises(ValueError, match="rescale"):
        NearestNeighbors().fit(rng.normal(size=(9, 2)) * scale).kneighbors()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_high_order_does_not_overflow(algorithm):
    model = NearestNeighbors(p=200, algorithm=algorithm).fit([[900, 0], [100, 0]])
    assert_same(model.kneighbors([[0, 0]], 1), [100, 1])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_the_radius_is_inclusive(algorithm, p):
    grid = np.indices((9, 9)).reshape(2, -1).T
    found = NearestNeighbors(algorithm=algorithm, p=p).fit(grid).radius_neighbors([[4, 4]], 1)[1][0]
    assert list(found) == (
        [40, 30, 31, 32, 39, 41, 48, 49, 50] if p == np.inf else [40, 31, 39, 41, 49]
    )


@pytest.mark.parametrize("p", [2, 3])
def test_three_distinct_values(p):
    """Quadratic work on these would not end."""
    X = np.arange(300_000)[:, None] % 3 * 1.0
    distances, indices = KDTree(X, p=p).query(X + 0.25, k=2)
    assert_same([distances, indices], [0.25, X + np.array([0, 3])])


def test_a_sorted_grid():
    X = np.indices((550, 550)).reshape(2, -1).T
    assert_same([KDTree(X).query(X + 0.5)[1][:, 0]], [np.arange(len(X))])


def test_kd_tree_answers_as_scikit_learns(rng):
    X = rng.normal(size=(300, 3))
    Q = rng.normal(size=(20, 3))
    radii = rng.random(20)
    ours = pickle.loads(pickle.dumps(KDTree(X, metric="l1")))
    other = theirs.KDTree(X, metric="l1")
    assert_same([*ours.query(Q, 4), ours.data], [*other.query(Q, 4), X], 1e-12)
    assert_same(
        [ours.query_radius(Q, radii, count_only=True)],
        [other.query_radius(Q, radii, count_only=True)],
    )
    found, expected = (
        t.query_radius(Q, radii, return_distance=True, sort_results=True) for t in (ours, other)
    )
    for a, b in zip(found, expected, strict=True):
        assert_same(a, b, 1e-12)


@pytest.mark.parametrize("mode", ["connectivity", "distance"])
def test_graphs_are_scikit_learns(rng, mode):
    X = rng.normal(size=(80, 3))
    ours = NearestNeighbors().fit(X)
    other = theirs.NearestNeighbors().fit(X)
    for method in "kneighbors_graph", "radius_neighbors_graph":
        for queries in None, X[:9] + 0.1:
            a, b = (getattr(model, method)(queries, mode=mode) for model in (ours, other))
            assert type(a) is type(b)
            assert_same([a.toarray()], [b.toarray()], 1e-12)


def test_given_and_called_distances(rng):
    X = rng.integers(4, size=(40, 2)) * 1.0
    Q = rng.integers(4, size=(9, 2)) * 1.0
    table = cdist(Q, X, "cityblock")
    own = cdist(X, X, "cityblock")
    given = NearestNeighbors(metric="precomputed").fit(own)
    called = NearestNeighbors(
        metric=lambda a, b, s: s * np.abs(a - b).sum(), metric_params={"s": 1}
    ).fit(X)
    others = own + np.diag(np.full(40, np.inf))
    for model, queries in (given, table), (called, Q):
        assert_finds(model, queries, table, [1, 7], 1)
        assert_finds(model, None, others, [7], 1)


def test_a_precomputed_graph_keeps_its_zeros(rng):
    X = rng.integers(3, size=(30, 2)) * 1.0
    direct = NearestNeighbors().fit(X)
    graph = direct.kneighbors_graph(X, 6, mode="distance")
    model = NearestNeighbors(metric="precomputed").fit(graph)
    assert_same(model.kneighbors(graph), direct.kneighbors(X))
    with pytest.raises(ValueError, match="7 neighbors per samples are required"):
        model.kneighbors(graph, 7)


@pytest.mark.parametrize("weights", ["uniform", "distance", lambda d: np.exp(-d)])
@pytest.mark.parametrize("shape", [(200,), (200, 3)])
def test_predictions_are_scikit_learns(rng, weights, shape):
    X = rng.normal(size=(200, 3))
    y = rng.integers(4, size=shape)
    for queries in np.r_[X[:5], rng.normal(size=(50, 3))], None:
        a, b = (
            C(4, weights=weights).fit(X, y)
            for C in (KNeighborsClassifier, theirs.KNeighborsClassifier)
        )
        assert_same(
            [a.predict(queries), a.predict_proba(queries)],
            [b.predict(queries), b.predict_proba(queries)],
            1e-12,
        )
        a, b = (
            R(4, weights=weights).fit(X, y)
            for R in (KNeighborsRegressor, theirs.KNeighborsRegressor)
        )
        assert_same([a.predict(queries)], [b.predict(queries)], 1e-12)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_neighbors": 3}, "Expected n_neighbors < n_samples_fit"),
        ({"metric": "nearest"}, "a str among .*'haversine'"),
        ({"metric": "haversine"}, "only valid in 2 dimensions"),
        ({"metric_params": {"w": [1, -1, 1]}}, "weights w must be at least 0"),
        ({"metric_params": {"w": [1]}}, "length of the weights"),
        ({"metric_params": {"VI": 1}}, "takes no parameter 'VI'"),
        ({"metric": "precomputed"}, "Negative values"),
        ({"weights": lambda d: 0 * d}, "zero weights"),
    ],
)
def test_errors_name_the_cause(params, message):
    with pytest.raises((ValueError, TypeError), match=message):
        KNeighborsClassifier(**{"n_neighbors": 1} | params).fit(-np.eye(3), [0, 1, 1]).predict(None)


def test_a_result_too_large_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"GiB.*batches"):
        NearestNeighbors().fit(np.zeros((1_000_000, 1))).kneighbors(n_neighbors=999_999)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_rows_with_nothing_in_common_tie_under_the_cosine(rng, form):
    X = np.kron(np.eye(20), np.ones(3)) * rng.random((20, 60))
    distances, indices = (
        NearestNeighbors(n_neighbors=19, metric="cosine").fit(form(X[1:])).kneighbors(form(X[:1]))
    )
    assert distances.tolist() == [[1.0] * 19]
    assert indices.tolist() == [list(range(19))]
    assert linkage(form(X), "complete", "cosine")[:, 2].tolist() == [1.0] * 19


def test_a_weight_function_may_broadcast_or_be_infinite():
    X = [[0], [1], [3]]
    y = [10, 20, 40]
    by_rank = KNeighborsRegressor(2, weights=lambda d: np.array([3, 1])).fit(X, y)
    assert by_rank.predict([[0], [3]]).tolist() == [12.5, 35]
    inverse = KNeighborsRegressor(2, weights=np.reciprocal).fit(X, y)
    with np.errstate(divide="ignore"):
        assert inverse.predict([[1], [2]]).tolist() == [20, 30]


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_very_sparse_rows_have_the_neighbours_of_their_dense_form(rng, metric):
    X = rng.random((300, 600)) * (rng.random((300, 600)) < 0.02)
    X[:, 0] = 0.5
    X[7] = X[3]
    dense, stored = (
        NearestNeighbors(metric=metric).fit(f(X)) for f in (np.array, sparse.csr_array)
    )
    np.testing.assert_array_equal(stored.kneighbors()[1], dense.kneighbors()[1])
    radius = np.median(dense.kneighbors(n_neighbors=100)[0][:, -1]) * (1 + 1e-9)
    found, expected = (m.radius_neighbors_graph(None, radius, "distance") for m in (stored, dense))
    assert found.nnz == expected.nnz
    assert abs(found - expected).max() < 1e-14
