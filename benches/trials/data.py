"""Synthetic data of any size, in the kinds that users bring.

Dense kinds are recodings of overlapping Gaussian classes, and text follows Zipf's law. Both carry
a signal, so that a fit has something to find.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy import sparse

WORDS_PER_ROW = 50
SPARSE_KINDS = ("sparse-text", "hashed", "hashed-compacted")


@dataclass(frozen=True)
class Shape:
    rows: int
    #: For text, the size of the vocabulary.
    columns: int
    kind: str = "float64"
    classes: int = 3
    targets: int = 1
    seed: int = 0

    def __str__(self) -> str:
        return f"{self.kind} {self.rows}x{self.columns}"

    @property
    def is_sparse(self) -> bool:
        return self.kind in SPARSE_KINDS

    @property
    def width(self) -> int:
        """The values that a row stores, at most."""
        return WORDS_PER_ROW if self.is_sparse or self.kind == "documents" else self.columns

    @property
    def cells(self) -> int:
        return self.rows * self.width

    def generate(self) -> tuple[Any, np.ndarray, np.ndarray]:
        """X, class labels and numeric targets."""
        rng = np.random.default_rng(self.seed)
        labels = rng.permutation(self.rows) % self.classes
        if self.kind in TEXT:
            words = zipf_words(labels, self.columns, rng)
            signal = unit_rows(words, self.columns)
            X = TEXT[self.kind](words, self.columns)
        else:
            centres = rng.normal(size=(self.classes, self.columns)) * 2 / np.sqrt(self.columns)
            signal = centres[labels] + rng.normal(size=(self.rows, self.columns))
            X = DENSE[self.kind](signal, rng)
        targets = signal @ rng.normal(size=(self.columns, self.targets))
        targets = targets / targets.std() + rng.normal(size=targets.shape) / 3
        return X, labels, targets if self.targets > 1 else targets[:, 0]


def zipf_words(labels: np.ndarray, vocabulary: int, rng: Generator) -> np.ndarray:
    """The ranks of each row's words. A third of them depend on its class."""
    words = (vocabulary ** rng.random((len(labels), WORDS_PER_ROW))).astype(np.int64) - 1
    words[:, ::3] += 7 * labels[:, None]
    return words % vocabulary


def unit_rows(words: np.ndarray, vocabulary: int) -> sparse.csr_matrix:
    starts = np.arange(0, words.size + 1, WORDS_PER_ROW)
    X = sparse.csr_matrix((np.ones(words.size), words.flatten(), starts), (len(words), vocabulary))
    X.sum_duplicates()
    X.data /= np.repeat(sparse.linalg.norm(X, axis=1), np.diff(X.indptr))
    return X


def hashed(words: np.ndarray, vocabulary: int) -> sparse.csr_matrix:
    return unit_rows(words * 7919 % vocabulary, vocabulary)


def hashed_compacted(words: np.ndarray, vocabulary: int) -> sparse.csr_matrix:
    """The same without its empty columns."""
    X = hashed(words, vocabulary)
    return X[:, np.unique(X.indices)]


def documents(words: np.ndarray, _: int) -> list[str]:
    return [" ".join(f"w{word:x}" for word in row).capitalize() for row in words.tolist()]


def frame(X: np.ndarray, _: Generator) -> pd.DataFrame:
    return pd.DataFrame(np.asfortranarray(X)).add_prefix("x")


def one_hot(X: np.ndarray, _: Generator) -> np.ndarray:
    """Categories of ten uneven levels. The columns that are left over have two."""
    end = X.shape[1] // 10 * 10
    groups = X[:, :end].reshape(len(X), end // 10, 10) + np.linspace(0, 2, 10)
    chosen = groups == groups.max(axis=2, keepdims=True)
    return np.hstack([chosen.reshape(len(X), end), X[:, end:] > 0]).astype(float)


def embeddings(X: np.ndarray, rng: Generator) -> np.ndarray:
    """Unit rows of correlated columns, whose spectrum falls by a power law."""
    columns = X.shape[1]
    X = X * np.arange(1, columns + 1) ** -0.6 @ rng.normal(size=(columns, columns))
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype(np.float32)


def with_sorted_column(X: np.ndarray, _: Generator) -> np.ndarray:
    """The first column rises like a time, and decides which rows are near each other."""
    return np.column_stack([np.linspace(0, 100, len(X)), X[:, 1:]])


def mixed_units(X: np.ndarray, rng: Generator) -> np.ndarray:
    offsets = rng.choice([0, 5, 100], X.shape[1])
    return (X + offsets) * 10 ** rng.uniform(-3, 4, X.shape[1])


def strings(X: np.ndarray, rng: Generator) -> pd.DataFrame:
    """Columns of up to 5, 30 or 200 levels."""
    levels = rng.choice([5, 30, 200], X.shape[1])
    names = np.array([f"level {code}" for code in range(200)], object)
    return frame(names[(X * levels / 4).astype(int) % levels], rng)


def table(X: np.ndarray, rng: Generator) -> pd.DataFrame:
    """Numbers, and then as many columns of strings."""
    half = (X.shape[1] + 1) // 2
    return frame(X[:, :half], rng).join(strings(X[:, half:], rng).add_prefix("s"))


def timestamps(X: np.ndarray, rng: Generator) -> sparse.csr_matrix:
    """Rising Unix times, multiples of them, and columns far from zero, stored as sparse."""
    third = X.shape[1] // 3
    times = 1.7e9 + np.sort(rng.integers(10**7, size=(len(X), third)), axis=0)
    return sparse.csr_matrix(np.hstack([times, 2 * times, 1e6 + X[:, 2 * third :]]))


TEXT: dict[str, Callable[[np.ndarray, int], Any]] = {
    "sparse-text": unit_rows,
    "hashed": hashed,
    "hashed-compacted": hashed_compacted,
    "documents": documents,
}
DENSE: dict[str, Callable[[np.ndarray, Generator], Any]] = {
    "float64": lambda X, _: X,
    "many-classes": lambda X, _: X,
    "many-targets": lambda X, _: X,
    "float32": lambda X, _: X.astype(np.float32),
    "fortran": lambda X, _: np.asfortranarray(X),
    "objects": lambda X, _: X.astype(object),
    "frame": frame,
    "frame-with-id": lambda X, rng: frame(X, rng).assign(id=[f"u{i}" for i in range(len(X))]),
    "integers": lambda X, _: np.clip(X * 8 + 32, 0, 63).astype(np.int64),
    "large-codes": lambda X, rng: rng.integers(10**6, size=X.shape),
    "few-valued": lambda X, _: np.clip(X.round() + 1, 0, 3),
    "one-hot": one_hot,
    "embeddings": embeddings,
    "sorted": with_sorted_column,
    "duplicates": lambda X, rng: X[rng.integers(max(len(X) // 10, 10), size=len(X))],
    "identical": lambda X, _: np.zeros_like(X),
    "mixed-units": mixed_units,
    "missing": lambda X, rng: np.where(rng.random(X.shape) < 0.1, np.nan, X),
    "strings": strings,
    "table": table,
    "timestamps": timestamps,
}
