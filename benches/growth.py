"""How time and peak memory grow with ten times the rows, and how threads divide the time.

    python benches/growth.py [PATTERN ...]

A fit is timed together with a prediction of its rows, on 30 columns. Linux only.
"""

from __future__ import annotations

import sys
import time
import warnings
from collections.abc import Callable
from multiprocessing import get_context
from os import sched_getaffinity

import mlrs
from compare import peak_during
from shapes import MODELS, Model, Shape, best_time

ROWS = 30_000
QUADRATIC_ROWS = 1_500
COLUMNS = 30


def job(model: Model, rows: int) -> Callable[[], None]:
    estimator = getattr(mlrs, model.path.split(".")[1])(**model.params)
    X, y = model.operands(estimator, Shape(rows, COLUMNS).draw())

    def work() -> None:
        estimator.fit(X, y)
        if model.method:
            getattr(estimator, model.method)(X)

    return work


def measure(model: Model, rows: int, threads: list[int]) -> tuple[float, list[float]]:
    """The peak MiB, and the best time on each number of `threads`, which take turns."""
    warnings.simplefilter("ignore")
    work = job(model, rows)
    times = [[] for _ in threads]
    start = time.perf_counter()
    mib = peak_during(work)[1]
    while not times[0] or (len(times[0]) < 3 and time.perf_counter() - start < 4):
        for limit, limit_times in zip(threads, times, strict=True):
            with mlrs.thread_limit(limit):
                limit_times.append(best_time(work))
    return mib, [min(limit_times) for limit_times in times]


def main() -> None:
    cores = len(sched_getaffinity(0))
    print(f"{'':28}{'rows':>8}{'seconds':>9}{'growth':>8}{'MiB':>7}{'growth':>8}{cores:5} threads")
    for model in MODELS:
        if not any(pattern in model.name for pattern in sys.argv[1:] or [""]):
            continue
        rows = QUADRATIC_ROWS if model.is_quadratic else ROWS
        jobs = (model, rows, [cores]), (model, 10 * rows, [cores, 1])
        # A new process for each, so that no freed memory hides the peak.
        with get_context("fork").Pool(1, maxtasksperchild=1) as pool:
            (small_mib, [small]), (mib, [large, one_thread]) = pool.starmap(measure, jobs, 1)
        print(
            f"{model.name:28}{10 * rows:8}{large:9.3f}{large / small:7.1f}x"
            f"{mib:7.0f}{mib / small_mib:7.1f}x{one_thread / large:12.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
