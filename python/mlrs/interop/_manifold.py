"""t-SNE as scikit-learn's, which holds the embedding and cannot place new rows."""

from __future__ import annotations

from sklearn import manifold

from mlrs.interop._conversion import Counterpart

COUNTERPARTS = (Counterpart(manifold.TSNE),)
