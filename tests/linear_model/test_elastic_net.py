"""The lasso and the elastic net, against their optimality conditions and exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
import sklearn
from mlrs.linear_model import ElasticNet, ElasticNetCV, Lasso, LassoCV, enet_path, lasso_path
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.preprocessing import PolynomialFeatures

pytestmark = pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")

SHAPES = pytest.mark.parametrize("shape", [(60, 8), (14, 30)], ids=["tall", "wide"])
LAYOUTS = pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array], ids=["dense", "csr"])


def problem(n_rows, n_features, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n_rows, n_features)) + rng.normal(size=(n_rows, 1))
    X *= rng.random(X.shape) < 0.8
    return X, X[:, :4] @ [2, -1, 0.5, 1] + 3 + rng.normal(size=n_rows)


def exact_optimum(model, X, y, weights):
    """The optimum with the model's signs, in rational arithmetic, if it is the true optimum."""
    rational = np.vectorize(Fraction, otypes=[object])
    X, y, weights = rational(X), rational(y), rational(weights)
    weights = weights / weights.sum()
    if model.fit_intercept:
        X, y = X - weights @ X, y - weights @ y
    l1 = Fraction(model.alpha) * Fraction(model.l1_ratio)
    l2 = Fraction(model.alpha) - l1
    support = np.flatnonzero(model.coef_)
    signs = np.sign(model.coef_[support]).astype(int).astype(object)
    A = X[:, support]
    system = np.column_stack([(A.T * weights) @ A, (A.T * weights) @ y - l1 * signs])
    for j in range(len(support)):
        system[j, j] += l2
    for j in range(len(support)):
        pivot_row = system[j] / system[j, j]
        system -= np.outer(system[:, j], pivot_row)
        system[j] = pivot_row
    assert (system[:, -1] * signs > 0).all()
    pulls = np.delete((weights * (y - A @ system[:, -1])) @ X, support)
    assert ((pulls if model.positive else abs(pulls)) <= l1 * Fraction(1 + 1e-6)).all()
    coef = np.zeros(X.shape[1])
    coef[support] = system[:, -1]
    return coef


def assert_optimal(X, y, coef, intercept, alpha, l1_ratio=1.0, tolerance=1e-6):
    pulls = X.T @ (y - X @ coef - intercept) / len(y) - alpha * (1 - l1_ratio) * coef
    l1 = alpha * l1_ratio
    violations = np.where(coef == 0, abs(pulls) - l1, abs(pulls - l1 * np.sign(coef)))
    assert violations.max() <= tolerance * alpha


def spoil(hazard, X, y, weights):
    if hazard == "offset":
        X += 1e9
        y += 1e9
    elif hazard == "units":
        X[:, :3] *= [1e9, 1e-9, 1e12]
    elif hazard == "wild row":
        X[5] = 999_999_999
    elif hazard == "wild cells":
        X[5, [1, 3]] = 999_999_999
    elif hazard == "wild target":
        y[5] = 1e9
    elif hazard == "wild sample":
        X[5] *= 1e9
        y[5] *= 1e9
    elif hazard == "explained wild target":
        X[:, 6] = np.arange(len(y)) == 5
        y[5] = 1e9
    elif hazard == "unweighted wild row":
        X[5] = y[5] = 1e200
        weights[5] = 0


@SHAPES
@LAYOUTS
@pytest.mark.parametrize(
    "hazard",
    [
        "none",
        "offset",
        "units",
        "wild row",
        "wild cells",
        "wild target",
        "wild sample",
        "explained wild target",
        "unweighted wild row",
    ],
)
@pytest.mark.parametrize(
    "model",
    [Lasso(0.1), ElasticNet(0.3, positive=True), Lasso(0.2, fit_intercept=False)],
    ids=["lasso", "positive", "origin"],
)
def test_the_fit_is_the_exact_optimum(model, hazard, layout, shape):
    X, y = problem(*shape)
    weights = np.resize([1.0, 2.0, 0.5], len(y))
    spoil(hazard, X, y, weights)
    model.fit(layout(X), y, weights)
    assert_allclose(model.coef_, exact_optimum(model, X, y, weights), rtol=1e-4)


@SHAPES
@LAYOUTS
def test_copies_of_columns_leave_the_predictions_as_they_were(layout, shape):
    X, y = problem(*shape)
    doubled = np.column_stack([X, X, -X[:, :2], np.full(len(y), 0.1)])
    model = Lasso(0.01).fit(layout(doubled), y)
    assert_allclose(model.predict(doubled), Lasso(0.01).fit(X, y).predict(X), atol=1e-7)
    assert model.coef_[-1] == 0


