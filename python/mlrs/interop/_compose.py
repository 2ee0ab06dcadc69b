"""The column transformer as scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import compose
from sklearn.preprocessing import FunctionTransformer

from mlrs._estimator.saving import saved_field
from mlrs.interop._conversion import Counterpart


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


COUNTERPARTS = (Counterpart(compose.ColumnTransformer, _column_transformer_state),)
