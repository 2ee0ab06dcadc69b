"""The pictures of boosted models, read back from matplotlib's artists."""

import mlrs
import numpy as np
import pytest
from matplotlib.figure import Figure
from mlrs import plot
from numpy.testing import assert_array_equal
from sklearn.datasets import make_moons

X, Y = make_moons(300, noise=0.4, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def stopped(**params):
    model = mlrs.HistGradientBoostingClassifier(early_stopping=True, random_state=0, **params)
    return model.fit(X, Y)


@pytest.mark.parametrize(
    ("scoring", "sign", "ylabel"), [("loss", -1, "loss"), ("roc_auc", 1, "score")]
)
def test_both_curves_are_drawn_and_the_best_stage_is_marked(ax, scoring, sign, ylabel):
    model = stopped(scoring=scoring)
    train, validation, dot = plot.loss_curve(model, ax=ax).lines
    best = model.validation_score_.argmax()
    assert 0 < best < model.n_iter_
    assert_array_equal(train.get_data(), [np.arange(model.n_iter_ + 1), sign * model.train_score_])
    assert_array_equal(validation.get_ydata(), sign * model.validation_score_)
    assert_array_equal(dot.get_xydata(), validation.get_xydata()[[best]])
    assert legend(ax) == ["training", "validation", f"best stage: {best}"]
    assert ax.get_ylabel() == ylabel


def test_each_model_has_a_colour_and_a_name(ax):
    plot.loss_curve(stopped(), label="_slow", ax=ax)
    plot.loss_curve(stopped(learning_rate=0.5), label="fast", validation=True, ax=ax)
    colours = [line.get_color() for line in ax.lines]
    assert colours[0] == colours[1] == colours[2] != colours[3] == colours[4]
    assert legend(ax)[::3] == ["_slow, training", "fast, validation"]


def test_exact_boosting_shows_its_out_of_bag_loss(ax):
    model = mlrs.GradientBoostingClassifier(n_estimators=3, subsample=0.5, random_state=0).fit(X, Y)
    train, out_of_bag = plot.loss_curve(model, ax=ax).lines
    assert_array_equal(train.get_data(), [[1, 2, 3], model.train_score_])
    assert_array_equal(out_of_bag.get_ydata(), model.oob_scores_)


@pytest.mark.parametrize(
    ("model", "validation", "remedy"),
    [
        (mlrs.HistGradientBoostingRegressor(max_iter=2), False, "early_stopping=True"),
        (mlrs.GradientBoostingRegressor(n_estimators=2), True, "subsample below 1"),
    ],
)
def test_a_curve_that_was_not_recorded_is_refused(model, validation, remedy):
    with pytest.raises(TypeError, match=remedy):
        plot.loss_curve(model.fit(X, Y), validation=validation)


@pytest.mark.parametrize(
    "kind", [mlrs.HistGradientBoostingClassifier, mlrs.GradientBoostingClassifier]
)
def test_importances_and_regions(kind, ax):
    model = kind().fit(X, Y)
    bars = plot.feature_importances(model, ax=ax).patches
    assert [bar.get_width() for bar in bars] == sorted(model.feature_importances_, reverse=True)
    assert ax.get_xlabel() == "fraction of the gain"
    (image,) = plot.decision_boundary(model, X, Y, resolution=20, ax=Figure().subplots()).images
    assert len(np.unique(image.get_array().reshape(-1, 3), axis=0)) == 2
