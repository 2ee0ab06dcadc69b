"""Layers as the core takes them, and rows passed through them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import Estimator
from mlrs._input import Array, Table
from mlrs._runtime import runner

#: `(weights, biases)`, with a row of weights for each input.
Layer: TypeAlias = tuple[Array, Array]
#: The value of X that counts as 0, and the distance to that which counts as 1.
Span: TypeAlias = tuple[float, float]

UNIT: Span = (0.0, 1.0)
SIZES = rules.integer(1) | rules.ARRAY


def sizes(hidden_layer_sizes: Any) -> list[int]:
    listed = np.ravel(hidden_layer_sizes).tolist()
    if not all(rules.integer(1).allows(size) for size in listed):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {listed}.")
    return [int(size) for size in listed]


def is_single(*arrays: Any) -> bool:
    return all(getattr(array, "dtype", None) == np.float32 for array in arrays)


def cast(values: Any, single: bool) -> Array:
    return _input.contiguous(values, np.float32 if single else np.float64)


def layers(weights: Iterable[Any], biases: Iterable[Any], single: bool) -> list[Layer]:
    return [(cast(w, single), cast(b, single)) for w, b in zip(weights, biases, strict=True)]


def forward(
    X: Table,
    weights: Sequence[Any],
    biases: Sequence[Any],
    hidden: str,
    last: str,
    span: Span = UNIT,
) -> Array:
    """In float32 if both X and the weights are."""
    single = is_single(X, *weights)
    stack = layers(weights, biases, single)
    return _core.neural.network_forward(
        single, stack, _input.to_core(X), span, (hidden, last), runner()
    )


class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A network whose `transform` gives the probabilities of its top units."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
