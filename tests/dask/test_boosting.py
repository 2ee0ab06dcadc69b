"""Histogram boosting on partitions, against the same fit on one machine."""

import os
import pickle
import time
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import mlrs
import numpy as np
import pandas as pd
import pytest
from distributed import WorkerPlugin
from mlrs.dask import _boosting, _hold_out
from mlrs.ensemble._boosting.dataset import Dataset
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

pytestmark = pytest.mark.xdist_group("dask")

#: The partitions are uneven, one is empty, and one is large enough to bundle its features.
CHUNKS = (3, 0, 500, 97)
N = sum(CHUNKS)
SMALL = {"max_iter": 2, "max_leaf_nodes": 4, "learning_rate": 0.5, "random_state": 0}


def classifier(**params):
    return mlrs.HistGradientBoostingClassifier(**SMALL | params)


def regressor(**params):
    return mlrs.HistGradientBoostingRegressor(**SMALL | params)


def spread(array, chunks=CHUNKS):
    return da.from_array(array, chunks=(chunks, *array.shape[1:]), asarray=False)


def table(rng):
    """Sorted by the target, with gaps, a constant column and many of two values."""
    X = np.column_stack([rng.normal(size=(N, 3)), np.ones(N), rng.integers(2, size=(N, 24))])
    y = np.exp(X[:, 0] / 2 + X[:, 1] / 3 + X[:, 9] + rng.normal(size=N) / 4)
    X[rng.random(N) < 0.2, 1] = np.nan
    return X[y.argsort()], np.sort(y)


def assert_same_model(fitted, expected, X):
    method = "decision_function" if hasattr(fitted, "classes_") else "predict"
    assert_allclose(getattr(fitted, method)(X), getattr(expected, method)(X), rtol=1e-9)
    assert_allclose(fitted.feature_importances_, expected.feature_importances_, atol=1e-9)


@pytest.mark.parametrize(
    ("model", "unit"),
    [(regressor(max_features=0.5), 1e150), (regressor(loss="poisson", max_bins=16), 1e-6)],
)
def test_a_regressor_is_that_of_one_machine(client, rng, model, unit):
    X, y = table(rng)
    fitted = mlrs.dask.fit(clone(model), spread(X), spread(y * unit))
    assert_same_model(fitted, clone(model).fit(X, y * unit), X)


def test_weighted_classes_that_partitions_lack(client, rng):
    X, _ = table(rng)
    y = np.repeat(["a", "b", "c"], [100, 420, 80])
    weights = rng.random(N) * (np.arange(N) >= 3)
    model = classifier(class_weight="balanced", max_leaf_nodes=3)
    fitted = mlrs.dask.fit(clone(model), spread(X), y, weights)
    assert_same_model(fitted, model.fit(X, y, weights), X)
    lazy = mlrs.dask.predict_proba(fitted, spread(X))
    assert_allclose(lazy.compute(), model.predict_proba(X))


def test_sparse_rows(client, rng):
    X, y = table(rng)
    X = sparse.csr_matrix(np.nan_to_num(X))
    assert_same_model(mlrs.dask.fit(regressor(), spread(X), y), regressor().fit(X, y), X)


def test_a_raw_frame_with_many_categories(client, rng):
    codes = np.sort(np.concatenate([rng.integers(8, size=900), np.arange(8, 308)]))
    frame = pd.DataFrame({"town": [f"t{code}" for code in codes], "x": rng.normal(size=1200)})
    frame["kind"] = rng.choice(np.array(["u", "v", None]), 1200)
    y = codes % 2 + frame["kind"].isna() + frame["x"] / 2 + rng.normal(size=1200) / 4 > 1
    model = classifier(categorical_features=["town", "kind"])
    rows = dd.from_pandas(frame, npartitions=3)
    fitted = mlrs.dask.fit(clone(model), rows, y.to_numpy())
    assert_same_model(pickle.loads(pickle.dumps(fitted)), model.fit(frame, y), frame)
    assert_array_equal(mlrs.dask.predict(fitted, rows).compute(), model.predict(frame))


def test_a_large_table_has_the_same_bins_and_stops_early_by_default(client, rng):
    X = rng.normal(size=(230_000, 2))
    y = X[:, 0] + rng.normal(size=len(X))
    rows = spread(X, (170_000, 60_000))
    model = regressor(max_iter=1, early_stopping=False)
    assert_same_model(mlrs.dask.fit(clone(model), rows, y), model.fit(X, y), X[:1000])
    assert len(mlrs.dask.fit(regressor(max_iter=1), rows, y).validation_score_) == 2


