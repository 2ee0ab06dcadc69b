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
    mlrs.LinearRegression().fit(X, y).summary(X, y)
    noise = np.arange(40) % 3
    mlrs.LogisticRegression(C=np.inf).fit(X, noise, weights).summary(X, noise, weights)
    logistic = mlrs.LogisticRegression().fit(X, y)
    rows = (X, y.astype(np.uint32), weights)
    origin = _core.linear.logistic_survey(rows, 3, runner())[1]
    _core.linear.logistic_answer(
        rows, (3, origin, logistic._settings()), np.ones(12), ("block", (0, 1)), runner()
    )
    replay(core_calls)
