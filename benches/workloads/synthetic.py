"""The generated data of the cases. Each function takes a source, as the public sets do."""

from __future__ import annotations

import numpy as np
from scipy.signal import lfilter

from workloads.datasets import Data, Source, split


def blobs(_: Source) -> Data:
    """64 overlapping Gaussian clusters."""
    rng = np.random.default_rng(0)
    means = rng.normal(size=(64, 16))
    return Data(means[rng.integers(64, size=1_000_000)] + rng.normal(size=(1_000_000, 16)))


def cube(_: Source) -> Data:
    rng = np.random.default_rng(0)
    return Data(rng.random((1_000_000, 3)), X_test=rng.random((200_000, 3)))


def plane(_: Source) -> Data:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_000_000, 100))
    y = X @ rng.normal(size=100) + rng.normal(size=len(X))
    return Data(X, y, X[:10_000], y[:10_000])


def signs(y: np.ndarray) -> np.ndarray:
    return (y > 0).astype(int)


def interactions(_: Source, n: int, d: int, regression: bool = False) -> Data:
    """Columns without ties, half of them log-normal. The target has products of adjacent ones."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n + 50_000, d))
    effects = np.sin(X) + X * np.roll(X, 1, axis=1)
    weights = rng.normal(size=d) / np.sqrt(np.arange(1, d + 1))
    y = effects @ weights + rng.normal(size=len(X))
    np.exp(X[:, ::2], out=X[:, ::2])
    return split(X, y if regression else signs(y), n)


def embeddings(_: Source, d: int, regression: bool = False) -> Data:
    """50,000 unit rows in float32. The variance along the j-th axis is 1 / j, as a text model's."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(d, d))).Q
    factors = rng.normal(size=(55_000, d)) / np.sqrt(np.arange(1, d + 1))
    y = factors @ rng.normal(size=d) + rng.normal(size=len(factors))
    X = factors @ axes + 0.05
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    return split(X.astype(np.float32), y if regression else signs(y), 50_000)


def sparse_model(_: Source, n: int, d: int) -> Data:
    """Adjacent columns have a correlation of 0.7, and only 30 columns bear on the target."""
    rng = np.random.default_rng(0)
    innovations = rng.normal(size=(n + 2_000, d))
    innovations[:, 1:] *= 0.714  # This keeps every variance at 1.
    X = lfilter([1], [1, -0.7], innovations)
    support = rng.choice(d, 30, replace=False)
    return split(X, X[:, support] @ rng.normal(size=30) + 2 * rng.normal(size=len(X)), n)