def test_early_stopping_is_that_of_one_machine_on_the_same_rows(client, rng):
    X, y = table(rng)
    model = regressor(early_stopping=True, n_iter_no_change=1, tol=0.2, max_iter=20)
    fitted = mlrs.dask.fit(clone(model), spread(X), y)
    whole = _hold_out.hold_out(
        Dataset(X, y, None), np.array([0]), np.array([N]), np.array([N // 10]), fitted._seed
    )
    held = whole.held_weights > 0
    model.fit(X[~held], y[~held], X_val=X[held], y_val=y[held])
    assert held.sum() == N // 10
    assert 1 < fitted.n_iter_ == model.n_iter_ < 20
    assert_allclose(fitted.validation_score_, model.validation_score_)
    assert_allclose(fitted.train_score_, model.train_score_)


def test_each_class_is_held_out_in_proportion_and_keeps_a_row(rng):
    sizes = np.array([70, 29, 1])
    y = rng.permutation(np.repeat([0.0, 1, 2], sizes))
    n_held = _hold_out.count_held(sizes, 0.2)
    split = _hold_out.hold_out(Dataset(y[:, None], y, None), sizes * 0, sizes, n_held, 0)
    assert_array_equal(np.bincount(y.astype(int), split.held_weights), [14, 5, 0])


def boost_without_a_cluster(model, X, y, answer):
    """Fits one partition, whose values are -1 and 1. Each question goes through `answer`."""
    steps = _boosting.HistogramFit(clone(model).set_params(max_iter=1, max_depth=1).fit(X, y))
    steps.model.set_params(**model.get_params())
    # The edges above 1 only make the histograms large.
    columns = [{"thresholds": 2.0 * np.arange(254), "counts": None}] * X.shape[1]
    follower = _boosting._Follower(
        _hold_out.Split(Dataset(X, y, None), None), steps.loss(), columns
    )
    log = []

    def ask(new_steps, question):
        log.extend(new_steps)
        return answer(follower, log, len(log) - len(new_steps), question)

    sizes = {"n_rows": len(y), "n_weighted": len(y), "largest_target": 1.0, "common_weight": 1.0}
    steps.boost(sizes | {"targets": y, "weights": np.ones(len(y))}, columns, ask)
    return steps.model


def test_a_split_takes_one_round_trip_even_if_no_histogram_can_be_kept(rng):
    def answer(follower, log, n_earlier, question):
        asked.append(question[1])
        return follower.answer(n_earlier, log[n_earlier:], question)

    # A histogram of this table is over 16 MiB, so that a tree keeps only two.
    X = rng.choice([-1.0, 1.0], size=(200, 4200))
    y = X[:, :4] @ [8.0, 4, 2, 1]
    asked = []
    model = regressor(max_iter=1, max_leaf_nodes=8, min_samples_leaf=2)
    assert_same_model(boost_without_a_cluster(model, X, y, answer), model.fit(X, y), X)
    assert any(len(nodes) == 2 for nodes in asked)
    # There is one question for the bins, one for the stage and one for the root.
    assert len(asked) <= 3 + 7


def test_a_partition_may_be_asked_twice_or_be_moved_at_any_step(rng):
    def answer(follower, log, n_earlier, question):
        first = follower.answer(n_earlier, log[n_earlier:], question)
        moved = pickle.loads(pickle.dumps(follower))
        assert not n_earlier or not moved.answer(n_earlier, log[n_earlier:], question)
        assert not follower.answer(len(log) + 1, [], question)
        for again in follower, moved:
            assert all(map(np.array_equal, again.answer(0, log, question), first))
        return first

    X = rng.choice([-1.0, 1.0], size=(200, 5))
    y = X @ rng.normal(size=5)
    model = regressor(max_iter=3)
    assert_same_model(boost_without_a_cluster(model, X, y, answer), model.fit(X, y), X)


def test_a_worker_killed_in_mid_tree_changes_nothing(client, rng, tmp_path):
    class Killer(WorkerPlugin):
        name = "killer"
        n_answers = 0

        def transition(self, key, start, finish, **kwargs):
            self.n_answers += "_answer" in str(key) and finish == "executing"
            if self.n_answers == 9 and not os.path.exists(marker):
                Path(marker).touch()
                os._exit(1)

    X, y = table(rng)
    marker = str(tmp_path / "killed")
    client.register_plugin(Killer())
    fitted = mlrs.dask.fit(regressor(max_iter=3), spread(X, 300), y)
    assert Path(marker).exists()
    assert_same_model(fitted, regressor(max_iter=3).fit(X, y), X)
    client.wait_for_workers(2, timeout=120)
    client.unregister_worker_plugin("killer")


def test_a_fit_that_fails_frees_the_workers(client, rng):
    def held():
        return [key for key in client.who_has() if "_follow" in str(key)]

    X, y = table(rng)
    with pytest.raises(ValueError, match="strictly positive") as kept:
        mlrs.dask.fit(regressor(loss="gamma"), spread(X), y - 1)
    for _ in range(200):
        if not held():
            break
        time.sleep(0.05)
    assert kept.traceback
    assert not held()


@pytest.mark.parametrize(
    ("model", "error", "reason"),
    [
        (regressor(loss="absolute_error"), ValueError, "leaves are quantiles"),
        (regressor(loss=lambda y, scores: (scores - y, 1)), ValueError, "custom loss"),
        (classifier(scoring="accuracy"), ValueError, "scorer"),
        (classifier(warm_start=True), ValueError, "warm_start"),
        (classifier(subsample=0.5), ValueError, "subsample"),
        (mlrs.GradientBoostingRegressor(), TypeError, "exact trees.*HistGradientBoostingRegressor"),
    ],
)
def test_what_needs_one_machine_is_refused_before_any_work(model, error, reason):
    with pytest.raises(error, match=reason):
        mlrs.dask.fit(model, None, None)
