"""The scheduler and the limits on threads, on more threads than there may be cores."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor

import mlrs
import numpy as np
import pytest
from mlrs import _core
from mlrs._runtime import runner
from threadpoolctl import threadpool_info, threadpool_limits

from tests.support.memory import linux_only
from tests.support.registry import ALL_ESTIMATORS, assert_same, blurred, outputs, problem

pytestmark = pytest.mark.filterwarnings("ignore:X has values outside")

THREAD_COUNTS = [1, 3, 4, 16]

CORES = _core.threads_under({})


def fit_and_answer(entry, X, y):
    return outputs(entry.make().fit(X, y), X)


def threaded_problem(entry):
    X, y = problem(entry.make(), n=entry.threaded_rows)
    return blurred(entry.make(), X), y


@pytest.mark.parametrize("entry", ALL_ESTIMATORS, ids=str)
def test_same_bits_at_any_thread_count_alone_or_beside_other_fits(entry, set_cores):
    X, y = threaded_problem(entry)
    set_cores(1)
    expected = fit_and_answer(entry, X, y)
    for cores in THREAD_COUNTS:
        set_cores(cores)
        assert_same(fit_and_answer(entry, X, y), expected)
        with ThreadPoolExecutor(3) as pool:
            for fit in [pool.submit(fit_and_answer, entry, X, y) for _ in range(3)]:
                assert_same(fit.result(), expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_boosting_has_the_same_bits_on_sixteen_threads(n_classes, set_cores, rng):
    """So many threads grow a stage's trees side by side, and merge histograms in a loop."""
    X = rng.normal(size=(70_000, 6))
    y = np.digitize(X[:, 0] * X[:, 1] + rng.normal(size=len(X)), [-0.5, 0.5]) % n_classes
    scores = []
    for cores in 1, 16:
        set_cores(cores)
        model = mlrs.HistGradientBoostingClassifier(max_iter=3, random_state=0).fit(X, y)
        scores.append(model.decision_function(X[:2000]))
    np.testing.assert_array_equal(*scores)


@pytest.mark.parametrize("entry", ALL_ESTIMATORS, ids=str)
def test_one_model_predicts_from_many_threads(entry, set_cores):
    set_cores(4)
    X, y = threaded_problem(entry)
    model = entry.make().fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        for answer in pool.map(outputs, [model] * 4, [X] * 4):
            assert_same(answer, outputs(model, X))


def test_a_call_ends_while_another_threads_work_holds_the_pool(set_cores, rng):
    set_cores(16)
    X = rng.normal(size=(60_000, 20))
    model = mlrs.KMeans(50, random_state=0).fit(X[:500])
    expected = model.predict(X)
    is_busy = threading.Event()
    has_answered = threading.Event()

    def hold_until_answered(_):
        is_busy.set()
        if has_answered.is_set():
            raise InterruptedError

    # Unless it is interrupted, this one parallel loop takes half a minute and then returns.
    rows = rng.normal(size=(200_000, 20))
    labels = np.arange(len(rows), dtype=np.uint32) % 2
    source = {"x": rows, "metric": {"name": "euclidean", "p": 2.0, "weights": None}}
    runner = {"threads": 16, "progress": hold_until_answered}
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(_core.cluster.silhouettes, source, labels, runner)
        assert is_busy.wait(60)
        answer = model.predict(X)
        has_answered.set()
        with pytest.raises(InterruptedError):
            other.result()
    np.testing.assert_array_equal(answer, expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_fit_after_fork(run_script):
    run_script("""
        import os, signal
        from mlrs._runtime import threads
        from tests.support.registry import ALL_ESTIMATORS, assert_same, outputs, problem

        threads.default_threads = lambda: 4
        for entry in ALL_ESTIMATORS:
            X, y = problem(entry.make(), n=entry.threaded_rows)
            expected = outputs(entry.make().fit(X, y), X)
            if (child := os.fork()) == 0:
                signal.alarm(60)
                assert_same(outputs(entry.make().fit(X, y), X), expected)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0, entry.name
    """)


# Limits


def test_limits_nest_and_only_lower(set_cores):
    set_cores(4)
    with mlrs.thread_limit(1), mlrs.thread_limit(8):
        assert runner(n_jobs=-1)["threads"] == 1
    with mlrs.thread_limit(8):
        assert runner()["threads"] == 4
    assert [runner(n_jobs)["threads"] for n_jobs in (None, 2, 9, -1, -2, -9)] == [4, 2, 4, 4, 3, 1]
    with pytest.raises(ValueError, match="at least 1"), mlrs.thread_limit(0):
        pass


def test_threadpoolctl_lowers_the_count_in_every_python_thread(set_cores):
    set_cores(8)
    with threadpool_limits(3), ThreadPoolExecutor(1) as pool:
        ours = [entry for entry in threadpool_info() if entry["user_api"] == "mlrs"]
        assert [entry["num_threads"] for entry in ours] == [3]
        assert pool.submit(runner).result()["threads"] == 3
        with threadpool_limits(2, user_api="mlrs"):
            assert runner()["threads"] == 2
        assert runner()["threads"] == 3
    with threadpool_limits(1, user_api="blas"):
        assert runner()["threads"] == 8


@linux_only
def test_no_more_threads_start_than_a_limit_allows(run_script):
    counts = run_script("""
        import os, mlrs, numpy as np
        from mlrs._runtime import threads
        from threadpoolctl import threadpool_limits

        threads.default_threads = lambda: 16
        X = np.random.default_rng(0).normal(size=(100_000, 20))
        model = mlrs.KMeans(20, max_iter=2)
        before = len(os.listdir("/proc/self/task"))
        for limit in 1, 3:
            with threadpool_limits(limit, user_api="mlrs"):
                model.fit(X)
            print(len(os.listdir("/proc/self/task")) - before)
    """)
    assert counts.split() == ["0", "2"]


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "RAYON_NUM_THREADS"])
def test_the_environment_lowers_the_thread_count(run_script, variable):
    source = f"import mlrs, os; os.environ['{variable}'] = '1'; mlrs.show_versions()"
    assert "threads: 1\n" in run_script(source)


@pytest.mark.skipif(CORES < 2, reason="one thread is all there is")
@pytest.mark.parametrize(
    ("before", "variables", "expected"),
    [
        ("", {}, CORES),
        ("import mlrs", {}, CORES),
        ("", {"OMP_NUM_THREADS": "1"}, 1),
        ("os.environ['OMP_NUM_THREADS'] = '1'; import mlrs", {}, 1),
    ],
)
def test_a_dask_cluster_does_not_change_the_thread_count(
    run_script, monkeypatch, tmp_path, before, variables, expected
):
    for name in "OMP_NUM_THREADS", "RAYON_NUM_THREADS":
        monkeypatch.delenv(name, raising=False)
    found = run_script(
        f"""
        import os
        {before}
        from distributed import LocalCluster

        with LocalCluster(
            n_workers=1,
            host="127.0.0.1",
            dashboard_address=None,
            worker_dashboard_address="127.0.0.1:0",
            scheduler_kwargs={{"dashboard": False, "dashboard_address": "127.0.0.1:0"}},
            local_directory={str(tmp_path)!r},
        ):
            assert os.environ["OMP_NUM_THREADS"] == "1"
            import mlrs
            mlrs.show_versions()
        """,
        **variables,
    )
    assert f"threads: {expected}\n" in found
