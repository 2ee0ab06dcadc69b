"""Frames with strings, categories, booleans and missing cells, for every tree and forest."""

import pickle

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlrs.tree import DecisionTreeClassifier
from scipy import sparse
from sklearn.base import is_outlier_detector
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier

from tests.support.registry import ESTIMATORS, assert_same, outputs

TREES = [
    entry
    for entry in ESTIMATORS
    if hasattr(type(entry.make()), "categories_") and entry.name not in mlrs.naive_bayes.__all__
]


@pytest.fixture
def table(rng):
    cells = {
        "city": rng.choice(np.array(["Oslo", "東京", "Львів", None]), 200).tolist(),
        "size": rng.choice(np.array([1.5, 2.5, 4.0, None]), 200).tolist(),
        "open": rng.choice(np.array([True, False, None]), 200).tolist(),
        "count": rng.integers(5, size=200).tolist(),
    }
    y = [
        int(city == "Oslo" or (city is None and count > 2))
        for city, count in zip(cells["city"], cells["count"], strict=True)
    ]
    return cells, y


FORMS = {
    "pandas": pd.DataFrame,
    "objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "categorical": lambda cells: pd.DataFrame(cells).astype(
        {"city": pd.CategoricalDtype(["東京", "unused", "Oslo", "Львів"])}
    ),
    "polars": pl.DataFrame,
    "polars categorical": lambda cells: pl.DataFrame(cells).cast({"city": pl.Categorical}),
    "array": lambda cells: pd.DataFrame(cells).to_numpy(),
}


@pytest.mark.parametrize("entry", TREES, ids=str)
def test_every_form_of_a_table_gives_the_same_model(entry, table):
    cells, y = table
    rows = [list(row) for row in zip(*cells.values(), strict=True)]
    model = entry.make().fit(rows, y)
    assert model.categories_[0] == ["Oslo", "Львів", "東京"]
    assert is_outlier_detector(model) or model.score(rows, y) > 0.85
    for form in FORMS.values():
        assert_same(outputs(entry.make().fit(form(cells), y), form(cells)), outputs(model, rows))


@pytest.mark.parametrize("entry", TREES, ids=str)
def test_one_row_matches_by_value_and_an_unseen_category_is_missing(entry, table):
    X = pd.DataFrame(table[0]).astype({"city": "category"})
    model = entry.make().fit(X, table[1])
    whole = outputs(model, X)
    for i in range(8):
        row = X[i : i + 1].assign(city=lambda row: row.city.cat.remove_unused_categories())
        assert_same(outputs(model, row), [output[i : i + 1] for output in whole])
    assert_same(outputs(model, X.assign(city="Lima")), outputs(model, X.assign(city=None)))


def test_the_ways_to_choose_categorical_features():
    X = pd.DataFrame({"a": [1, 2], "b": pd.Categorical([7, 8]), "c": [0.5, 1]})
    for choice, expected in [
        ("auto", "b"),
        ("from_dtype", "b"),
        ([0], "a"),
        (["a", "c"], "ac"),
        ([True, True, False], "ab"),
    ]:
        chosen = DecisionTreeClassifier(categorical_features=choice).fit(X, [0, 1]).is_categorical_
        assert "".join(X.columns[chosen]) == expected
    assert DecisionTreeClassifier(categorical_features=None).fit(X, [0, 1]).is_categorical_ is None


@pytest.mark.parametrize("Ensemble", [BaggingClassifier, AdaBoostClassifier])
def test_ensembles_pass_on_an_object_array(Ensemble, rng):
    X = pd.DataFrame({"kind": rng.choice(list("abcd"), 200), "size": rng.normal(size=200)})
    y = X.kind.isin(["a", "c"]) & (X["size"] > 0)
    model = Ensemble(DecisionTreeClassifier(max_depth=2), random_state=0).fit(X, y)
    assert model.score(X, y) > 0.98
    assert model.estimators_[0].is_categorical_.sum() == 1


@pytest.mark.parametrize(
    ("X", "choice", "message"),
    [
        (pd.DataFrame({"a": ["x", "y"]}), None, "Column 'a' of X is taken as numeric"),
        (pd.DataFrame({"a": ["x", "y"]}), ["b"], r"lists \['b'\], which are not columns"),
        (pd.DataFrame({"a": [{}, {}]}), "auto", "must be a string or a number"),
        ([["x"], ["y"]], [True, False], "boolean mask must have shape"),
        (["x", "y"], "auto", "Expected 2D array"),
        (sparse.eye_array(2), [0], "Sparse data cannot have categorical"),
    ],
)
def test_errors_name_the_cause(X, choice, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DecisionTreeClassifier(categorical_features=choice).fit(X, [0, 1])


def test_the_methods_of_a_tree_refuse_columns_in_another_order():
    X = pd.DataFrame({"a": [0, 1], "b": [1, 0]})
    model = mlrs.DecisionTreeRegressor().fit(X, [0, 1])
    member = mlrs.RandomForestRegressor(1).fit(X, [0, 1])[0]
    for one in model, member, pickle.loads(pickle.dumps(model)):
        assert one.tree_.apply(X).tolist() == one.tree_.apply(X.to_numpy()).tolist()
        with pytest.raises(ValueError, match="same order"):
            one.tree_.predict(X[["b", "a"]])
