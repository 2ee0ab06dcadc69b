"""Fits on a real cluster of two processes, against the same fits on one machine."""

import os
import pickle
from pathlib import Path

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import mlrs
import numpy as np
import pandas as pd
import pytest
from distributed import Client, WorkerPlugin
from mlrs._runtime import runner
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone, is_regressor
from sklearn.model_selection import GridSearchCV

from tests.linear_model.test_hostile_least_squares import assert_no_worse_than_an_svd
from tests.support import hostile
from tests.support.registry import assert_same, outputs

#: The partitions are uneven, one is empty, and there are too many for one task to merge.
CHUNKS = (3, 0, 40, 1, 90, 20, 16, 30, 50, 25, 25)
N = sum(CHUNKS)

MODELS = [
    mlrs.LinearRegression(),
    mlrs.Ridge(positive=True),
    mlrs.PCA(3, whiten=True),
    mlrs.LogisticRegression(class_weight="balanced", tol=1e-6),
    mlrs.KMeans(4, init=np.array([[0] * 5, [3] * 5, [6] * 5, [99] * 5]), tol=0),
    mlrs.RandomForestClassifier(12, random_state=0),
    mlrs.ExtraTreesRegressor(3, random_state=0),
    *(getattr(mlrs, name)() for name in mlrs.naive_bayes.__all__),
]
FAMILIES = [MODELS[i] for i in (0, 3, 4, 5)] + [mlrs.GaussianNB()]

pytestmark = pytest.mark.xdist_group("dask")


def data(model, rng):
    """Sorted by class, so that most partitions lack some."""
    y = np.arange(N) * 3 // N
    X = rng.integers(5, size=(N, 5)) + y[:, None] * np.array([1.0, 1, 0, 0, 0])
    X += 0 if "NB" in type(model).__name__ or isinstance(model, mlrs.AODE) else rng.random(X.shape)
    return X, X[:, 0] - y if is_regressor(model) else np.array(["a", "я", "猫"])[y]


def spread(array, chunks=CHUNKS):
    return da.from_array(array, chunks=(chunks, *[2] * (array.ndim - 1)))


def answers(model, X):
    return [found for found in outputs(model, X) if found.dtype.kind in "fi"]


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_equals_the_fit_on_one_machine(client, rng, model):
    X, y = data(model, rng)
    weights = None if isinstance(model, mlrs.PCA) else rng.integers(3, size=N) * (np.arange(N) > 2)
    local = clone(model).fit(X, y, *[] if weights is None else [weights])
    fitted = mlrs.dask.fit(clone(model), spread(X), spread(y, 70), weights)
    assert type(fitted) is type(model)
    assert_same(answers(fitted, X), answers(local, X), tolerance=1e-7)
    if isinstance(model, mlrs.KMeans):
        assert (fitted.labels_ == local.labels_).all()
        assert (fitted.inertia_, fitted.n_iter_) == pytest.approx((local.inertia_, local.n_iter_))


def test_sparse_partitions_and_an_l1_penalty(client, rng):
    X = sparse.random_array((200, 8), density=0.4, rng=rng).tocsr()
    y = rng.integers(2, size=200)
    parts = [da.from_delayed(dask.delayed(X[i : i + 100]), (100, 8), meta=X[:0]) for i in (0, 100)]
    for model in (
        mlrs.LogisticRegression(l1_ratio=1),
        mlrs.KMeans(2, init=X[:2].toarray()),
        mlrs.Ridge(),
    ):
        fitted = mlrs.dask.fit(clone(model), da.concatenate(parts), y)
        assert_same(answers(fitted, X), answers(clone(model).fit(X, y), X), tolerance=1e-6)


@pytest.mark.parametrize("model", [mlrs.MixedNB(), mlrs.RandomForestClassifier(4, random_state=0)])
def test_frames_with_categories_and_unknown_sizes(client, rng, model):
    frame = pd.DataFrame(
        {"size": rng.normal(size=90), "colour": np.repeat([None, "red", "синий"], 30)}
    )
    frame["label"] = np.where(frame["size"] + (frame.colour == "red") > 0.5, "yes", "no")
    kept = dd.from_pandas(frame, npartitions=9).query("size > -1 and (index < 40 or index > 49)")
    local = kept.compute()
    X = kept[["size", "colour"]]
    columns = local[["size", "colour"]]
    fitted = mlrs.dask.fit(clone(model), X, kept.label)
    expected = clone(model).fit(columns, local.label)
    assert list(fitted.feature_names_in_) == ["size", "colour"]
    assert_allclose(mlrs.dask.predict_proba(fitted, X).compute(), expected.predict_proba(columns))
    assert (mlrs.dask.predict(fitted, X).compute() == expected.predict(columns)).all()


def shuffled_through_the_disk(rng):
    frame = pd.DataFrame({"x": rng.normal(size=3000), "key": rng.integers(900, size=3000)})
    # Only the rows that have weight follow the line.
    frame["weight"] = rng.integers(2, size=3000)
    frame["y"] = 2 * frame.x * frame.weight
    return dd.from_pandas(frame, npartitions=6).shuffle("key", shuffle_method="disk")


