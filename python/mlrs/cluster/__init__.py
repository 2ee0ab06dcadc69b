"""Clustering."""

from mlrs.cluster._hierarchy import AgglomerativeClustering, linkage
from mlrs.cluster._kmeans import KMeans
from mlrs.cluster._minibatch import MiniBatchKMeans

__all__ = ["AgglomerativeClustering", "KMeans", "MiniBatchKMeans", "linkage"]
