"""K-means against Lloyd's algorithm as the textbook gives it."""

import numpy as np
import pytest
from mlrs.cluster import KMeans, MiniBatchKMeans
from scipy import optimize, sparse
from sklearn import cluster, datasets
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from tests.support.memory import linux_only
from tests.support.registry import assert_same

may_not_converge = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def distances(X, centers, metric="minkowski", p=2):
    if metric == "cosine":
        return 1 - unit(X) @ unit(centers).T
    with np.errstate(divide="ignore"):
        return np.linalg.norm(X[:, None] - centers, ord=p, axis=2)


def unit(X):
    return X / np.linalg.norm(X, axis=-1, keepdims=True)


def lloyd(X, start, steps, center_of=lambda rows: rows.mean(axis=0), dtype=np.float64, **metric):
    centers = start.copy()
    for _ in range(steps):
        labels = distances(X, centers, **metric).argmin(axis=1)
        centers = np.array([center_of(X[labels == j]) for j in range(len(centers))])
        centers = centers.astype(dtype).astype(float)
    return centers, distances(X, centers, **metric).argmin(axis=1)


@may_not_converge
@pytest.mark.parametrize("container", [np.float64, np.float32, sparse.csr_array])
@pytest.mark.parametrize(
    ("n", "d", "k"), [(25, 2, 3), (900, 1, 7), (1500, 3, 270), (700, 17, 9), (500, 64, 21)]
)
def test_takes_exactly_lloyds_steps(rng, n, d, k, container):
    X = np.round(rng.normal(size=(n, d)) * 64) + 4096 * (container is not sparse.csr_array)
    X[n // 2 :][: n // 10] = X[: n // 10]
    start = rng.permutation(np.unique(X, axis=0))[:k]
    for steps in 1, 2, 12:
        model = KMeans(k, init=start, max_iter=steps, tol=0).fit(container(X))
        centers, labels = lloyd(X, start, steps, dtype=model.cluster_centers_.dtype)
        assert_same([model.labels_, model.predict(container(X))], [labels] * 2)
        assert_same([model.cluster_centers_], [centers], 1e-9)
        assert model.inertia_ == pytest.approx(((X - centers[labels]) ** 2).sum(), rel=1e-9)


@pytest.mark.parametrize("d", [2, 10, 50])
def test_ties_go_to_the_first_centre(rng, d):
    X = rng.integers(2, size=(500, d)).astype(float)
    model = KMeans(2, random_state=0).fit(X)
    model.cluster_centers_ = X[:9]
    assert_same([model.predict(X)], [((X[:, None] - X[:9]) ** 2).sum(axis=2).argmin(axis=1)])


def test_stops_where_scikit_learn_does():
    X = datasets.load_digits().data + np.random.default_rng(0).normal(0, 0.01, (1797, 64))
    for tol in 0, 1e-4, 0.05:
        ours, theirs = (K(10, init=X[:10], tol=tol).fit(X) for K in (KMeans, cluster.KMeans))
        assert ours.n_iter_ == theirs.n_iter_
        assert_same(
            [ours.labels_, ours.transform(X), ours.score(X)],
            [theirs.labels_, theirs.transform(X), theirs.score(X)],
            1e-6,
        )


def minimiser(p):
    def root(column):
        def gradient(c):
            return np.sum(np.sign(c - column) * np.abs(c - column) ** (p - 1))

        return optimize.brentq(gradient, column.min(), column.max(), xtol=1e-14)

    return lambda rows: np.array([root(column) for column in rows.T])


METRICS = [
    ({"metric": "manhattan"}, {"p": 1, "center_of": lambda rows: np.median(rows, axis=0)}),
    ({"metric": "chebyshev"}, {"p": np.inf}),
    (
        {"metric": "cosine"},
        {"metric": "cosine", "center_of": lambda rows: unit(unit(rows).sum(axis=0))},
    ),
    *(({"metric": "minkowski", "p": p}, {"p": p, "center_of": minimiser(p)}) for p in (1.2, 3, 40)),
    *(({"metric": "minkowski", "p": p}, {"p": p}) for p in (2, np.inf, -1.5, -np.inf)),
]


@may_not_converge
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("params", "oracle"), METRICS, ids=[str(m[0]) for m in METRICS])
def test_each_metric_has_its_own_centre_and_inertia(rng, params, oracle, container):
    X = rng.normal(size=(300, 4))
    start = rng.normal(size=(4, 4)) / 2
    X[:, 1:] *= rng.random((300, 3)) < 0.7
    model = KMeans(4, init=start, max_iter=6, tol=0, **params).fit(container(X))
    centers, labels = lloyd(X, start, model.n_iter_, **oracle)
    p = oracle.get("p", 1)
    table = distances(X, centers, oracle.get("metric"), oracle.get("p"))
    assert_same(
        [model.labels_, model.cluster_centers_, model.transform(container(X))],
        [labels, centers, table],
        1e-9,
    )
    assert model.inertia_ == pytest.approx(
        (table.min(axis=1) ** (p if 0 < p < np.inf else 1)).sum()
    )
    assert model.score(container(X)) == pytest.approx(-model.inertia_)


