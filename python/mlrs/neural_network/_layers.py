"""Layers as the core takes them, and rows passed through them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import Estimator
from mlrs._input import Array, Table
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core.neural import InputScale, LayerArrays, Network

Activation: TypeAlias = Literal["identity", "logistic", "tanh", "relu", "exp"]

#: The scale that leaves X as it is.
UNIT_SCALE: InputScale = {"low": 0.0, "width": 1.0}
#: The rule for `hidden_layer_sizes`.
SIZES = rules.integer(1) | rules.ARRAY


def sizes(hidden_layer_sizes: Any) -> list[int]:
    """`hidden_layer_sizes` as a list of positive integers."""
    listed = np.ravel(hidden_layer_sizes).tolist()
    if not all(rules.integer(1).allows(size) for size in listed):
        raise ValueError(f"hidden_layer_sizes must be > 0, got {listed}.")
    return [int(size) for size in listed]


def all_float32(*arrays: Any) -> bool:
    return all(getattr(array, "dtype", None) == np.float32 for array in arrays)


def as_floats(values: Any, is_f32: bool) -> Array:
    return _input.contiguous(values, np.float32 if is_f32 else np.float64)


def to_core(coefs: Iterable[Any], intercepts: Iterable[Any], is_f32: bool) -> list[LayerArrays]:
    """Pairs each layer's weights with its biases, in one type of float."""
    return [
        {"weights": as_floats(weights, is_f32), "biases": as_floats(biases, is_f32)}
        for weights, biases in zip(coefs, intercepts, strict=True)
    ]


def forward(
    X: Table,
    coefs: Sequence[Any],
    intercepts: Sequence[Any],
    hidden_activation: Activation,
    output_activation: Activation,
    input_scale: InputScale = UNIT_SCALE,
) -> Array:
    """The network's outputs, which are float32 if both X and the weights are."""
    is_f32 = all_float32(X, *coefs)
    network: Network = {
        "layers": to_core(coefs, intercepts, is_f32),
        "input_scale": input_scale,
        "hidden_activation": hidden_activation,
        "output_activation": output_activation,
    }
    return _core.neural.forward(network, _input.to_core(X), runner(), is_f32=is_f32)


class Encoder(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """A network whose `transform` gives the probabilities of its top units."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
