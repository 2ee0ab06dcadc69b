"""Neighbours, outliers and t-SNE."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np

from workloads.datasets import Data
from workloads.jobs.common import Work, fit_transform, maker


def neighbours(library: str, d: Data, k: int, **params: Any) -> Work:
    """The distances to the k nearest rows of each test row, from building the index."""
    if library == "pykdtree":
        tree = import_module("pykdtree.kdtree").KDTree
        return lambda: tree(d.X).query(d.X_test, k)[0]
    if library == "SciPy":
        tree = import_module("scipy.spatial").KDTree
        return lambda: tree(d.X, balanced_tree=False).query(d.X_test, k, workers=-1)[0]
    if library == "faiss":
        search = import_module("faiss").knn
        return lambda: np.sqrt(search(d.X_test, d.X, k)[0])
    new = maker(library, "neighbors.NearestNeighbors", n_neighbors=k, **params)
    return lambda: new().fit(d.X).kneighbors(d.X_test)[0]


def outlier_scores(path: str, library: str, d: Data, **params: Any) -> Work:
    new = maker(library, path, **params)
    return lambda: new().fit(d.X).score_samples(d.X)


def isolation(library: str, d: Data) -> Work:
    if library == "coniferest":
        new = import_module("coniferest.isoforest").IsolationForest
        return lambda: new(random_seed=0).fit(d.X).score_samples(d.X)
    return outlier_scores("ensemble.IsolationForest", library, d, random_state=0)


def tsne(library: str, d: Data) -> Work:
    if library == "openTSNE":  # Its `n_iter` leaves out the 250 steps of early exaggeration.
        new = import_module("openTSNE").TSNE
        return lambda: np.asarray(new(n_iter=750, n_jobs=-1, random_state=0).fit(d.X))
    return fit_transform("manifold.TSNE", library, d, random_state=0)
