"""Neighbour searches of format 1."""

from __future__ import annotations

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take


def _kd_tree(old: Named, state: State, params: Named) -> None:
    state["index"] = named(old.pop("_search"), "rows", "metric", "metric_params", "algorithm")


def _estimator(old: Named, state: State, params: Named) -> None:
    _kd_tree(old, state, params)
    state |= take(old, "effective_metric", "effective_metric_params", "classes", targets="_y")
    if "_codes" in old:
        state["labels"] = list(old.pop("_codes"))


UPGRADES: dict[str, Upgrade] = {
    "KDTree": _kd_tree,
    "KNeighborsClassifier": _estimator,
    "KNeighborsRegressor": _estimator,
    "NearestNeighbors": _estimator,
}