@pytest.mark.parametrize("keeps_index", [True, False])
def test_y_and_weights_stay_aligned_with_x_after_a_shuffle(client, rng, keeps_index):
    rows = shuffled_through_the_disk(rng)
    rows = rows if keeps_index else rows.reset_index(drop=True)
    model = mlrs.dask.fit(mlrs.LinearRegression(), rows[["x"]], rows.y, rows.weight)
    assert_allclose(model.coef_, 2)


def test_rows_that_cannot_be_paired_are_refused(client, rng):
    rows = shuffled_through_the_disk(rng)
    for y in rows.y.to_dask_array(), np.zeros(3000):
        with pytest.raises(ValueError, match="one run of a shuffle"):
            mlrs.dask.fit(mlrs.LinearRegression(), rows[["x"]], y)
    held = rows.persist()
    with pytest.raises(ValueError, match="index of sample_weight"):
        mlrs.dask.fit(
            mlrs.GaussianNB(),
            held[["x"]],
            held.weight,
            held.weight.map_partitions(lambda w: w[::-1]),
        )
    model = mlrs.dask.fit(mlrs.LinearRegression(), held[["x"]], held.y.values, held.weight)
    assert_allclose(model.coef_, 2)


def test_a_lazy_prediction_ignores_a_later_refit(client):
    model = mlrs.RandomForestRegressor(1).fit([[0]], [3])
    lazy = mlrs.dask.predict(model, da.ones((4, 1), chunks=2))
    model[0].fit([[0]], [4])
    model.fit([[0]], [5])
    assert lazy.compute().tolist() == [3] * 4


