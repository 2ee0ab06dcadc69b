"""Neighbours on hostile data, against distances from plain differences."""

import numpy as np
import pytest
from mlrs.neighbors import NearestNeighbors
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from tests.support import hostile


@pytest.mark.parametrize("seed", hostile.seeds(16))
@pytest.mark.parametrize("algorithm", ["brute", "kd_tree"])
def test_neighbours_are_the_nearest(seed, algorithm):
    X = hostile.draw(seed, n_rows=(100, 600), n_cols=(1, 40)).X
    X = X.astype(np.float32) if seed % 3 == 1 else X
    found, rows = NearestNeighbors(n_neighbors=5, algorithm=algorithm).fit(X).kneighbors(X[::3])
    distances = cdist(X[::3], X)
    nearest = np.sort(distances, axis=1)[:, :5]
    tolerance = 1e4 * np.finfo(X.dtype).eps if X.dtype == float else 1e-6
    assert_allclose(np.take_along_axis(distances, rows, axis=1), nearest, rtol=tolerance)
    assert_allclose(found, nearest, rtol=tolerance)
