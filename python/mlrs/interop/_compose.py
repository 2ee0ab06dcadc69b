"""The column transformer as scikit-learn's, and the reverse."""

from __future__ import annotations

from collections import UserList
from typing import Any

import numpy as np
from sklearn import compose
from sklearn.preprocessing import FunctionTransformer

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs.interop._conversion import Counterpart
from mlrs.interop._nested import imported_copy


def _column_transformer_state(model: Any, converted: Any) -> None:
    indices = {name: list(some) for name, some in saved_field(model, "input_indices").items()}
    for position, (name, part, _) in enumerate(saved_field(model, "transformers")):
        if isinstance(part, str) and part == "passthrough" and indices[name]:
            key = converted.transformers_[position][2]
            converted.transformers_[position] = name, _identity(model, indices[name]), key
    keys = {name: key for name, _, key in converted.transformers_}
    converted._transformer_to_input_indices = indices
    converted._remainder = "remainder", converted.remainder, keys.pop("remainder", [])
    converted._columns = list(keys.values())
    if frame_columns := saved_field(model, "frame_columns"):
        converted._transformers_feature_names_out = np.hstack(list(frame_columns.values()))


def _identity(model: Any, indices: list[int]) -> Any:
    """What scikit-learn makes of "passthrough" in a fit."""
    identity = FunctionTransformer(
        accept_sparse=True, check_inverse=False, feature_names_out="one-to-one"
    )
    identity.n_features_in_ = len(indices)
    if hasattr(model, "feature_names_in_"):
        identity.feature_names_in_ = model.feature_names_in_[indices]
    if hasattr(model, "_sklearn_output_config"):
        identity.set_output(**model._sklearn_output_config)
    return identity


def _our_column_transformer(original: Any) -> State:
    given = {name: part for name, part, _ in original.transformers}
    given["remainder"] = original.remainder
    parts = []
    for name, part, key in original.transformers_:
        # In version 1.6, the remainder's columns are in a list that warns when it is read.
        columns = key.data if isinstance(key, UserList) else key
        parts.append([name, given[name] if isinstance(given[name], str) else part, columns])
    indices = original._transformer_to_input_indices
    return {
        "transformers": imported_copy(parts),
        "sparse_output": bool(original.sparse_output_),
        "input_indices": {name: list(map(int, some)) for name, some in indices.items()},
        "frame_library": "pandas" if hasattr(original, "feature_names_in_") else None,
        "none_positions": {},
        "frame_columns": {},
    }


COUNTERPARTS = (
    Counterpart(
        compose.ColumnTransformer,
        _column_transformer_state,
        our_state=_our_column_transformer,
        our_params=lambda original: {"force_int_remainder_cols": None},
    ),
)
