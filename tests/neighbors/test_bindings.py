"""The calls into the core that fitting and predicting alone do not make."""

import mlrs
import numpy as np
import pytest
from mlrs._runtime import runner

from tests.support.registry import problem
from tests.support.replay import replay


@pytest.mark.filterwarnings("ignore")
def test_mismatched_arguments_do_not_panic(core_calls):
    X, _ = problem(mlrs.SVC(), n=40, d=3)
    weights = np.ones(40)
    for algorithm in "brute", "kd_tree":
        index = mlrs.NearestNeighbors(algorithm=algorithm).fit(X)._search.index
        core_calls.append((index.nearest, (X, X[:5], 2, runner())))
        core_calls.append((index.within, (X, X[:5], weights[:5], runner())))
    mlrs.RadiusNeighborsRegressor(9, weights=lambda distances: distances + 1).fit(
        X, weights
    ).predict(X)
    replay(core_calls)
