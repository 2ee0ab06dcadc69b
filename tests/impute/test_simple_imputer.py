"""`SimpleImputer`, against NumPy's statistics and scikit-learn's imputer."""

from collections import Counter

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlrs.impute import SimpleImputer
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import impute

STRATEGIES = ["mean", "median", "most_frequent", "constant", np.max]


def holed(n=41, d=19, marker=np.nan, dtype=np.float64):
    """Small whole numbers with many ties and zeros. The first column has no missing value."""
    rng = np.random.default_rng(n)
    X = (rng.integers(-3, 4, (n, d)) * (rng.random((n, d)) < np.linspace(0.2, 1, d))).astype(dtype)
    X[1:, 1:][rng.random((n - 1, d - 1)) < 0.3] = marker
    return X


def naive(column, strategy):
    observed = column[~np.isnan(column)]
    if strategy == "most_frequent":
        return min(Counter(observed).items(), key=lambda item: (-item[1], item[0]))[0]
    named = {"mean": np.mean, "median": np.median, "constant": lambda _: 0}
    return named.get(strategy, strategy)(observed)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("n", [2, 7, 40, 3001])
@pytest.mark.parametrize("container", [np.array, np.asfortranarray, sparse.csr_array])
def test_statistics_are_the_naive_ones(strategy, n, container):
    X = holed(n) * np.logspace(-9, 9, 19)
    X[0, 5] = 1e30
    imputer = SimpleImputer(strategy=strategy).fit(container(X))
    expected = [naive(column, strategy) for column in X.T]
    scale = np.nanmax(abs(X), axis=0).clip(1e-300)
    assert_allclose(imputer.statistics_.astype(float) / scale, expected / scale, atol=1e-15)
    result = imputer.transform(container(X))
    dense = result.toarray() if sparse.issparse(result) else result
    assert_array_equal(dense, np.where(np.isnan(X), imputer.statistics_, X))


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("container", [np.array, sparse.csc_matrix])
@pytest.mark.parametrize(
    ("marker", "dtype"), [(np.nan, np.float32), (-9, np.int32), (0.1, np.float32), (-9, float)]
)
def test_output_is_that_of_scikit_learn(strategy, container, marker, dtype):
    X = holed(marker=marker, dtype=dtype)
    params = {"strategy": strategy, "missing_values": marker, "add_indicator": True}
    ours = SimpleImputer(**params).fit(container(X))
    theirs = impute.SimpleImputer(**params).fit(X)
    expected = theirs.transform(X)
    for result in ours.transform(container(X)), mlrs.to_sklearn(ours).transform(X):
        assert result.dtype == expected.dtype
        assert_allclose(sparse.csr_array(result).toarray(), expected, rtol=1e-6)
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_allclose(ours.inverse_transform(ours.transform(container(X))), X, rtol=1e-6)


@pytest.mark.parametrize("strategy", ["most_frequent", "constant"])
@pytest.mark.parametrize("marker", [np.nan, None, "?", pd.NA])
def test_text_is_imputed_as_in_scikit_learn(strategy, marker):
    X = np.array([["b", 1, "x"], ["a", marker, "x"], [marker, 2.5, "y"]], dtype=object)
    params = {"strategy": strategy, "missing_values": marker, "add_indicator": True}
    imputer = SimpleImputer(**params)
    result = imputer.fit_transform(X)
    assert result.tolist() == impute.SimpleImputer(**params).fit_transform(X).tolist()
    assert str(imputer.inverse_transform(result)) == str(X)


def test_none_is_missing_only_where_it_is_the_null_of_the_table():
    words = ["a", None, None]
    imputer = SimpleImputer(strategy="constant", fill_value="?")
    for table in pl.DataFrame({"word": words}), {"word": words}, pl.DataFrame({"word": words * 9}):
        assert imputer.fit_transform(table)[:3, 0].tolist() == ["a", "?", "?"]
    assert imputer.fit_transform(np.array([words], dtype=object).T)[:, 0].tolist() == words


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_an_empty_column_is_dropped_or_kept(strategy, container):
    X = np.array([[np.nan, 0, 1], [np.nan, 0, 1]])
    imputer = SimpleImputer(strategy=strategy, add_indicator=True).fit(container(X))
    with pytest.warns(UserWarning, match=r"without any observed values: \[0\]"):
        result = imputer.transform(container(X))
    assert imputer.get_feature_names_out().tolist() == ["x1", "x2", "missingindicator_x0"]
    assert_array_equal(imputer.inverse_transform(result), X)
    kept = SimpleImputer(strategy=strategy, keep_empty_features=True).fit_transform(container(X))
    assert_array_equal(sparse.csr_array(kept).toarray(), np.nan_to_num(X))


def test_inverse_transform_of_a_row_whose_value_was_missing():
    imputer = SimpleImputer(add_indicator=True).fit([[1, 5], [np.nan, 6]])
    assert_array_equal(imputer.inverse_transform(imputer.transform([[np.nan, 7]])), [[np.nan, 7]])


def test_the_mean_loses_nothing_to_cancellation_or_overflow():
    X = np.array([[1e20, 1.7e308], [3, 1.7e308], [-1e20, 1.7e308]])
    assert_allclose(SimpleImputer().fit(X).statistics_, [1, 1.7e308], rtol=1e-15)


def test_integers_lose_no_digit_and_fill_values_no_fraction():
    large = 2**60 + 1
    imputer = SimpleImputer(strategy="most_frequent", missing_values=-1)
    assert imputer.fit_transform([[large], [-1], [large], [7]])[1, 0] == large
    assert imputer.fit([[2.5], [-1]]).transform([[-1]]) == 2.5


@pytest.mark.parametrize(
    ("params", "X", "message"),
    [
        ({}, [["a"]], "Cannot use mean strategy with non-numeric data"),
        ({}, pd.DataFrame({"a": [1, np.inf]}), r"infinity .* row 1, column 0 \('a'\)"),
        ({"missing_values": -1}, [[np.nan]], "contains NaN"),
        ({"missing_values": "?"}, [[1.0]], "expected to be both numerical"),
        ({"missing_values": 0}, sparse.eye(2), "missing_values == 0 and input is sparse"),
        ({"strategy": "most_frequent"}, np.array([["a"]]), "does not support data with dtype"),
        ({"strategy": "constant", "fill_value": "x"}, [[1.0]], "cannot be cast"),
    ],
)
def test_errors_name_their_cause(params, X, message):
    with pytest.raises(ValueError, match=message):
        SimpleImputer(**params).fit(X)


def test_integers_with_nothing_to_fill_come_back_as_a_copy():
    X = pd.DataFrame({"a": [2**62 + 1, 3]})
    result = SimpleImputer(strategy="constant").fit_transform(X)
    assert result.tolist() == [[2**62 + 1], [3]]
    assert not np.shares_memory(result, X["a"].to_numpy())


def test_the_mode_of_a_long_column_is_its_smallest_most_frequent_value():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 4))
    X[[5, 2900], 1] = 0.5
    X[:6, 2] = [3, -1, -2, 3, -1, -2]
    X[:, 3] = X[:, 3].round(2)
    counted = (np.unique(column, return_counts=True) for column in X.T)
    expected = [values[counts.argmax()] for values, counts in counted]
    assert SimpleImputer(strategy="most_frequent").fit(X).statistics_.tolist() == expected
