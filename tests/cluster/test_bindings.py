"""The calls into the core that fitting and predicting alone do not make."""

import mlrs
import numpy as np
import pytest
from mlrs import _core
from mlrs._runtime import runner

from tests.support.registry import problem
from tests.support.replay import replay


@pytest.mark.filterwarnings("ignore")
def test_mismatched_arguments_do_not_panic(core_calls):
    X, y = problem(mlrs.SVC(), n=40, d=3)
    weights = np.ones(40)
    mlrs.metrics.silhouette_score(X, y)
    mlrs.KMeans(2).fit(X).score(X, y, weights)
    partition = {"x": X, "weights": weights, "first_row": 0}
    for kind in "summary", "sample_by_cost":
        query = {"kind": kind, "centers": X[:2], "count": 3, "seed": 0}
        answer = _core.cluster.kmeans_answer(partition, query, runner())
        _core.cluster.kmeans_merge_answers(answer, answer)
    replay(core_calls)
