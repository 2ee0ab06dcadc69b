"""Neighbour searches as scikit-learn's."""

from __future__ import annotations

import math
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import neighbors
from sklearn.base import is_classifier, is_regressor

from mlrs._estimator.saving import saved_field
from mlrs._tools import distance
from mlrs.interop._conversion import (
    Counterpart,
    are_close,
    refuse,
    some_rows,
)


def _neighbor_state(model: Any, converted: Any) -> None:
    """Builds scikit-learn's index of the same rows."""
    index = saved_field(model, "index")
    metric = converted.metric = index["metric"]
    if not callable(metric) and metric not in ("precomputed", "seuclidean"):
        spec = distance.metric_spec(metric, index["metric_params"])
        name = spec["name"]
        p = spec["p"]
        w = spec["weights"]
        if w is not None and math.isinf(p):
            refuse(model, "it has no weighted Chebyshev metric")
        if w is not None or metric in ("p", "infinity"):
            converted.metric = name
        converted.p = p
        converted.metric_params = None if w is None else {"w": w.copy()}
    rows = index["rows"].copy()
    y = saved_field(model, "targets").copy() if is_regressor(model) else None
    if is_classifier(model):
        labels = saved_field(model, "labels")
        y = np.column_stack(labels) if model.outputs_2d_ else labels[0].copy()
    # We search by brute force where a tree cannot serve the metric, and scikit-learn raises.
    for algorithm in model.algorithm, "brute":
        try:
            converted.set_params(algorithm=algorithm).fit(rows, y).kneighbors(rows[:1], 1)
            break
        except (TypeError, ValueError) as error:
            if algorithm == "brute":
                refuse(model, f"it cannot search these rows by this metric ({error})")
    for name in vars(model).keys() & {"classes_", "feature_names_in_"}:
        setattr(converted, name, deepcopy(getattr(model, name)))


def _neighbors_agree(model: Any, converted: Any) -> bool:
    """scikit-learn's brute force takes Euclidean distances from dot products."""
    if converted.effective_metric_ not in ("euclidean", "l2", "sqeuclidean"):
        return True
    rows = some_rows(saved_field(model, "index")["rows"])
    k = min(model.n_samples_fit_, 8)
    return are_close(model.kneighbors(rows, k)[0], converted.kneighbors(rows, k)[0])


def _kd_tree(model: Any) -> Any:
    index = saved_field(model, "index")
    spec = distance.metric_spec(index["metric"], index["metric_params"])
    name = spec["name"]
    p = spec["p"]
    w = spec["weights"]
    if w is not None or p < 1 or name not in neighbors.KDTree.valid_metrics:
        refuse(model, "its KDTree serves only unweighted Minkowski metrics with p of 1 or more")
    order = {"p": p} if name == "minkowski" else {}
    return neighbors.KDTree(np.array(model.data, np.float64), metric=name, **order)


COUNTERPARTS = (
    Counterpart(neighbors.KNeighborsClassifier, _neighbor_state, agrees=_neighbors_agree),
    Counterpart(neighbors.KNeighborsRegressor, _neighbor_state, agrees=_neighbors_agree),
    Counterpart(neighbors.NearestNeighbors, _neighbor_state, agrees=_neighbors_agree),
    Counterpart(neighbors.KDTree, build=_kd_tree),
)
