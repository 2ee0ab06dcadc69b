"""Clusterings as scikit-learn's, and the reverse."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import cluster
from sklearn.cluster._hdbscan._tree import HIERARCHY_dtype
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs.interop._conversion import (
    Counterpart,
    Params,
    are_close,
    refuse,
    some_rows,
)
from mlrs.interop._importing import our_seed, refuse_import


def _kmeans_params(model: Any, defaults: Params) -> Params:
    if (model.metric, model.p) not in (("euclidean", 2), ("minkowski", 2)):
        order = f" with p={model.p}" if model.metric == "minkowski" else ""
        refuse(model, f"K-means is only Euclidean there, and the metric is {model.metric}{order}")
    return {}


def _kmeans_state(model: Any, converted: Any) -> None:
    converted._n_features_out = len(converted.cluster_centers_)
    converted._n_threads = _openmp_effective_n_threads()


def _kmeans_agrees(model: Any, converted: Any) -> bool:
    """scikit-learn takes distances from dot products, so it is tried near cluster borders."""
    centres = model.cluster_centers_
    some = some_rows(centres)
    nearest = model.transform(some).argsort(axis=1)[:, min(1, len(centres) - 1)]
    rows = some + (centres[nearest] - some) * centres.dtype.type(0.45)
    distances = model.transform(rows)
    chosen = distances[np.arange(len(rows)), converted.predict(rows)]
    return are_close(distances.min(axis=1), chosen)


def _minibatch_state(model: Any, converted: Any) -> None:
    _kmeans_state(model, converted)
    converted._counts = saved_field(model, "cluster_weights").astype(
        converted.cluster_centers_.dtype
    )
    converted._batch_size = converted.batch_size
    converted._n_since_last_reassign = saved_field(model, "samples_since_reassignment")


def _hdbscan_state(model: Any, converted: Any) -> None:
    """Writes the tree that `dbscan_clustering` cuts. Rows that are not finite join it last."""
    merges = saved_field(model, "linkage_matrix")
    n = len(model.labels_)
    finite = np.flatnonzero(model.labels_ >= -1)
    nodes = np.r_[finite, n : 2 * n - 1]
    late = np.arange(len(merges), n - 1)

    tree = np.empty(n - 1, HIERARCHY_dtype)
    tree["left_node"] = np.r_[nodes[merges[:, 0].astype(np.intp)], np.setdiff1d(range(n), finite)]
    tree["right_node"] = np.r_[nodes[merges[:, 1].astype(np.intp)], n + late - 1]
    tree["value"] = np.r_[merges[:, 2], np.full(len(late), np.inf)]
    tree["cluster_size"] = np.r_[merges[:, 3], late + 2]
    converted._single_linkage_tree_ = tree


def _our_minibatch(original: Any) -> State:
    return {
        "running_means": original.cluster_centers_.astype(np.float64),
        "cluster_weights": original._counts.astype(np.float64),
        "samples_since_reassignment": int(original._n_since_last_reassign),
        "seed": our_seed(original),
    }


def _our_hdbscan(original: Any) -> State:
    """Reads the tree that `dbscan_clustering` cuts, less the rows that are not finite."""
    is_finite = original.labels_ >= -1
    n_finite = np.count_nonzero(is_finite)
    tree = original._single_linkage_tree_[: n_finite - 1]
    nodes = np.r_[is_finite.cumsum() - 1, n_finite : 2 * n_finite - 1]
    children = nodes[tree["left_node"]], nodes[tree["right_node"]]
    merges = np.column_stack([*children, tree["value"], tree["cluster_size"]])
    return {"linkage_matrix": merges, "search": None}


def _our_hierarchy(original: Any) -> State:
    children = original.children_
    n_leaves = original.n_leaves_
    if len(children) != n_leaves - 1:
        refuse_import(original, "its tree stops early. Fit it with compute_full_tree=True")
    sizes = [1] * n_leaves
    for first, second in children.tolist():
        sizes.append(sizes[first] + sizes[second])
    heights = getattr(original, "distances_", np.full(len(children), np.nan))
    return {"linkage_matrix": np.column_stack([children, heights, sizes[n_leaves:]])}


COUNTERPARTS = (
    Counterpart(cluster.DBSCAN),
    Counterpart(
        cluster.HDBSCAN,
        _hdbscan_state,
        not_copied=("condensed_tree_", "cluster_nodes_"),
        our_state=_our_hdbscan,
    ),
    Counterpart(
        cluster.AgglomerativeClustering, not_copied=("linkage_matrix_",), our_state=_our_hierarchy
    ),
    Counterpart(cluster.KMeans, _kmeans_state, _kmeans_params, _kmeans_agrees),
    Counterpart(
        cluster.MiniBatchKMeans, _minibatch_state, agrees=_kmeans_agrees, our_state=_our_minibatch
    ),
)
