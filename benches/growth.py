"""How time and peak memory grow with ten times the rows, and how threads divide the time.

    python benches/growth.py [PATTERN ...]

A fit is timed together with a prediction of its rows, on 30 columns. Linux only.
"""

from __future__ import annotations

import sys
import time
import warnings
from os import sched_getaffinity
from typing import Any

import mlrs
from processes import apart, peak_during
from trials.data import Shape
from trials.steps import Work, best_time
from trials.trial import Trial

ROWS = 30_000
QUADRATIC_ROWS = 1_500
QUADRATIC = ("AgglomerativeClustering", "KNeighborsClassifier", "SVC", "SVR")
COLUMNS = 30
MODELS: list[tuple[str, dict[str, Any]]] = [
    ("KMeans", {"n_clusters": 8}),
    ("KMeans", {"n_clusters": 100}),
    ("MiniBatchKMeans", {"n_clusters": 8}),
    *((estimator, {}) for estimator in QUADRATIC),
    ("LinearSVC", {}),
    ("DecisionTreeClassifier", {}),
    ("DecisionTreeRegressor", {}),
    ("RandomForestClassifier", {"n_estimators": 20}),
    ("RandomForestRegressor", {"n_estimators": 4}),
    ("ExtraTreesClassifier", {"n_estimators": 20}),
    ("LinearRegression", {}),
    ("Ridge", {}),
    ("LogisticRegression", {"max_iter": 1000}),
    ("PCA", {"n_components": 2}),
    ("PCA", {}),
    ("GaussianNB", {}),
    ("MultinomialNB", {}),
    ("BernoulliNB", {}),
    ("MLPClassifier", {"max_iter": 5}),
]


def job(trial: Trial) -> Work:
    recipe, X, y = trial.prepare()
    estimator = recipe.make("mlrs")
    answer = getattr(estimator, "predict", None) or getattr(estimator, "transform", None)

    def work() -> None:
        estimator.fit(X, y)
        if answer:
            answer(X)

    return work


def measure(trial: Trial, threads: list[int]) -> tuple[float, list[float]]:
    """The peak MiB, and the best time on each number of `threads`, which take turns."""
    warnings.simplefilter("ignore")
    work = job(trial)
    times = [[] for _ in threads]
    start = time.perf_counter()
    mib = peak_during(work)[1]
    while not times[0] or (len(times[0]) < 3 and time.perf_counter() - start < 4):
        for limit, limit_times in zip(threads, times, strict=True):
            with mlrs.thread_limit(limit):
                limit_times.append(best_time(work, seconds=0.1))
    return mib, [min(limit_times) for limit_times in times]


def main() -> None:
    cores = len(sched_getaffinity(0))
    print(f"{'':42}{'rows':>8}{'seconds':>9}{'growth':>8}{'MiB':>7}{'growth':>8}{cores:5} threads")
    for estimator, settings in MODELS:
        rows = QUADRATIC_ROWS if estimator in QUADRATIC else ROWS
        few, many = (Trial(estimator, Shape(n, COLUMNS), settings) for n in (rows, 10 * rows))
        name = str(many).partition("/")[0]
        if not any(pattern in name for pattern in sys.argv[1:] or [""]):
            continue
        # A new process for each, so that no freed memory hides the peak.
        small_mib, [small] = apart(measure, few, [cores])
        mib, [large, one_thread] = apart(measure, many, [cores, 1])
        print(
            f"{name:42}{10 * rows:8}{large:9.3f}{large / small:7.1f}x"
            f"{mib:7.0f}{mib / small_mib:7.1f}x{one_thread / large:12.2f}x",
            flush=True,
        )


if __name__ == "__main__":
    main()
