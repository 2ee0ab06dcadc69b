"""PCA through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.support.conversion import (
    STEPS,
    assert_agrees_on_classes,
    assert_converts,
    assert_refused,
    assert_refused_far_from_the_origin,
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model", [mlrs.PCA(0.8, whiten=True)], ids=lambda model: type(model).__name__
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    ("model", "offset", "dtype"),
    [(mlrs.PCA(), 1e6, np.float32)],
    ids=lambda value: type(value).__name__,
)
def test_a_conversion_that_loses_its_digits_far_from_the_origin_is_refused(
    model, offset, dtype, rng
):
    assert_refused_far_from_the_origin(model, offset, dtype, rng)


@pytest.mark.parametrize(
    ("model", "X", "reason"), [(mlrs.PCA(whiten=True), 1e-20 * STEPS, "cannot whiten")]
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)


def test_a_component_of_no_variance_is_still_whitened_to_zero(rng):
    X = rng.normal(size=(30, 2)) @ rng.normal(size=(2, 4))
    with pytest.warns(UserWarning, match="whitened to zero"):
        model = mlrs.PCA(whiten=True).fit(X)
    converted = assert_converts(model, rng.normal(size=(5, 4)))
    assert_allclose(converted.inverse_transform(converted.transform(X)), X, atol=1e-9)
