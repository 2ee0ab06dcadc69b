"""Keeps y and the weights aligned with the rows of X.

They are paired by position. A disk-based shuffle orders its rows differently each time that it
runs, so all the collections that depend on one must be computed in the same run.
"""

from __future__ import annotations

from typing import Any

import dask.array
import numpy as np
from dask.base import is_dask_collection, persist
from dask.utils import is_dataframe_like, is_series_like, key_split

_ADVICE = "Persist the shuffled frame first, and take X, y and sample_weight from the result."


def computed_together(*columns: Any) -> list[Any]:
    """X, y and the weights, each held by the workers if it is a Dask collection.

    Tasks that they have in common run only once.
    """
    paired = [column for column in columns if column is not None and not np.isscalar(column)]
    # Dask merges the plans of data frames, but an array's plan is fixed when it is made.
    if not all(map(_is_frame, paired)) and len(set(map(_disk_shuffles, paired))) > 1:
        raise ValueError(
            "X, y and sample_weight do not come from one run of a shuffle through the disk, and "
            f"have no index to pair their rows by. {_ADVICE}"
        )
    held: dict[int, Any] = {}
    for is_kind in _is_frame, _is_array:
        kind = {index: column for index, column in enumerate(columns) if is_kind(column)}
        held.update(zip(kind, persist(*kind.values()), strict=True))
    return [held.get(index, column) for index, column in enumerate(columns)]


def check_order(X: Any, pieces: list[Any] | None, name: str) -> None:
    """Refuses `pieces` of a column whose index has the labels of X's in another order."""
    if not pieces or not all(map(_is_pandas, [X, *(piece for piece, _, _ in pieces)])):
        return
    first, *others = (piece.index[low:high] for piece, low, high in pieces)
    index = first.append(others) if others else first
    if not index.equals(X.index) and index.isin(X.index).all() and X.index.isin(index).all():
        raise ValueError(f"The index of {name} has the rows of X in another order. {_ADVICE}")


def _is_pandas(block: Any) -> bool:
    return bool(is_dataframe_like(block) or is_series_like(block))


def _is_array(column: Any) -> bool:
    return isinstance(column, dask.array.Array)


def _is_frame(column: Any) -> bool:
    return is_dask_collection(column) and hasattr(column, "divisions")


def _disk_shuffles(column: Any) -> frozenset[Any]:
    """The keys of the stores on disk that the rows of `column` pass through."""
    keys = column.__dask_graph__() if is_dask_collection(column) else ()
    return frozenset(key for key in keys if key_split(key).startswith("zpartd"))
