"""How near the main kernels come to this machine's limits, each timed through a whole public call.

    python benches/kernels.py

The limits are measured in the same run: multiply-adds by NumPy's product of large matrices, and
memory by its product of a large matrix and a vector. The data has no structure that lets work be
skipped.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import mlrs
import numpy as np

ROUNDS = 7


def report(title: str, unit: str, *jobs: tuple[float, Callable[[], Any]]) -> None:
    """Prints our rate beside NumPy's. Each of the two `jobs` is an amount of work and its call."""
    rates = np.zeros((ROUNDS, 2))
    for round_rates in rates:
        for index, (amount, work) in enumerate(jobs):
            start = time.perf_counter()
            work()
            round_rates[index] = amount / (time.perf_counter() - start) / 1e9
        time.sleep(0.15)  # NumPy's threads spin for a while.
    ours, limit = rates.max(axis=0)
    print(f"| {title} | {ours:.0f} | {limit:.0f} {unit} | {ours / limit:.0%} |", flush=True)


def main() -> None:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    n = 20_000
    d = 500
    y = rng.integers(2, size=n)
    for dtype in np.float32, np.float64:
        X = rng.normal(size=(n, d)).astype(dtype)
        square = rng.random((2000, 2000)).astype(dtype)
        pca = mlrs.PCA().fit(X)
        svc = mlrs.SVC().fit(X[:2000], y[:2000])
        neighbours = mlrs.NearestNeighbors().fit(X)
        mlp = mlrs.MLPClassifier((256,), max_iter=1, random_state=0)
        multiply_adds = {
            "covariance, in `PCA(2).fit`": (n * d * d / 2, partial(mlrs.PCA(2).fit, X)),
            "product, in `PCA.transform`": (n * d * d, partial(pca.transform, X)),
            "Gaussian kernel, in `SVC.predict`": (
                n * d * len(svc.support_),
                partial(svc.predict, X),
            ),
            "backpropagation, 500-256-1": (2 * n * d * 256, partial(mlp.fit, X, y)),
        }
        if dtype == np.float32:  # The search screens candidates in float32 for any dtype.
            search = partial(neighbours.kneighbors, X[:4000])
            multiply_adds["screen, in `kneighbors`"] = n * d * 4000, search
        limit = 2 * len(square) ** 3, partial(np.matmul, square, square)
        for title, (count, work) in multiply_adds.items():
            report(f"{title}, `{dtype.__name__}`", "GFLOP/s", (2 * count, work), limit)

    X = rng.random((500_000, 200))
    y = rng.integers(2, size=500_000)
    limit = X.nbytes, partial(np.matmul, X, X[0])
    for title, work in {
        "scores, in `Ridge.predict`": partial(mlrs.Ridge().fit(X[:999], y[:999]).predict, X),
        "moments, in `GaussianNB.fit`": partial(mlrs.GaussianNB().fit, X, y),
        "counts, in `MultinomialNB.fit`": partial(mlrs.MultinomialNB().fit, X, y),
    }.items():
        report(title, "GB/s", (X.nbytes, work), limit)


if __name__ == "__main__":
    main()
