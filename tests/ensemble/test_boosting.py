"""The options, callbacks and attributes of the boosting estimators."""

import copy
import pickle

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs._estimator.saving import saved_field
from mlrs.ensemble._boosting.base import Boosting
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.base import is_classifier
from sklearn.inspection import partial_dependence, permutation_importance

from tests.ensemble.boosting_support import (
    ALL,
    EXACT,
    HISTOGRAM,
    make,
    scores,
    stages_param,
    stopping,
    table,
    table_for,
    weights_for,
)
from tests.support.files import saved

HistClassifier, HistRegressor = HISTOGRAM
Classifier, Regressor = EXACT


def copies(model):
    return [copy.copy(model), pickle.loads(pickle.dumps(model)), mlrs.load(saved(model))]


# Stages and warm starts


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("cls", ALL)
def test_each_stage_is_the_model_of_that_many(cls, n_classes):
    X, y = table_for(cls, n_classes)
    model = make(cls, 5).fit(X, y)
    shorter = make(cls, 2).fit(X, y)
    methods = ["predict", "predict_proba", "decision_function"]
    for method in methods if is_classifier(model) else methods[:1]:
        stages = list(getattr(model, f"staged_{method}")(X))
        assert len(stages) == 5
        assert_array_equal(stages[1].squeeze(), getattr(shorter, method)(X))
        assert_array_equal(stages[4].squeeze(), getattr(model, method)(X))


@pytest.mark.parametrize("cls", ALL)
def test_a_warm_start_equals_one_fit(cls):
    X, y = table_for(cls, 3)
    params = {"subsample": 0.7, "max_features": 0.6} | stopping(cls, 20)
    whole = make(cls, 9, **params).fit(X, y)
    for warm in copies(make(cls, 4, warm_start=True, **params).fit(X, y)):
        warm.set_params(**{stages_param(cls): 9}).fit(X, y).fit(X, y)
        assert_array_equal(scores(warm, X), scores(whole, X))
        for name in "train_score_", "validation_score_", "oob_scores_", "oob_improvement_":
            assert_array_equal(getattr(warm, name, 0), getattr(whole, name, 0))
    with pytest.raises(ValueError, match="must be larger"):
        warm.set_params(**{stages_param(cls): 8}).fit(X, y)


@pytest.mark.parametrize("scoring", ["loss", "neg_mean_squared_error"])
def test_a_warm_start_stops_where_one_fit_does(scoring):
    X, y = table()
    params = {"learning_rate": 0.5, "scoring": scoring, "tol": 0.01} | stopping(HistRegressor)
    whole = make(HistRegressor, 100, **params).fit(X, y)
    warm = make(HistRegressor, whole.n_iter_ - 1, warm_start=True, **params).fit(X, y)
    assert warm.set_params(max_iter=100).fit(X, y).n_iter_ == whole.n_iter_ < 100


@pytest.mark.parametrize("cls", ALL)
def test_a_stage_keeps_its_learning_rate(cls):
    X, y = table_for(cls)
    model = make(cls, 3, warm_start=True).fit(X, y)
    before = scores(model, X)
    model.set_params(learning_rate=1e-30, **{stages_param(cls): 4}).fit(X, y)
    assert_allclose(scores(model, X), before)


@pytest.mark.parametrize("cls", [HistClassifier, Classifier])
def test_a_warm_start_refuses_a_new_class(cls):
    X, y = table(2)
    with pytest.raises(ValueError, match=r"\[2\] in y do not exist"):
        make(cls, warm_start=True).fit(X, y).fit(X, y + 1)


def test_out_of_bag_scores():
    X, y = table()
    model = make(Regressor, 40, subsample=0.5, max_depth=None, learning_rate=1.0).fit(X, y)
    # A full tree fits its own bag exactly, and no other row.
    assert_allclose(model.train_score_, 0, atol=1e-12)
    assert model.oob_scores_.min() > 1e-3
    assert_allclose(model.oob_improvement_[1:], -np.diff(model.oob_scores_))
    assert model.oob_score_ == model.oob_scores_[-1]
    assert not hasattr(model.set_params(subsample=1.0, n_estimators=1).fit(X, y), "oob_score_")


# Constraints


@pytest.mark.parametrize(
    ("cls", "params"),
    [
        (HistClassifier, {}),
        (HistRegressor, {}),
        (HistRegressor, {"loss": "poisson", "subsample": 0.5}),
        (HistRegressor, {"loss": "absolute_error"}),
        (HistRegressor, {"loss": "quantile", "quantile": 0.9}),
    ],
)
def test_monotonic_constraints_hold(cls, params):
    X, y = table_for(cls)
    frame = pd.DataFrame(X, columns=list("abcde"))
    model = make(cls, 30, monotonic_cst={"b": 1, "c": -1}, min_samples_leaf=3, **params)
    model.fit(frame, y)
    for name, sign in model.monotonic_cst.items():
        curves = [scores(model, frame.assign(**{name: value})) for value in np.linspace(-2, 2, 30)]
        steps = sign * np.diff(curves, axis=0)
        assert steps.min() >= -1e-12
        assert steps.max() > 0


