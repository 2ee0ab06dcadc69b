"""Charts of explained variance, loss curves and feature importances."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator

from mlrs._checks import rules
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.lines import Line2D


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
    """Draw the training loss after each step, epoch or stage.

    Histogram boosting also gets its validation curve, with a dot at the best stage. Its curves are
    of the scorer, if it stopped early by one. Exact boosting also gets its out-of-bag loss, if it
    drew subsamples.

    To compare models, call it again with the same `ax`.

    Parameters
    ----------
    model : estimator
        A fitted booster, perceptron, `LogisticRegression`, or `LinearRegression` with
        ``solver="gd"``. For a `DeepBeliefNetwork`, the curve is of `reconstruction_errors_`, with
        pre-training as epoch 0. Histogram boosting records curves only with early stopping.
    label : str or None, default=None
        The name of the curve in a legend. None leaves it out of the legend. A booster's curves are
        always in the legend, with this before their names.
    validation : bool, default=False
        Whether to draw a perceptron's `validation_scores_` in place of its loss, or a booster's
        held-out curve without its training curve.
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
    if label is not None:
        (label,) = _canvas.texts([label], 1, "label")
    if isinstance(model, BaseEstimator) and hasattr(model, "train_score_"):
        return _boosting_curves(model, label, validation, ax)
    if validation:
        suitable = "a booster, or a perceptron fitted with validation data or early_stopping=True"
        found = _canvas.require(model, "loss_curve", suitable, "validation_scores_")
    else:
        suitable = (
            'a booster, a neural network, a LogisticRegression, or least squares with solver="gd"'
        )
        found = _canvas.require(
            model, "loss_curve", suitable, "loss_curve_", "reconstruction_errors_"
        )
    first, xlabel, ylabel = {
        "loss_curve_": (1, "iteration", "loss"),
        "validation_scores_": (1, "iteration", "validation score"),
        "reconstruction_errors_": (0, "pass of wake-sleep", "reconstruction error"),
    }[found]
    ax = _canvas.axes(ax)
    curve = _draw_curve(ax, first, getattr(model, found))
    ax.set(xlabel=xlabel, ylabel=ylabel)
    if label is not None:
        _add_to_legend(ax, curve, label)
    return ax


def _boosting_curves(model: Any, label: str | None, validation: bool, ax: Axes | None) -> Axes:
    """A dashed training curve and a solid held-out one, in one colour."""
    is_loss = getattr(model, "scoring", "loss") == "loss"
    if hasattr(model, "validation_score_"):
        # Histogram boosting negates its losses, and records them before the first stage too.
        first = 0
        sign = -1 if is_loss else 1
        curves = {"training": model.train_score_, "validation": model.validation_score_}
        remedy = "early_stopping=True and validation rows"
    else:
        first = sign = 1
        curves = {"training": model.train_score_, "out of bag": getattr(model, "oob_scores_", [])}
        remedy = "subsample below 1"
    curves = {name: sign * values for name, values in curves.items() if len(values)}
    if validation:
        curves.pop("training", None)
    if not curves:
        kind = type(model).__name__
        raise TypeError(f"plot.loss_curve needs a recorded curve. Fit this {kind} with {remedy}.")

    ax = _canvas.axes(ax)
    prefix = "" if label is None else f"{label}, "
    colour = None
    for name, values in curves.items():
        is_dashed = name == "training" and len(curves) > 1
        curve = _draw_curve(ax, first, values, color=colour, linestyle="--" if is_dashed else "-")
        colour = curve.get_color()
        _add_to_legend(ax, curve, prefix + name)
    # Earlier stages were fitted to the out-of-bag rows, so those cannot tell the best stage.
    if "validation" in curves:
        values = curves["validation"]
        best = int(np.nanargmin(values) if is_loss else np.nanargmax(values))
        (dot,) = ax.plot(best, values[best], "o", color=colour, markeredgecolor=INK)
        _add_to_legend(ax, dot, f"{prefix}best stage: {best}")
    ax.set(xlabel="stage", ylabel="loss" if is_loss else "score")
    return ax


def _draw_curve(ax: Axes, first: int, values: Any, **style: Any) -> Line2D:
    steps = first + np.arange(len(values))
    (curve,) = ax.plot(steps, values, marker="." * (len(values) < 30), **style)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    return curve


def _add_to_legend(ax: Axes, line: Line2D, label: str) -> None:
    # The mark distinguishes a user's name with a leading underscore from matplotlib's own.
    line.set(label=label, gid=f"named-{len(ax.lines)}")
    named = [line for line in ax.lines if (line.get_gid() or "").startswith("named-")]
    _canvas.legend(ax, named, [str(line.get_label()) for line in named])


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
        A fitted tree, forest or booster, or the result of `oob_permutation_importance` or of
        scikit-learn's `permutation_importance`. Such a result gets error bars of one standard
        deviation.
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
        if feature_names is None:
            feature_names = model.get("feature_names")
    else:
        suitable = "a tree, a forest, a booster or the result of a permutation test"
        _canvas.require(model, "feature_importances", suitable, "feature_importances_")
        values = model.feature_importances_
        spread = None
        is_booster = hasattr(model, "n_trees_per_iteration_")
        meaning = "fraction of the gain" if is_booster else "fraction of the decrease in impurity"
    names = _canvas.names_of_features(feature_names, len(values), model)
    best = np.argsort(-values, kind="stable")[:max_features]
    positions = -np.arange(len(best))
    ax = _canvas.axes(ax)
    ax.barh(positions, values[best], xerr=None if spread is None else spread[best], ecolor=INK)
    ax.set_yticks(positions, [names[j] for j in best], **PLAIN)
    ax.set_xlabel(meaning)
    return ax
