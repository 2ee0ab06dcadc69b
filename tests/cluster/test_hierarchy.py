"""Trees against the textbook loop, and against SciPy and scikit-learn where nothing ties."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs.cluster import AgglomerativeClustering, linkage
from mlrs.metrics import silhouette_samples, silhouette_score
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, pdist
from sklearn import cluster, metrics
from sklearn.metrics.pairwise import haversine_distances
from sklearn.neighbors import kneighbors_graph

from tests.support.memory import linux_only
from tests.support.registry import assert_same

METHODS = ["single", "complete", "average", "weighted", "ward", "centroid", "median"]
GEOMETRIC = METHODS[4:]


def updated(method, a, b, between, n_a, n_b, n):
    """Lance and Williams's formulas."""
    total = n_a + n_b
    return {
        "single": lambda: np.minimum(a, b),
        "complete": lambda: np.maximum(a, b),
        "average": lambda: (n_a * a + n_b * b) / total,
        "weighted": lambda: (a + b) / 2,
        "ward": lambda: ((n_a + n) * a + (n_b + n) * b - n * between) / (total + n),
        "centroid": lambda: (n_a * a + n_b * b) / total - n_a * n_b * between / total**2,
        "median": lambda: (a + b) / 2 - between / 4,
    }[method]()


def assert_textbook(Z, D, method, adjacent=None):
    """Replays Z by the textbook loop: each merge must be of two closest (adjacent) clusters."""
    power = 2 if method in GEOMETRIC else 1
    D, n = D**power, len(D)
    allowed = ~np.eye(n, dtype=bool) if adjacent is None else adjacent & ~np.eye(n, dtype=bool)
    slot = list(range(n))
    sizes = np.ones(n)
    assert hierarchy.is_valid_linkage(Z)
    for first, second, height, size in Z:
        a = slot[int(first)]
        b = slot[int(second)]
        assert allowed[a, b]
        assert [D[a, b], height**power] == pytest.approx(
            [D[allowed].min()] * 2, rel=1e-9, abs=1e-12
        )
        merged = updated(method, D[a], D[b], D[a, b], sizes[a], sizes[b], sizes)
        if method not in GEOMETRIC:  # only distances along edges count
            merged = np.where(allowed[a] & allowed[b], merged, np.where(allowed[a], D[a], D[b]))
        D[a] = D[:, a] = merged
        allowed[a] = allowed[:, a] = allowed[a] | allowed[b]
        allowed[b] = allowed[:, b] = allowed[a, a] = False
        sizes[a] += sizes[b]
        slot.append(a)
        assert size == sizes[a]


def tied_data(rng):
    yield rng.integers(2, size=(30, 4))
    yield rng.integers(9, size=(150, 2))
    yield np.indices((9, 9)).reshape(2, -1).T
    yield np.eye(70)
    yield np.arange(90)[:, None] ** 2
    yield rng.normal(size=(120, 40))
    yield rng.normal(size=(2, 3))


@pytest.mark.parametrize("method", METHODS)
def test_every_merge_is_a_minimum_at_its_step(rng, method):
    for X in tied_data(rng):
        for source in X, pdist(X), sparse.csr_array(X):
            assert_textbook(linkage(source, method), cdist(X, X), method)


@pytest.mark.parametrize("method", ["single", *GEOMETRIC])
def test_ties_with_enough_rows_for_the_tree(rng, method):
    X = rng.integers(25, size=(700, 2)) if method != "median" else rng.integers(300, size=(700, 1))
    assert_textbook(linkage(X, method), cdist(X, X), method)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(("n", "d"), [(2500, 2), (1100, 12), (500, 90)])
def test_equals_scipy_on_any_number_of_threads(rng, method, n, d):
    X = rng.normal(size=(n, d)) + 3 * rng.integers(3, size=(n, 1))
    found = linkage(X, method)
    assert_same([found], [hierarchy.linkage(X, method)], 1e-9)
    with mlrs.thread_limit(1):
        assert_same([linkage(X, method)], [found])


