"""Naive Bayes and AODE, against plain loops and scikit-learn."""

from copy import copy

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlrs.naive_bayes import AODE, BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import datasets, naive_bayes

COUNTS = ["MultinomialNB", "ComplementNB", "BernoulliNB"]
ALL = ["GaussianNB", *COUNTS, "CategoricalNB", "MixedNB", "AODE"]

PATIENTS = [
    ["sneezing", "nurse", "cold"],
    ["sneezing", "farmer", "allergy"],
    ["headache", "builder", "concussion"],
    ["headache", "builder", "cold"],
    ["sneezing", "teacher", "cold"],
    ["headache", "teacher", "concussion"],
]


def codes(rng, n=90, d=4):
    y = np.arange(n) % 3
    return (rng.integers(3, size=(n, d)) + (y[:, None] == np.arange(d))).astype(float), y


def test_categorical_nb_matches_the_worked_example():
    model = CategoricalNB(alpha=0).fit([row[:2] for row in PATIENTS], [row[2] for row in PATIENTS])
    builder = [["sneezing", "builder"]]
    assert model.classes_.tolist() == ["allergy", "cold", "concussion"]
    assert_allclose(np.exp(model.predict_joint_log_proba(builder)), [[0, 1 / 9, 0]])
    assert model.predict_proba(builder).tolist() == [[0, 1, 0]]


@pytest.mark.filterwarnings("ignore:alpha too small")
@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("GaussianNB", {}),
        ("GaussianNB", {"priors": [0.2, 0.3, 0.5], "var_smoothing": 0.1}),
        *((name, {}) for name in [*COUNTS, "CategoricalNB"]),
        *((name, {"alpha": np.arange(1, 5), "fit_prior": False}) for name in COUNTS[:2]),
        ("MultinomialNB", {"alpha": 0, "force_alpha": False, "class_prior": [0.1, 0.1, 0.8]}),
        ("ComplementNB", {"norm": True}),
        ("BernoulliNB", {"binarize": 1.5, "alpha": 0.3}),
        ("CategoricalNB", {"min_categories": [2, 7, 5, 9]}),
    ],
)
def test_matches_scikit_learn(rng, name, params):
    X, y = codes(rng)
    weights = rng.random(len(y)) + 0.5 if name != "GaussianNB" or not params else None
    ours = getattr(mlrs, name)(**params).fit(X, y, weights)
    theirs = getattr(naive_bayes, name)(**params).fit(X, y, weights)
    for method in "predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba":
        assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-7)
    if name in COUNTS:
        ours.fit(sparse.csr_array(X), y, weights)
        assert_allclose(ours.predict_proba(sparse.csr_array(X)), theirs.predict_proba(X))


@pytest.mark.parametrize(("scale", "offset"), [(1e7, 0), (1e12, 0), (1, 1e9)])
def test_a_wide_noise_feature_does_not_drown_a_clean_one(rng, scale, offset):
    y = np.arange(200) % 2
    X = np.column_stack([y + 0.1 * rng.normal(size=200), rng.normal(size=200)])
    moved = X * [1, scale] + offset
    assert (GaussianNB().fit(moved, y).predict(moved) == y).all()


def test_smoothing_keeps_scikit_learns_accuracy_on_digits():
    X, y = datasets.load_digits(return_X_y=True)
    ours, theirs = (cls().fit(X[::2], y[::2]) for cls in (GaussianNB, naive_bayes.GaussianNB))
    assert ours.score(X[1::2], y[1::2]) >= theirs.score(X[1::2], y[1::2]) - 0.005


def test_uninformative_features_give_the_priors():
    y = [0, 1, 1]
    priors = [[1 / 3, 2 / 3]]
    for code in 2, -1, 0.5, np.nan:
        assert_allclose(CategoricalNB().fit([[0], [1], [1]], y).predict_proba([[code]]), priors)
    assert_allclose(GaussianNB().fit([[0.1]] * 3, y).predict_proba([[0.1], [9]]), priors * 2)
    impossible = MultinomialNB(alpha=0).fit([[1, 0], [0, 1], [0, 1]], y)
    assert_allclose(impossible.predict_proba([[1, 1], [2, 0]]), [*priors, [1, 0]])
    assert impossible.predict([[1, 1]]) == 1
    certain = BernoulliNB(alpha=0).fit([[1], [0], [1]], y)
    assert_allclose(certain.predict_proba([[0], [1], [np.nan]]), [[0, 1], [0.5, 0.5], *priors])


@pytest.mark.parametrize("name", ALL)
@pytest.mark.parametrize("size", [1, 7, 50])
def test_partial_fit_over_any_batches_equals_fit(rng, name, size):
    X, y = codes(rng)
    X[45:, 1] *= 2e6
    X[60:, 2] += 0.5
    X[rng.random(X.shape) < 0.1] = np.nan
    weights = rng.integers(3, size=len(y)) * (np.arange(len(y)) > 0)
    whole = getattr(mlrs, name)().fit(X, y, weights)
    parts = getattr(mlrs, name)()
    for at in range(0, len(y), size):
        part = slice(at, at + size)
        parts.partial_fit(X[part], y[part], None if at else [2, 1, 0], weights[part])
    assert_allclose(parts.predict_joint_log_proba(X), whole.predict_joint_log_proba(X), rtol=1e-10)


