import mlrs
import numpy as np
import pytest


@pytest.fixture
def installed():
    mlrs.install()
    yield
    mlrs.uninstall()


@pytest.fixture
def data(rng):
    X = rng.normal(size=(60, 4))
    return X, (X[:, 0] + X[:, 1] > 0).astype(np.int64)
