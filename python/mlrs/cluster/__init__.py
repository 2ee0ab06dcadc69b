"""Clustering."""

from mlrs.cluster._kmeans import KMeans
from mlrs.cluster._minibatch import MiniBatchKMeans

__all__ = ["KMeans", "MiniBatchKMeans"]