@pytest.mark.parametrize("cls", [CategoricalNB, MixedNB, AODE])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_categories_may_first_appear_in_a_later_batch(cls, frame):
    X = frame({"a": ["я", "я", None, "猫", "b", "я"], "b": [True, False, True, True, False, False]})
    y = np.array([0, 1, 0, 1, 1, 0])
    whole = cls().fit(X, y)
    parts = cls().partial_fit(X[:2], y[:2], [0, 1])
    parts.partial_fit(X[2:3], y[2:3]).partial_fit(X[3:], y[3:])
    assert [list(c) for c in parts.categories_] == [["b", "я", "猫"], [False, True]]
    assert_allclose(parts.predict_proba(X), whole.predict_proba(X))


def test_partial_fit_checks_its_labels():
    with pytest.raises(ValueError, match="classes must be passed"):
        GaussianNB().partial_fit([[0]], [0])
    model = GaussianNB().partial_fit([[0]], [0], classes=[0, 1])
    with pytest.raises(ValueError, match=r"label\(s\) \[2\] in y do not exist"):
        model.partial_fit([[0]], [2])
    with pytest.raises(ValueError, match="not the same as on last call"):
        model.partial_fit([[0]], [0], classes=[0, 2])


@pytest.mark.parametrize("cls", [GaussianNB, BernoulliNB, CategoricalNB])
def test_a_missing_value_is_left_out_of_the_product(rng, cls):
    X, y = codes(rng)
    X[rng.random(X.shape) < 0.2] = np.nan
    expected = np.full((len(y), 3), np.log(1 / 3))
    even = {"priors": [1 / 3] * 3} if cls is GaussianNB else {"fit_prior": False}
    for column in X.T:
        seen = ~np.isnan(column)
        alone = getattr(naive_bayes, cls.__name__)(**even).fit(column[seen, None], y[seen])
        expected[seen] += alone.predict_joint_log_proba(column[seen, None]) - np.log(1 / 3)
    assert_allclose(cls().fit(X, y).predict_joint_log_proba(X), expected, rtol=1e-7)


def test_a_missing_count_is_treated_as_zero(rng):
    X, y = codes(rng)
    gaps = np.where(X == 0, np.nan, X)
    expected = MultinomialNB().fit(X, y).predict_proba(X)
    assert_allclose(MultinomialNB().fit(gaps, y).predict_proba(gaps), expected)


def test_mixed_nb_is_the_product_of_gaussian_and_categorical_nb(rng):
    X, y = codes(rng)
    frame = pd.DataFrame(
        {
            "size": X[:, 0],
            "colour": np.array(["red", "green", "blue", None])[X[:, 1].astype(int)],
            "count": X[:, 2].astype(int),
            "grade": pd.Categorical(X[:, 3].astype(int)),
            "ripe": X[:, 0] > 1,
        }
    )
    numbers = frame[["size", "count"]]
    others = frame[["colour", "grade", "ripe"]]
    model = MixedNB().fit(frame, y)
    expected = GaussianNB().fit(numbers, y).predict_joint_log_proba(numbers) - np.log(1 / 3)
    expected += CategoricalNB().fit(others, y).predict_joint_log_proba(others)
    assert model.is_categorical_.tolist() == [False, True, False, True, True]
    assert_allclose(model.predict_joint_log_proba(frame), expected)
    listed = MixedNB(categorical_features=["colour", "grade", "ripe"]).fit(frame, y)
    assert_allclose(listed.predict_joint_log_proba(frame), expected)


def naive_aode(X, y, weights, row, alpha, min_parent_count):
    sizes = [len(set(column[(weights > 0) & ~np.isnan(column)])) for column in X.T]
    known = [j for j in range(len(row)) if weights[X[:, j] == row[j]].any()]

    def probability(j, given):
        hits = weights[given & (X[:, j] == row[j])]
        seen = weights[given & ~np.isnan(X[:, j])]
        return (hits.sum() + alpha) / (seen.sum() + alpha * sizes[j])

    def joint(c):
        terms = [
            np.prod([probability(j, (y == c) & ((X[:, i] == row[i]) | (i == j))) for j in known])
            for i in known
            if weights[X[:, i] == row[i]].sum() >= min_parent_count
        ]
        likelihood = np.mean(terms) if terms else np.prod([probability(j, y == c) for j in known])
        return weights[y == c].sum() / weights.sum() * likelihood

    return [joint(c) for c in range(3)]


