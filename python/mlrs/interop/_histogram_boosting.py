"""Histogram boosting as scikit-learn's: an encoder of categories, and arrays of nodes.

scikit-learn moves the categorical columns to the front, and numbers their levels in its own order.
So the features and the categories of each split are renumbered, in either direction.
"""

from __future__ import annotations

from copy import copy
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn import ensemble
from sklearn._loss.loss import BaseLoss
from sklearn.ensemble._hist_gradient_boosting.binning import _BinMapper
from sklearn.ensemble._hist_gradient_boosting.common import PREDICTOR_RECORD_DTYPE
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor

from mlrs import _core
from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs._table import NUMBERS, schema_of
from mlrs.interop import _boosting, _nodes
from mlrs.interop._conversion import Counterpart, Params, refuse

if TYPE_CHECKING:
    from mlrs._core.tree import LinkedTree

#: scikit-learn numbers the levels of a feature by a byte, and keeps one number for missing values.
_MAX_LEVELS = 255


def _params(model: Any, defaults: Params) -> Params:
    if not isinstance(model.loss, str | BaseLoss):
        refuse(
            model,
            "it takes no custom loss function. A fitted model predicts without its loss, so first "
            f"call set_params(loss={defaults['loss']!r})",
        )
    params: Params = {"max_features": float(model.max_features)}
    if getattr(model, "is_categorical_", None) is not None:
        params["categorical_features"] = model.is_categorical_
    elif isinstance(model.categorical_features, str):
        params["categorical_features"] = "from_dtype"
    return params


def _state(model: Any, converted: Any) -> None:
    saved = saved_field(model, "ensemble")
    _boosting.set_loss(model, converted, saved)
    converted._n_features = model.n_features_in_
    converted._baseline_prediction = np.array([saved["base_scores"]])
    # A warm start would walk these trees by bins, which a model does not keep.
    converted.warm_start = False

    codes = _set_encoder(model, converted)
    order = [*codes, *(index for index in range(model.n_features_in_) if index not in codes)]
    positions = np.argsort(order)
    mapper = converted._bin_mapper = _BinMapper()
    mapper.is_categorical_ = np.arange(model.n_features_in_) < len(codes)
    mapper.bin_thresholds_ = [np.arange(float(len(own))) for own in codes.values()]

    trees = _boosting.trees_of(saved)
    n_scores = model.n_trees_per_iteration_
    converted._predictors = [
        [_predictor(tree, rate, positions, codes) for tree in trees[start : start + n_scores]]
        for start, rate in zip(range(0, len(trees), n_scores), saved["learning_rates"], strict=True)
    ]
    # Its recursive partial dependence goes by counts of rows, and declines a weighted model.
    nodes = trees[0].node_arrays(runner())
    mean_weights = nodes["weighted_n_node_samples"] / nodes["n_node_samples"]
    converted._fitted_with_sw = not np.allclose(mean_weights / mean_weights[0], 1)


def _set_encoder(model: Any, converted: Any) -> dict[int, Array]:
    """Fits the encoder of categories. For each categorical feature, returns its levels' codes."""
    if model.is_categorical_ is None:
        converted._preprocessor = converted._is_categorical_remapped = None
        return {}
    levels = {
        index: _checked_levels(model, index, own)
        for index, own in enumerate(model.categories_)
        if own is not None
    }

    rows = np.zeros((max(map(len, levels.values())), model.n_features_in_), dtype=object)
    for index, own in levels.items():
        rows[:, index] = np.resize(own, len(rows))
    # Our `max_bins` does not limit the levels, but scikit-learn's does.
    converted.max_bins = max(converted.max_bins, len(rows))
    encoded, _ = converted._preprocess_X(rows, reset=True)

    # The rows above are objects without names, but those to come are as the training data was.
    encoder = converted._preprocessor.named_transformers_["encoder"]
    encoder.categories_ = [_with_gaps(np.sort(own)) for own in levels.values()]
    encoder._missing_indices = {i: len(own) - 1 for i, own in enumerate(encoder.categories_)}
    if model.handle_unknown == "error" or not schema_of(model).is_literal:
        # It cannot tell an unseen level from a known one in another spelling, so it refuses both.
        encoder.set_params(handle_unknown="error", unknown_value=None)
    if hasattr(model, "feature_names_in_"):
        converted._preprocessor.feature_names_in_ = model.feature_names_in_.copy()
        encoder.feature_names_in_ = model.feature_names_in_[model.is_categorical_]
    return {
        index: encoded[: len(own), position].astype(np.intp)
        for position, (index, own) in enumerate(levels.items())
    }


def _with_gaps(levels: Array) -> Array:
    """The levels, and after them the missing values. The trees take the code of None as missing."""
    return np.append(levels, np.array([None, np.nan] if levels.dtype == object else [np.nan]))


def _checked_levels(model: Any, index: int, levels: list[Any]) -> Array:
    """The levels of a feature, in the type that scikit-learn's encoder holds them in."""
    name = model.feature_names_in_[index] if hasattr(model, "feature_names_in_") else index
    if len(levels) > _MAX_LEVELS:
        refuse(
            model,
            f"feature {name!r} has {len(levels)} levels, and it takes at most {_MAX_LEVELS}. "
            "Merge the rare ones",
        )
    if not levels:
        # An encoder needs a level. No split reads this feature, so any will do.
        return np.zeros(1)
    if all(isinstance(level, str) for level in levels):
        return np.array(levels, dtype=object)
    if not all(isinstance(level, Real) for level in levels):
        refuse(model, f"the levels of feature {name!r} are neither all text nor all numbers")
    if max(map(abs, levels)) >= 2**53:
        refuse(model, f"the levels of feature {name!r} are too large for float64. Make them text")
    return np.array(levels)


