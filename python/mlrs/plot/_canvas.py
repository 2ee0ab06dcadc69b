"""What every picture shares: checks, axes, colours and plain text."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mlrs._input import Array
from mlrs._tools.drawing import PLAIN as PLAIN
from mlrs._tools.drawing import matplotlib as matplotlib
from mlrs._tools.text import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK = "0.2"
# A longer legend would cover the picture.
_LONGEST_LEGEND = 12


def axes(ax: Axes | None, inches: tuple[float, float] | None = None) -> Axes:
    """`ax`, or those of a new figure. Call it after all checks, so that an error leaves none."""
    if ax is None:
        ax = matplotlib("pyplot").subplots(figsize=inches, layout="constrained")[1]
    return ax


def require(model: Any, picture: str, suitable: str, *attributes: str) -> str:
    """The first of `attributes` that a fitted `model` has. `suitable` says which models do."""
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
        for name in attributes:
            if getattr(model, name, None) is not None:
                return name
    hint = " Pass its last step, as pipeline[-1]." if isinstance(model, Pipeline) else ""
    raise TypeError(f"plot.{picture} needs {suitable}. Got {type(model).__name__}.{hint}")


def texts(given: Iterable[Any], count: int, parameter: str) -> list[str]:
    """Exactly `count` names, each on one line."""
    found = [one_line(name) for name in given]
    if len(found) != count:
        raise ValueError(f"{parameter} must contain {count} elements, got {len(found)}.")
    return found


def names_of_features(given: Any, count: int, model: Any, X: Any = None) -> list[str]:
    """Feature names: those given, the model's, the columns of X, or else x0, x1 and so on."""
    labels = getattr(X, "column_names", getattr(X, "columns", None))
    found = given, getattr(model, "feature_names_in_", None), labels
    numbered = (f"x{j}" for j in range(count))
    return texts(next((f for f in found if f is not None), numbered), count, "feature_names")


def palette(count: int) -> Array:
    """Different RGB colours: the style's own cycle if it has enough."""
    cycle = matplotlib().rcParams["axes.prop_cycle"].by_key().get("color", [])
    if count > len(cycle):
        cycle = matplotlib().colormaps["turbo"](np.linspace(0.05, 0.95, count))
    return np.asarray(matplotlib("colors").to_rgba_array(cycle)[:count, :3])


def paler(colours: Array, strength: Any) -> Array:
    """Blends colours with white. A strength of 0 gives white, and 1 leaves them unchanged."""
    return np.asarray(1 - strength * (1 - colours))


def legend(ax: Axes, handles: Sequence[Any], labels: Sequence[str], **placing: Any) -> None:
    """Draws a legend, and sets its labels afterwards: matplotlib may drop those like `_name`."""
    box = ax.legend(handles, ["label"] * len(handles), fontsize="small", **placing)
    for text, label in zip(box.get_texts(), labels, strict=True):
        text.set(text=label, **PLAIN)


def scatter(ax: Axes, points: Array, colours: Any) -> None:
    """Draws a scatter plot whose dots shrink as their number grows."""
    size = float(np.clip(6000 / len(points), 2, 24))
    x, y = points.T
    ax.scatter(x, y, s=size, color=colours, edgecolors="white", linewidths=size / 60)


def key(ax: Axes, colours: Array, labels: Sequence[str], marks: Sequence[Any] = ()) -> None:
    """A legend beside the axes: a dot for each label unless there are many, and then `marks`."""
    line = matplotlib("lines").Line2D
    if len(labels) > _LONGEST_LEGEND:
        colours = colours[:0]
        labels = []
    dots = [line([], [], color=colour, marker="o", linestyle="") for colour in colours]
    if handles := [*dots, *marks]:
        labels = [*labels, *(mark.get_label() for mark in marks)]
        legend(ax, handles, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