def test_features_of_different_groups_do_not_interact():
    X, y = table()

    def interaction(model):
        def predict(third, fourth):
            return model.predict(X * [1, 1, third, fourth, 1])

        return abs(predict(1, 1) - predict(1, -1) - predict(-1, 1) + predict(-1, -1)).max()

    assert interaction(make(HistRegressor, 30, interaction_cst=[[0, 2], [0, 3]]).fit(X, y)) < 1e-12
    assert interaction(make(HistRegressor, 30, interaction_cst=[[2, 3]]).fit(X, y)) > 0.1


def test_class_weights_go_by_label():
    X, y = table(2)
    labels = np.array([7, 3])[y]
    found = make(HistClassifier, class_weight={7: 5, 3: 1}).fit(X, labels)
    expected = make(HistClassifier).fit(X, labels, np.where(labels == 7, 5, 1))
    assert_array_equal(scores(found, X), scores(expected, X))


# Losses of the user's own


def squared_error(y, raw):
    return raw - y, 1, (raw - y) ** 2 / 2


def cross_entropy(y, raw):
    p = softmax(raw, axis=1)
    is_own = y[:, None] == np.arange(raw.shape[1])
    return p - is_own, p * (1 - p), -np.log(p[is_own])


@pytest.mark.parametrize(
    ("cls", "loss"), [(HistRegressor, squared_error), (HistClassifier, cross_entropy)]
)
def test_a_function_can_stand_for_a_loss(cls, loss):
    X, y = table_for(cls, 3)
    weights = weights_for(y)
    ours = make(cls, loss=loss, early_stopping=True).fit(X, y, weights)
    builtin = make(cls, early_stopping=True).fit(X, y, weights)
    method = "predict_proba" if is_classifier(ours) else "predict"
    assert_allclose(getattr(ours, method)(X), getattr(builtin, method)(X), atol=1e-6)
    assert_allclose(ours.validation_score_, builtin.validation_score_, atol=1e-6)
    with pytest.raises(TypeError, match=r"cannot hold .*loss"):
        saved(ours)
    expected = ours.predict(X)
    assert_array_equal(mlrs.load(saved(ours.set_params(loss=builtin.loss))).predict(X), expected)


def test_a_watched_loss_is_called_once_a_stage():
    def count_calls(n_stages):
        calls = []
        model = make(HistRegressor, n_stages, early_stopping=True)
        model.set_params(loss=lambda *args: calls.append(1) or squared_error(*args)).fit(*table())
        return len(calls)

    assert count_calls(7) - count_calls(2) == 5


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_a_function_starts_from_its_best_constant(scale):
    X, y = table(n=301)
    model = make(HistRegressor, 1, min_samples_leaf=1000, learning_rate=1e-30)
    model.set_params(loss=lambda y, raw: (np.sign(raw - y), 1)).fit(X, y * scale)
    assert model.predict(X[:1]) / scale == pytest.approx(np.median(y), rel=0.01)


def test_a_loss_with_no_values_cannot_be_watched():
    X, y = table(n=10_001)
    model = make(HistRegressor, 2, loss=lambda y, raw: (raw - y, 1))
    assert not model.fit(X, y).do_early_stopping_
    assert len(model.set_params(scoring="r2").fit(X, y).validation_score_) == 3
    with pytest.raises(ValueError, match=r"must return \(gradients, hessians, losses\)"):
        model.set_params(scoring="loss", early_stopping=True).fit(X, y)


@pytest.mark.parametrize(
    ("loss", "error", "message"),
    [
        (lambda y, raw: raw - y, TypeError, "must return"),
        (lambda y, raw: (raw[1:], 1), ValueError, r"gradients of shape \(599,\), not \(600,\)"),
        (lambda y, raw: (raw - y, -1), ValueError, "Hessian .* at least 0"),
        (lambda y, raw: (raw + np.nan, 1), ValueError, "must be finite"),
    ],
)
def test_a_faulty_loss_is_named(loss, error, message):
    with pytest.raises(error, match=message):
        make(HistRegressor, loss=loss).fit(*table())


# Callbacks


