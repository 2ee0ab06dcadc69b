"""`LocalOutlierFactor` against its definition, on a whole table of distances."""

import numpy as np
import pytest
from mlrs import LocalOutlierFactor, to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import neighbors

K = 6


def rows(hazard, n=90, seed=0):
    X = np.random.default_rng(seed).normal(size=(n, 3))
    if hazard == "ties":
        X = X.round()
    elif hazard == "duplicates":
        X[::3] = X[0]
    elif hazard == "offset":
        X += 1e9
    elif hazard == "wild row":
        X[0] *= 1e12
    return X


def naive_factors(X, queries):
    """The factors of the training rows, and of the queries."""

    def nearest(table):
        indices = table.argsort(axis=1, kind="stable")[:, :K]
        return np.take_along_axis(table, indices, axis=1), indices

    table = cdist(X, X)
    distances, indices = nearest(table + np.diag(np.full(len(X), np.inf)))
    k_distances = distances[:, -1].copy()
    for row in np.flatnonzero(k_distances == 0):
        pile = np.flatnonzero(table[row] == 0)
        gap = distances[np.isin(indices, pile) & (distances > 0)].min()
        k_distances[row] = gap * K / len(pile)

    def density(distances, indices):
        return 1 / np.maximum(distances, k_distances[indices]).mean(axis=1)

    trained = density(distances, indices)
    found = (distances, indices), nearest(cdist(queries, X))
    return [trained[indices].mean(axis=1) / density(d, indices) for d, indices in found]


@pytest.mark.parametrize("hazard", ["none", "ties", "duplicates", "offset", "wild row"])
@pytest.mark.parametrize("search", ["kd_tree", "brute", "precomputed"])
def test_factors_match_the_definition(hazard, search):
    X, queries = rows(hazard), rows(hazard, 20, seed=1)
    training, new = naive_factors(X, queries)
    params = {"algorithm": search}
    if search == "precomputed":
        X, queries, params = cdist(X, X), cdist(queries, X), {"metric": search}
    model = LocalOutlierFactor(K, novelty=True, **params).fit(X)
    assert_allclose(-model.negative_outlier_factor_, training)
    assert_allclose(-model.score_samples(queries), new)


@pytest.mark.parametrize("unit", [2.0**-60, 1, 2.0**60])
def test_duplicates_give_factors_that_have_no_unit(unit):
    X = np.append(np.zeros(100), 5)[:, None] * unit
    model = LocalOutlierFactor(20).fit(X)
    assert_allclose(-model.negative_outlier_factor_, [1] * 100 + [5])
    model = LocalOutlierFactor(20, novelty=True).fit(X[:100])
    assert_allclose(-model.score_samples(X[-2:]), [1, 5])


@pytest.mark.parametrize("contamination", ["auto", 0.1])
def test_scikit_learn_agrees_without_duplicates(contamination):
    X, queries = rows("none"), 2 * rows("none", 20, seed=1)
    ours, theirs = (
        cls(contamination=contamination)
        for cls in (LocalOutlierFactor, neighbors.LocalOutlierFactor)
    )
    assert_array_equal(ours.fit_predict(X), theirs.fit_predict(X))
    assert not hasattr(ours, "predict")
    for model in ours, theirs:
        model.set_params(novelty=True).fit(X)
    assert not hasattr(ours, "fit_predict")
    assert_allclose(ours.decision_function(queries), theirs.decision_function(queries), atol=1e-8)
    assert_array_equal(ours.predict(), theirs.predict())


def test_conversion_keeps_the_densities_of_duplicates():
    X = rows("duplicates")
    model = LocalOutlierFactor(K, novelty=True).fit(X)
    assert_allclose(to_sklearn(model).score_samples(X + 0.01), model.score_samples(X + 0.01))
    with pytest.raises(ValueError, match="too small"):
        to_sklearn(model.fit(X * 1e-9))


def test_too_many_neighbours_are_cut_down():
    with pytest.warns(UserWarning, match="n_neighbors will be set to"):
        assert LocalOutlierFactor().fit(rows("none", 5)).n_neighbors_ == 4


def test_distances_near_the_largest_float_give_the_same_factors():
    X = rows("none", 20)
    model = LocalOutlierFactor(19, metric="chebyshev")
    expected = model.fit(X).negative_outlier_factor_
    assert_allclose(model.fit(X * 1e307).negative_outlier_factor_, expected)