def test_arrays_of_unknown_chunk_sizes(client, rng):
    X, y = data(mlrs.Ridge(), rng)
    rows = da.from_array(X, chunks=(60, -1))
    kept = rows[rows[:, 0] > 3]
    fitted = mlrs.dask.fit(mlrs.Ridge(), kept, y[X[:, 0] > 3])
    expected = mlrs.Ridge().fit(X[X[:, 0] > 3], y[X[:, 0] > 3]).predict(X[X[:, 0] > 3])
    assert_allclose(mlrs.dask.predict(fitted, kept).compute(), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_k_means_loses_no_digits_to_a_distant_start(client, rng, dtype):
    X = rng.normal(size=(N, 2)).astype(dtype)
    model = mlrs.KMeans(1, init=[[1e18, -1e18]])
    fitted = mlrs.dask.fit(clone(model), spread(X))
    assert fitted.cluster_centers_.dtype == dtype
    assert_allclose(fitted.cluster_centers_, model.fit(X).cluster_centers_, rtol=1e-14)


def test_parallel_seeding_finds_small_distant_clusters(client, rng):
    X = np.repeat(100 * np.eye(8), [250, 20, 10, 5, 5, 5, 3, 2], axis=0) + rng.normal(size=(N, 8))
    first, second = (mlrs.dask.fit(mlrs.KMeans(8, random_state=0), spread(X, 100)) for _ in "12")
    assert sorted(np.bincount(first.labels_)) == [2, 3, 5, 5, 5, 10, 20, 250]
    assert (first.cluster_centers_ == second.cluster_centers_).all()


def test_each_tree_sees_a_shard_of_every_partition(client, rng):
    X, y = data(mlrs.SVC(), rng)
    model = mlrs.RandomForestClassifier(8, bootstrap=False, random_state=0)
    mlrs.dask.fit(model, spread(X, 100), spread(y, 100), shard_rows=60)
    for tree in model.estimators_:
        assert tree.tree_.n_node_samples[0] == 60
        assert_allclose(tree.tree_.value[0, 0], 1 / 3)
    assert model.score(X, y) > 0.6


def test_predictions_are_lazy(client, rng, tmp_path):
    X, y = data(mlrs.SVC(), rng)

    def noted(block):
        (tmp_path / "read").touch()
        return block

    rows = spread(X).map_blocks(noted, meta=X[:0])
    for model, method in (
        (mlrs.SVC(), "predict"),
        (mlrs.PCA(2), "transform"),
        (MODELS[5], "predict_proba"),
    ):
        model = clone(model).fit(X, y)
        lazy = getattr(mlrs.dask, method)(model, rows)
        expected = getattr(model, method)(X)
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        assert not (tmp_path / "read").exists()
        np.testing.assert_array_equal(
            *(a.round(9) if a.ndim == 2 else a for a in (lazy.compute(), expected))
        )
        (tmp_path / "read").unlink()


@pytest.mark.parametrize("model", FAMILIES, ids=lambda model: type(model).__name__)
def test_bad_input_gets_the_error_of_one_machine(client, rng, model):
    X, y = data(model, rng)
    X[[140, 260], 3] = np.inf if model.__sklearn_tags__().input_tags.allow_nan else np.nan
    with pytest.raises(ValueError, match="row 140, column 3") as local:
        clone(model).fit(X, y)
    with pytest.raises(ValueError, match="row 140") as remote:
        mlrs.dask.fit(model := clone(model), spread(X), spread(y))
    assert str(remote.value) == str(local.value)
    assert vars(model).keys() == vars(clone(model)).keys()


def test_what_cannot_be_fitted_is_refused(client):
    X = spread(np.eye(N, 2))
    for call, error, message in [
        (lambda: mlrs.dask.fit(mlrs.SVC(), X), TypeError, "cannot fit a SVC.*Ridge.*KMeans.*AODE"),
        (lambda: mlrs.dask.fit(mlrs.KMeans(metric="cosine"), X), ValueError, "euclidean"),
        (lambda: mlrs.dask.fit(mlrs.PCA(), np.eye(2)), TypeError, "Dask array or data frame"),
        (lambda: mlrs.dask.fit(mlrs.Ridge(), X), ValueError, "requires y"),
        (lambda: mlrs.dask.fit(mlrs.Ridge(), X, [1, 2]), ValueError, "inconsistent numbers"),
        (lambda: mlrs.dask.fit(mlrs.Ridge(), X, X, 0), ValueError, "non-zero"),
    ]:
        with pytest.raises(error, match=message):
            call()


def test_pca_refuses_sample_weights(client):
    model = mlrs.PCA()
    with pytest.raises(ValueError, match="PCA does not take sample_weight"):
        mlrs.dask.fit(model, spread(np.eye(N, 2)), sample_weight=np.ones(N))
    assert not hasattr(model, "components_")


def test_x_does_not_gather_on_the_client(client, monkeypatch):
    X = da.random.default_rng(0).random((40_000, 20), chunks=(5000, 20))
    sizes = []
    gather = Client.gather

    def noted(self, *args, **kwargs):
        found = gather(self, *args, **kwargs)
        sizes.append(len(pickle.dumps(found)))
        return found

    monkeypatch.setattr(Client, "gather", noted)
    for model in mlrs.Ridge(), mlrs.GaussianNB(), mlrs.LogisticRegression():
        mlrs.dask.fit(model, X, X[:, 0] + X[::-1, 1] > 1)
    assert 0 < max(sizes) < X.nbytes / 100


def test_a_grid_search_runs_on_the_workers_one_thread_each(client, rng):
    X, y = data(mlrs.SVC(), rng)
    search = GridSearchCV(mlrs.SVC(), {"C": [0.1, 10]}, cv=2, n_jobs=-1)
    with joblib.parallel_config(backend="dask"):
        remote = clone(search).fit(X, y).cv_results_["mean_test_score"]
    assert_allclose(remote, search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"])
    assert client.submit(runner, -1).result()["threads"] == 1
    assert client.submit(runner).result()["threads"] == 1


@pytest.mark.parametrize(
    ("model", "task"),
    [(MODELS[0], "statistics"), (MODELS[3], "answer"), (MODELS[4], "answer"), (MODELS[5], "grow")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_worker_killed_in_mid_fit_changes_nothing(client, rng, tmp_path, model, task):
    class Killer(WorkerPlugin):
        name = "killer"

        def transition(self, key, start, finish, **kwargs):
            if task in str(key) and finish == "executing":
                try:
                    os.mkdir(marker)
                except FileExistsError:
                    return
                os._exit(1)

    (X, y) = data(model, rng)
    marker = str(tmp_path / "killed")
    expected = mlrs.dask.fit(clone(model), spread(X, 100), spread(y, 100))
    client.register_plugin(Killer())
    fitted = mlrs.dask.fit(clone(model), spread(X, 100), spread(y, 100))
    assert Path(marker).exists()
    assert_same(answers(fitted, X), answers(expected, X))
    client.wait_for_workers(2, timeout=120)
    client.unregister_worker_plugin("killer")


@pytest.mark.parametrize(
    "model",
    [mlrs.RandomForestClassifier(5, random_state=0), mlrs.MixedNB(), mlrs.CategoricalNB()],
    ids=lambda model: type(model).__name__,
)
def test_partitions_that_differ_are_read_by_one_schema(client, model):
    cells = {
        "children": [0, 1] * 30 + ["1", "2+"] * 30,
        "late": [None] * 60 + ["p", "q"] * 30,
        "day": [None] * 60 + list(pd.date_range("2024-01-01", periods=3)) * 20,
    }
    X = pd.DataFrame(cells, dtype=object)
    y = [0, 1] * 30 + [1, 2] * 30
    with dask.config.set({"dataframe.convert-string": False}):
        parts = dd.from_pandas(X, npartitions=2)
        found = mlrs.dask.fit(clone(model).set_params(handle_unknown="error"), parts, y)
        assert mlrs.dask.predict(found, parts).compute().tolist() == y
    for own, expected in zip(found.categories_, clone(model).fit(X, y).categories_, strict=True):
        assert own is expected is None or list(own) == list(expected)


@pytest.mark.parametrize("seed", range(8))
def test_least_squares_on_hostile_tables_is_no_worse_than_an_svd(client, seed):
    table = hostile.draw(seed, n_rows=(100, 300), n_cols=(4, 20))
    X = da.from_array(table.X, chunks=(40, -1))
    model = mlrs.dask.fit(mlrs.LinearRegression(), X, table.y, table.weights)
    assert_no_worse_than_an_svd(table, model)