@SHAPES
@pytest.mark.parametrize("l1_ratio", [1.0, 0.3])
def test_every_point_of_a_path_is_optimal(shape, l1_ratio):
    X, y = problem(3 * shape[0], 5 * shape[1])
    alphas, coefs, gaps = enet_path(X, y, l1_ratio=l1_ratio, alphas=40)
    assert not coefs[:, 0].any()
    assert coefs[:, 1].any()
    assert alphas[-1] == pytest.approx(1e-3 * alphas[0])
    assert gaps.max() < 1e-8
    for alpha, coef in zip(alphas, coefs.T, strict=True):
        assert_optimal(X, y, coef, 0, alpha, l1_ratio)


def test_powers_of_a_feature_converge_at_once():
    rng = np.random.default_rng(0)
    base = rng.lognormal(size=(500, 3))
    X = PolynomialFeatures(4).fit_transform(base)
    y = np.sin(base).sum(axis=1)
    model = Lasso(1e-4, max_iter=5).fit(X, y)
    assert_optimal(X, y, model.coef_, model.intercept_, 1e-4, tolerance=1e-4)


def test_many_sparse_features_meet_the_tolerance():
    rng = np.random.default_rng(0)
    X = sparse.random_array((3000, 6000), density=0.002, rng=rng, format="csr")
    y = X @ rng.normal(size=6000) + 5
    model = ElasticNet(1e-4).fit(X, y)
    assert np.count_nonzero(model.coef_) > 2000
    assert_optimal(X, y, model.coef_, model.intercept_, 1e-4, 0.5, tolerance=0.03)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        stopped = ElasticNet(1e-4, max_iter=1).fit(X, y)
    assert stopped.dual_gap_ > model.dual_gap_


@pytest.mark.parametrize("hazard", ["none", "units", "wild row"])
def test_no_penalty_is_least_squares(hazard):
    X, y = problem(60, 8)
    spoil(hazard, X, y, None)
    model = Lasso(0).fit(X, y)
    assert_allclose(model.coef_, exact_optimum(model, X, y, np.ones(60)), rtol=1e-5)


@SHAPES
def test_targets_are_fitted_separately_and_a_warm_start_is_used(shape):
    X, y = problem(*shape)
    Y = np.column_stack([y, X[:, 5] - y])
    model = ElasticNet(0.1, warm_start=True).fit(X, Y)
    for target in range(2):
        alone = ElasticNet(0.1).fit(X, Y[:, target])
        assert_allclose(model.predict(X)[:, target], alone.predict(X))
    assert_array_equal(model.sparse_coef_.toarray(), model.coef_)
    assert model.dual_gap_.shape == (2,)
    with pytest.raises(ValueError, match="warm start"):
        model.fit(X[:, :3], Y)

    # Of the many optima over two copies of a column, a warm start keeps the one that it is given.
    copies = X[:, [0, 0]]
    model = Lasso(0.1, warm_start=True).fit(copies, y)
    model.coef_ = start = model.coef_.sum() * np.array([0.25, 0.75])
    assert_allclose(model.fit(copies, y).coef_, start, rtol=1e-3)


@SHAPES
@pytest.mark.parametrize("hazard", ["none", "offset", "wild row", "wild target"])
@pytest.mark.parametrize(
    "cv",
    [
        KFold(3),
        ShuffleSplit(2, test_size=0.3, random_state=0),
        TimeSeriesSplit(2),
        [([0, 0, 1, 2, 3, 3, 7, 8, 9], [3, 4, 4, 10])],
    ],
    ids=["partition", "shuffled", "series", "repeats"],
)
def test_each_error_is_that_of_a_separate_fit(cv, hazard, shape):
    X, y = problem(*shape)
    weights = np.resize([1.0, 2.0, 0.5], len(y))
    spoil(hazard, X, y, weights)
    search = ElasticNetCV(l1_ratio=[0.5, 0.9], alphas=[0.1, 1], cv=cv).fit(X, y, weights)
    splits = list(cv.split(X)) if hasattr(cv, "split") else cv
    expected = np.empty((2, 2, len(splits)))
    for i, j, k in np.ndindex(expected.shape):
        train, test = splits[k]
        model = ElasticNet([1, 0.1][j], l1_ratio=[0.5, 0.9][i])
        model.fit(X[train], y[train], weights[train])
        expected[i, j, k] = np.average(
            (model.predict(X[test]) - y[test]) ** 2, weights=weights[test]
        )
    assert_allclose(search.mse_path_, expected.squeeze(), rtol=1e-5)
    best = ElasticNet(search.alpha_, l1_ratio=search.l1_ratio_).fit(X, y, weights)
    assert_allclose(search.coef_, best.coef_, rtol=1e-5)


def test_the_errors_of_a_near_perfect_fit_keep_their_digits():
    X, _ = problem(60, 4)
    errors = LassoCV(alphas=[1e-8, 1e-9]).fit(X, X.sum(axis=1)).mse_path_
    assert_allclose(errors[0], 100 * errors[1], rtol=1e-2)


