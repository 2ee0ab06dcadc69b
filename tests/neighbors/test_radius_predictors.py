"""The predictors by radius, against sums over a whole table of distances."""

import mlrs
import numpy as np
import pytest
from mlrs import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist


def inverse(distances):
    with np.errstate(divide="ignore"):
        return 1 / distances


@pytest.mark.parametrize("weights", ["uniform", "distance", inverse])
@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
@pytest.mark.parametrize("is_self_query", [False, True])
def test_predictions_match_the_definition(weights, algorithm, is_self_query):
    # On this grid there are duplicates, and many rows at exactly the radius.
    rng = np.random.default_rng(0)
    X, queries = rng.integers(5, size=(2, 150, 3)) + 1e9
    labels = rng.integers(3, size=(150, 2))
    table = cdist(X if is_self_query else queries, X)
    if is_self_query:
        queries = None
        np.fill_diagonal(table, np.inf)
    votes = 1.0 * (table <= 2)
    if weights != "uniform":
        votes = np.where(
            (table == 0).any(axis=1, keepdims=True), table == 0, votes * inverse(table)
        )
    votes /= votes.sum(axis=1, keepdims=True)

    params = {"radius": 2, "weights": weights, "algorithm": algorithm}
    assert_allclose(
        RadiusNeighborsRegressor(**params).fit(X, labels).predict(queries), votes @ labels
    )
    model = RadiusNeighborsClassifier(**params).fit(X, labels)
    for output, found in enumerate(model.predict_proba(queries)):
        assert_allclose(found, votes @ np.eye(3)[labels[:, output]])
        assert_array_equal(model.predict(queries)[:, output], found.argmax(axis=1))


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_every_algorithm_sums_in_one_order(weights):
    rng = np.random.default_rng(0)
    X, queries = rng.normal(size=(2, 400, 2))
    model = RadiusNeighborsRegressor(2, weights=weights)
    by_tree = model.set_params(algorithm="kd_tree").fit(X, X[:, 0]).predict(queries)
    assert_array_equal(
        model.set_params(algorithm="brute").fit(X, X[:, 0]).predict(queries), by_tree
    )


def test_a_query_with_no_neighbour(tmp_path):
    X, y, queries = [[0], [1], [5]], ["aa", "aa", "bb"], [[5], [20]]
    with pytest.raises(ValueError, match=r"No neighbors found for test samples array\(\[1\]"):
        RadiusNeighborsClassifier().fit(X, y).predict(queries)

    model = RadiusNeighborsClassifier(outlier_label="most_frequent").fit(X, y)
    mlrs.save(model, tmp_path / "model")
    for copy in model, mlrs.load(tmp_path / "model"), mlrs.to_sklearn(model):
        assert copy.predict(queries).tolist() == ["bb", "aa"]
        assert copy.predict_proba(queries).tolist() == [[0, 1], [1, 0]]

    model = RadiusNeighborsClassifier(outlier_label="?").fit(X, y)
    with pytest.warns(UserWarning, match="not in training classes"):
        assert model.predict(queries).tolist() == ["bb", "?"]
    with pytest.warns(UserWarning, match="predicting NaN"):
        found = RadiusNeighborsRegressor().fit(X, [1, 2, 3]).predict(queries)
    assert_array_equal(found, [3, np.nan])


@pytest.mark.parametrize(
    ("label", "error"), [("a", TypeError), ([[0, 1]], TypeError), ([0, 1], ValueError)]
)
def test_a_label_that_does_not_suit_the_classes_is_refused(label, error):
    with pytest.raises(error, match="outlier_label"):
        RadiusNeighborsClassifier(outlier_label=label).fit([[0], [1]], [0, 1])