def test_an_exception_in_a_callback_comes_out_as_it_is():
    error = KeyError("mine")

    def fail(*_):
        raise error

    X, y = table()
    for model, fit_params in [
        (make(HistRegressor, loss=fail), {}),
        (make(HistRegressor, scoring=fail, early_stopping=True), {}),
        (make(Regressor), {"monitor": fail}),
    ]:
        with pytest.raises(KeyError) as raised:
            model.fit(X, y, **fit_params)
        assert raised.value is error
        assert not hasattr(model, "n_trees_per_iteration_")


@pytest.mark.parametrize("cls", ALL)
def test_a_plain_fit_has_no_observer(cls, monkeypatch):
    boost = mlrs._core.ensemble.boost
    observers = []

    def spy(*arguments):
        observers.append(arguments[4])
        return boost(*arguments)

    monkeypatch.setattr(mlrs._core.ensemble, "boost", spy)
    make(cls, **stopping(cls)).fit(*table_for(cls))
    assert observers == [None]


def test_a_scorer_does_not_predict_again(monkeypatch):
    monkeypatch.delattr(Boosting, "_predict")
    model = make(HistClassifier, scoring="neg_log_loss", early_stopping=True).fit(*table(3))
    by_loss = make(HistClassifier, early_stopping=True).fit(*table(3))
    assert_allclose(model.validation_score_, by_loss.validation_score_)


def test_a_scorer_may_predict_other_rows():
    X, y = table()
    X_test, y_test = table(seed=1)
    model = make(HistRegressor, early_stopping=True)
    model.set_params(scoring=lambda model, *_: model.score(X_test, y_test)).fit(X, y)
    assert model.validation_score_[0] < 0.01
    assert model.validation_score_[-1] == model.score(X_test, y_test)


def test_a_scorer_may_predict_some_of_its_rows_of_a_raw_frame():
    X, y = table()
    frame = pd.DataFrame({"sign": np.where(X[:, 0] > 0, "plus", "minus"), "size": X[:, 1]})
    found, expected = [
        make(HistRegressor, early_stopping=True, scoring=scoring).fit(frame, y).validation_score_
        for scoring in (lambda model, X, y: model.score(X[::-1], y[::-1]), None)
    ]
    assert_allclose(found, expected, atol=1e-12)


def test_a_monitor_sees_the_model_so_far_and_can_stop_it():
    X, y = table()
    seen = []

    def monitor(i, model, variables):
        assert len(model.estimators_) == i + 1
        assert_array_equal(model.predict(X), variables["raw_predictions"][:, 0])
        seen.append(model.oob_improvement_[i])
        return i == 2

    model = make(Regressor, subsample=0.5).fit(X, y, monitor=monitor)
    assert model.n_estimators_ == len(model) == 3
    assert model.oob_improvement_.tolist() == seen


@pytest.mark.parametrize("cls", ALL)
def test_the_progress_bar_shows_the_validation_loss(cls, capsys):
    X, y = table_for(cls)
    model = make(cls, 500, verbose=1, learning_rate=1.0, **stopping(cls)).fit(X, y)
    last = capsys.readouterr().err.split("\r")[-1]
    assert "100%" in last
    assert "validation loss" in last
    assert_array_equal(scores(model, X), scores(model.set_params(verbose=0).fit(X, y), X))


# The trees of exact boosting


def test_the_trees_add_up_to_the_scores():
    X, y = table(3)
    model = make(Classifier, init="zero").fit(X, y)
    assert model.estimators_.shape == (8, 3)
    assert type(model[0][0]) is mlrs.DecisionTreeRegressor
    leaves = np.array([[tree.predict(X) for tree in stage] for stage in model])
    assert_allclose(0.1 * leaves.sum(axis=0).T, model.decision_function(X), atol=1e-12)
    assert_array_equal(model.apply(X)[:, 5, 2], model.estimators_[5, 2].apply(X))


def test_predictions_follow_edits_of_the_trees():
    X, y = table()
    model = make(Regressor).fit(X, y)
    stages = list(model.staged_predict(X))
    model.estimators_ = model.estimators_[:3]
    assert_array_equal(model.predict(X), stages[2])
    model.estimators_[2, 0] = mlrs.DecisionTreeRegressor().fit(X, np.full(len(y), 10))
    assert_allclose(model.predict(X), stages[1] + 1)
    model.estimators_[2, 0].fit(X, np.full(len(y), 20))
    for own in model, *copies(model):
        assert_allclose(own.predict(X), stages[1] + 2)
    assert len(model.set_params(warm_start=True).fit(X, y).train_score_) == len(model) == 8

    with pytest.raises(ValueError, match="1 column"):
        model.estimators_ = model.estimators_[:, 0]
    model.estimators_[0, 0] = None
    with pytest.raises(TypeError, match="fitted regression trees"):
        model.predict(X)


