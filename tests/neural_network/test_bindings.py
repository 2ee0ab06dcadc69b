"""The calls into the core that fitting and predicting alone do not make."""

import mlrs
import numpy as np
import pytest

from tests.support.registry import problem
from tests.support.replay import replay


@pytest.mark.filterwarnings("ignore")
def test_mismatched_arguments_do_not_panic(core_calls):
    X, y = problem(mlrs.SVC(), n=40, d=3)
    weights = np.ones(40)
    rbm = mlrs.BernoulliRBM(2).fit(X)
    rbm.score_samples(X)
    rbm.gibbs(X)
    mlrs.DeepBeliefNetwork((3, 2), n_iter=1, wake_sleep_iter=1).fit(X).sample(2, n_gibbs_steps=1)
    mlrs.MLPClassifier(3, max_iter=2, early_stopping=True).fit(X, y, weights)
    replay(core_calls)
