"""The calls into the core that fitting and predicting alone do not make."""

import mlrs
import pytest

from tests.support.registry import problem
from tests.support.replay import replay


@pytest.mark.filterwarnings("ignore")
def test_mismatched_arguments_do_not_panic(core_calls):
    X, y = problem(mlrs.SVC(), n=40, d=3)
    assert mlrs.SVC(kernel="linear", probability=True).fit(X, y).coef_.size
    replay(core_calls)
