"""Charts along the strength of a penalty: coefficients, and cross-validated scores."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def regularization_path(
    alphas: Any,
    coefs: Any,
    *,
    feature_names: Sequence[Any] | None = None,
    max_named: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw each coefficient against the strength of the penalty.

    Parameters
    ----------
    alphas : array-like of shape (n_alphas,)
        The penalties, as `lasso_path` and `enet_path` return them.
    coefs : array-like of shape (n_features, n_alphas)
        The coefficients at each penalty. A feature that is zero at all of them is not drawn.
    feature_names : sequence or None, default=None
        A name for each feature, such as the `columns` of a data frame. None means x0, x1 and so on.
    max_named : int, default=10
        How many features get a colour and a place in the legend. They are those that leave zero
        under the largest penalties, and the others are grey.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    rules.integer(0).check("max_named", max_named, "plot.regularization_path")
    alphas = np.asarray(alphas, dtype=np.float64)
    coefs = np.asarray(coefs, dtype=np.float64)
    if alphas.ndim != 1 or coefs.ndim != 2 or coefs.shape[1] != len(alphas) or not len(alphas):
        raise ValueError(
            "coefs must have a row for each feature and a column for each alpha. Got shapes "
            f"{coefs.shape} for coefs and {alphas.shape} for alphas."
        )
    names = _canvas.names_of_features(feature_names, len(coefs), None)
    descending = np.argsort(-alphas)
    alphas = alphas[descending]
    coefs = coefs[:, descending]
    by_entry = np.lexsort((-abs(coefs[:, -1]), (coefs != 0).argmax(axis=1)))
    drawn = by_entry[coefs.any(axis=1)[by_entry]]
    named = drawn[:max_named]

    ax = _canvas.axes(ax)
    if len(drawn) > max_named:
        ax.plot(alphas, coefs[drawn[max_named:]].T, color="0.75", linewidth=0.6)
    lines = [
        ax.plot(alphas, coefs[j], color=colour)[0]
        for j, colour in zip(named, _canvas.palette(len(named)), strict=True)
    ]
    ax.set(xlabel="alpha", ylabel="coefficient", xscale=_scale(alphas))
    if lines:
        labels = [names[j] for j in named]
        _canvas.legend(ax, lines, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def cv_curve(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the cross-validated error or score against the strength of the penalty.

    The line is the mean over the folds, and the band is one standard error on each side of it. A
    dashed line marks the penalty that was chosen. Each L1 ratio has a curve of its own.

    Parameters
    ----------
    model : LassoCV, ElasticNetCV, RidgeCV or LogisticRegressionCV
        A fitted model. `RidgeCV` needs ``store_cv_results=True`` and the default `scoring`, and
        each sample is then a fold.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    suitable = "a LassoCV, ElasticNetCV, LogisticRegressionCV or RidgeCV(store_cv_results=True)"
    search = _READERS[_canvas.require(model, "cv_curve", suitable, *_READERS)](model)
    grids = np.broadcast_to(search.penalties, search.values.shape[:2])

    ax = _canvas.axes(ax)
    lines = []
    for grid, values, colour in zip(grids, search.values, _canvas.palette(len(grids)), strict=True):
        order = np.argsort(grid)
        mean = values[order].mean(axis=1)
        error = values[order].std(axis=1) / np.sqrt(max(1, values.shape[1] - 1))
        lines += ax.plot(grid[order], mean, color=colour, marker="." if len(grid) < 30 else "")
        ax.fill_between(grid[order], mean - error, mean + error, color=colour, alpha=0.2, lw=0)
    marks = [
        ax.axvline(x, color=INK, linestyle="--", linewidth=1) for x in np.unique(search.chosen)
    ]
    ax.set(xlabel=search.parameter, ylabel=search.measure, xscale=_scale(grids))
    labels = [f"l1_ratio {ratio:g}" for ratio in search.ratios] if len(lines) > 1 else ["mean"]
    _canvas.legend(ax, [*lines, marks[0]], [*labels, f"chosen {search.parameter}"])
    return ax


def _scale(penalties: Array) -> str:
    return "log" if penalties.min() > 0 else "linear"


class _Search(NamedTuple):
    """What a model recorded of its cross-validation."""

    #: One grid, or a grid for each L1 ratio.
    penalties: Array
    #: An axis for the L1 ratios, one for the penalties and one for the folds.
    values: Array
    ratios: Any
    chosen: Any
    parameter: str = "alpha"
    measure: str = "mean squared error"


def _elastic_net(model: Any) -> _Search:
    ratios = np.ravel(getattr(model, "l1_ratio", 1))
    errors = np.reshape(model.mse_path_, (len(ratios), model.alphas_.shape[-1], -1))
    return _Search(model.alphas_, errors, ratios, model.alpha_)


def _ridge(model: Any) -> _Search:
    if model.scoring is not None:
        raise ValueError(
            "plot.cv_curve needs a RidgeCV with scoring=None. With a scorer, cv_results_ holds "
            "predictions and not errors."
        )
    alphas = np.ravel(model.alphas).astype(np.float64)
    results = model.cv_results_
    errors = results.reshape(len(results), -1, len(alphas)).mean(axis=1)
    return _Search(alphas, errors.T[None], (), model.alpha_)


def _logistic(model: Any) -> _Search:
    scores = model.scores_
    if isinstance(scores, dict):
        # Each class has an axis for the folds, one for C and perhaps one for the L1 ratios.
        scores = np.atleast_3d(np.mean(list(scores.values()), axis=0)).transpose(0, 2, 1)
    return _Search(model.Cs_, scores.transpose(1, 2, 0), model.l1_ratios_, model.C_, "C", "score")


#: The attribute that tells each kind of model, and how to read that kind.
_READERS = {"mse_path_": _elastic_net, "cv_results_": _ridge, "Cs_": _logistic}
