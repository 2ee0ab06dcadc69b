"""t-SNE as scikit-learn's, and the reverse. Only the embedding carries over, and not the rows."""

from __future__ import annotations

from sklearn import manifold

from mlrs.interop._conversion import Counterpart

COUNTERPARTS = (Counterpart(manifold.TSNE, our_state=lambda original: {"reference": None}),)
