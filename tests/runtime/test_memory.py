"""Under a limit on the address space, a call succeeds or raises MemoryError. It never aborts."""

import os
import signal
from functools import partial

import mlrs
import numpy as np
import pytest
from mlrs._runtime import threads
from scipy import sparse

from tests.support.memory import limit_address_space, linux_only
from tests.support.registry import ALL_ESTIMATORS, outputs, problem

pytestmark = linux_only

# Enough that a list with an entry for each row is too large for the allocator's headroom.
ROWS = 1_200_000

# Each of these stops a call at a different allocation. With the last, a helper thread can start.
SPARE_MIB = (0, 14, 40, 100)

# A call that is still at work after this much CPU time has made its large allocations.
CPU_SECONDS = 0.15

FINISHED = 0
REFUSED = 10
FAILED = 11


def family_of(entry):
    return type(entry.make()).__module__.split(".")[1]


def fits_and_predictions(family):
    for entry in (entry for entry in ALL_ESTIMATORS if family_of(entry) == family):
        X, y = problem(entry.make(), n=ROWS, d=3)
        yield f"{entry.name}.fit", partial(entry.make().fit, X, y)
        yield f"{entry.name} answering", partial(outputs, entry.make().fit(X[:200], y[:200]), X)


def wide_sparse(n_rows=100):
    return sparse.eye_array(n_rows, ROWS, format="csr")


def cluster_calls(rng):
    X = rng.random((ROWS, 2))
    yield "medians", partial(mlrs.KMeans(2, metric="manhattan", init="random").fit, X)
    yield "wide centres", partial(mlrs.KMeans(2).fit, wide_sparse())
    yield "spanning tree", partial(mlrs.cluster.linkage, X, "single")
    yield "matrix", partial(mlrs.cluster.linkage, X[:4000], "average")
    chain = sparse.eye_array(ROWS // 4, k=1, format="csr")
    yield "chain", partial(mlrs.AgglomerativeClustering(connectivity=chain).fit, X[: ROWS // 4])
    yield "silhouette", partial(mlrs.metrics.silhouette_score, X, np.arange(ROWS) % 3)


def neighbors_calls(rng):
    X = rng.random((ROWS, 2))
    yield "radius", partial(mlrs.NearestNeighbors().fit(X[:4000]).radius_neighbors, X[:4000], 2.0)
    yield "every row", partial(mlrs.NearestNeighbors().fit(X).kneighbors, X[:2], ROWS)
    yield "wide rows", mlrs.NearestNeighbors().fit(wide_sparse()).kneighbors


def naive_bayes_calls(rng):
    X, y = wide_sparse(), np.arange(100) % 2
    yield "wide counts", lambda: mlrs.BernoulliNB().fit(X, y).predict(X)
    yield "wide complements", partial(mlrs.ComplementNB().fit, X, y)


def neural_network_calls(rng):
    X, y = wide_sparse(), np.arange(100) % 2
    yield "wide layer", partial(mlrs.MLPClassifier(1, max_iter=1).fit, X, y)
    yield "wide machine", partial(mlrs.BernoulliRBM(1, n_iter=1, batch_size=1).fit, X)


#: For each family, the calls that allocate in ways that a plain fit on tall data does not.
OTHER_CALLS = {
    "cluster": cluster_calls,
    "naive_bayes": naive_bayes_calls,
    "neighbors": neighbors_calls,
    "neural_network": neural_network_calls,
}


def exit_code(call, spare_mib):
    """Makes the `call` in a forked process with limited address space, and reports how it ends."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    code = FAILED
    try:
        signal.signal(signal.SIGPROF, lambda *_: os._exit(FINISHED))
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        limit_address_space(spare_mib)
        call()
        code = FINISHED
    except MemoryError:
        code = REFUSED
    finally:
        os._exit(code)


def sweep(family):
    """Runs in a new process, whose heap has no freed memory to hide an allocation in."""
    calls = [*fits_and_predictions(family)]
    if family in OTHER_CALLS:
        calls += OTHER_CALLS[family](np.random.default_rng(0))
    threads.default_threads = lambda: 2
    codes = {(name, spare): exit_code(call, spare) for name, call in calls for spare in SPARE_MIB}
    died = {case: code for case, code in codes.items() if code not in (FINISHED, REFUSED)}
    assert not died, died
    assert REFUSED in codes.values()


@pytest.mark.parametrize("family", sorted({family_of(entry) for entry in ALL_ESTIMATORS}))
def test_no_call_aborts(family, run_script):
    settings = {
        # glibc then gives each large block back when it is freed, and keeps no heaps in reserve.
        "MALLOC_MMAP_THRESHOLD_": "131072",
        "MALLOC_ARENA_MAX": "1",
        "OPENBLAS_NUM_THREADS": "1",
        "RUST_BACKTRACE": "0",
    }
    run_script(f"from tests.runtime.test_memory import sweep; sweep({family!r})", **settings)


def test_a_refusal_gives_the_size_and_the_process_goes_on(run_script):
    message = run_script("""
        import mlrs, numpy as np
        from tests.support.memory import limit_address_space
        from mlrs._runtime import threads

        threads.default_threads = lambda: 16
        X = np.random.default_rng(0).random((4_000_000, 2))
        with mlrs.thread_limit(1):
            expected = mlrs.KMeans(3, random_state=0).fit(X[:100_000]).labels_
        limit_address_space(20)
        try:
            mlrs.KDTree(X)
        except MemoryError as error:
            print(error)
        # There is no room for a helper thread either.
        assert (mlrs.KMeans(3, random_state=0).fit(X[:100_000]).labels_ == expected).all()
    """)
    assert " MiB, more memory than is available. Use " in message
