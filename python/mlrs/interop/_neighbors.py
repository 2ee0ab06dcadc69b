"""Neighbour searches as scikit-learn's, and the reverse."""

from __future__ import annotations

import math
import warnings
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import neighbors
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import DistanceMetric

from mlrs import _table
from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs._input import Table
from mlrs._tools import distance
from mlrs.interop._conversion import (
    TOLERANCE,
    Counterpart,
    are_close,
    refuse,
    some_rows,
)
from mlrs.interop._importing import refuse_import
from mlrs.neighbors import KDTree

#: What scikit-learn adds to a mean reachability distance, in case it is zero.
_ADDED_DISTANCE = 1e-10


def _neighbor_state(model: Any, converted: Any) -> None:
    """Builds scikit-learn's index of the same rows."""
    index = saved_field(model, "index")
    metric = converted.metric = index["metric"]
    rows = index["rows"].copy()
    if callable(metric) or metric in ("precomputed", "seuclidean", "mahalanobis"):
        converted.metric_params = _complete_params(rows, metric, index["metric_params"]) or None
    else:
        spec = distance.metric_spec(metric, index["metric_params"])
        name = spec["name"]
        p = spec["p"]
        w = spec["weights"]
        if w is not None and math.isinf(p):
            refuse(model, "it has no weighted Chebyshev metric")
        if w is not None or metric in ("p", "infinity", "matching", "sokalmichener"):
            converted.metric = name
        converted.p = p
        converted.metric_params = None if w is None else {"w": w.copy()}
    y = saved_field(model, "targets").copy() if is_regressor(model) else None
    if is_classifier(model):
        labels = saved_field(model, "labels")
        y = np.column_stack(labels) if model.outputs_2d_ else labels[0].copy()
    # We search by brute force where a tree cannot serve the metric, and scikit-learn raises.
    for algorithm in model.algorithm, "brute":
        try:
            converted.set_params(algorithm=algorithm).fit(rows, y)
            if hasattr(converted, "kneighbors"):
                converted.kneighbors(rows[:1], 1)
            else:
                converted.radius_neighbors(rows[:1], 0)
            break
        except (TypeError, ValueError) as error:
            if algorithm == "brute":
                refuse(model, f"it cannot search these rows by this metric ({error})")
    for name in vars(model).keys() & {"classes_", "feature_names_in_"}:
        setattr(converted, name, deepcopy(getattr(model, name)))


