"""Clustering."""

from mlrs import _borrowed
from mlrs.cluster._dbscan import DBSCAN, dbscan
from mlrs.cluster._hdbscan import HDBSCAN
from mlrs.cluster._hierarchy import AgglomerativeClustering, linkage
from mlrs.cluster._kmeans import KMeans
from mlrs.cluster._minibatch import MiniBatchKMeans

__all__ = [
    "DBSCAN",
    "HDBSCAN",
    "AgglomerativeClustering",
    "KMeans",
    "MiniBatchKMeans",
    "dbscan",
    "linkage",
]

__getattr__ = _borrowed.attributes(__name__)
