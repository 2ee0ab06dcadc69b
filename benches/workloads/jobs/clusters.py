"""K-means, linkages and clustering by density."""

from __future__ import annotations

from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from workloads.datasets import Data
from workloads.jobs.common import Work, fit_attribute


def kmeans(library: str, d: Data, k: int, **params: Any) -> Work:
    params |= {"n_clusters": k, "random_state": 0}
    return fit_attribute("cluster.KMeans", "cluster_centers_", library, d, **params)


def lloyd(library: str, d: Data, k: int, steps: int) -> Work:
    """So many steps from the first k rows. SuperKMeans chooses its own start."""
    if library == "faiss":
        return faiss_lloyd(d, k, steps)
    if library == "SuperKMeans":
        return superkmeans_lloyd(d, k, steps)
    start = d.X[:k].toarray() if sparse.issparse(d.X) else d.X[:k].copy()
    return kmeans(library, d, k, init=start, n_init=1, max_iter=steps, tol=0)


def faiss_lloyd(d: Data, k: int, steps: int) -> Work:
    import faiss

    def work() -> np.ndarray:
        X = d.X.astype(np.float32, copy=False)
        model = faiss.Kmeans(X.shape[1], k, niter=steps, max_points_per_centroid=len(X))
        model.train(X, init_centroids=X[:k].copy())
        model.assign(X)
        return model.centroids

    return work


def superkmeans_lloyd(d: Data, k: int, steps: int) -> Work:
    from superkmeans import SuperKMeans

    rows, columns = d.X.shape
    every_row = {"sampling_fraction": 1.0, "max_points_per_cluster": rows}
    every_step = {"iters": steps, "early_termination": False, "hierarchical": False}
    return lambda: SuperKMeans(k, columns, **every_row, **every_step).train(d.X)


def heights(library: str, d: Data, linkage: str) -> Work:
    if library == "fastcluster":
        import fastcluster

        link = fastcluster.linkage if linkage == "average" else fastcluster.linkage_vector
        return lambda: link(d.X, linkage)[:, 2]
    if library == "quitefastmst":
        from quitefastmst import mst_euclid

        return lambda: mst_euclid(d.X)[0]
    params = {"n_clusters": 26, "linkage": linkage, "compute_distances": True}
    return fit_attribute("cluster.AgglomerativeClustering", "distances_", library, d, **params)


def dbscan(library: str, d: Data, eps: float) -> Work:
    if library == "dbscan":
        cluster = import_module("dbscan").DBSCAN
        return lambda: cluster(d.X, eps=eps, min_samples=10)[0]
    return fit_attribute("cluster.DBSCAN", "labels_", library, d, eps=eps, min_samples=10)


def hdbscan(library: str, d: Data) -> Work:
    if library == "hdbscan-rs":
        new = import_module("hdbscan_rs").HDBSCAN
        return lambda: new(min_cluster_size=20).fit_predict(d.X)
    return fit_attribute("cluster.HDBSCAN", "labels_", library, d, min_cluster_size=20)
