"""Predictions for tables that are converted a block of rows at a time."""

import numpy as np
import pytest
from mlrs.linear_model import Ridge, RidgeClassifier
from numpy.testing import assert_array_equal


@pytest.mark.parametrize("shape", [(11_011, 3), (1155, 37), (130, 700), (5, 5000)])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "u1", "i2", ">f8"])
@pytest.mark.parametrize("n_classes", [2, 3, 5])
def test_any_order_and_type_gives_the_bits_of_floats_in_c_order(shape, dtype, n_classes, rng):
    X = rng.uniform(0, 100, size=shape).astype(dtype)
    clean = X.astype("f4" if dtype == "f4" else "f8")
    model = RidgeClassifier().fit(clean[:5], np.arange(5) % n_classes)
    for table in X, np.asfortranarray(X):
        assert_array_equal(
            model.decision_function(table), model.decision_function(clean), strict=True
        )
        assert_array_equal(model.predict(table), model.predict(clean))


def test_a_nan_in_a_late_block_gives_the_error_of_c_order(rng):
    X = rng.normal(size=(3000, 40))
    model = Ridge().fit(X, X[:, 0])
    X[2900, 7] = np.nan
    messages = []
    for table in X, np.asfortranarray(X):
        with pytest.raises(ValueError, match="NaN") as error:
            model.predict(table)
        messages.append(str(error.value))
    assert messages[0] == messages[1]
