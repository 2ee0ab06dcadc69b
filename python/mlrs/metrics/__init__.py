"""Measures of a clustering."""

from mlrs import _borrowed
from mlrs.metrics._silhouette import silhouette_samples, silhouette_score

__all__ = ["silhouette_samples", "silhouette_score"]

__getattr__ = _borrowed.attributes(__name__)
