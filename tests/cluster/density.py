"""Tables and distances for the tests of clustering by density."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

HAZARDS = ["plain", "ties", "duplicates", "mixed units", "wild row"]


def table(hazard, n_rows, n_features, seed=0):
    """Blobs of several densities. float32 holds each value exactly."""
    rng = np.random.default_rng(seed)
    blob = rng.integers(6, size=n_rows)
    X = rng.normal(size=(n_rows, n_features)) * (0.3 + 0.2 * blob[:, None])
    X += 3 * rng.normal(size=(6, n_features))[blob]
    if hazard == "ties":
        X = X.round()
    elif hazard == "duplicates":
        X = X[rng.integers(n_rows // 3, size=n_rows)]
    elif hazard == "mixed units":
        X = (X + 100) * 10.0 ** (np.arange(n_features) * 3 % 7 - 3)
    elif hazard == "wild row":
        X[n_rows // 2] = 1e30
    return X.astype(np.float32).astype(np.float64)


def distances(X, metric="euclidean", **params):
    D = haversine_distances(X) if metric == "haversine" else cdist(X, X, metric, **params)
    np.fill_diagonal(D, 0)
    return np.maximum(D, D.T).clip(0)
