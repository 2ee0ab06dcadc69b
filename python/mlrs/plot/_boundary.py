"""A classifier's regions in the plane.

scikit-learn's `DecisionBoundaryDisplay` picks its own colours, differently in each version that we
support, so the regions are drawn here, where the points can be given the same ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from mlrs import _table
from mlrs._checks import rules
from mlrs._input import Array, Table
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK, PLAIN
from mlrs.svm import SVC, LinearSVC

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def decision_boundary(
    model: Any,
    X: Table,
    y: Any = None,
    *,
    feature_names: Sequence[str] | None = None,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """Draw the regions that a classifier predicts in the plane, with the samples on top.

    An `SVC` has its support vectors ringed, but inside a `Pipeline` only if X is its training data.
    An `SVC` or `LinearSVC` of two classes has its margins dashed, at decision values of -1 and 1.

    Parameters
    ----------
    model : estimator
        A classifier with one output, or a `Pipeline` that ends in one, fitted on two numeric
        features.
    X : array-like or sparse matrix of shape (n_samples, 2)
        The samples to draw. The picture covers their range, and a little more.
    y : array-like of shape (n_samples,) or None, default=None
        The class of each sample, which sets its colour. None draws them all in grey.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else the column names of X, or
        else x0, x1 and so on.
    resolution : int, default=400
        The number of grid points along each axis at which the model predicts.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the model does not have two numeric features, or has a precomputed kernel or metric.
    """
    rules.integer(2).check("resolution", resolution, "plot.decision_boundary")
    last = model[-1] if isinstance(model, Pipeline) else model
    _canvas.require(last, "decision_boundary", "a classifier", "classes_")
    points = _plane(model, X)
    names = _canvas.names_of_features(feature_names, 2, model, X)
    xs, ys = (_steps(column, resolution) for column in points.T)
    grid = _like(X, np.column_stack([np.tile(xs, resolution), np.repeat(ys, resolution)]))
    predicted = model.predict(grid)
    if predicted.ndim != 1:
        raise ValueError("plot.decision_boundary needs a classifier with one output.")
    regions = _codes(predicted, model.classes_).reshape(resolution, resolution)
    if y is not None and np.shape(y) != (len(points),):
        raise ValueError(f"y must have shape {(len(points),)}. Got {np.shape(y)}.")
    colours = _canvas.palette(len(model.classes_))
    dots = INK if y is None else colours[_codes(y, model.classes_)]

    ax = _canvas.axes(ax)
    marks = []
    half_x = (xs[1] - xs[0]) / 2
    half_y = (ys[1] - ys[0]) / 2
    extent = xs[0] - half_x, xs[-1] + half_x, ys[0] - half_y, ys[-1] + half_y
    ax.imshow(_canvas.paler(colours, 0.22)[regions], extent=extent, origin="lower", aspect="auto")
    _canvas.scatter(ax, points, dots)
    if isinstance(last, SVC | LinearSVC) and len(colours) == 2:
        values = model.decision_function(grid).reshape(regions.shape)
        styles = ["dashed", "solid", "dashed"]
        ax.contour(xs, ys, values, [-1, 0, 1], colors=INK, linewidths=1, linestyles=styles)
        line = _canvas.matplotlib("lines").Line2D
        marks.append(line([], [], color=INK, linewidth=1, linestyle="dashed", label="margin"))
    if isinstance(last, SVC) and len(vectors := _support_vectors(model, X, points)):
        across, up = vectors.T
        rings = ax.scatter(across, up, s=70, facecolors="none", edgecolors=INK, linewidths=0.8)
        rings.set_label("support vector")
        marks.append(rings)
    _canvas.key(ax, colours, _canvas.texts(model.classes_, len(colours), "classes_"), marks)
    ax.set(xlim=(xs[0], xs[-1]), ylim=(ys[0], ys[-1]))
    ax.set_xlabel(names[0], **PLAIN)
    ax.set_ylabel(names[1], **PLAIN)
    return ax


def _dense(rows: Table) -> Array:
    return np.asarray(rows.toarray() if sparse.issparse(rows) else rows, dtype=np.float64)


def _plane(model: Any, X: Table) -> Array:
    """X as points in the plane. Fails unless the model can predict everywhere between them."""
    if get_tags(model).input_tags.pairwise:
        raise ValueError("plot.decision_boundary cannot draw a precomputed kernel or metric.")
    if (count := getattr(model, "n_features_in_", 2)) != 2:
        raise ValueError(
            f"plot.decision_boundary needs a model fitted on 2 features, not {count}. "
            "Fit one on two columns, or on PCA(2).fit_transform(X)."
        )
    if any(known is not None for known in getattr(model, "categories_", ())):
        raise ValueError("plot.decision_boundary needs numeric features, not categories.")
    rows = _table.table(X)
    if rows.shape[1] != 2:
        raise ValueError(f"X must have 2 features. Got {rows.shape[1]}.")
    return _dense(rows)


def _steps(column: Array, count: int) -> Array:
    column = column[np.isfinite(column)]  # Trees take missing values, which cannot be drawn.
    if not len(column):
        raise ValueError("X has a feature with no finite value.")
    room = 0.08 * (np.ptp(column) or abs(column[0]) or 1)
    return np.linspace(column.min() - room, column.max() + room, count)


def _like(X: Table, grid: Array) -> Table:
    """The points as a frame if X is one, since a model fitted with feature names expects them."""
    return type(X)(dict(zip(X.columns, grid.T, strict=True))) if hasattr(X, "columns") else grid


def _codes(labels: Any, classes: Array) -> Array:
    index_of = {label: index for index, label in enumerate(classes.tolist())}
    try:
        return np.array([index_of[label] for label in np.asarray(labels).tolist()])
    except KeyError as error:
        raise ValueError(f"y has {error}, which is not one of the model's classes.") from None


def _support_vectors(model: Any, X: Table, points: Array) -> Array:
    """The support vectors in the plane of X, or none if X does not contain them."""
    machine = model[-1] if isinstance(model, Pipeline) else model
    vectors = _dense(machine.support_vectors_)
    if machine is model or len(model) == 1:
        if vectors.size:
            return vectors
        seen = points
    else:
        seen = _dense(model[:-1].transform(X))
    # A callable kernel keeps only the indices of its support vectors, so none can be compared.
    is_training = len(seen) == machine.shape_fit_[0] and (
        not vectors.size or np.allclose(seen[machine.support_], vectors)
    )
    return points[machine.support_] if is_training else points[:0]