@LAYOUTS
@pytest.mark.parametrize("positive", [False, True])
def test_the_search_agrees_with_scikit_learn(layout, positive):
    X, y = problem(60, 8)
    ours = ElasticNetCV(l1_ratio=[0.4, 1], positive=positive).fit(layout(X), y)
    theirs = linear_model.ElasticNetCV(l1_ratio=[0.4, 1], positive=positive, tol=1e-12).fit(X, y)
    for name in "alphas_", "mse_path_", "alpha_", "l1_ratio_", "coef_", "intercept_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-6, err_msg=name)


def test_groups_are_routed_to_the_splitter():
    X, y = problem(60, 8)
    groups = np.arange(60) % 4
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        LassoCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = LassoCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
        listed = LassoCV(cv=GroupKFold(2).split(X, y, groups)).fit(X, y)
    assert_array_equal(routed.mse_path_, listed.mse_path_)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda X, y: ElasticNetCV(l1_ratio=0).fit(X, y), "l1_ratio=0"),
        (lambda X, y: ElasticNetCV(l1_ratio=[0.5, 2]).fit(X, y), "l1_ratio must be"),
        (lambda X, y: LassoCV(alphas=[1, -1]).fit(X, y), r"alphas\[1\]"),
        (lambda X, y: LassoCV(alphas=[]).fit(X, y), "number of alphas"),
        (lambda X, y: LassoCV(cv=[([0, 1], [60])]).fit(X, y), "out of bounds"),
        (lambda X, y: LassoCV(cv=2).fit(X, y, np.arange(60) < 30), "sum to zero"),
        (lambda X, y: Lasso().fit(X * 1e200, y), "not finite"),
        (lambda X, y: lasso_path(X, X, positive=True), "not allowed for multi-output"),
        (lambda X, y: lasso_path(X, y, tolerance=1), "Unexpected parameters"),
        (lambda X, y: lasso_path(X, y, coef_init=[1]), "warm start"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(*problem(60, 8))


@SHAPES
@pytest.mark.parametrize("heavy", [1e6, 1e12, 1e15])
def test_one_heavy_row_does_not_hide_the_others(shape, heavy):
    X, y = problem(*shape)
    weights = np.ones(len(y))
    weights[5] = heavy
    model = Lasso(2 / heavy).fit(X, y, weights)
    assert_allclose(model.coef_, exact_optimum(model, X, y, weights), rtol=1e-4)


@pytest.mark.parametrize("shape", [(60, 8), (20, 50)])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("l1_ratio", [1, 0.4])
def test_several_targets_meet_the_multi_task_conditions(shape, layout, l1_ratio):
    rng = np.random.default_rng(0)
    X = rng.normal(size=shape).round(1)
    X[:, 1] = X[:, 0]
    X[:, 2] *= 30
    X[:, 5] = 0
    Y = X[:, :4] @ rng.normal(size=(4, 3)) + rng.normal(size=(len(X), 3))
    weights = rng.integers(0, 3, len(X))
    options = {"l1_ratio": l1_ratio, "tol": 1e-12, "sample_weight": weights}
    alphas, coefs, gaps = enet_path(layout(X), Y, alphas=5, **options)
    assert coefs.shape == (3, shape[1], 5)
    assert gaps.shape == (5,)
    assert_allclose(coefs[..., 0], 0, atol=1e-12)
    assert coefs[..., 1].any()

    for alpha, W in zip(alphas, coefs.T, strict=True):
        l1 = alpha * l1_ratio
        pulls = (X.T * weights) @ (Y - X @ W) / weights.sum() - (alpha - l1) * W
        norms = np.linalg.norm(W, axis=1)
        used = norms > 0
        assert_allclose(pulls[used], l1 * W[used] / norms[used, None], atol=1e-5 * alpha)
        assert (np.linalg.norm(pulls[~used], axis=1) <= l1 * (1 + 1e-5)).all()

    options |= {"alphas": alphas[-1:], "coef_init": coefs[..., -1], "return_n_iter": True}
    assert_allclose(enet_path(layout(X), Y, **options)[1][..., 0], coefs[..., -1], atol=1e-9)


def test_a_wide_ridge_problem_is_solved_at_once():
    X, y = problem(30, 400)
    weights = np.arange(30) % 4 * 10.0
    model = ElasticNet(0.01, l1_ratio=0).fit(X, y, weights)
    residuals = weights * (y - model.predict(X)) / weights.sum()
    assert_allclose(X.T @ residuals, 0.01 * model.coef_, atol=1e-9)
    assert model.n_iter_ == 1


def test_a_wild_row_among_many_rows_and_features():
    rng = np.random.default_rng(0)
    informative = rng.normal(size=(17_000, 6))
    y = informative @ [3, -2, 1, 0, 0, 0] + rng.normal(size=17_000)
    informative[7] = 999_999_999
    noise = sparse.diags_array(np.ones(2_100), shape=(17_000, 2_100))
    model = Lasso(0.05).fit(sparse.hstack([sparse.csr_array(informative), noise], format="csr"), y)
    assert_allclose(model.coef_[:6], Lasso(0.05).fit(informative, y).coef_, atol=1e-6)
    assert not model.coef_[6:].any()
