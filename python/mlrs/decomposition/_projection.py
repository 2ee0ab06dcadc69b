"""Rows to coordinates and back, as PCA and the truncated SVD both do it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _core, _input, _table
from mlrs._input import Array, Table
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core.decomposition import PcaProjection


def borrowed(components: Any) -> Array:
    """The components as `transform` and `inverse_transform` take them: float32 stays as it is."""
    is_f32 = getattr(components, "dtype", None) == np.float32
    return _input.contiguous(components, np.float32 if is_f32 else np.float64)


def transform(model: Any, projection: PcaProjection, X: Table) -> Array:
    X = _table.read(model, X, convert=False)
    rows = _table.unconverted(X) or _input.to_core(X)
    return _core.decomposition.transform(projection, rows, runner())


def inverse_transform(projection: PcaProjection, X: Table) -> Array:
    coordinates = _input.to_core(_table.table(X))
    return _core.decomposition.inverse_transform(projection, coordinates, runner())
