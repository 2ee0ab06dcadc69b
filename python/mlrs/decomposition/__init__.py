"""Principal component analysis."""

from mlrs.decomposition._pca import PCA

__all__ = ["PCA"]