@may_not_converge
@pytest.mark.parametrize("p", [0.01, 0.5, 0.9])
def test_a_fractional_p_never_raises_the_cost(rng, p):
    X = np.round(rng.normal(size=(200, 3)), 1)
    params = {"init": X[:4] + 0.01, "metric": "minkowski", "p": p, "tol": 0}
    models = [KMeans(4, max_iter=steps, **params).fit(X) for steps in range(1, 8)]
    costs = [(np.abs(X - m.cluster_centers_[m.labels_]) ** p).sum() for m in models]
    assert costs == pytest.approx([m.inertia_ for m in models])
    assert np.diff(costs).max() <= 1e-9
    assert costs[-1] < costs[0]


def test_a_cycle_is_stopped(rng):
    with pytest.warns(ConvergenceWarning, match="cycle"):
        models = [
            KMeans(3, metric="minkowski", p=-np.inf, tol=0, max_iter=10**9, random_state=0).fit(X)
            for X in rng.normal(size=(30, 20, 3))
        ]
    assert max(model.n_iter_ for model in models) < 1000


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_integer_weights_are_repeated_rows(rng, metric):
    X = rng.normal(size=(80, 3))
    weights = rng.integers(4, size=80)
    weighted = KMeans(3, init=X[:3], metric=metric).fit(X, sample_weight=weights)
    repeated = KMeans(3, init=X[:3], metric=metric).fit(X.repeat(weights, axis=0))
    assert_same(
        [weighted.cluster_centers_, weighted.inertia_],
        [repeated.cluster_centers_, repeated.inertia_],
        1e-10,
    )


