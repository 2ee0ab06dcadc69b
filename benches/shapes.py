"""Time every family beside scikit-learn and intelex on many shapes of synthetic data.

    python benches/shapes.py                      everything
    python benches/shapes.py PCA Ridge/sparse     rows whose names contain one of these
    python benches/shapes.py --threads 1 KMeans   on one thread

Each library has a process of its own, and they take turns. A row gives mlrs's time and its lead
over the faster peer, for `fit`, for a prediction of all rows, and for a prediction of one row.
"""

from __future__ import annotations

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import lru_cache, partial
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import is_regressor
from threadpoolctl import threadpool_limits

MOST_RUNS = 25
SECONDS_PER_STEP = 0.15
STEPS = ("fit", "predict", "one row")
PEERS = ("sklearn", "sklearnex")


@dataclass(frozen=True)
class Shape:
    rows: int
    columns: int
    kind: str = "float64"
    classes: int = 3

    def __str__(self) -> str:
        return f"{self.kind} {self.rows}x{self.columns} k{self.classes}"

    def draw(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """X, class labels and a numeric target. Dense classes are overlapping Gaussians."""
        rng = np.random.default_rng(0)
        labels = rng.integers(self.classes, size=self.rows)
        if self.kind == "sparse":  # 60 words a row, by Zipf's law, a third of them by class
            words = rng.zipf(1.2, size=(self.rows, 60))
            words[:, :20] += 7 * labels[:, None]
            starts = np.arange(0, words.size + 1, 60, dtype=np.int32)
            entries = np.full(words.size, 0.125), (words % self.columns).astype(np.int32).ravel()
            X = sparse.csr_array((*entries, starts), shape=(self.rows, self.columns))
            X.sum_duplicates()
        else:
            centres = rng.normal(size=(self.classes, self.columns)) * 2 / np.sqrt(self.columns)
            X = centres[labels] + rng.normal(size=(self.rows, self.columns))
        target = X @ rng.normal(size=self.columns)
        target = target / target.std() + rng.normal(size=self.rows) / 3
        if self.kind == "few-valued":
            X = np.clip(X.round() + 1, 0, 3)
        elif self.kind == "float32":
            X = X.astype(np.float32)
        elif self.kind == "embeddings":  # Correlated, with variances that fall by a power law.
            mixing = rng.normal(size=(self.columns, self.columns))
            X = X * np.arange(1, self.columns + 1) ** -0.6 @ mixing
            X = (X / X.std()).astype(np.float32)
        elif self.kind == "one-hot":  # Ten numbers, and categories of ten uneven levels.
            groups = X[:, 10:].reshape(self.rows, -1, 10) + np.linspace(0, 2, 10)
            X[:, 10:] = (groups == groups.max(axis=2, keepdims=True)).reshape(self.rows, -1)
        elif self.kind == "frame":
            X = pd.DataFrame(np.asfortranarray(X)).add_prefix("x")
        return X, labels, target


draw = lru_cache(1)(Shape.draw)

SHAPES = [
    Shape(150, 4),
    Shape(3_000, 10),
    Shape(3_000, 1_000, classes=2),
    Shape(20_000, 10, classes=2),
    Shape(10_000, 30, classes=30),
    Shape(5_000, 100),
    Shape(5_000, 100, "frame"),
    Shape(5_000, 100, "few-valued"),
    Shape(10_000, 100, "one-hot", 2),
    Shape(8_000, 300, "float32"),
    Shape(3_900, 768, "embeddings"),
    Shape(20_000, 1_000),
    Shape(500, 3_000, classes=2),
    Shape(300_000, 2),
    Shape(5_000, 20_000, "sparse"),
]


@dataclass(frozen=True)
class Model:
    path: str
    params: dict[str, Any] = field(default_factory=dict)
    method: str | None = "predict"
    most_cells: float = np.inf  # Larger shapes would take the slowest peer too long.
    most_rows: float = np.inf
    takes_sparse: bool = True
    counts: bool = False

    @property
    def name(self) -> str:
        size = next((value for key, value in self.params.items() if key.startswith("n_")), "")
        return f"{self.path.split('.')[1]}{size}"

    @property
    def is_quadratic(self) -> bool:
        return self.most_rows < np.inf or self.path.startswith("neighbors")

    def operands(self, estimator: Any, drawn: tuple[Any, ...]) -> tuple[Any, np.ndarray]:
        X, labels, target = drawn
        return abs(X) if self.counts else X, target if is_regressor(estimator) else labels

    def takes(self, shape: Shape) -> bool:
        if shape.kind == "sparse":
            return self.takes_sparse
        return shape.rows * shape.columns <= self.most_cells and shape.rows <= self.most_rows


QUADRATIC = {"most_cells": 3e6, "most_rows": 20_000}
SEEDED = {"random_state": 0}
MODELS = [
    Model("cluster.KMeans", {"n_clusters": 8, **SEEDED}, most_cells=3e6),
    Model("cluster.KMeans", {"n_clusters": 100, **SEEDED}, most_cells=3e6),
    Model("cluster.MiniBatchKMeans", {"n_clusters": 8, **SEEDED}, most_cells=3e6),
    Model("cluster.AgglomerativeClustering", {}, None, 3e6, 10_000, takes_sparse=False),
    Model("neighbors.KNeighborsClassifier", most_cells=3e6),
    Model("svm.SVC", **QUADRATIC),
    Model("svm.SVR", **QUADRATIC),
    Model("svm.LinearSVC", most_cells=3e6),
    Model("tree.DecisionTreeClassifier", SEEDED, most_cells=3e6),
    Model("tree.DecisionTreeRegressor", SEEDED, most_cells=3e6),
    Model("ensemble.RandomForestClassifier", {"n_estimators": 20, **SEEDED}, most_cells=3e6),
    Model("ensemble.RandomForestRegressor", {"n_estimators": 4, **SEEDED}, most_cells=3e6),
    Model("ensemble.ExtraTreesClassifier", {"n_estimators": 20, **SEEDED}, most_cells=3e6),
    Model("linear_model.LinearRegression"),
    Model("linear_model.Ridge"),
    Model("linear_model.LogisticRegression", {"max_iter": 1000}),
    Model("decomposition.PCA", {"n_components": 2, **SEEDED}, "transform"),
    Model("decomposition.PCA", {}, "transform", takes_sparse=False),
    Model("naive_bayes.GaussianNB", takes_sparse=False),
    Model("naive_bayes.MultinomialNB", counts=True),
    Model("naive_bayes.BernoulliNB"),
    Model("neural_network.MLPClassifier", {"max_iter": 5, **SEEDED}, most_cells=3e6),
]


def rows(patterns: list[str]) -> Iterator[tuple[str, Shape, Model]]:
    for shape in SHAPES:
        for model in filter(lambda model: model.takes(shape), MODELS):
            name = f"{model.name}/{shape}"
            if any(pattern in name for pattern in patterns):
                yield name, shape, model


def best_time(work: Callable[[], Any]) -> float:
    times: list[float] = []
    while len(times) < MOST_RUNS and sum(times) < SECONDS_PER_STEP:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def measure(library: str, shape: Shape, model: Model, threads: int | None) -> list[float] | None:
    """The time of each step, if the library has the estimator."""
    warnings.simplefilter("ignore")
    module, title = model.path.split(".")
    if find_spec(f"{library}.{module}") is None:
        return None
    if not (cls := getattr(import_module(f"{library}.{module}"), title, None)):
        return None
    estimator = cls(**model.params)
    X, y = model.operands(estimator, draw(shape))
    if library == "mlrs":
        limit = import_module("mlrs").thread_limit(threads or sys.maxsize)
    else:
        limit = threadpool_limits(threads)
        if "n_jobs" in estimator.get_params() and shape.rows > 150:
            estimator.set_params(n_jobs=threads or -1)
    with limit:
        times = [best_time(partial(estimator.fit, X, y))]
        if model.method:
            answer = getattr(estimator, model.method)
            times += [best_time(partial(answer, part)) for part in (X, X[:1])]
    if library != "mlrs":
        time.sleep(0.1)  # Its threads spin for a while, and would slow the next library.
    return times


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=[""])
    parser.add_argument("--threads", type=int)
    args = parser.parse_args()
    libraries = ["mlrs", *filter(find_spec, PEERS)]
    print(f"{'':56}" + "".join(f"{step:>20}" for step in STEPS))
    with ExitStack() as stack:
        workers = [stack.enter_context(get_context("spawn").Pool(1)) for _ in libraries]
        for name, shape, model in rows(args.patterns):
            ours, *peers = (
                worker.apply(measure, (library, shape, model, args.threads))
                for worker, library in zip(workers, libraries, strict=True)
            )
            pairs = zip(ours, np.min(list(filter(None, peers)), axis=0), strict=True)
            cells = "".join(f"{a * 1e3:10.3f} ms {b / a:5.1f}x" for a, b in pairs)
            print(f"{name:56}{cells}", flush=True)


if __name__ == "__main__":
    main()
