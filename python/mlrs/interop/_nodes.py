"""The nodes of scikit-learn's trees, as the arrays from which the core builds ours."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.tree import BaseDecisionTree

from mlrs import _core
from mlrs._input import Array, contiguous
from mlrs._runtime import runner
from mlrs._table import Levels, Schema
from mlrs._table.levels import as_level
from mlrs.interop._importing import refuse_import

if TYPE_CHECKING:
    from mlrs._core.tree import LinkedTree

_CRITERIA = {"log_loss": "entropy", "friedman_mse": "squared_error"}

#: The `split_kind`, from version 1.10, of a split that sends categories by a hash of their codes.
_HASHED = 2


def built(trees: Iterable[LinkedTree]) -> list[_core.tree.Tree]:
    return _core.tree.from_linked(list(trees), runner())


def schema_of_encoder(original: Any, encoder: Any) -> Schema:
    """The categorical features of a model, whose levels have the codes that `encoder` gives."""
    kinds: dict[int, Any] = {}
    features = np.flatnonzero(original.is_categorical_).tolist()
    for feature, categories in zip(features, encoder.categories_, strict=True):
        has_nan = isinstance(categories[-1], float | np.floating) and np.isnan(categories[-1])
        levels = list(map(as_level, categories[: len(categories) - has_nan]))
        if None in levels:
            refuse_import(
                original,
                f"feature {feature} has None as a level, which here is a missing value. Replace "
                "it with NaN or with a word, and fit again",
            )
        kinds[feature] = Levels(levels)
    return Schema(kinds, is_literal=True)


def linked(original: Any, member: Any) -> LinkedTree:
    """The nodes of a fitted tree, which is the model `original` or is one of its members."""
    if not isinstance(member, BaseDecisionTree):
        refuse_import(original, f"it holds a {type(member).__name__} among its trees")
    tree = member.tree_
    nodes = tree.__getstate__()["nodes"]
    widths = tree.n_classes.tolist()
    values = tree.value
    if min(widths) < max(widths):
        values = values[:, np.arange(max(widths)) < tree.n_classes[:, None]]
    criterion: Any = member.criterion
    if not isinstance(criterion, str):
        criterion = "gini" if is_classifier(member) else "squared_error"

    arrays: LinkedTree = {
        "n_features": tree.n_features,
        "widths": widths,
        "criterion": _CRITERIA.get(criterion, criterion),  # type: ignore[typeddict-item]
        "rounds_to_f32": True,
        "children_left": nodes["left_child"].astype(np.int64),
        "children_right": nodes["right_child"].astype(np.int64),
        "features": nodes["feature"].astype(np.int64),
        "thresholds": nodes["threshold"].copy(),
        "missing_go_to_left": nodes["missing_go_to_left"].copy(),
        "categories": None,
        "category_starts": None,
        "n_samples": nodes["n_node_samples"].astype(np.int64),
        "weights": nodes["weighted_n_node_samples"].copy(),
        "impurities": nodes["impurity"].copy(),
        "values": contiguous(values.reshape(len(nodes), -1)),
    }
    if (
        "split_kind" in nodes.dtype.names
        and (splits := np.flatnonzero(nodes["split_kind"] > 0)).size
    ):
        n_levels = original._categorical_counts[nodes["feature"][splits]]
        list_categories(arrays, splits, n_levels, _goes_left(nodes[splits], n_levels.max()))
    return arrays


def list_categories(arrays: LinkedTree, splits: Array, n_levels: Array, goes_left: Array) -> None:
    """Makes the nodes `splits` categorical. `goes_left` has a row for each, and a column a code."""
    is_listed = goes_left != arrays["missing_go_to_left"][splits, None]
    is_listed &= np.arange(goes_left.shape[1]) < n_levels[:, None]
    counts = np.zeros(len(arrays["features"]) + 1, np.uintp)
    counts[splits + 1] = is_listed.sum(axis=1)
    arrays["categories"] = is_listed.nonzero()[1].astype(np.uint32)
    arrays["category_starts"] = counts.cumsum(dtype=np.uintp)
    # The core refuses this threshold, should a split list no category.
    arrays["thresholds"][splits] = np.nan


def unpacked(bitsets: Array) -> Array:
    """A column for each bit of rows of 32-bit words."""
    return np.unpackbits(bitsets.astype("<u4", order="C").view(np.uint8), 1, bitorder="little")


def _goes_left(splits: Array, n_codes: int) -> Array:
    """Whether each categorical split sends each code to its first child."""
    bitsets = splits["left_cat_bitset"]
    goes_left = _lowbias32(bitsets[:, :1] ^ np.arange(n_codes, dtype=np.uint32)) & 1
    listed = unpacked(bitsets)[:, :n_codes]
    has_bitset = splits["split_kind"] != _HASHED
    goes_left[has_bitset, : listed.shape[1]] = listed[has_bitset]
    return goes_left


def _lowbias32(words: Array) -> Array:
    """Chris Wellons's hash of 32-bit integers."""
    words = (words ^ (words >> 16)) * np.uint32(0x7FEB352D)
    words = (words ^ (words >> 15)) * np.uint32(0x846CA68B)
    return np.asarray(words ^ (words >> 16))
