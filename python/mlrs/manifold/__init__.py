"""Non-linear maps of data to a few dimensions."""

from mlrs.manifold._tsne import TSNE

__all__ = ["TSNE"]
