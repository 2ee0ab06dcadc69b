"""Lazy prediction and transformation, with one task for each partition."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

import dask.array
import numpy as np
from dask.dataframe.utils import meta_nonempty
from dask.delayed import delayed

from mlrs import _table
from mlrs._estimator import Estimator
from mlrs._input import Array, Table
from mlrs.dask._partitions import blocks


def predict(model: Any, X: Any) -> Any:
    """Predict lazily, one partition at a time.

    The result is that of the model as it is now, even if it is refitted before the computation.

    Parameters
    ----------
    model : estimator
        Any fitted model that has `predict`.
    X : Dask array or Dask data frame of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    predictions : Dask array of shape (n_samples,) or (n_samples, n_outputs)
        The predictions, not yet computed, with a chunk for each partition of X.
    """
    return _lazily(model, "predict", X)


def predict_proba(model: Any, X: Any) -> Any:
    """Compute class probabilities lazily, one partition at a time.

    The result is that of the model as it is now, even if it is refitted before the computation.

    Parameters
    ----------
    model : estimator
        Any fitted model that has `predict_proba`.
    X : Dask array or Dask data frame of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    probabilities : Dask array of shape (n_samples, n_classes)
        The probabilities, not yet computed, with a chunk for each partition of X. With several
        outputs, the classes of each are side by side.
    """
    return _lazily(model, "predict_proba", X)


def transform(model: Any, X: Any) -> Any:
    """Transform samples lazily, one partition at a time.

    The result is that of the model as it is now, even if it is refitted before the computation.

    Parameters
    ----------
    model : estimator
        Any fitted model that has `transform`.
    X : Dask array or Dask data frame of shape (n_samples, n_features)
        The samples.

    Returns
    -------
    transformed : Dask array of shape (n_samples, n_features_out)
        The transformed samples, not yet computed, with a chunk for each partition of X.
    """
    return _lazily(model, "transform", X)


def _lazily(model: Any, method: str, X: Any) -> Any:
    parts = blocks(X)
    row: Table
    # A dummy row reveals the result's shape and dtype, and any error in the model or the columns.
    if isinstance(X, dask.array.Array):
        lengths = X.chunks[0]
        row = np.ones((1, *X.shape[1:]), X.dtype)
    else:
        lengths = [np.nan] * len(parts)
        row = meta_nonempty(X._meta)[:1]
    if isinstance(model, Estimator) and not _is_all_numbers(model, row):
        # Dask's dummy text may not be a category or number that the model knows.
        cells = [_table.schema_of(model).example_row(row.shape[1])]
        is_frame = hasattr(row, "columns")
        row = type(row)(cells, columns=row.columns) if is_frame else np.array(cells, dtype=object)
    empty = _apply(row, model, method, None)[:0]
    # The tasks get a copy, so refitting the model before they run does not change the result.
    shared = delayed(deepcopy(model), traverse=False)
    results = [
        dask.array.from_delayed(
            delayed(_apply)(part, shared, method, empty), (length, *empty.shape[1:]), meta=empty
        )
        for part, length in zip(parts, lengths, strict=True)
    ]
    return dask.array.concatenate(results)


def _is_all_numbers(model: Any, row: Table) -> bool:
    return _table.schema_of(model).is_numeric and _table.open_table(row).numbers is not None


def _apply(X: Table, model: Any, method: str, empty: Array | None) -> Array:
    if empty is not None and not X.shape[0]:
        return empty
    found = getattr(model, method)(X)
    return np.hstack(found) if isinstance(found, list) else np.asarray(found)
