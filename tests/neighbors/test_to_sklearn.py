"""Neighbour searches through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest
from mlrs import to_sklearn
from scipy import sparse
from sklearn.neighbors import KDTree

from tests.support.conversion import (
    STEPS,
    assert_agrees_on_classes,
    assert_agrees_on_several_outputs,
    assert_refused,
    assert_refused_far_from_the_origin,
)
from tests.support.registry import assert_same


def city_blocks(a, b):
    return abs(a - b).sum()


WEIGHTS = np.arange(1, 11) / 20


@pytest.mark.filterwarnings("ignore:Mind that for 0 < p < 1")
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        mlrs.KNeighborsClassifier(weights="distance", metric="cosine", algorithm="kd_tree"),
        mlrs.KNeighborsClassifier(metric="manhattan", metric_params={"w": WEIGHTS}),
        mlrs.KNeighborsRegressor(metric="seuclidean", metric_params={"V": WEIGHTS}),
        mlrs.KNeighborsRegressor(metric="p", p=3),
        mlrs.KNeighborsRegressor(p=0.5, algorithm="ball_tree"),
        mlrs.NearestNeighbors(metric="infinity"),
        mlrs.NearestNeighbors(metric=city_blocks),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    "model",
    [mlrs.KNeighborsClassifier(), mlrs.KNeighborsRegressor()],
    ids=lambda model: type(model).__name__,
)
def test_several_outputs_agree(model):
    assert_agrees_on_several_outputs(model)


@pytest.mark.parametrize(
    ("model", "offset", "dtype"),
    [(mlrs.KNeighborsRegressor(algorithm="brute"), 1.7e9, np.float64)],
    ids=lambda value: type(value).__name__,
)
def test_a_conversion_that_loses_its_digits_far_from_the_origin_is_refused(
    model, offset, dtype, rng
):
    assert_refused_far_from_the_origin(model, offset, dtype, rng)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (mlrs.NearestNeighbors(metric="chebyshev"), sparse.csr_array(STEPS), "cannot search"),
        (mlrs.NearestNeighbors(p=np.inf, metric_params={"w": [2]}), STEPS, "weighted Chebyshev"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)


@pytest.mark.parametrize("metric", [{}, {"metric": "infinity"}, {"p": 3}], ids=str)
def test_a_kd_tree_finds_the_same_rows(metric, rng):
    X = rng.normal(size=(200, 3))
    queries = rng.normal(size=(20, 3))
    ours = mlrs.KDTree(X, **metric)
    converted = to_sklearn(ours)
    assert type(converted) is KDTree
    assert not np.may_share_memory(np.asarray(converted.data), X)
    assert_same(ours.query(queries, 4), converted.query(queries, 4), 1e-12)


@pytest.mark.parametrize("metric", [{"metric": "haversine"}, {"w": [1, 2]}, {"p": 0.5}], ids=str)
def test_a_kd_tree_with_another_metric_is_refused(metric):
    with pytest.raises(ValueError, match="unweighted Minkowski"):
        to_sklearn(mlrs.KDTree(np.eye(2), **metric))
