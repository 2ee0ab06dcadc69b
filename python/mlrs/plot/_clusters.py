"""Clusters, as points and as a tree of merges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from scipy.cluster import hierarchy

from mlrs import _table
from mlrs._checks import rules
from mlrs._input import Array, Table
from mlrs.decomposition import PCA
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK, PLAIN

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# A grey that is paler than the one in matplotlib's cycle of colours.
_NOISE = (0.78, 0.78, 0.78)
# Crosses shrink once they would cover more square points than this, and hide the samples.
_AREA_OF_CROSSES = 2200


def clusters(
    model: Any, X: Table, *, feature_names: Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw samples coloured by their cluster, with a cross at each centre.

    More than two features are projected on the first two principal components of X. A single
    feature is drawn against the index of the cluster. Noise is grey, and samples that `HDBSCAN`
    found not finite are left out.

    Parameters
    ----------
    model : estimator
        A fitted `KMeans`, `MiniBatchKMeans`, `AgglomerativeClustering`, `DBSCAN` or `HDBSCAN`. The
        last three have no centres, so the mean of each cluster is marked.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples to draw. For a model with no centres, they must be the training samples.
    feature_names : sequence of str or None, default=None
        A name for each feature. None uses the names from the fit, or else the column names of X, or
        else x0, x1 and so on.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    found = _canvas.require(model, "clusters", "a clustering model", "cluster_centers_", "labels_")
    rows = _table.table(X)
    names = _canvas.names_of_features(feature_names, rows.shape[1], model, X)
    if found == "cluster_centers_":
        labels = model.predict(X)
        centres = model.cluster_centers_
    elif rows.shape == (len(model.labels_), model.n_features_in_):
        is_finite = model.labels_ >= -1
        rows = rows[is_finite]
        labels = model.labels_[is_finite]
        centres = None
    else:
        raise ValueError(
            f"{type(model).__name__} has labels only for its training data, of shape "
            f"{len(model.labels_), model.n_features_in_}. Got X of shape {rows.shape}."
        )
    if len(names) > 2:
        pca = PCA(2).set_output(transform="default").fit(rows)
        rows = pca.transform(rows)
        centres = None if centres is None else pca.transform(centres)
        names = ["first principal component", "second principal component"]
    points = rows.toarray() if sparse.issparse(rows) else rows
    if centres is None:
        centres = _means(points[labels >= 0], labels[labels >= 0])
    numbers = np.arange(len(centres))

    colours = _canvas.palette(len(centres))
    ax = _canvas.axes(ax)
    if len(names) == 1:
        points = np.column_stack([points, labels])
        centres = np.column_stack([centres, numbers])
        names.append("cluster")
        ax.locator_params(axis="y", integer=True)
    # Noise comes first, so that it lies under the clusters. Its label picks the last colour.
    order = np.argsort(labels >= 0, kind="stable")
    _canvas.scatter(ax, points[order], np.vstack([colours, _NOISE])[labels[order]])
    size = min(110, _AREA_OF_CROSSES / max(len(centres), 1))
    x, y = centres.T
    crosses = ax.scatter(x, y, size, INK, marker="X", edgecolors="white", linewidths=size / 110)
    crosses.set_label("centre" if found == "cluster_centers_" else "mean")
    marks: list[Any] = [crosses]
    if (labels < 0).any():
        line = _canvas.matplotlib("lines").Line2D
        marks.insert(0, line([], [], color=_NOISE, marker="o", linestyle="", label="noise"))
    _canvas.key(ax, colours, [f"cluster {k}" for k in numbers], marks)
    ax.set_xlabel(names[0], **PLAIN)
    ax.set_ylabel(names[1], **PLAIN)
    return ax


def _means(points: Array, labels: Array) -> Array:
    sums = np.column_stack([np.bincount(labels, column) for column in points.T])
    return np.asarray(sums / np.bincount(labels)[:, None])


def dendrogram(
    model: Any,
    *,
    labels: Sequence[Any] | None = None,
    max_leaves: int = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw the tree of merges of a hierarchical clustering.

    The clusters of a model have the colours that `clusters` gives them.

    Parameters
    ----------
    model : AgglomerativeClustering or ndarray of shape (n_samples - 1, 4)
        A fitted model, or the matrix that `mlrs.cluster.linkage` returns.
    labels : sequence of length n_samples or None, default=None
        A name for each sample. None uses its index.
    max_leaves : int, default=30
        The maximum number of leaves. Only the last merges are drawn, and a leaf that stands for
        several samples shows their number in brackets.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.

    Raises
    ------
    ValueError
        If the tree is too deep to draw with so many leaves.
    """
    rules.integer(2).check("max_leaves", max_leaves, "plot.dendrogram")
    if isinstance(model, np.ndarray):
        merges = model.astype(np.float64)
        hierarchy.is_valid_linkage(merges, throw=True, name="model")
        colours = [INK] * (2 * len(merges) + 1)
    else:
        suitable = "an AgglomerativeClustering or a linkage matrix"
        _canvas.require(model, "dendrogram", suitable, "linkage_matrix_")
        merges = model.linkage_matrix_
        colours = _node_colours(merges, model.labels_)
    n = len(merges) + 1
    names = _canvas.texts(range(n) if labels is None else labels, n, "labels")

    def draw(**options: Any) -> Any:
        return hierarchy.dendrogram(
            merges,
            p=max_leaves,
            truncate_mode="lastp",
            labels=names,
            link_color_func=colours.__getitem__,
            **options,
        )

    try:
        draw(no_plot=True)
    except RecursionError:
        raise ValueError(
            f"The tree is too deep to draw with max_leaves={max_leaves}. Lower it."
        ) from None
    ax = _canvas.axes(ax)
    draw(ax=ax, leaf_rotation=90, leaf_font_size="small")
    for text in ax.get_xticklabels():
        text.set(**PLAIN)
    ax.set_ylabel("height of merge")
    return ax


def _node_colours(merges: Array, labels: Array) -> list[str]:
    """For each row and then each merge, its cluster's colour, or ink if it joins two."""
    own = labels.tolist()
    for left, right in merges[:, :2].astype(np.intp).tolist():
        own.append(own[left] if own[left] == own[right] else -1)
    colours = [*map(_canvas.matplotlib("colors").to_hex, _canvas.palette(labels.max() + 1)), INK]
    return [colours[label] for label in own]
