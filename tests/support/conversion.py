"""Comparing a model with the scikit-learn object that `to_sklearn` makes of it."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from mlrs import to_sklearn
from sklearn.base import clone, is_clusterer
from sklearn.utils import all_estimators, get_tags

from tests.support.registry import assert_same, blurred, clustering, outputs, problem

THEIRS = dict(all_estimators())


def data(model, dtype=np.float64):
    """Training rows, their targets, and other rows. No two distances tie."""
    X, y = problem(model, n=160, dtype=dtype)
    X = X if get_tags(model).input_tags.categorical else blurred(model, X)
    return X[:120], y[:120], X[120:]


def assert_converts(model, X, tolerance=1e-9):
    converted = to_sklearn(model)
    assert b"mlrs" not in pickle.dumps(converted)
    # HDBSCAN and t-SNE take new rows only in mlrs.
    takes_no_rows = is_clusterer(model) and not hasattr(converted, "predict")
    takes_no_rows |= hasattr(model, "embedding_")
    expected = clustering(model) if takes_no_rows else outputs(model, X)
    assert_same(expected, outputs(converted, X), tolerance)
    return converted


def tool(name):
    """Another project's module, whatever its import warns of."""
    with warnings.catch_warnings(action="ignore"):
        return pytest.importorskip(name)


STEPS = np.arange(4.0)[:, None]


COLOURS = pd.DataFrame({"colour": ["red", "blue", "red", "blue"]})


def assert_agrees_on_classes(model, n_classes):
    X, y, queries = data(model)
    assert_converts(clone(model).fit(X, y % n_classes), queries)


def assert_agrees_on_several_outputs(model):
    X, _, queries = data(model)
    assert_converts(clone(model).fit(X, (X[:, :2] > 3).astype(int)), queries)


def assert_refused_far_from_the_origin(model, offset, dtype, rng):
    X = rng.normal(size=(100, 3)).astype(dtype)
    assert_converts(clone(model).fit(X, X[:, 0] > 0), X, 1e-4)
    with pytest.raises(ValueError, match="loses too many digits"):
        to_sklearn(clone(model).fit(X + offset, X[:, 0] > 0))


def assert_refused(model, X, reason):
    model = clone(model).fit(X, [0, 1, 0, 1])
    with pytest.raises(ValueError, match=f"cannot be converted.*{reason}"):
        to_sklearn(model)
