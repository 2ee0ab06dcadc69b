"""Clusterings through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest

from tests.support.conversion import (
    STEPS,
    assert_agrees_on_classes,
    assert_refused,
    assert_refused_far_from_the_origin,
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [mlrs.KMeans(2, metric="minkowski", random_state=0)],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    ("model", "offset", "dtype"),
    [
        (mlrs.KMeans(5, random_state=0), 1.7e9, np.float64),
        (mlrs.MiniBatchKMeans(5, random_state=0), 1e5, np.float32),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_conversion_that_loses_its_digits_far_from_the_origin_is_refused(
    model, offset, dtype, rng
):
    assert_refused_far_from_the_origin(model, offset, dtype, rng)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (mlrs.KMeans(2, metric="manhattan", random_state=0), STEPS, "only Euclidean.*manhattan"),
        (mlrs.KMeans(2, metric="minkowski", p=3, random_state=0), STEPS, "only Euclidean.*p=3"),
        (mlrs.AgglomerativeClustering(linkage="centroid"), STEPS, "linkage='centroid'"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)
