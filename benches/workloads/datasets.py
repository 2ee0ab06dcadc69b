"""The public data of the cases, from a folder or from OpenML."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import fetch_openml
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

#: For each public set: its files in a folder, and its number on OpenML if it is there.
SETS = {
    "adult": (["adult.csv.gz"], 1590),
    "california": (["california_housing.npz"], 537),
    "cities": (["geonames_cities.npz"], None),
    "fashion": (["fashion_mnist_train.npz", "fashion_mnist_test.npz"], 40996),
    "letter": (["letter.npz"], 6),
    "shuttle": (["shuttle.npz"], 40685),
    "sms": (["sms_spam.csv.gz"], None),
}


@dataclass
class Data:
    X: Any
    y: Any = None
    X_test: Any = None
    y_test: Any = None


@dataclass
class Source:
    """Reads the public sets from `folder`, or without one from OpenML."""

    folder: Path | None

    def read(self, name: str) -> tuple[Any, np.ndarray]:
        """X, as an array or a frame, and y."""
        files, number = SETS[name]
        if self.folder is None:
            if number is None:
                raise FileNotFoundError(f"OpenML does not have {files[0]}; pass --data")
            X, y = fetch_openml(data_id=number, return_X_y=True, as_frame=name == "adult")
            return X, np.asarray(y)
        if files[0].endswith(".csv.gz"):
            rows = pd.read_csv(self.folder / files[0], keep_default_na=False, na_values=[""])
            return rows.iloc[:, :-1], rows.iloc[:, -1].to_numpy(str)
        parts = [dict(np.load(self.folder / file)) for file in files]
        X, y = (np.concatenate([part[key] for part in parts]) for key in "Xy")
        return X, y

    def labelled(self, name: str) -> tuple[Any, np.ndarray]:
        X, y = self.read(name)
        return X, np.unique(y, return_inverse=True)[1]


def split(X: np.ndarray, y: np.ndarray, n_train: int) -> Data:
    X = np.ascontiguousarray(X)
    return Data(X[:n_train], y[:n_train], X[n_train:], y[n_train:])


def standardised(X: np.ndarray, y: np.ndarray, n_train: int) -> Data:
    X = X.astype(np.float64)
    return split((X - X[:n_train].mean(0)) / X[:n_train].std(0), y, n_train)


def fashion(source: Source, n_train: int = 60_000, n_test: int = 10_000) -> Data:
    X, y = source.labelled("fashion")
    rows = np.r_[:n_train, 60_000 : 60_000 + n_test]
    return split(X[rows].astype(np.float32) / np.float32(255), y[rows], n_train)


def fashion_components(source: Source, n: int) -> Data:
    """The first 50 principal components, which is how images reach t-SNE or HDBSCAN."""
    pixels = fashion(source, n).X.astype(np.float64)
    centred = pixels - pixels.mean(0)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors
    return Data(centred @ axes[:, -50:])


def letter(source: Source) -> Data:
    return standardised(*source.labelled("letter"), 16_000)


def shuttle(source: Source) -> Data:
    return standardised(*source.labelled("shuttle"), 43_500)


def adult(source: Source) -> Data:
    """Six standardised numbers and 99 one-hot columns."""
    rows, y = source.labelled("adult")
    numbers = rows.select_dtypes("number")
    one_hot = pd.get_dummies(rows.drop(columns=numbers.columns), dtype=float)
    return split(np.hstack([(numbers - numbers.mean()) / numbers.std(), one_hot]), y, 32_561)


def adult_strings(source: Source) -> Data:
    """Six numbers and eight columns of strings with gaps, in a frame."""
    rows, y = source.labelled("adult")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes("category"), object))
    return Data(rows[:32_561], y[:32_561], rows[32_561:], y[32_561:])


def adult_table(source: Source) -> Data:
    """The same with categorical columns."""
    rows, y = source.labelled("adult")
    rows = rows.astype(dict.fromkeys(rows.select_dtypes(exclude="number"), "category"))
    return Data(rows[:32_561], y[:32_561], rows[32_561:], y[32_561:])


def california(source: Source) -> Data:
    X, y = source.read("california")
    order = np.random.default_rng(0).permutation(len(y))
    return standardised(X[order], y[order] / 100_000, 16_512)


def cities(source: Source, n: int | None = None) -> Data:
    X, _ = source.read("cities")
    return Data(X[np.random.default_rng(0).permutation(len(X))[:n]])


def sms(source: Source) -> Data:
    """Word counts, with the 4,500 training messages repeated 200 times."""
    rows, y = source.labelled("sms")
    X = CountVectorizer(dtype=np.float64).fit_transform(rows.iloc[:, 0])
    return Data(sparse.vstack([X[:4500]] * 200, "csr"), np.tile(y[:4500], 200), X[4500:], y[4500:])


def sms_tfidf(source: Source, copies: int) -> Data:
    """TF-IDF of words and pairs. Each later copy of the training rows loses 30% of its terms."""
    rows, y = source.labelled("sms")
    X = TfidfVectorizer(ngram_range=(1, 2)).fit_transform(rows.iloc[:, 0])
    repeated = sparse.vstack([X[:4500]] * copies, "csr")
    copied = repeated.data[X[:4500].nnz :]
    copied[np.random.default_rng(0).random(len(copied)) >= 0.7] = 0
    repeated.eliminate_zeros()
    return Data(repeated, np.tile(y[:4500], copies), X[4500:], y[4500:])


def sms_texts(source: Source, copies: int = 1) -> Data:
    rows, y = source.labelled("sms")
    return Data(list(rows.iloc[:, 0]) * copies, np.tile(y, copies))


def unsplit(source: Source, name: str, n: int | None = None) -> Data:
    """The first `n` rows as they come, for a script that does its own preparation."""
    X, y = source.read(name)
    return Data(X[:n], y[:n])
