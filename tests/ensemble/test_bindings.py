"""The calls into the core that fitting and predicting alone do not make."""

import mlrs
import numpy as np
import pytest
from mlrs._runtime import runner

from tests.support.registry import problem
from tests.support.replay import replay


@pytest.mark.filterwarnings("ignore")
def test_mismatched_arguments_do_not_panic(core_calls):
    X, y = problem(mlrs.SVC(), n=40, d=3)
    weights = np.ones(40)
    forest = mlrs.RandomForestClassifier(3, oob_score=True).fit(X, y, weights)
    forest.oob_permutation_importance(X, y)
    assert forest.estimators_samples_
    core_calls.append((forest._predictor().predict, (X, runner)))
    replay(core_calls)
