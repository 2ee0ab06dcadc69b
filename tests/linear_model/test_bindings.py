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
    partition = {"x": X, "labels": y.astype(np.uint32), "weights": weights}
    survey = _core.linear.survey_partition(partition, 3, runner())
    setup = {"n_classes": 3, "origin": survey["origin"], "params": logistic._core_params()}
    query = {
        "name": "hessian_block",
        "vector": None,
        "outputs": [0, 1],
        "without_negligible": False,
    }
    _core.linear.answer_query(partition, setup, np.ones(12), query, runner())
    logistic.predict_log_proba(X)
    replay(core_calls)