def _complete_params(rows: Table, metric: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The arguments of a metric, with what we estimate or invert and scikit-learn must be given."""
    if metric not in ("seuclidean", "mahalanobis"):
        return deepcopy(params)
    given = {name: np.array(one, np.float64) for name, one in params.items() if one is not None}
    if "VI" in given:
        return {"VI": given["VI"]}
    if not given:
        dense = np.asarray(rows.toarray() if sparse.issparse(rows) else rows, np.float64)
        given["V"] = dense.var(axis=0, ddof=1) if metric == "seuclidean" else np.cov(dense.T)
    return given if metric == "seuclidean" else {"VI": np.linalg.inv(np.atleast_2d(given["V"]))}


def _radius_classifier_state(model: Any, converted: Any) -> None:
    # That fit sees the indices of the classes, among which the outliers' label has no meaning.
    converted.outlier_label = None
    _neighbor_state(model, converted)
    converted.outlier_label = deepcopy(model.outlier_label)
    converted.outlier_label_ = deepcopy(model.outlier_label_)


def _outlier_factor_state(model: Any, converted: Any) -> None:
    """Replaces scikit-learn's densities with ours, which differ beside duplicates."""
    reachabilities = saved_field(model, "reachabilities")
    if model.novelty and reachabilities.min() * TOLERANCE < _ADDED_DISTANCE:
        refuse(
            model, f"it adds {_ADDED_DISTANCE} to distances, and some here are too small for that"
        )
    with warnings.catch_warnings(action="ignore"):
        _neighbor_state(model, converted)
    converted.n_neighbors_ = model.n_neighbors_
    converted.negative_outlier_factor_ = model.negative_outlier_factor_.copy()
    converted.offset_ = model.offset_
    # Only the last column is read.
    k_distances = saved_field(model, "k_distances")
    converted._distances_fit_X_ = np.repeat(k_distances[:, None], model.n_neighbors_, axis=1)
    converted._lrd = 1 / (reachabilities + _ADDED_DISTANCE)


def _neighbors_agree(model: Any, converted: Any) -> bool:
    """scikit-learn's brute force takes Euclidean distances from dot products."""
    if converted.effective_metric_ not in ("euclidean", "l2", "sqeuclidean"):
        return True
    rows = some_rows(saved_field(model, "index")["rows"])
    if not hasattr(model, "kneighbors"):
        graphs = (one.radius_neighbors_graph(rows, mode="distance") for one in (model, converted))
        return are_close(*(np.asarray(graph.sum(axis=1)).ravel() for graph in graphs))
    k = min(model.n_samples_fit_, 8)
    return are_close(model.kneighbors(rows, k)[0], converted.kneighbors(rows, k)[0])


def _kd_tree(model: Any) -> Any:
    index = saved_field(model, "index")
    params = _complete_params(index["rows"], index["metric"], index["metric_params"])
    spec = distance.metric_spec(index["metric"], params)
    name = spec["name"]
    p = spec["p"]
    w = spec["weights"]
    if w is not None or p < 1 or name not in neighbors.KDTree.valid_metrics:
        refuse(model, "its KDTree serves only unweighted Minkowski metrics with p of 1 or more")
    order = {"p": p} if name == "minkowski" else {}
    return neighbors.KDTree(np.array(model.data, np.float64), metric=name, **order)


def _our_neighbors(original: Any) -> State:
    metric = deepcopy(original.effective_metric_)
    params = deepcopy(original.effective_metric_params_)
    if isinstance(metric, str) and metric != "precomputed":
        try:
            distance.metric_spec(metric, params)
        except TypeError as error:
            refuse_import(original, str(error).rstrip("."))
    rows = original._fit_X
    rows = _table.table(rows.copy() if sparse.issparse(rows) else np.array(rows))
    index = {"rows": rows, "metric": metric, "metric_params": params}
    state: State = {"index": index | {"algorithm": original.algorithm}}
    if is_regressor(original):
        state["targets"] = np.array(original._y, np.float64, order="C")
    elif is_classifier(original):
        columns = original._y.reshape(rows.shape[0], -1).T
        state["labels"] = [column.astype(np.uint32) for column in columns]
    return state


def _our_outlier_factor(original: Any) -> State:
    reachabilities = (1 / original._lrd.astype(np.float64) - _ADDED_DISTANCE).clip(0)
    if original.novelty and reachabilities.min() * TOLERANCE < _ADDED_DISTANCE:
        refuse_import(
            original,
            f"it adds {_ADDED_DISTANCE} to distances, and some of its own are so small that this "
            "changes its scores. Fit mlrs's class on the same rows",
        )
    k_distances = original._distances_fit_X_[:, original.n_neighbors_ - 1].astype(np.float64)
    return _our_neighbors(original) | {"k_distances": k_distances, "reachabilities": reachabilities}


def _our_kd_tree(original: Any) -> KDTree:
    metric = next(part for part in original.__getstate__() if isinstance(part, DistanceMetric))
    p, weights = metric.__getstate__()[:2]
    is_weighted = type(metric).__name__.startswith("Minkowski") and len(weights)
    params: dict[str, Any] = {"w": np.array(weights)} if is_weighted else {}
    return KDTree(np.array(original.data), p=p, **params)


_searching = partial(Counterpart, agrees=_neighbors_agree, our_state=_our_neighbors)

COUNTERPARTS = (
    _searching(neighbors.KNeighborsClassifier, _neighbor_state),
    _searching(neighbors.KNeighborsRegressor, _neighbor_state),
    _searching(neighbors.NearestNeighbors, _neighbor_state),
    _searching(neighbors.LocalOutlierFactor, _outlier_factor_state, our_state=_our_outlier_factor),
    _searching(neighbors.RadiusNeighborsClassifier, _radius_classifier_state),
    _searching(neighbors.RadiusNeighborsRegressor, _neighbor_state),
    Counterpart(neighbors.KDTree, build=_kd_tree, build_ours=_our_kd_tree),
)