@pytest.mark.parametrize("Model", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize(("copies", "d"), [(1, 1), (50, 1), (50, 10), (50, 60)])
@pytest.mark.parametrize(
    ("dtype", "offset", "scale"),
    [("f4", 1e5, 1), ("f8", 1e13, 1), ("f4", 0, 1e-30), ("f4", 0, 1e30), ("f8", 0, 1e-100)],
)
def test_offsets_and_units_change_nothing(Model, copies, d, dtype, offset, scale):
    X = (np.tile([[0], [1], [10], [11]], (copies, d)) * scale + offset).astype(dtype)
    model = Model(2, random_state=0, n_init=3).fit(X)
    for labels in model.labels_, model.predict(X):
        assert list(labels == labels[0]) == [True, True, False, False] * copies


def test_a_tiny_inertia_is_not_lost():
    X = np.array([[-5.0002], [-4.9998], [4.9998], [5.0002]], np.float32)
    assert KMeans(2, random_state=0).fit(X).inertia_ == pytest.approx(1.6e-7, rel=0.01)


@pytest.mark.parametrize("init", ["k-means++", "random"])
@pytest.mark.parametrize("scale", [1, 0.1])
def test_fewer_distinct_rows_than_clusters(init, scale):
    with pytest.warns(ConvergenceWarning, match=r"distinct clusters \(3\)"):
        model = KMeans(4, init=init, random_state=0).fit(np.c_[[1, 1, 1, 5, 5, 9]] * scale)
    assert model.inertia_ == 0
    assert model.n_iter_ <= (1 if init == "k-means++" else 3)


@pytest.mark.parametrize("Model", [KMeans, MiniBatchKMeans])
@pytest.mark.parametrize("init", ["k-means++", "random"])
def test_an_outlier_of_no_weight_has_no_effect(rng, Model, init):
    X = rng.normal(size=(60, 2))
    weights = np.r_[np.ones(59), 0]
    without_outlier = Model(3, init=init, random_state=0).fit(X, sample_weight=weights)
    X[-1] = 1e12
    with_outlier = Model(3, init=init, random_state=0).fit(X, sample_weight=weights)
    assert_same(
        [with_outlier.cluster_centers_, with_outlier.inertia_],
        [without_outlier.cluster_centers_, without_outlier.inertia_],
    )


def test_an_empty_cluster_takes_the_farthest_row_that_has_weight():
    model = KMeans(2, init=[[1], [500]]).fit(
        [[0], [1], [2], [9], [500]], sample_weight=[1, 1, 1, 1, 0]
    )
    assert model.cluster_centers_.tolist() == [[1], [9]]


def test_a_huge_row_leaves_no_trace_in_a_cluster_that_it_passed_through():
    model = KMeans(2, init=[[0], [3e15]], tol=0).fit([[0.1], [0.2], [0.6], [1.4e15], [2e15]])
    assert model.cluster_centers_[0, 0] == pytest.approx(0.3, rel=1e-15)


def test_greedy_seeding_is_as_good_as_scikit_learns():
    X, _ = datasets.make_blobs(3000, 3, centers=40, cluster_std=0.3, random_state=0)
    ours, theirs = (
        [K(40, random_state=seed).fit(X).inertia_ for seed in range(20)]
        for K in (KMeans, cluster.KMeans)
    )
    assert np.mean(ours) < 1.1 * np.mean(theirs)
    assert len(set(ours)) > 1


def test_the_run_with_the_lowest_inertia_is_kept():
    starts = iter([[[0], [1], [15]], [[0], [10], [20]], [[5], [20], [21]]])
    model = KMeans(3, init=lambda X, k, random_state: next(starts), n_init=3)
    assert model.fit([[0], [1], [10], [11], [20], [21]]).inertia_ == 1.5


@pytest.mark.parametrize(
    ("params", "weights", "message"),
    [
        ({"n_clusters": 4}, None, "n_samples=3 should be >= n_clusters=4"),
        ({"init": [[0, 0]]}, None, "does not match the number of clusters"),
        ({"metric": "cosine"}, None, "row 0 of X is all zeros"),
        ({"metric": "minkowski", "p": 0}, None, "'p' parameter"),
        ({"p": 3}, None, "needs metric='minkowski'"),
        ({}, [1, -1, 1], "Negative values"),
    ],
)
def test_errors_name_the_cause(params, weights, message):
    with pytest.raises(ValueError, match=message):
        KMeans(**{"n_clusters": 2} | params).fit([[0, 0], [1, 0], [0, 1]], sample_weight=weights)


@may_not_converge
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wide_sparse_rows_take_the_steps_of_dense_ones(rng, metric, dtype):
    X = (rng.random((200, 700)) < 3 / np.arange(3, 703)) * rng.uniform(1, 2, (200, 700))
    X = np.vstack([X, X[:20]]).astype(dtype)
    weights = rng.integers(0, 3, len(X))
    # The repeated centre starts with an empty cluster.
    start = X[[*range(18), 0]] + (rng.random((1, 700)) < 0.01)
    model = KMeans(19, init=start, metric=metric, tol=0)
    dense = model.fit(X, sample_weight=weights)
    expected = [dense.labels_, dense.cluster_centers_, dense.inertia_, dense.n_iter_]
    rows = sparse.csr_array(X)
    model.fit(rows, sample_weight=weights)
    assert_same(
        [model.labels_, model.cluster_centers_, model.inertia_, model.n_iter_], expected, 1e-6
    )
    assert [model.predict(rows[[i]])[0] for i in range(30)] == model.labels_[:30].tolist()


@may_not_converge
@pytest.mark.parametrize("init", ["k-means++", "given"])
@pytest.mark.parametrize(
    "model",
    [KMeans(5, tol=0), KMeans(5, tol=100), MiniBatchKMeans(5, batch_size=50, tol=10)],
    ids=repr,
)
def test_empty_columns_are_fitted_as_dense_ones_are(rng, model, init):
    X = np.zeros((200, 3000))
    X[:, rng.choice(2999, 6, replace=False)] = rng.normal(size=(200, 6))
    if init == "given":
        init = X[:5].copy()
        init[0, -1] = 1
    expected = clone(model).set_params(init=init, random_state=0).fit(X)
    found = clone(expected).fit(sparse.csr_array(X))
    assert found.n_iter_ == expected.n_iter_
    np.testing.assert_array_equal(found.labels_, expected.labels_)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-12)


@pytest.mark.parametrize("k", [2, 7, 20])
@pytest.mark.parametrize("d", [1, 9, 70, 261, 1100])
def test_predictions_repeat_the_fit_and_ties_go_to_the_first_centre(rng, d, k):
    X = rng.normal(size=(301, d))
    model = KMeans(k, random_state=0).fit(X)
    np.testing.assert_array_equal(model.predict(X), model.labels_)
    assert model.score(X) == -model.inertia_

    X = rng.integers(2, size=(301, d)).astype(float)
    model.cluster_centers_ = X[:k]
    np.testing.assert_array_equal(model.predict(X), distances(X, X[:k]).argmin(axis=1))
    X[300, d - 1] = np.nan
    with pytest.raises(ValueError, match=f"row 300, column {d - 1}"):
        model.predict(X)


