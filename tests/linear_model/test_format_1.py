"""Least squares from files of format 1."""

import mlrs
import numpy as np
import pandas as pd

from tests.support.format_1 import as_format_1


def test_a_collinear_fit_of_format_1_goes_on_in_batches(rng):
    X = rng.normal(size=(30, 50))[rng.integers(30, size=600)]
    y = rng.normal(size=600)
    # Ridge keeps the Gram matrix, as LinearRegression did.
    gram = tuple(mlrs.Ridge().fit(X[:400], y[:400])._statistics.values())
    model = as_format_1(mlrs.LinearRegression().fit(X[:400], y[:400]), _scatter=gram)
    assert model.partial_fit(X[400:], y[400:]).rank_ == 29
    np.testing.assert_allclose(model.coef_, mlrs.LinearRegression().fit(X, y).coef_, atol=1e-11)


def test_a_model_of_format_1_reads_times_as_counts_of_their_unit():
    X = pd.DataFrame({"t": pd.to_datetime([0, 5, 9], unit="s").as_unit("ms")})
    model = as_format_1(mlrs.LinearRegression().fit(X.astype("int64"), [0, 5, 9]))
    np.testing.assert_allclose(model.predict(X), [0, 5, 9], atol=1e-12)
