"""t-SNE against its definition, on hostile data, and placing new rows."""

import mlrs
import numpy as np
import pytest
from mlrs.manifold import TSNE
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse, special, stats
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness


def blobs(n=90, seed=0):
    labels = np.arange(n) % 3
    return np.random.default_rng(seed).normal(size=(n, 5)) + 12 * np.eye(5)[labels], labels


def nearest_labels(queries, embedding, labels):
    distances = cdist(queries, embedding)
    if queries is embedding:
        np.fill_diagonal(distances, np.inf)
    return labels[distances.argmin(axis=1)]


def assert_separates(embedding, labels):
    assert_array_equal(nearest_labels(embedding, embedding, labels), labels)


def naive_divergence(X, embedding, perplexity, k):
    squares = cdist(X, X, "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    P = np.zeros_like(squares)
    for i, row in enumerate(squares):
        near = np.argsort(row, kind="stable")[:k]

        def excess(precision, gaps=row[near]):
            return stats.entropy(special.softmax(-precision * gaps)) - np.log(perplexity)

        P[i, near] = special.softmax(-optimize.brentq(excess, 0, 1e3) * row[near])
    freedom = max(embedding.shape[1] - 1, 1)
    Q = (1 + cdist(embedding, embedding, "sqeuclidean") / freedom) ** (-(freedom + 1) / 2)
    np.fill_diagonal(Q, 0)
    return stats.entropy((P + P.T).ravel(), Q.ravel())


@pytest.mark.parametrize(
    ("method", "dimension"),
    [("barnes_hut", 1), ("barnes_hut", 2), ("barnes_hut", 3), ("exact", 2), ("exact", 4)],
)
def test_the_divergence_is_the_naive_one_with_ties_and_duplicates(method, dimension):
    X, labels = blobs(45)
    X = X.round()
    X[-6:] = X[:6]
    model = TSNE(dimension, perplexity=8, method=method, angle=0).fit(X)
    expected = naive_divergence(X, model.embedding_, 8, 44 if method == "exact" else 25)
    assert_allclose(model.kl_divergence_, expected, rtol=1e-4)
    # On a line, points cannot always get past one another.
    if dimension > 1:
        assert_separates(model.embedding_, labels)


def test_digits_keep_their_neighbours_and_new_ones_land_among_their_kind():
    X, y = load_digits(return_X_y=True)
    model = TSNE().fit(X[:1000:2])
    assert trustworthiness(X[:1000:2], model.embedding_) > 0.99
    assert (model.n_iter_, model.learning_rate_) == (999, 50)
    placed = model.transform(X[1:1000:2])
    assert np.mean(nearest_labels(placed, model.embedding_, y[:1000:2]) == y[1:1000:2]) > 0.94


@pytest.mark.parametrize("scale", [2.0**-300, 2.0**300])
def test_units_do_not_matter(scale):
    X, _ = blobs()
    assert_array_equal(TSNE().fit_transform(X * scale), TSNE().fit_transform(X))


@pytest.mark.parametrize("method", ["barnes_hut", "exact"])
@pytest.mark.parametrize(
    ("wild", "dtype"), [(1e9, "f4"), (-3e38, "f4"), (1e9, "f8"), (1e100, "f8")]
)
def test_one_wild_row_leaves_the_rest_alone(method, wild, dtype):
    X, labels = blobs()
    X = np.vstack([X, np.full(5, wild)]).astype(dtype)
    assert_separates(
        TSNE(perplexity=10, method=method, random_state=0).fit_transform(X)[:-1], labels
    )


def test_rows_that_are_mostly_copies():
    labels = np.arange(600) % 3
    assert_separates(TSNE(random_state=0).fit_transform(np.eye(3)[labels]), labels)
    assert np.isfinite(TSNE(random_state=0).fit_transform(np.ones((50, 2)))).all()


def test_data_without_clusters_does_not_stay_collapsed(rng):
    X = rng.normal(size=(300, 50))
    assert TSNE(perplexity=90).fit_transform(X).std() > 0.1


def test_one_feature_fills_two_dimensions(rng):
    assert (TSNE(random_state=0).fit_transform(rng.normal(size=(100, 1))).std(axis=0) > 0.1).all()


def test_every_way_to_give_distances_agrees():
    X = blobs(45)[0].round()
    queries = blobs(6, seed=1)[0].round()
    distances = cdist(X, X, "cityblock")
    graph = sparse.csr_array(distances * (stats.rankdata(distances, "ordinal", axis=1) <= 17))
    to_queries = cdist(queries, X, "cityblock")

    settings = {"perplexity": 5, "init": "random", "random_state": 0}
    expected = TSNE(metric="manhattan", **settings).fit(X)
    for metric, training, new in [
        ("manhattan", sparse.csr_array(X), sparse.csr_array(queries)),
        (lambda a, b: abs(a - b).sum(), X, queries),
        ("precomputed", distances, to_queries),
        ("precomputed", graph, to_queries),
    ]:
        model = TSNE(metric=metric, **settings).fit(training)
        assert_array_equal(model.embedding_, expected.embedding_)
        assert_array_equal(model.transform(new), expected.transform(queries))


@pytest.mark.parametrize(
    "params", [{}, {"metric": "cosine"}, {"n_components": 3}, {"method": "exact"}]
)
def test_a_position_depends_only_on_its_row(params):
    X, labels = blobs()
    queries, query_labels = blobs(30, seed=1)
    model = TSNE(perplexity=10, **params).fit(X)
    assert_array_equal(model.transform(X), model.embedding_)
    together = model.transform(queries)
    assert_array_equal(nearest_labels(together, model.embedding_, labels), query_labels)
    model.set_params(metric="chebyshev", perplexity=1)
    assert_array_equal(np.vstack([model.transform(row[None]) for row in queries]), together)


def test_a_given_start_is_used_and_not_changed():
    X, _ = blobs()
    start = 1e-4 * X[:, :2]
    embedding = TSNE(init=start).fit_transform(X)
    assert_array_equal(start, 1e-4 * X[:, :2])
    assert np.corrcoef(start[:, 0], embedding[:, 0])[0, 1] > 0.5


def test_descent_stops_early():
    X, _ = blobs()
    assert TSNE(min_grad_norm=1e3).fit(X).n_iter_ == 99
    assert TSNE(n_iter_without_progress=0, min_grad_norm=0, max_iter=10**5).fit(X).n_iter_ < 10**4


def test_a_model_of_distances_is_saved_and_converted(tmp_path):
    distances = cdist(*[blobs()[0]] * 2)
    model = TSNE(metric="precomputed", init="random").fit(distances)
    mlrs.save(model, tmp_path / "model")
    queries = distances[:5] + 1
    assert_array_equal(mlrs.load(tmp_path / "model").transform(queries), model.transform(queries))
    assert mlrs.to_sklearn(model).kl_divergence_ == model.kl_divergence_


@pytest.mark.parametrize(
    ("params", "X", "cause"),
    [
        ({"perplexity": 9}, np.eye(9), r"perplexity \(9\) must be less than n_samples"),
        ({"n_components": 4}, np.eye(9), "inferior to 4"),
        ({"init": np.ones((8, 2))}, np.eye(9), "rows of init"),
        ({"init": np.full((9, 2), np.nan)}, np.eye(9), "init contains NaN"),
        ({"learning_rate": 1e30, "init": "random"}, np.eye(9), "diverged"),
        ({"metric": "precomputed"}, np.eye(9), 'init="pca" cannot be used'),
        ({"metric": "precomputed", "init": "random"}, np.ones((9, 8)), "square distance matrix"),
        ({"metric": "precomputed", "init": "random"}, -np.ones((9, 9)), "[Nn]egative"),
        ({"metric": "precomputed", "init": "random"}, sparse.eye_array(9), "neighbors per sample"),
    ],
)
def test_bad_input_is_named(params, X, cause):
    with pytest.raises(ValueError, match=cause):
        TSNE(**{"perplexity": 2} | params).fit(X)
