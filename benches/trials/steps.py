"""Times the steps of a trial in this process: its fit, and each method on all rows and on one."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

Work = Callable[[], Any]
ONE_ROW = " of one row"
MOST_RUNS = 25
#: A first run may spend tens of milliseconds on imports, so one shorter than this gets a second.
COLD_SECONDS = 0.15
#: Below this many seconds, starting joblib's threads can cost more than they save.
JOBLIB_SECONDS = 0.04


def best_time(work: Work, seconds: float) -> float:
    """The least time of the runs that start within `seconds`."""
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < seconds + COLD_SECONDS * (len(times) == 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def best_time_of_peer(estimator: Any, work: Work, seconds: float, n_jobs: int) -> float:
    """The same, with the better of `n_jobs` and one job."""
    if "n_jobs" not in estimator.get_params(deep=False):
        return best_time(work, seconds)
    estimator.set_params(n_jobs=n_jobs)
    threaded = best_time(work, seconds)
    if threaded > JOBLIB_SECONDS:
        return threaded
    estimator.set_params(n_jobs=None)
    return min(threaded, best_time(work, seconds))


def call(estimator: Any, method: str, X: Any, y: Any, rows: int | None) -> Work:
    """A call of the method on the first rows, with its arguments ready."""
    if rows is not None:
        X = X[:rows]
        y = None if y is None else y[:rows]
    if method == "inverse_transform":
        X = estimator.transform(X)
    arguments = (X, y) if method in ("fit", "partial_fit", "score") else (X,)
    return partial(getattr(estimator, method), *arguments)


def steps(
    estimator: Any, methods: tuple[str, ...], queries: int | None
) -> Iterator[tuple[str, str, int | None]]:
    """The name, method and number of rows of each step. The first fits the estimator."""
    yield "fit", "fit", None
    for method in methods:
        if hasattr(estimator, method):
            # A Boltzmann machine takes one step for a batch in both libraries. On more rows,
            # scikit-learn still takes one, and mlrs one for each batch.
            is_one_step = method == "partial_fit" and hasattr(estimator, "gibbs")
            yield method, method, estimator.batch_size if is_one_step else queries
            if method != "fit_transform":
                yield method + ONE_ROW, method, 1
