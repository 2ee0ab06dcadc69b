"""Principal component analysis, and the truncated singular value decomposition."""

from mlrs import _borrowed
from mlrs.decomposition._incremental import IncrementalPCA
from mlrs.decomposition._pca import PCA
from mlrs.decomposition._truncated_svd import TruncatedSVD

__all__ = ["PCA", "IncrementalPCA", "TruncatedSVD"]

__getattr__ = _borrowed.attributes(__name__)
