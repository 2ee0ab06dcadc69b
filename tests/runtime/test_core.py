"""Each real call into the core, replayed with one argument changed, may fail but not panic."""

import contextlib
import inspect
import random

import mlrs
import numpy as np
import pytest
from mlrs import _core
from scipy import sparse
from sklearn.utils import get_tags

from tests.support.registry import ESTIMATORS, outputs, problem

FUNCTIONS = [name for name, value in vars(_core).items() if inspect.isbuiltin(value)]

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def calls(monkeypatch):
    """The function and arguments of each call into the core."""
    made = []

    def recorded(function):
        def call(*arguments):
            made.append((function, arguments))
            return function(*arguments)

        return call

    for name in *FUNCTIONS, "NeighborIndex":
        monkeypatch.setattr(_core, name, recorded(getattr(_core, name)))
    return made


def variants(value):
    """`value` with one array or small count in it changed."""
    if isinstance(value, np.ndarray):
        for axis in range(value.ndim):
            size = value.shape[axis]
            for places in range(0), range(size - 1), [*range(size), *range(size)]:
                yield np.ascontiguousarray(value.take(np.array(places, int), axis))
        odd = [0, np.nan, -1e300] if value.dtype.kind == "f" else [0, 1, 10**6]
        yield from (np.full_like(value, np.array(item).astype(value.dtype)) for item in odd)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: changed} for changed in variants(item))
    elif isinstance(value, list | tuple):
        if isinstance(value, list):
            yield from ([], value[1:], value + value[:1])
        for place, item in enumerate(value[:9]):
            for changed in variants(item):
                items = [*value[:place], changed, *value[place + 1 :]]
                yield items if isinstance(value, list) else tuple(items)
    elif type(value) is int and value < 100:
        yield from {0, 1, value + 1} - {value}


def replay(calls):
    dice = random.Random(0)
    assert calls
    for function, arguments in dict(calls).items():
        changed = list(variants(arguments))
        for variant in dice.sample(changed, min(len(changed), 150)):
            # A panic is a BaseException, and gets through.
            with contextlib.suppress(ValueError, TypeError, MemoryError):
                function(*variant)


@pytest.mark.parametrize("entry", ESTIMATORS, ids=str)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_mismatched_arguments_do_not_panic(entry, container, calls):
    model = entry.make()
    X, y = problem(model, n=24, d=3)
    X = container(X) if get_tags(model).input_tags.sparse else X
    outputs(model.fit(X, y), X)
    if hasattr(model, "partial_fit"):
        model.partial_fit(X, y)
    replay(calls)


def test_nor_do_those_of_the_other_methods(calls):
    X, y = problem(mlrs.SVC(), n=40, d=3)
    noise, weights = np.arange(40) % 3, np.ones(40)
    mlrs.LinearRegression().fit(X, y).summary(X, y)
    mlrs.LogisticRegression(C=np.inf).fit(X, noise, weights).summary(X, noise, weights)
    (pca := mlrs.PCA(2).fit(X)).score(X), pca.get_precision(), pca.inverse_transform(X[:, :2])
    (rbm := mlrs.BernoulliRBM(2).fit(X)).score_samples(X), rbm.gibbs(X)
    mlrs.DeepBeliefNetwork((3, 2), n_iter=1, wake_sleep_iter=1).fit(X).sample(2, n_gibbs_steps=1)
    mlrs.MLPClassifier(3, max_iter=2, early_stopping=True).fit(X, y, weights)
    forest = mlrs.RandomForestClassifier(3, oob_score=True).fit(X, y, weights)
    forest.oob_permutation_importance(X, y), forest.estimators_samples_
    mlrs.metrics.silhouette_score(X, y), mlrs.KMeans(2).fit(X).score(X, y, weights)
    mlrs.SVC(kernel="linear", probability=True).fit(X, y).coef_  # noqa: B018
    partition = {"x": X, "weights": weights, "first_row": 0}
    for kind in "summary", "sample_by_cost":
        query = {"kind": kind, "centers": X[:2], "count": 3, "seed": 0}
        answer = _core.kmeans_answer(partition, query, (None, None))
        _core.kmeans_merge_answers(answer, answer)
    for algorithm in "brute", "kd_tree":
        index = mlrs.NearestNeighbors(algorithm=algorithm).fit(X)._search.index
        calls.append((index.nearest, (X, X[:5], 2, (None, None))))
        calls.append((index.within, (X, X[:5], weights[:5], (None, None))))
    calls.append((forest._predictor().predict, (X, (None, None))))
    logistic, rows = mlrs.LogisticRegression().fit(X, y), (X, y.astype(np.uint32), weights)
    origin = _core.logistic_survey(rows, 3, (None, None))[1]
    _core.logistic_answer(
        rows, (3, origin, logistic._settings()), np.ones(12), ("block", (0, 1)), (None, None)
    )
    replay(calls)
