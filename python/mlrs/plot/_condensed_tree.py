"""HDBSCAN's condensed tree, as icicles."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._input import Array
from mlrs.plot import _canvas
from mlrs.plot._canvas import INK

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_UNCHOSEN = (0.78, 0.78, 0.78)
# An outline has at most about this many steps, which is as many as a figure can show.
_MAX_STEPS = 300
# The gap between two sibling clusters, as a fraction of all the samples.
_GAP = 0.02


def condensed_tree(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how the clusters of an HDBSCAN shrink and split as the density rises.

    Each cluster hangs from its parent, and is as wide as the samples that it still has. So its area
    is its stability. The chosen clusters and their descendants have the colours that `clusters`
    gives them, and the others are grey.

    Parameters
    ----------
    model : HDBSCAN
        A fitted model.
    ax : matplotlib Axes or None, default=None
        The axes to draw on. None makes a new pyplot figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that were drawn on.
    """
    _canvas.require(model, "condensed_tree", "an HDBSCAN of mlrs", "condensed_tree_")
    parents, _, densities, sizes = model.condensed_tree_.T
    root = int(parents.min())
    parents = parents.astype(np.intp) - root
    highest = densities[np.isfinite(densities)].max(initial=0) or 1.0
    densities = np.minimum(densities, 1.1 * highest)

    # From here on, clusters are numbered from the root, which is its own parent.
    parent_of = np.r_[0, parents[root:]]
    births = np.r_[0, densities[root:]]
    middles = _middles(parent_of, np.r_[root, sizes[root:]])
    palette = _canvas.palette(len(model.cluster_nodes_))
    colours = np.vstack([palette, _UNCHOSEN])[_labels(parent_of, model.cluster_nodes_ - root)]

    order = np.lexsort((densities, parents))
    exits = np.split(order, np.bincount(parents).cumsum()[:-1])
    outlines = [
        _outline(middle, birth, densities[own], sizes[own])
        for middle, birth, own in zip(middles, births, exits, strict=True)
    ]
    polygons = _canvas.matplotlib("collections").PolyCollection
    ax = _canvas.axes(ax)
    ax.add_collection(polygons(outlines, facecolors=colours, edgecolors=colours, linewidths=0.5))
    ax.hlines(births[1:], middles[parent_of[1:]], middles[1:], INK, linewidth=0.7)
    ax.autoscale_view()
    ax.set_ylim(1.03 * densities.max(initial=highest), 0)
    ax.set_xticks([])
    ax.set_xlabel("samples in each cluster")
    ax.set_ylabel("density (1 / distance)")
    _canvas.key(ax, palette, [f"cluster {k}" for k in range(len(palette))])
    return ax


def _middles(parent_of: Array, sizes: Array) -> Array:
    """Where each cluster hangs, so that no two that exist at one density overlap."""
    gap = _GAP * sizes[0] * min(1, 20 / len(sizes))
    of_children = np.zeros(len(sizes))
    widths = sizes + gap
    for cluster in range(len(sizes) - 1, 0, -1):
        parent = parent_of[cluster]
        of_children[parent] += widths[cluster]
        widths[parent] = max(widths[parent], of_children[parent])

    middles = np.zeros(len(sizes))
    next_offsets = -of_children / 2
    for cluster, parent in enumerate(parent_of[1:], 1):
        middles[cluster] = middles[parent] + next_offsets[parent] + widths[cluster] / 2
        next_offsets[parent] += widths[cluster]
    return middles


def _labels(parent_of: Array, chosen: Array) -> Array:
    """The label of each cluster's chosen ancestor, or -1 if it has none."""
    labels = np.full(len(parent_of), -1)
    labels[chosen] = range(len(chosen))
    for cluster, parent in enumerate(parent_of):
        labels[cluster] = max(labels[cluster], labels[parent])
    return labels


def _outline(middle: float, birth: float, densities: Array, sizes: Array) -> Array:
    """The corners of a cluster, from which groups of these `sizes` leave at rising `densities`."""
    before = sizes[::-1].cumsum()[::-1]
    kept = np.unique(np.linspace(0, len(sizes) - 1, _MAX_STEPS).astype(np.intp))
    half_widths = before[kept].repeat(2) / 2
    depths = np.r_[birth, densities[kept].repeat(2)[:-1]]
    offsets = np.r_[-half_widths, half_widths[::-1]]
    return np.column_stack([middle + offsets, np.r_[depths, depths[::-1]]])