def _predictor(
    tree: _core.tree.Tree, rate: float, positions: Array, codes: dict[int, Array]
) -> Any:
    """`positions` has each feature's index in scikit-learn's order."""
    ours = tree.node_arrays(runner())
    splits = np.flatnonzero(ours["children_left"] >= 0)
    left = ours["children_left"][splits]
    right = ours["children_right"][splits]
    errors = ours["impurity"] * ours["weighted_n_node_samples"]

    nodes = np.zeros(len(errors), PREDICTOR_RECORD_DTYPE)
    nodes["value"] = rate * tree.node_values(runner()).ravel()
    nodes["count"] = ours["n_node_samples"]
    nodes["depth"] = ours["depth"]
    nodes["is_leaf"] = ours["children_left"] < 0
    nodes["missing_go_to_left"] = ours["missing_go_to_left"]
    nodes["left"][splits] = left
    nodes["right"][splits] = right
    nodes["feature_idx"][splits] = positions[ours["feature"][splits]]
    nodes["num_threshold"][splits] = ours["threshold"][splits]
    nodes["gain"] = -1
    nodes["gain"][splits] = errors[splits] - errors[left] - errors[right]

    categorical = np.flatnonzero(np.isnan(ours["threshold"]))
    nodes["is_categorical"][categorical] = True
    nodes["bitset_idx"][categorical] = np.arange(len(categorical))
    goes_left = np.zeros((len(categorical), _MAX_LEVELS + 1), dtype=bool)
    for own, node in zip(goes_left, categorical, strict=True):
        # A level that neither branch lists goes with the missing values.
        new_codes = codes[ours["feature"][node]]
        own[new_codes] = ours["missing_go_to_left"][node]
        for branch, is_left in zip(tree.branches(int(node)), (True, False), strict=True):
            own[new_codes[branch["categories"]]] = is_left
    bitsets = np.packbits(goes_left, axis=1, bitorder="little").view("<u4").astype(np.uint32)
    return TreePredictor(nodes, bitsets, bitsets.copy())


def _our_state(original: Any) -> State:
    schema = NUMBERS
    if original._preprocessor is not None:
        encoder = copy(original._preprocessor.named_transformers_["encoder"])
        # The encoder of a converted model also lists None, which the trees have no bin for.
        bins = zip(encoder.categories_, original._bin_mapper.bin_thresholds_, strict=False)
        encoder.categories_ = [own[: len(known) or 1] for own, known in bins]
        schema = _nodes.schema_of_encoder(original, encoder)
    features = np.argsort(~schema.is_categorical(original.n_features_in_), kind="stable")
    n_levels = np.array([len(levels) for levels in schema.kinds.values()], np.intp)

    trees = _nodes.built(
        _linked(predictor, original.learning_rate, features, n_levels)
        for stage in original._predictors
        for predictor in stage
    )
    # The leaves have been multiplied by the learning rate.
    fields = _boosting.our_fields(original, original._baseline_prediction, 1, trees)
    return fields if schema is NUMBERS else fields | {"schema": schema.to_plain()}


def _linked(predictor: Any, learning_rate: float, features: Array, n_levels: Array) -> LinkedTree:
    """`features` and `n_levels` have an entry for each column in scikit-learn's order."""
    nodes = predictor.nodes
    is_leaf = nodes["is_leaf"].astype(bool)
    arrays: LinkedTree = {
        "n_features": len(features),
        "widths": [1],
        "criterion": "squared_error",
        "rounds_to_f32": False,
        "children_left": np.where(is_leaf, -1, nodes["left"].astype(np.int64)),
        "children_right": nodes["right"].astype(np.int64),
        "features": features[nodes["feature_idx"]].astype(np.int64),
        "thresholds": nodes["num_threshold"].copy(),
        "missing_go_to_left": nodes["missing_go_to_left"].copy(),
        "categories": None,
        "category_starts": None,
        "n_samples": nodes["count"].astype(np.int64),
        "weights": nodes["count"].astype(np.float64),
        "impurities": _gains_below(nodes, is_leaf) / nodes["count"],
        "values": (nodes["value"] * np.where(is_leaf, 1.0, learning_rate))[:, None],
    }
    if (splits := np.flatnonzero(nodes["is_categorical"] & ~is_leaf)).size:
        goes_left = _nodes.unpacked(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][splits]])
        _nodes.list_categories(arrays, splits, n_levels[nodes["feature_idx"][splits]], goes_left)
    return arrays


def _gains_below(nodes: Array, is_leaf: Array) -> Array:
    """The total gain of each subtree, which our trees hold as the weighted impurity of its root."""
    gains = np.where(is_leaf, 0.0, nodes["gain"])
    for depth in reversed(range(nodes["depth"].max())):
        splits = np.flatnonzero((nodes["depth"] == depth) & ~is_leaf)
        gains[splits] += gains[nodes["left"][splits]] + gains[nodes["right"][splits]]
    return gains


COUNTERPARTS = tuple(
    Counterpart(
        kind,
        _state,
        _params,
        agrees=partial(_boosting.agrees, with_missing=True),
        our_state=_our_state,
        is_tried=False,
    )
    for kind in (ensemble.HistGradientBoostingClassifier, ensemble.HistGradientBoostingRegressor)
)
