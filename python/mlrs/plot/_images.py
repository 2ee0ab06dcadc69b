"""A network's weights and samples, as a sheet of small images."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs.plot import _canvas

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHAPE = rules.NONE | rules.Rule(
    lambda v: isinstance(v, tuple | list) and len(v) == 2 and all(map(rules.integer(1).allows, v)),
    "a height and a width",
)


def filters(
    model: Any,
    n: int = 64,
    *,
    shape: tuple[int, int] | None = None,
    columns: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the weights into the units of the first hidden layer, as a grid of images.

    Positive weights are red and negative ones blue. Each image is scaled by its own largest
    magnitude.

    Parameters
    ----------
    model : estimator
        A fitted `DeepBeliefNetwork`, `BernoulliRBM` or perceptron, or a `PCA` for its components.
    n : int, default=64
        The maximum number of units to draw, from the first.
    shape : tuple of (int, int) or None, default=None
        The height and width of one image, whose product is the number of features. None makes it
        square.
    columns : int or None, default=None
        The number of images in a row. None makes the grid about square.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    kinds = "recognition_coefs_", "coefs_", "components_"
    found = _canvas.require(model, "filters", "a neural network or a PCA", *kinds)
    weights = model.components_ if found == "components_" else getattr(model, found)[0].T
    shape = _checked("plot.filters", n, shape, columns, weights.shape[1])
    peaks = np.abs(weights[:n]).max(axis=1, keepdims=True)
    return _sheet(weights[:n] / np.where(peaks, peaks, 1), shape, columns, "RdBu_r", (-1, 1), ax)


def samples(
    model: Any,
    n: int = 24,
    *,
    shape: tuple[int, int] | None = None,
    columns: int | None = None,
    n_gibbs_steps: int = 100,
    random_state: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw samples that a deep belief network generates, as a grid of images.

    The low end of the model's `input_range_` is white, and the high end is black.

    Parameters
    ----------
    model : DeepBeliefNetwork
        A fitted model.
    n : int, default=24
        The number of samples.
    shape : tuple of (int, int) or None, default=None
        The height and width of one image, whose product is the number of features. None makes it
        square.
    columns : int or None, default=None
        The number of images in a row. None makes the grid about square.
    n_gibbs_steps : int, default=100
        The number of Gibbs steps in the top RBM for each sample.
    random_state : int, RandomState or None, default=None
        Seeds the draws. None uses the model's `random_state`.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    _canvas.require(model, "samples", "a DeepBeliefNetwork", "generative_coefs_")
    shape = _checked("plot.samples", n, shape, columns, model.n_features_in_)
    rows = model.sample(n, n_gibbs_steps=n_gibbs_steps, random_state=random_state)
    return _sheet(rows, shape, columns, "gray_r", model.input_range_, ax)


def _checked(owner: str, n: int, shape: Any, columns: int | None, size: int) -> tuple[int, int]:
    """The shape of an image of `size` pixels."""
    rules.integer(1).check("n", n, owner)
    (rules.integer(1) | rules.NONE).check("columns", columns, owner)
    _SHAPE.check("shape", shape, owner)
    height, width = shape or (math.isqrt(size),) * 2
    if height * width != size:
        raise ValueError(
            f"{size} features do not make an image of {height} by {width}. "
            f"Pass shape=(height, width), with a product of {size}."
        )
    return height, width


def _sheet(
    rows: Array,
    shape: tuple[int, int],
    columns: int | None,
    colour_map: str,
    span: tuple[float, float],
    ax: Axes | None,
) -> Axes:
    """One image of all the rows in reading order, with a transparent pixel between them."""
    columns = min(columns or math.isqrt(len(rows) - 1) + 1, len(rows))
    height, width = shape
    sheet_rows = math.ceil(len(rows) / columns)
    sheet = np.full((sheet_rows * (height + 1) - 1, columns * (width + 1) - 1), np.nan)
    for index, row in enumerate(rows):
        top = index // columns * (height + 1)
        left = index % columns * (width + 1)
        sheet[top : top + height, left : left + width] = row.reshape(shape)
    ax = _canvas.axes(ax)
    ax.imshow(sheet, cmap=colour_map, vmin=span[0], vmax=span[1], interpolation="nearest")
    ax.set_axis_off()
    return ax
