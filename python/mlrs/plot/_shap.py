"""Charts of SHAP values: their mean sizes, and the breakdown of one prediction."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from mlrs._checks import rules
from mlrs._input import Array, Table
from mlrs._tools import cells
from mlrs._tools.text import one_line
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A longer value would squeeze the bars.
_LONGEST_VALUE = 30


def shap_importances(
    explainer: Any,
    X: Table,
    *,
    output: int | None = None,
    feature_names: Sequence[str] | None = None,
    max_features: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Draw the mean absolute SHAP value of each feature, with the largest at the top.

    Parameters
    ----------
    explainer : TreeExplainer
        The explainer of a model.
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The samples to explain.
    output : int or None, default=None
        The index of the class or target to draw. None stacks a bar for each.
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
    outputs = _checked_outputs(explainer, output, max_features, "plot.shap_importances")
    drawn = range(len(outputs)) if output is None else [output]
    sizes = np.abs(_values(explainer, X)).mean(axis=0)[:, drawn]
    names = _names(feature_names, len(sizes), explainer, X)
    best = np.argsort(-sizes.sum(axis=1), kind="stable")[:max_features]
    positions = -np.arange(len(best))
    sizes = sizes[best]

    ax = _canvas.axes(ax)
    colours = _canvas.palette(len(drawn))
    starts = sizes.cumsum(axis=1) - sizes
    for widths, left, colour in zip(sizes.T, starts.T, colours, strict=True):
        ax.barh(positions, widths, left=left, color=colour)
    if len(outputs) > 1:
        _canvas.key(ax, colours, [outputs[index] for index in drawn])
    ax.set_yticks(positions, [names[j] for j in best], **PLAIN)
    ax.set_xlabel("mean absolute SHAP value")
    return ax


def shap_breakdown(
    explainer: Any,
    row: Table,
    *,
    output: int | None = None,
    feature_names: Sequence[str] | None = None,
    max_features: int = 10,
    ax: Axes | None = None,
) -> Axes:
    """Draw how the features of one sample lead from the expected value to its prediction.

    Each bar starts where the one above it ends, and the largest is at the top.

    Parameters
    ----------
    explainer : TreeExplainer
        The explainer of a model.
    row : array-like, data frame or sparse matrix of shape (1, n_features) or (n_features,)
        The sample to explain.
    output : int or None, default=None
        The index of the class or target to draw. None takes the one whose prediction is largest.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else x0, x1 and so on.
    max_features : int, default=10
        The maximum number of features that get a bar of their own. The others share one.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    outputs = _checked_outputs(explainer, output, max_features, "plot.shap_breakdown")
    row = cells.as_table(row)
    shown = cells.cells(row.toarray() if sparse.issparse(row) else row, explainer.feature_names)
    if len(shown) != 1:
        raise ValueError(f"plot.shap_breakdown needs one row. Got {len(shown):,}.")
    (values,) = _values(explainer, row)
    expected = np.atleast_1d(explainer.expected_value)
    predictions = expected + values.sum(axis=0)
    output = int(predictions.argmax()) if output is None else output
    values = values[:, output]

    names = _names(feature_names, len(values), explainer, row)
    order = np.argsort(-np.abs(values), kind="stable")
    steps = values[order[:max_features]]
    labels = [f"{names[j]} = {_text(shown[0, j])}" for j in order[:max_features]]
    if len(others := order[max_features:]):
        steps = np.append(steps, values[others].sum())
        labels.append(f"{len(others):,} other feature{'s' * (len(others) > 1)}")

    ax = _canvas.axes(ax)
    positions = -np.arange(len(steps))
    starts = expected[output] + steps.cumsum() - steps
    colours = _canvas.palette(2)[(steps > 0).astype(int)]
    ax.use_sticky_edges = False
    bars = ax.barh(positions, steps, left=starts, color=colours)
    ax.bar_label(bars, [f"{step:+.3g}" for step in steps], padding=3, fontsize="small")
    ax.margins(x=0.25)
    ax.set_yticks(positions, labels, **PLAIN)
    ax.set_xlabel(outputs[output] if len(outputs) > 1 else "model output", **PLAIN)

    ends = {"expected": (expected[output], "--"), "predicted": (predictions[output], "-")}
    lines = [ax.axvline(x, color=INK, linestyle=style, linewidth=1) for x, style in ends.values()]
    texts = [f"{name}: {x:.4g}" for name, (x, _) in ends.items()]
    _canvas.legend(
        ax, lines, texts, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False
    )
    return ax


def _checked_outputs(explainer: Any, output: Any, max_features: Any, picture: str) -> list[str]:
    """Checks the arguments that both charts have, and returns the name of each output."""
    if not (hasattr(explainer, "shap_values") and hasattr(explainer, "output_names")):
        raise TypeError(
            f"{picture} needs an mlrs.inspection.TreeExplainer. Got {type(explainer).__name__}."
        )
    count = np.size(explainer.expected_value)
    rules.integer(1).check("max_features", max_features, picture)
    (rules.integer(0, count - 1) | rules.NONE).check("output", output, picture)
    if explainer.output_names is None:
        return [f"output {index}" for index in range(count)]
    return [f"class {one_line(name)}" for name in explainer.output_names]


def _values(explainer: Any, X: Table) -> Array:
    """The SHAP values by sample, feature and output."""
    return np.atleast_3d(explainer.shap_values(cells.as_table(X)))


def _names(given: Any, count: int, explainer: Any, X: Table) -> list[str]:
    known = explainer.feature_names if given is None else given
    return _canvas.names_of_features(known, count, None, X)


def _text(cell: Any) -> str:
    if cell is None or cell != cell:
        return "missing"
    text = f"{cell:.6g}" if isinstance(cell, float | np.floating) else one_line(cell)
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."
