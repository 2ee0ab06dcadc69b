"""Charts of explained variance, loss curves and feature importances."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._checks import rules
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def explained_variance(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw each principal component's fraction of the variance, and the running total.

    Parameters
    ----------
    model : PCA
        A fitted model.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    _canvas.require(model, "explained_variance", "a PCA", "explained_variance_ratio_")
    ratios = model.explained_variance_ratio_
    numbers = np.arange(1, len(ratios) + 1)
    ax = _canvas.axes(ax)
    bars = ax.bar(numbers, ratios)
    (curve,) = ax.plot(numbers, ratios.cumsum(), color=INK, marker="." if len(ratios) < 70 else "")
    ax.set(xlabel="component", ylabel="fraction of variance", ylim=(0, 1.03))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    _canvas.legend(ax, [curve, bars], ["running total", "each component"], loc="center right")
    return ax


def loss_curve(
    model: Any, *, label: str | None = None, validation: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the training loss after each step or epoch.

    To compare models, call it again with the same `ax`.

    Parameters
    ----------
    model : estimator
        A fitted perceptron, `LogisticRegression`, or `LinearRegression` with ``solver="gd"``. For a
        `DeepBeliefNetwork`, the curve is of `reconstruction_errors_`, with pre-training as epoch 0.
    label : str or None, default=None
        The name of the curve in a legend. None leaves it out of the legend.
    validation : bool, default=False
        Whether to draw a perceptron's `validation_scores_` in place of its loss.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.

    Raises
    ------
    TypeError
        If the model has not recorded such a curve.
    """
    if validation:
        suitable = "a perceptron fitted with validation data or early_stopping=True"
        found = _canvas.require(model, "loss_curve", suitable, "validation_scores_")
    else:
        suitable = 'a neural network, a LogisticRegression, or least squares with solver="gd"'
        found = _canvas.require(
            model, "loss_curve", suitable, "loss_curve_", "reconstruction_errors_"
        )
    first, xlabel, ylabel = {
        "loss_curve_": (1, "iteration", "loss"),
        "validation_scores_": (1, "iteration", "validation score"),
        "reconstruction_errors_": (0, "pass of wake-sleep", "reconstruction error"),
    }[found]
    values = getattr(model, found)
    ax = _canvas.axes(ax)
    (curve,) = ax.plot(first + np.arange(len(values)), values, marker="." * (len(values) < 30))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    if label is not None:
        # The mark distinguishes a user's name with a leading underscore from matplotlib's own.
        curve.set(label=_canvas.texts([label], 1, "label")[0], gid=f"named-{len(ax.lines)}")
        named = [line for line in ax.lines if (line.get_gid() or "").startswith("named-")]
        _canvas.legend(ax, named, [str(line.get_label()) for line in named])
    return ax


def feature_importances(
    model: Any,
    *,
    feature_names: Sequence[str] | None = None,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw a bar for each of the most important features, with the largest at the top.

    Parameters
    ----------
    model : estimator or Bunch
        A fitted tree or forest, or the result of `oob_permutation_importance` or of scikit-learn's
        `permutation_importance`. Such a result gets error bars of one standard deviation.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else x0, x1 and so on.
    max_features : int, default=20
        The maximum number of features to draw.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    rules.integer(1).check("max_features", max_features, "plot.feature_importances")
    if isinstance(model, Mapping) and "importances_mean" in model:
        values = model["importances_mean"]
        spread = model["importances_std"]
        meaning = "cost of permuting the feature"
    else:
        suitable = "a tree, a forest or the result of a permutation test"
        _canvas.require(model, "feature_importances", suitable, "feature_importances_")
        values = model.feature_importances_
        spread = None
        meaning = "fraction of the decrease in impurity"
    names = _canvas.names_of_features(feature_names, len(values), model)
    best = np.argsort(-values, kind="stable")[:max_features]
    positions = -np.arange(len(best))
    ax = _canvas.axes(ax)
    ax.barh(positions, values[best], xerr=None if spread is None else spread[best], ecolor=INK)
    ax.set_yticks(positions, [names[j] for j in best], **PLAIN)
    ax.set_xlabel(meaning)
    return ax