@pytest.mark.parametrize("min_parent_count", [1, 20, 1000])
def test_aode_matches_a_plain_loop(rng, min_parent_count):
    X, y = codes(rng)
    X[rng.random(X.shape) < 0.15] = np.nan
    weights = rng.integers(3, size=len(y))
    queries = np.vstack([X[:15], [9, 0, 1, 9], [9] * 4])
    model = AODE(alpha=0.5, min_parent_count=min_parent_count).fit(X, y, weights)
    expected = [naive_aode(X, y, weights, row, 0.5, min_parent_count) for row in queries]
    assert_allclose(np.exp(model.predict_joint_log_proba(queries)), expected)


def test_aode_refuses_a_table_that_is_too_large(rng):
    with pytest.raises(MemoryError, match=r"MiB.*column 1 has 20,000.*MixedNB"):
        AODE().fit(np.column_stack([np.zeros(20_000), rng.random(20_000)]), np.arange(20_000) % 2)
    model = AODE(max_memory=0.01).partial_fit(np.arange(15)[:, None], [0] * 15, [0, 1])
    with pytest.raises(MemoryError, match="max_memory"):
        model.partial_fit(np.arange(15, 30)[:, None], [1] * 15)
    assert model.n_categories_ == [15]


def test_errors_name_the_cause():
    for model, X, message in [
        (MultinomialNB(), [[1], [-1]], "Negative values in data.*row 1"),
        (BernoulliNB(binarize=None), [[1], [2]], r"outside \[0, 1\].*row 1"),
        (GaussianNB(priors=[0.5, 0.6]), [[0], [1]], "sum of the priors"),
        (GaussianNB(priors=[1]), [[0], [1]], "Number of priors"),
        (MultinomialNB(class_prior=[-1, 2]), [[0], [1]], "non-negative"),
        (MultinomialNB(alpha=[1, 1]), [[0], [1]], "n_features"),
        (MixedNB(), [["a", 1], ["b", np.inf]], "infinity.*row 1, column 1"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.fit(X, [0, 1])


@pytest.mark.parametrize("cls", [CategoricalNB, AODE])
def test_any_value_may_be_a_category(cls):
    hashes = np.array([[2**60], [2**60 + 1]])
    days = pd.DataFrame({"day": pd.to_datetime(["2020-01-01", "2020-01-02"])})
    for X in hashes, pd.DataFrame(hashes), pl.DataFrame(hashes), hashes.tolist(), days:
        assert cls().fit(X, [0, 1]).predict(X).tolist() == [0, 1]
    assert_allclose(cls().fit([[0], [1]], [0, 1]).predict_proba([["a"], [1]])[:, 1], [1 / 2, 2 / 3])


def test_a_huge_count_leaves_the_weights_of_its_own_class_alone():
    X = np.array([[1.0, 1], [3, 1], [2, 5]])
    expected = mlrs.ComplementNB().fit(X, [0, 1, 2]).feature_log_prob_[0]
    X[0, 0] = 1e20
    assert_allclose(mlrs.ComplementNB().fit(X, [0, 1, 2]).feature_log_prob_[0], expected, 1e-14)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_a_model_of_many_tiles_and_classes_follows_its_formula(rng, name):
    X = rng.poisson(1, (60, 2500))
    y = np.arange(60) % 20
    alpha = rng.random(2500) + 0.1
    ours = getattr(mlrs, name)(alpha=alpha).fit(X[:40], y[:40]).partial_fit(X[40:], y[40:])
    counts = np.array([(X > 0 if name == "BernoulliNB" else X)[y == c].sum(0) for c in range(20)])
    smoothed = alpha + (counts.sum(axis=0) - counts if name == "ComplementNB" else counts)
    totals = 3 + 2 * alpha if name == "BernoulliNB" else smoothed.sum(axis=1, keepdims=True)
    sign = -1 if name == "ComplementNB" else 1
    assert_allclose(ours.feature_log_prob_, sign * np.log(smoothed / totals), rtol=1e-12)
    assert (ours.predict(X) == ours.predict_joint_log_proba(X).argmax(axis=1)).all()


@pytest.mark.parametrize("row_with_gap", [0, 25, 59])
def test_any_one_bernoulli_batch_may_have_the_missing_value(rng, row_with_gap):
    X = rng.normal(size=(60, 3))
    X[row_with_gap, 1] = np.nan
    y = np.arange(60) % 2
    model = BernoulliNB()
    for batch in np.split(np.arange(60), 3):
        model.partial_fit(X[batch], y[batch], classes=[0, 1])
    assert_allclose(model.feature_log_prob_, BernoulliNB().fit(X, y).feature_log_prob_)


@pytest.mark.parametrize("cls", [BernoulliNB, CategoricalNB, GaussianNB, MixedNB, MultinomialNB])
def test_a_batch_leaves_a_shallow_copy_of_the_model_as_it_was(rng, cls):
    X = rng.integers(3, size=(40, 3))
    y = np.arange(40) % 2
    model = cls().fit(X, y)
    twin = copy(model)
    expected = model.partial_fit(X[:5], y[:5]).predict_proba(X)
    assert (twin.partial_fit(X[:5], y[:5]).predict_proba(X) == expected).all()
