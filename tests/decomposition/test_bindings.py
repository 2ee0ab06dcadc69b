"""The calls into the core that fitting and predicting alone do not make."""

import mlrs
import pytest

from tests.support.registry import problem
from tests.support.replay import replay


@pytest.mark.filterwarnings("ignore")
def test_mismatched_arguments_do_not_panic(core_calls):
    X, _ = problem(mlrs.SVC(), n=40, d=3)
    pca = mlrs.PCA(2).fit(X)
    pca.score(X)
    pca.get_covariance()
    pca.get_precision()
    pca.inverse_transform(X[:, :2])
    replay(core_calls)
