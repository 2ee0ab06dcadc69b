"""Clusterings of format 1."""

from __future__ import annotations

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, take


def _kmeans(old: Named, state: State, params: Named) -> None:
    state |= take(old, "cluster_centers", "labels", "inertia", "n_iter")


def _minibatch(old: Named, state: State, params: Named) -> None:
    _kmeans(old, state, params)
    state |= take(
        old,
        "n_steps",
        running_means="_means",
        cluster_weights="_counts",
        seed="_seed",
        samples_since_reassignment="_since_reassignment",
    )


def _hierarchy(old: Named, state: State, params: Named) -> None:
    state |= take(old, "linkage_matrix", "labels", "n_connected_components")


UPGRADES: dict[str, Upgrade] = {
    "AgglomerativeClustering": _hierarchy,
    "KMeans": _kmeans,
    "MiniBatchKMeans": _minibatch,
}