def test_an_initial_estimator_is_copied_and_saved():
    X, y = table()
    model = make(Regressor, init=mlrs.Ridge(), n_iter_no_change=5).fit(X, y)
    assert not hasattr(model.init, "coef_")
    assert_allclose(list(model.staged_predict(X))[-1], model.predict(X))
    for own in copies(model):
        assert_array_equal(own.predict(X), model.predict(X))
    with pytest.raises(ValueError, match="does not support sample weights"):
        make(Regressor, init=mlrs.KNeighborsRegressor()).fit(X, y, weights_for(y))


# Other tools


def test_the_saved_state_gives_the_scores():
    X, y = table(3)
    model = make(HistClassifier).fit(X, y)
    state = saved_field(model, "ensemble")
    expected = np.tile(state["base_scores"], (len(X), 1))
    run = mlrs._runtime.runner()
    for index, nodes in enumerate(state["trees"]):
        leaves = mlrs._core.tree.Predictor([mlrs._core.tree.Tree(nodes)], run).predict(X, run.copy)
        expected[:, index % 3] += state["learning_rates"][index // 3] * leaves[:, 0]
    assert state["link"] == "logit"
    assert_allclose(model.decision_function(X), expected, atol=1e-12)


@pytest.mark.parametrize("cls", ALL)
def test_inspection(cls):
    X, y = table_for(cls)
    model = make(cls, 20).fit(X, y)
    curve = partial_dependence(model, X, [0], grid_resolution=4)["average"][0]
    assert (np.diff(curve) > 0).all()
    permuted = permutation_importance(model, X, y, n_repeats=2, random_state=0).importances_mean
    for importances in permuted, model.feature_importances_:
        assert importances.argmax() == 0
        assert importances[4] < 0.1 * importances[0]


# Bad input

X_SMALL, Y_SMALL = table(3, n=30)


@pytest.mark.parametrize(
    ("cls", "params", "fit_params", "message"),
    [
        (HistRegressor, {"loss": "quantile"}, {}, "needs a quantile"),
        (HistRegressor, {"loss": "quantile", "quantile": 1}, {}, "between 0 and 1"),
        (HistRegressor, {"loss": "gamma"}, {}, "strictly positive y"),
        (HistRegressor, {"loss": "poisson"}, {"y": -Y_SMALL}, "non-negative y"),
        (HistRegressor, {"loss": "poisson"}, {"y": 0 * Y_SMALL}, "non-negative y"),
        (HistRegressor, {"monotonic_cst": [1]}, {}, "has shape"),
        (HistRegressor, {"monotonic_cst": [2] * 5}, {}, "-1, 0 or 1"),
        (HistRegressor, {"monotonic_cst": {"a": 1}}, {}, "not fitted on data with feature names"),
        (HistRegressor, {"monotonic_cst": [1] * 5, "categorical_features": [0]}, {}, "Categorical"),
        (HistClassifier, {"monotonic_cst": [1] * 5}, {}, "multiclass"),
        (HistRegressor, {"interaction_cst": [0, 1]}, {}, "sequence of tuples or lists"),
        (HistRegressor, {"interaction_cst": [[0, 5]]}, {}, r"\[0, 4\]"),
        (HistRegressor, {"early_stopping": True, "validation_fraction": 30}, {}, "will be empty"),
        (HistRegressor, {"early_stopping": True, "scoring": "none"}, {}, "'scoring' parameter"),
        (HistRegressor, {}, {"X_val": X_SMALL}, "y_val was not provided"),
        (HistRegressor, {}, {"y_val": Y_SMALL}, "X_val was not provided"),
        (HistRegressor, {}, {"X_val": X_SMALL[:, :2], "y_val": Y_SMALL}, "2 features"),
        (HistClassifier, {}, {"X_val": X_SMALL, "y_val": Y_SMALL + 1}, r"\[3\] in y do not exist"),
        (HistRegressor, {"early_stopping": False}, {"X_val": X_SMALL, "y_val": Y_SMALL}, "False"),
        (Classifier, {"loss": "exponential"}, {}, "only suitable for a binary"),
        (Classifier, {}, {"sample_weight": Y_SMALL == 0}, "1 class"),
        (Regressor, {"learning_rate": 1e200}, {}, "not finite"),
        (HistRegressor, {"learning_rate": 1e200, "min_samples_leaf": 1}, {}, "not finite"),
        *((cls, stopping(cls), {"sample_weight": -1}, "[nN]egative") for cls in ALL),
        *((cls, stopping(cls), {"sample_weight": 0}, "non-zero") for cls in ALL),
    ],
)
def test_bad_input_gets_a_clear_error(cls, params, fit_params, message):
    with pytest.raises(ValueError, match=message):
        make(cls, **params).fit(**{"X": X_SMALL, "y": Y_SMALL} | fit_params)
