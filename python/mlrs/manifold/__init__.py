"""Non-linear maps of data to a few dimensions."""

from mlrs import _borrowed
from mlrs.manifold._tsne import TSNE

__all__ = ["TSNE"]

__getattr__ = _borrowed.attributes(__name__)
