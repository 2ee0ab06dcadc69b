"""The folds of an estimator that cross-validates itself."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import get_config
from sklearn.model_selection import check_cv
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from mlrs._input import Array, Table


def folds(
    cv: Any, X: Table, y: Any, *, classifier: bool = False, **split_params: Any
) -> list[tuple[Array, Array]]:
    """The training and the test rows of each split of `cv`, as checked arrays of int64."""
    splits = check_cv(cv, y, classifier=classifier).split(X, y, **split_params)
    n_rows = X.shape[0]
    found = [
        (_indices(train, n_rows, "training"), _indices(test, n_rows, "test"))
        for train, test in splits
    ]
    if not found:
        raise ValueError("cv gave no splits. A generator can be used for one fit only.")
    return found


def _indices(rows: Any, n_rows: int, role: str) -> Array:
    """One side of a split, which may be a mask or count from the end, as plain indices."""
    rows = np.asarray(rows)
    if rows.dtype == bool and rows.shape == (n_rows,):
        rows = np.flatnonzero(rows)
    if rows.size == 0:
        raise ValueError(f"A split of cv has no {role} samples.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu":
        raise ValueError(f"The {role} samples of a split must be a vector of indices, or a mask.")
    if rows.min() < -n_rows or rows.max() >= n_rows:
        raise ValueError(f"A split of cv has a {role} index out of bounds for {n_rows} samples.")
    indices: Array = np.ascontiguousarray(rows, dtype=np.int64)
    return indices % n_rows if indices.min() < 0 else indices


def splitter_router(estimator: Any) -> MetadataRouter:
    """A router that sends the metadata of `fit` to the estimator itself and to its `cv`."""
    router = MetadataRouter(owner=type(estimator).__name__).add_self_request(estimator)
    mapping = MethodMapping().add(caller="fit", callee="split")
    # Wrapping a generator of splits would use it up, and it can request nothing.
    splitter = estimator.cv if hasattr(estimator.cv, "split") else check_cv(None)
    return router.add(splitter=splitter, method_mapping=mapping)


def routed_params(estimator: Any, sample_weight: Any, params: dict[str, Any]) -> Any:
    """The metadata of a call to `fit`, by consumer. It is None if routing is not enabled."""
    if get_config()["enable_metadata_routing"]:
        return process_routing(estimator, "fit", sample_weight=sample_weight, **params)
    if params:
        raise ValueError(
            f"Passing extra keyword arguments to {type(estimator).__name__}.fit is only supported "
            f"if enable_metadata_routing=True. Got {sorted(params)}."
        )
    return None
