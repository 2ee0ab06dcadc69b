"""Which column of a table each output of its preprocessing steps, of either library, is made of."""

from __future__ import annotations

import re
from copy import copy
from typing import Any

import numpy as np

from mlrs._estimator import Estimator
from mlrs._estimator.saving import saved_field

#: Each output of these is a function of one input, whose name is in its own.
_COLUMNWISE = frozenset(
    {
        *("SimpleImputer", "MissingIndicator", "Passthrough"),
        *("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler"),
        *("QuantileTransformer", "PowerTransformer", "SplineTransformer"),
        *("OneHotEncoder", "OrdinalEncoder", "TargetEncoder", "KBinsDiscretizer", "Binarizer"),
    }
)

_MARKED_INDEX = re.compile("\x1f([0-9]+)\x1f")


class MixingStepError(TypeError):
    """An output of a step may depend on several columns."""


def input_indices(original: Any) -> Any:
    """The indices of the columns of each part of a column transformer, by the part's name."""
    if isinstance(original, Estimator):
        return saved_field(original, "input_indices")
    return original._transformer_to_input_indices


def origins_after(step: Any, origins: list[int]) -> list[int]:
    """The origin of each output of a fitted `step`, given the origin of each of its inputs."""
    if step == "drop" or not origins:
        return []
    if step in (None, "passthrough"):
        return origins
    # A subclass may transform in another way.
    kind = type(step).__name__ if type(step).__module__.startswith(("sklearn.", "mlrs.")) else None
    if kind == "Pipeline":
        for _, inner in step.steps:
            origins = origins_after(inner, origins)
        return origins
    if kind == "FeatureUnion":
        return [one for _, part in step.transformer_list for one in origins_after(part, origins)]
    if kind == "ColumnTransformer":
        indices = input_indices(step)
        parts = (
            (part, [origins[j] for j in indices[name]]) for name, part, _ in step.transformers_
        )
        return [one for part, own in parts for one in origins_after(part, own)]
    if kind == "FunctionTransformer" and (step.func is None or isinstance(step.func, np.ufunc)):
        return origins
    if kind is not None and hasattr(step, "get_support"):
        return [origins[index] for index in step.get_support(indices=True)]
    if len(set(origins)) == 1 and hasattr(step, "get_feature_names_out"):
        return origins[:1] * len(step.get_feature_names_out())
    if kind in _COLUMNWISE:
        return [origins[index] for index in _named_inputs(step, len(origins))]
    raise MixingStepError(type(step).__name__)


def _named_inputs(step: Any, n_inputs: int) -> list[int]:
    """For each output, the index of the input that its name is made from."""
    unnamed = copy(step)
    vars(unnamed).pop("feature_names_in_", None)
    if hasattr(unnamed, "feature_name_combiner"):
        unnamed.feature_name_combiner = "concat"
    names = unnamed.get_feature_names_out([f"\x1f{index}\x1f" for index in range(n_inputs)])
    return [int(_MARKED_INDEX.findall(name)[0]) for name in names]