@pytest.mark.parametrize("k", [1, 3, 6, 40])
def test_sparse_predictions_follow_centres_that_are_edited_in_place(rng, k):
    X = sparse.random_array((90, 700), density=0.02, format="csr", random_state=rng)
    model = KMeans(k, random_state=0).fit(X)
    model.predict(X)
    model.cluster_centers_[0] += rng.normal(size=700) / 100
    expected = distances(X.toarray(), model.cluster_centers_)
    np.testing.assert_allclose(model.transform(X), expected, rtol=1e-10)
    np.testing.assert_array_equal(model.predict(X), expected.argmin(axis=1))
    assert model.score(X) == pytest.approx(-np.sum(expected.min(axis=1) ** 2), rel=1e-10)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("method", ["fit", "predict", "score"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_sparse_value_that_is_not_finite_is_named(metric, method, value):
    X = sparse.csr_array(np.eye(4, 500, 300))
    model = KMeans(2, metric=metric, random_state=0).fit(X)
    X.data[2] = value
    with pytest.raises(ValueError, match="column 302"):
        getattr(model, method)(X)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("shape", [(1, 5), (1, 300), (200, 5), (200, 300)])
@pytest.mark.parametrize("method", ["predict", "transform", "score"])
def test_centres_that_are_not_finite_are_refused(container, shape, method):
    model = KMeans(2, random_state=0).fit(np.eye(shape[1]))
    model.cluster_centers_[:, 3] = 0, np.nan
    with pytest.raises(ValueError, match="centers contains NaN"):
        getattr(model, method)(container(np.eye(*shape)))


def test_a_table_too_large_is_refused_at_once():
    model = KMeans(1).fit([[0.0]])
    model.cluster_centers_ = X = np.zeros((3_000_000, 1))
    with pytest.raises(MemoryError, match=r"GiB.*batches"):
        model.transform(X)


@linux_only
@pytest.mark.parametrize(("n", "d", "k"), [(400_000, 32, 100), (60_000, 256, 1000)])
def test_memory_is_well_below_x_and_any_table_of_distances(run_script, n, d, k):
    fraction = run_script(f"""
        import numpy as np, mlrs
        from tests.support.memory import peak_during
        X = np.random.default_rng(0).random(({n}, {d}))
        model = mlrs.KMeans({k}, init=X[:{k}], max_iter=2)
        print(peak_during(lambda: model.fit(X)) * 2**20 / X.nbytes)
    """)
    assert float(fraction) < 0.75


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_mini_batches_are_running_means(rng, container):
    start = rng.normal(size=(4, 3))
    model = MiniBatchKMeans(4, init=start, reassignment_ratio=0)
    centers = start.copy()
    totals = np.zeros(4)
    for X, weights in zip(rng.normal(size=(5, 40, 3)), rng.random((5, 40)), strict=True):
        for x, weight, j in zip(X, weights, distances(X, centers).argmin(axis=1), strict=True):
            totals[j] += weight
            centers[j] += weight / totals[j] * (x - centers[j])
        model.partial_fit(container(X), sample_weight=weights)
    assert_same([model.cluster_centers_, model.n_steps_], [centers, 5], 1e-12)


def test_mini_batches_come_close_to_lloyd():
    X, _ = datasets.make_blobs(20_000, 5, centers=12, random_state=0)
    exact = KMeans(12, n_init=3, random_state=0).fit(X).inertia_
    assert MiniBatchKMeans(12, n_init=3, random_state=0).fit(X).inertia_ < 1.02 * exact
    estimated = MiniBatchKMeans(12, n_init=3, random_state=0, compute_labels=False).fit(X)
    assert estimated.inertia_ == pytest.approx(exact, rel=0.1)
    assert not hasattr(estimated, "labels_")


def test_a_centre_of_low_weight_is_reassigned(rng):
    model = MiniBatchKMeans(2, init=[[0], [1e6]], random_state=0).fit(rng.normal(size=(3000, 1)))
    assert np.abs(model.cluster_centers_).max() < 2


def test_small_steps_add_up_in_float32():
    model = MiniBatchKMeans(1).partial_fit(np.full((1000, 1), 1e6, np.float32))
    for _ in range(100):
        model.partial_fit(np.full((10, 1), 1e6 + 1, np.float32))
    assert model.cluster_centers_.tolist() == [[1e6 + 0.5]]


def test_rows_of_no_weight_change_no_mini_batch(rng):
    X = rng.normal(size=(400, 3))
    padded = np.r_[np.zeros((50, 3)), X]
    found = MiniBatchKMeans(4, random_state=0).fit(padded, None, np.arange(450) >= 50)
    expected = MiniBatchKMeans(4, random_state=0).fit(X)
    assert np.array_equal(found.cluster_centers_, expected.cluster_centers_)
    assert np.array_equal(found.labels_[50:], expected.labels_)
