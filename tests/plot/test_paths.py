"""Regularisation paths and cross-validation curves."""

import io
import warnings

import numpy as np
import pytest
from mlrs import plot
from mlrs.linear_model import ElasticNetCV, Lasso, LassoCV, lasso_path
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

Figure = pytest.importorskip("matplotlib.figure").Figure

RNG = np.random.default_rng(0)
X = RNG.normal(size=(60, 4)) * [1, 1, 1, 0]
Y = X @ [1, 5, 0.1, 0] + RNG.normal(size=60)


def legend_of(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_a_path_names_the_first_features_to_enter_as_plain_text():
    alphas, coefs, _ = lasso_path(X, Y)
    names = ["_a", r"$\b$", "c", "d"]
    ax = Figure().subplots()
    plot.regularization_path(alphas, coefs, feature_names=names, max_named=2, ax=ax)
    ax.figure.savefig(io.BytesIO())
    assert legend_of(ax) == [r"$\b$", "_a"]
    assert_array_equal([line.get_ydata() for line in ax.lines], coefs[[2, 1, 0]])
    with pytest.raises(ValueError, match="a column for each alpha"):
        plot.regularization_path(alphas, coefs.T)


def test_each_ratio_has_a_curve_of_its_mean_errors():
    model = ElasticNetCV(l1_ratio=[0.5, 1], alphas=7).fit(X, Y)
    ax = plot.cv_curve(model, ax=Figure().subplots())
    assert legend_of(ax) == ["l1_ratio 0.5", "l1_ratio 1", "chosen alpha"]
    assert_allclose(ax.lines[1].get_xdata(), model.alphas_[1, ::-1])
    assert_allclose(ax.lines[1].get_ydata(), model.mse_path_[1, ::-1].mean(axis=1))


@pytest.mark.parametrize(
    ("model", "y", "best"),
    [
        (LassoCV(), Y, np.argmin),
        (linear_model.RidgeCV([30, 0.1, 3], store_cv_results=True), np.c_[Y, -Y], np.argmin),
        (linear_model.LogisticRegressionCV(Cs=4, scoring="neg_log_loss"), Y > 0, np.argmax),
    ],
)
def test_the_mark_is_at_the_best_point_of_the_curve(model, y, best):
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        model.fit(X, y)
    curve, mark = plot.cv_curve(model, ax=Figure().subplots()).lines
    assert curve.get_xdata()[best(curve.get_ydata())] == mark.get_xdata()[0]


def test_a_model_with_no_search_is_refused():
    with pytest.raises(TypeError, match="needs a LassoCV"):
        plot.cv_curve(Lasso().fit(X, Y))
