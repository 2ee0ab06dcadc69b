"""The search among the training rows, on tables large enough to be cut into cells."""

import numpy as np
import pytest
from mlrs.neighbors import NearestNeighbors


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("n_features", [40, 150], ids=["whole rows", "sketches"])
def test_own_rows_have_the_neighbours_that_they_have_as_queries(n_features, dtype, metric):
    n_rows, k = 4131, 6
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_features)) / 100
    X[:, :3] = rng.normal(size=(n_rows, 3))
    X[rng.choice(n_rows, 500)] = X[rng.choice(40, 500)]
    X[77] = 0
    X[1234] *= 1e30
    X = X.astype(dtype)
    model = NearestNeighbors(n_neighbors=k, metric=metric).fit(X)

    distances, indices = model.kneighbors()
    all_distances, all_indices = model.kneighbors(X, k + 1)
    is_self = all_indices == np.arange(n_rows)[:, None]
    others = np.argsort(is_self, axis=1, kind="stable")[:, :k]
    np.testing.assert_array_equal(indices, np.take_along_axis(all_indices, others, axis=1))
    np.testing.assert_array_equal(distances, np.take_along_axis(all_distances, others, axis=1))