@pytest.mark.parametrize("method", METHODS[:4])
def test_other_metrics(rng, method):
    X = rng.integers(1, 30, size=(800 if method == "single" else 60, 2)) / 20
    for metric, params in [
        *(
            (name, {})
            for name in ("cityblock", "chebyshev", "cosine", "hamming", "sqeuclidean", "haversine")
        ),
        ("minkowski", {"p": 3, "w": [1, 5]}),
        ("seuclidean", {"V": [1, 5]}),
    ]:
        D = haversine_distances(X) if metric == "haversine" else cdist(X, X, metric, **params)
        found = linkage(X, method, metric, **params)
        if method == "single":
            assert_same(
                [found[:, 2]], [hierarchy.linkage(D[np.triu_indices(len(X), 1)])[:, 2]], 1e-9
            )
        else:
            assert_textbook(found, D, method)


def test_given_and_called_distances(rng):
    X = rng.normal(size=(40, 3))
    expected = linkage(X, "average", "cityblock")
    assert_same([linkage(X, "average", lambda a, b: np.abs(a - b).sum())], [expected], 1e-12)
    for metric, source in (
        ("precomputed", cdist(X, X, "cityblock")),
        (metrics.pairwise.manhattan_distances, X),
    ):
        model = AgglomerativeClustering(linkage="average", metric=metric).fit(source)
        assert_same([model.linkage_matrix_], [expected], 1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_an_offset_costs_no_digits(rng, method):
    X = np.round(rng.normal(size=(100, 3)) * 2**18) / 2**18
    assert_same([linkage(X + 1e9, method)], [linkage(X, method)], 1e-12)


@pytest.mark.parametrize("method", METHODS)
def test_identical_rows(method):
    n = 1200 if method in METHODS[1:4] else 100_000
    assert not linkage(np.ones((n, 2)), method)[:, 2].any()


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_labels_are_numbered_as_scikit_learns(rng, method):
    X = rng.normal(size=(150, 3))
    whole = AgglomerativeClustering(linkage=method).fit(X)
    for params in (
        *({"n_clusters": k} for k in (1, 2, 7, 40, 150)),
        {"n_clusters": None, "distance_threshold": 0.9},
    ):
        ours, theirs = (
            A(linkage=method, **params).fit(X)
            for A in (AgglomerativeClustering, cluster.AgglomerativeClustering)
        )
        assert ours.n_clusters_ == theirs.n_clusters_
        if method == "single":  # scikit-learn does not order its children there
            assert metrics.rand_score(ours.labels_, theirs.labels_) == 1
        else:
            assert_same([ours.labels_, ours.children_], [theirs.labels_, theirs.children_])
        assert_same(
            [whole.cut(params["n_clusters"], height=params.get("distance_threshold"))],
            [ours.labels_],
        )


def test_scipy_reads_the_tree(rng):
    model = AgglomerativeClustering(4).fit(rng.normal(size=(50, 2)))
    assert (
        metrics.rand_score(hierarchy.fcluster(model.linkage_matrix_, 4, "maxclust"), model.labels_)
        == 1
    )
    assert sorted(hierarchy.dendrogram(model.linkage_matrix_, no_plot=True)["leaves"]) == list(
        range(50)
    )


@pytest.mark.parametrize("method", ["centroid", "median"])
def test_falling_heights_are_cut_by_merge_order(method):
    model = AgglomerativeClustering(linkage=method).fit([[0, 0], [1, 0], [0.5, 0.9]])
    assert model.distances_ == pytest.approx([1, 0.9])
    assert model.labels_.tolist() == [0, 0, 1]


@pytest.mark.parametrize("method", METHODS)
def test_connectivity_follows_the_textbook(rng, method):
    X = rng.integers(6, size=(60, 2)) * 1.0
    adjacent = np.eye(60, k=1, dtype=bool) | (rng.random((60, 60)) < 0.03)
    for graph in adjacent, sparse.coo_array(adjacent), lambda X: adjacent:
        model = AgglomerativeClustering(linkage=method, connectivity=graph).fit(X)
        assert_textbook(model.linkage_matrix_, cdist(X, X), method, adjacent | adjacent.T)


@pytest.mark.parametrize("method", ["single", "complete", "average", "ward"])
def test_components_are_joined_as_in_scikit_learn(rng, method):
    X = rng.normal(size=(120, 2)) + 9 * rng.integers(2, size=(120, 2))
    params = {"linkage": method, "connectivity": kneighbors_graph(X, 5), "compute_distances": True}
    with pytest.warns(UserWarning, match="connected components .* is 4"):
        ours, theirs = (
            A(6, **params).fit(X)
            for A in (AgglomerativeClustering, cluster.AgglomerativeClustering)
        )
    assert_same([ours.distances_, ours.n_connected_components_], [theirs.distances_, 4], 1e-9)
    assert metrics.rand_score(ours.labels_, theirs.labels_) == 1


def test_the_tree_is_cached(rng, tmp_path):
    X = rng.normal(size=(20, 2))
    for k in 2, 3:
        AgglomerativeClustering(k, memory=str(tmp_path)).fit(X)
    assert len(list(tmp_path.rglob("output.pkl"))) == 1


@pytest.mark.parametrize(
    ("X", "method", "metric", "message"),
    [
        ([[1, 1], [0, 0]], "average", "cosine", "row 1 of X is all zeros"),
        ([1, np.nan, 1], "single", "euclidean", "entry 1 .* is NaN"),
        ([1, 1, -1], "ward", "euclidean", "not negative, but entry 2"),
        ([1, 1], "single", "euclidean", "length of the condensed"),
        ([[0, -1], [-1, 0]], "average", "precomputed", "Negative values"),
        ([[0, np.nan], [1, 0]], "average", "precomputed", "contains NaN"),
        ([[0, 1, 1], [1, 0, 1]], "average", "precomputed", "should be square"),
        ([[0], [1]], "ward", "cityblock", "Ward can only work with euclidean"),
        ([[0]], "single", "euclidean", "at least 2"),
        *(([[0], [1e200], [3e200]], method, "euclidean", "rescaled") for method in METHODS),
    ],
)
def test_errors_name_the_cause(X, method, metric, message):
    with pytest.raises(ValueError, match=message):
        linkage(X, method, metric)


def test_a_matrix_too_large_is_refused_at_once():
    with pytest.raises(MemoryError, match=r"931.3 GiB.*Single, ward, centroid and median"):
        AgglomerativeClustering(linkage="average").fit(np.arange(500_000.0)[:, None])


@linux_only
@pytest.mark.parametrize(
    ("method", "n", "most"),
    [("ward", 200_000, 60), ("single", 200_000, 60), ("average", 6000, 160)],
)
def test_memory_is_linear_or_one_matrix(run_script, method, n, most):
    peak = run_script(f"""
        import numpy as np
        from tests.support.memory import peak_during
        from mlrs.cluster import linkage
        X = np.random.default_rng(0).random(({n}, 2))
        print(peak_during(lambda: linkage(X, {method!r})))
    """)
    assert float(peak) < most  # the matrix of 6,000 rows is 137 MiB


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_silhouettes_follow_their_definition(rng, metric, container):
    X = rng.integers(1, 5, size=(400, 3)) * 1.0
    labels = np.r_[rng.integers(6, size=399), 9]
    D = cdist(X, X, metric)
    expected = np.zeros(400)
    for i, label in enumerate(labels[:-1]):
        a = D[i, labels == label].sum() / (np.sum(labels == label) - 1)
        b = min(D[i, labels == other].mean() for other in set(labels) - {label})
        expected[i] = (b - a) / max(a, b)
    np.fill_diagonal(D, 0)
    found = (
        silhouette_samples(container(X), labels, metric=metric),
        silhouette_samples(D, labels.astype(str), metric="precomputed"),
    )
    assert_same(found, [expected] * 2, 1e-9)


def test_silhouette_score(rng):
    X = np.round(rng.normal(size=(200, 2)) * 64)
    labels = rng.integers(3, size=200)
    for params in {}, {"sample_size": 50, "random_state": 0}, {"metric": "minkowski", "p": 3}:
        assert silhouette_score(X + 1e12, labels, **params) == pytest.approx(
            metrics.silhouette_score(X, labels, **params)
        )
    assert silhouette_score(np.ones((4, 1)), [0, 0, 1, 1]) == 0
    with pytest.raises(ValueError, match="Number of labels is 1"):
        silhouette_score(X, np.zeros(200))


def test_silhouettes_leave_out_a_rows_distance_to_itself(rng):
    X = rng.random((30, 3))
    labels = np.arange(30) % 3
    X[:4] = 0
    expected = metrics.silhouette_samples(X, labels, metric="cosine")
    assert_same([silhouette_samples(X, labels, metric="cosine")], [expected], 1e-12)


def test_silhouettes_read_an_asymmetric_matrix_by_rows(rng):
    D = rng.random((30, 30)) * (1 - np.eye(30))
    labels = np.arange(30) % 3
    expected = metrics.silhouette_samples(D, labels, metric="precomputed")
    for names in labels, labels + 0.5, labels.astype(object):
        assert_same([silhouette_samples(D, names, metric="precomputed")], [expected], 1e-12)


def test_distances_that_round_below_zero(rng):
    X = np.repeat(rng.normal(size=(20, 5)), 2, axis=0)
    D = 1 - metrics.pairwise.cosine_similarity(X)
    assert D.min() < 0
    expected = linkage(X, "average", "cosine")[:, 2]
    given = AgglomerativeClustering(metric="precomputed", linkage="average").fit(D)
    called = linkage(X, "average", lambda a, b: 1 - a @ b / np.sqrt(a @ a) / np.sqrt(b @ b))
    assert given.distances_ == pytest.approx(expected, abs=1e-12)
    assert called[:, 2] == pytest.approx(expected, abs=1e-12)
    with pytest.raises(ValueError, match="metric returned NaN or infinity"):
        linkage(X, "average", lambda a, b: np.inf)


def test_single_linkage_of_one_hot_rows(rng):
    X = np.eye(70)[rng.integers(70, size=200)]
    assert_textbook(linkage(X, "single"), cdist(X, X), "single")


def test_wide_rows_tie_alike_dense_and_sparse(rng):
    X = (rng.random((60, 80)) < 0.15) * 1.0
    assert_same([linkage(sparse.csr_array(X), "ward")], [linkage(X, "ward")])


def same_cluster(labels):
    return labels[:, None] == labels


@pytest.mark.parametrize(
    "params",
    [{"linkage": "centroid"}, {"linkage": "median"}, {"connectivity": sparse.eye(60, k=1)}],
)
def test_no_cluster_holds_a_merge_at_or_above_the_height_of_its_cut(params, rng):
    X = rng.normal(size=(60, 5))
    model = AgglomerativeClustering(**params).fit(X)
    assert (np.diff(model.distances_) < 0).any()
    for height in model.distances_:
        expected = hierarchy.fcluster(model.linkage_matrix_, np.nextafter(height, 0), "distance")
        labels = model.cut(height=height)
        assert (same_cluster(labels) == same_cluster(expected)).all()
        assert set(labels) == set(range(expected.max()))
    model.set_params(n_clusters=None, distance_threshold=np.median(model.distances_)).fit(X)
    assert (model.labels_ == model.cut(height=model.distance_threshold)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "call",
    [
        lambda D, metric: linkage(D, "single", metric),
        lambda D, metric: AgglomerativeClustering(linkage="average", metric=metric).fit(D),
        lambda D, metric: silhouette_score(D, np.arange(50) % 2, metric=metric),
    ],
)
def test_distances_taken_for_rows_are_a_warning(call, dtype, rng):
    D = metrics.pairwise_distances(rng.normal(size=(50, 3)).astype(dtype))
    with pytest.warns(UserWarning, match="distance matrix.*precomputed"):
        call(D, "euclidean")
    # Any warning from these is an error.
    call(D, "precomputed")
    for rows in np.triu(D), D + np.eye(50), -D:
        call(rows, "euclidean")


@pytest.mark.parametrize(
    "labels",
    [
        [0, 0, 1, 1, np.nan],
        [0, 0, 1, 1, np.inf],
        [0, 0, 1, 1, None],
        ["a", "a", "b", "b", np.nan],
        pd.Series(["a", "a", "b", "b", None], dtype="string"),
        pd.Series([0, 0, 1, 1, None], dtype="Int64"),
        pd.Categorical(["a", "a", "b", "b", None]),
        np.array([0, 0, 1, 1, "NaT"], dtype="M8[D]"),
    ],
)
@pytest.mark.parametrize("sample_size", [None, 4])
def test_a_silhouette_needs_every_label(labels, sample_size):
    with pytest.raises(ValueError, match=r"labels contains NaN.* row 4"):
        silhouette_score([[0], [1], [5], [6], [9]], labels, sample_size=sample_size)


@pytest.mark.parametrize(
    ("method", "metric"),
    [(method, "euclidean") for method in METHODS]
    + [("average", metric) for metric in ["cosine", "cityblock", "sqeuclidean"]],
)
def test_a_few_very_long_rows_give_the_textbook_tree(rng, method, metric):
    X = rng.normal(size=(13, 1100))
    X[5] = X[2]
    assert_textbook(linkage(X, method, metric), cdist(X, X, metric), method)
    if metric == "euclidean":
        with pytest.raises(ValueError, match="not finite"):
            linkage(X * 1e160, method)
