"""`LogisticRegressionCV` against a cold fit to a copy of each fold."""

import mlrs
import numpy as np
import pytest
import sklearn
from mlrs.linear_model import LogisticRegression, LogisticRegressionCV
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special
from sklearn import linear_model
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, ShuffleSplit, StratifiedKFold


def problem(n_classes, hazard="ties", n_rows=90):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 4)).round()
    y = (X[:, :n_classes] + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    X[:, 3] = X[:, 0]
    if hazard == "units":
        X = X * [1e4, 1, 1e-3, 1] + [0, 1e5, 0, 0]
    elif hazard == "wild":
        X[7] = [1e8, -2e8, 3e7, 1e8]
    elif hazard == "zeros":
        X = np.column_stack([X, np.eye(30)[rng.integers(30, size=n_rows)]])
    return X, y, rng.integers(3, size=n_rows).astype(float)


@pytest.mark.parametrize("scoring", [None, "neg_log_loss", "balanced_accuracy"])
@pytest.mark.parametrize("hazard", ["ties", "units", "wild", "zeros"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_each_score_is_that_of_a_separate_fit(n_classes, hazard, scoring):
    X, y, weights = problem(n_classes, hazard)
    Cs, ratios = [1.0, 0.03, 20.0], [0.0, 0.5]
    shared = {"tol": 1e-7, "class_weight": {0: 1.7}}
    model = LogisticRegressionCV(
        Cs=Cs, l1_ratios=ratios, cv=3, scoring=scoring, use_legacy_attributes=False, **shared
    ).fit(X, y, weights)

    scorer = get_scorer(scoring or "accuracy")
    expected = np.empty((3, 2, 3))
    for fold, (train, test) in enumerate(StratifiedKFold(3).split(X, y)):
        for r, c in np.ndindex(2, 3):
            one = LogisticRegression(C=Cs[c], l1_ratio=ratios[r], **shared)
            one.fit(X[train], y[train], weights[train])
            expected[fold, r, c] = scorer(one, X[test], y[test], sample_weight=weights[test])
    assert_allclose(model.scores_, expected, atol=1e-5)

    totals = expected.sum(axis=0)
    assert_allclose(totals[ratios.index(model.l1_ratio_), Cs.index(model.C_)], totals.max(), 1e-5)
    best = LogisticRegression(C=model.C_, l1_ratio=model.l1_ratio_, **shared).fit(X, y, weights)
    assert_allclose(model.predict_proba(X), best.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("cv", [StratifiedKFold(9), ShuffleSplit(3, test_size=0.4, random_state=0)])
@pytest.mark.parametrize("hazard", ["ties", "units", "wild", "zeros"])
def test_binary_paths_reach_the_optimum_at_the_default_tolerance(hazard, cv):
    X, y, weights = problem(2, hazard)
    model = LogisticRegressionCV(Cs=6, cv=cv, use_legacy_attributes=False).fit(X, y, weights)
    for path, (train, _) in zip(model.coefs_paths_[:, 0, :, 0], cv.split(X, y), strict=True):
        for terms, C in zip(path, model.Cs_, strict=True):
            one = LogisticRegression(C=C, tol=1e-8).fit(X[train], y[train], weights[train])
            both = np.column_stack([terms, np.append(one.coef_, one.intercept_)])
            margins = (2 * y[train, None] - 1) * (X[train] @ both[:-1] + both[-1])
            losses = weights[train] @ np.logaddexp(0, -margins)
            found, best = losses + (both[:-1] ** 2).sum(axis=0) / (2 * C)
            assert found <= best * (1 + 1e-8)


@pytest.mark.skipif(not sklearn.__version__.startswith("1.9."), reason="the shapes are 1.9's")
@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("legacy", [True, False])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "params", [{}, {"l1_ratios": (0.0,)}, {"refit": False}, {"fit_intercept": False}], ids=str
)
def test_attributes_are_scikit_learns(tmp_path, params, n_classes, legacy):
    X, y, _ = problem(n_classes)
    y = np.array(["a", "b", "c"])[y]
    params = params | {"Cs": [0.01, 0.5, 9], "cv": 2, "tol": 1e-10, "solver": "newton-cg"}
    params |= {"scoring": "neg_log_loss", "use_legacy_attributes": legacy}
    mlrs.save(LogisticRegressionCV(**params).fit(X, y), tmp_path / "model")
    ours = mlrs.load(tmp_path / "model")
    theirs = linear_model.LogisticRegressionCV(**params).fit(X, y)

    assert ours.n_iter_.shape == theirs.n_iter_.shape
    for name in "l1_ratio_", "l1_ratios_", "C_", "Cs_":
        assert_array_equal(getattr(ours, name), getattr(theirs, name), strict=True)
    for name in "scores_", "coefs_paths_", "coef_", "intercept_":
        found, expected = getattr(ours, name), getattr(theirs, name)
        if isinstance(expected, dict):
            assert list(found) == list(expected)
            found, expected = list(found.values()), list(expected.values())
        assert_allclose(found, expected, atol=1e-5, strict=True)
    assert_allclose(ours.score(X, y), theirs.score(X, y), atol=1e-6)
    assert_allclose(mlrs.to_sklearn(ours).predict_proba(X), ours.predict_proba(X))


def test_groups_are_routed_to_the_splitter():
    X, y, _ = problem(2)
    groups = np.arange(len(y)) % 5
    listed = LogisticRegressionCV(cv=list(GroupKFold(3).split(X, y, groups))).fit(X, y)
    model = LogisticRegressionCV(cv=GroupKFold(3))
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        model.fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        assert_array_equal(model.fit(X, y, groups=groups).scores_[1], listed.scores_[1])


def test_a_class_may_be_missing_from_a_fold():
    X, y, _ = problem(2)
    y[0] = 2
    splits = [(np.arange(45), np.arange(45, 90)), (np.arange(45, 90), np.arange(45))]
    model = LogisticRegressionCV(Cs=3, cv=splits, scoring="neg_log_loss").fit(X, y)
    assert np.isfinite(model.scores_[2]).all()


def test_a_fold_that_does_not_converge_is_a_warning():
    with pytest.warns(ConvergenceWarning, match="fits of LogisticRegressionCV"):
        LogisticRegressionCV(max_iter=1, refit=False).fit(*problem(2))


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc"])
def test_a_test_set_of_no_weight_has_no_vote(scoring):
    X, y, weights = problem(2)
    splits = list(StratifiedKFold(3).split(X, y))
    weights[splits[0][1]] = 0
    found = LogisticRegressionCV(cv=splits, scoring=scoring).fit(X, y, weights)
    expected = LogisticRegressionCV(cv=splits[1:], scoring=scoring).fit(X, y, weights)
    assert np.isnan(found.scores_[1][0]).all()
    assert found.C_ == expected.C_


@pytest.mark.parametrize("n_classes", [2, 3])
def test_folds_give_the_same_bits_on_any_number_of_threads(n_classes):
    X, y, weights = problem(n_classes, n_rows=20_000)
    one, many = (LogisticRegressionCV(Cs=3, n_jobs=n).fit(X, y, weights) for n in (1, -1))
    assert_array_equal(one.coefs_paths_[1], many.coefs_paths_[1])


@pytest.mark.parametrize(("alphas", "Cs"), [(3, 3), ([50, 0.5, 0], [0.02, 2, np.inf])])
def test_alphas_are_the_inverses_of_cs(alphas, Cs):
    X, y, _ = problem(2)
    shared = {"cv": 3, "scoring": "neg_log_loss"}
    model = LogisticRegressionCV(alphas=alphas, **shared).fit(X[:, :3], y)
    expected = LogisticRegressionCV(Cs=Cs, use_legacy_attributes=False, **shared).fit(X[:, :3], y)
    for name in "Cs_", "alphas_", "C_", "alpha_", "scores_", "coef_":
        assert_allclose(getattr(model, name), getattr(expected, name), err_msg=name)
    assert_allclose(model.alphas_, 1 / model.Cs_)
    assert model.alpha_ in model.alphas_


@pytest.mark.parametrize(
    ("params", "message"),
    [({"alphas": [1], "Cs": [1]}, "not both"), ({"alphas": [1, -1]}, "alphas must be")],
)
def test_bad_alphas_are_refused(params, message):
    with pytest.raises(ValueError, match=message):
        LogisticRegressionCV(**params).fit(*problem(2)[:2])


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore:scipy.optimize")
@pytest.mark.parametrize("grid", [{"alphas": [50, 0.5]}, {"Cs": [0.02, 2]}])
def test_the_grid_survives_conversion_in_any_version(grid):
    X, y, _ = problem(3)
    theirs = mlrs.to_sklearn(LogisticRegressionCV(cv=2, **grid).fit(X, y))
    assert_allclose(theirs.Cs_, [0.02, 2])
    ours = mlrs.from_sklearn(theirs.fit(X, y))
    assert_allclose(ours.alphas_, [50, 0.5])
    assert_allclose(ours.alpha_, 1 / theirs.C_)
    assert_allclose(ours.fit(X, y).Cs_, [0.02, 2])


def sorted_by_class(n_classes):
    X, y, _ = problem(n_classes)
    order = np.argsort(y, kind="stable")
    return X[order], y[order]


def brier(model, X, y):
    return -np.square(model.predict_proba(X) - (y[:, None] == model.classes_)).sum(axis=1).mean()


@pytest.mark.parametrize("container", [np.asarray, np.float32, sparse.csr_array])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_training_fold_of_one_class_predicts_it_and_changes_no_other_fold(n_classes, container):
    X, y = sorted_by_class(n_classes)
    rows = np.arange(len(y))
    splits = [(rows[:10], rows[10:]), (rows[::2], rows[1::2])]
    settings = {"Cs": 3, "tol": 1e-6, "use_legacy_attributes": False, "scoring": brier}
    model = LogisticRegressionCV(cv=splits, **settings).fit(container(X), y)
    alone = LogisticRegressionCV(cv=splits[1:], **settings).fit(container(X), y)
    assert_allclose(model.scores_[0], -2 * np.mean(y[10:] != 0))
    assert_allclose(model.scores_[1], alone.scores_[0], rtol=1e-4)
    assert model.C_ == alone.C_


def test_a_training_fold_of_one_class_has_an_optimum_without_an_intercept():
    X, y = sorted_by_class(2)
    rows = np.arange(len(y))
    model = LogisticRegressionCV(Cs=[2.0], cv=[(rows[:10], rows[10:])], fit_intercept=False)
    coef = model.set_params(tol=1e-8).fit(X, y).coefs_paths_[1][0, 0]
    assert_allclose(coef, -2 * X[:10].T @ special.expit(X[:10] @ coef), atol=1e-6)


def test_a_named_scorer_is_told_of_the_classes_that_a_test_fold_lacks():
    X, y = sorted_by_class(3)
    rows = np.arange(len(y))
    model = LogisticRegressionCV(Cs=[1.0], cv=[(rows[10:], rows[:10])], scoring="top_k_accuracy")
    last = LogisticRegression().fit(X[10:], y[10:]).predict_proba(X[:10]).argmin(axis=1)
    assert_allclose(model.fit(X, y).scores_[0], np.mean(last != 0))


@pytest.mark.skipif(sklearn.__version__.startswith("1.6"), reason="Its Brier score is binary.")
def test_the_brier_score_of_a_test_fold_of_one_class():
    X, y = sorted_by_class(3)
    rows = np.arange(len(y))
    model = LogisticRegressionCV(Cs=3, cv=[(rows[10:], rows[:10])], scoring=brier)
    expected = model.fit(X, y).scores_[0]
    assert_allclose(model.set_params(scoring="neg_brier_score").fit(X, y).scores_[0], expected)
