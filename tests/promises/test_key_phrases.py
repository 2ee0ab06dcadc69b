"""Errors, warnings and attributes by which programs written for scikit-learn know an estimator."""

import re

import mlrs
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

ROWS = np.random.default_rng(0).normal(size=(40, 3))
X = pd.DataFrame(ROWS @ [[1, 1, 1], [0, 0.1, 0.1], [0, 0, 0.01]], columns=list("abc"))
Y = (ROWS.sum(axis=1) > 0).astype(int)


@pytest.mark.parametrize(
    ("model", "category", "opening"),
    [
        (mlrs.SVC(max_iter=1), ConvergenceWarning, "Solver terminated early (max_iter=1). "),
        (mlrs.LinearSVC(max_iter=1), ConvergenceWarning, "Liblinear failed to converge"),
        (mlrs.LinearSVR(max_iter=1), ConvergenceWarning, "Liblinear failed to converge"),
        (mlrs.LogisticRegression(solver="lbfgs", max_iter=1), ConvergenceWarning, "lbfgs failed"),
        (mlrs.LogisticRegression(None, C=2, max_iter=0), UserWarning, "Setting penalty=None"),
        (mlrs.BernoulliNB(alpha=0, force_alpha=False), UserWarning, "alpha too small will result"),
        (
            mlrs.DBSCAN(metric="minkowski", p=1, metric_params={"p": 3}),
            SyntaxWarning,
            "Parameter p",
        ),
    ],
    ids=str,
)
def test_a_filter_on_the_first_words_finds_a_warning(model, category, opening, recwarn):
    clone(model).fit(X, Y)
    assert any(w.category is category and str(w.message).startswith(opening) for w in recwarn)


@pytest.mark.parametrize(
    ("model", "y", "phrase"),
    [
        (mlrs.RandomForestClassifier(), sparse.csr_array(Y[:, None]), "sparse multilabel"),
        (mlrs.DecisionTreeClassifier(class_weight=[{}, {}]), Y, "should match number of outputs"),
        (mlrs.HistGradientBoostingRegressor(monotonic_cst={"b": 2}), Y, "monotonic_cst['b'] must"),
        (mlrs.RidgeCV(alphas=(1, -2)), Y, "alphas[1] == -2, must be > 0.0"),
        (mlrs.LassoCV(alphas=(1, -2)), Y, "alphas[1] == -2, must be >= 0.0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_has_its_key_phrase(model, y, phrase):
    with pytest.raises(ValueError, match=re.escape(phrase)):
        model.fit(X, y)


def test_an_imputer_names_the_text_and_its_column():
    with pytest.raises(ValueError, match=r"non-numeric data:\ncould not convert.*'low'.*\n.*'d'"):
        mlrs.SimpleImputer().fit(X.assign(d="low"))


def test_a_forest_says_how_its_trees_are_made():
    forest = mlrs.ExtraTreesRegressor(2, max_depth=3).fit(X, Y)
    passed_on = {name: getattr(forest, name) for name in forest.estimator_params}
    assert forest.estimator.set_params(**passed_on).get_params() == forest.estimator_.get_params()
    assert forest[0].tree_.capacity == len(forest[0].tree_.feature)


def test_a_diagram_names_the_columns_of_the_remainder():
    model = mlrs.ColumnTransformer([("first", "drop", [0])], remainder="passthrough").fit(X)
    assert model._sk_visual_block_().name_details == ([0], ["b", "c"])


def test_a_network_is_trained_from_weights_that_were_set_by_hand():
    model = mlrs.MLPRegressor(hidden_layer_sizes=(), solver="sgd", alpha=0, momentum=0)
    model.coefs_ = [np.ones((3, 1))]
    model.intercepts_ = [np.zeros(1)]
    model.n_features_in_ = 3
    model.n_outputs_ = 1
    model.out_activation_ = "identity"
    gradient = ROWS.T @ (ROWS.sum(axis=1) - Y) / len(Y)
    model.partial_fit(ROWS, Y)
    np.testing.assert_allclose(model.coefs_[0][:, 0], 1 - model.learning_rate_init * gradient)


@pytest.mark.parametrize("model", [mlrs.OneHotEncoder(), mlrs.StandardScaler(), mlrs.Ridge()])
def test_a_series_is_told_to_become_a_frame(model):
    with pytest.raises(ValueError, match=r"Expected a 2-dimensional container.*to_frame"):
        model.fit(X["a"], Y)


@pytest.mark.parametrize(
    ("listed", "table", "phrase"),
    [
        (["a", "z"], X, "'z' is not a valid feature name"),
        (["a"], ROWS, "should be passed as an array of integers"),
        ([3], X, "must be in [0, n_features - 1]"),
    ],
    ids=["name", "no names", "index"],
)
def test_an_unknown_categorical_feature_has_its_reason(listed, table, phrase):
    with pytest.raises(ValueError, match=re.escape(phrase)):
        mlrs.HistGradientBoostingRegressor(categorical_features=listed).fit(table, Y)


def test_a_drawing_with_too_few_names_has_its_key_phrase():
    with pytest.raises(ValueError, match="does not match number of features"):
        mlrs.tree.export_graphviz(mlrs.DecisionTreeClassifier().fit(X, Y), feature_names=["a"])


@pytest.mark.parametrize(
    ("limit", "phrase"), [("max_fun", "max_fun=2"), ("max_iter", "iterations")]
)
def test_lbfgs_names_the_limit_that_stopped_it(limit, phrase):
    with pytest.warns(ConvergenceWarning, match=f"lbfgs failed to converge.*{phrase}"):
        mlrs.MLPRegressor(solver="lbfgs", random_state=0, **{limit: 2}).fit(X, Y)
