"""A forest's trees as estimators, and how they are saved without all that they share.

The saved list has a record for each tree. Most are only `nodes`, `seed` and `max_features`. A tree
that differs in more, as one from before a warm start may, is saved whole as `estimator`. A short
record takes all else from the last such tree before it, or if there is none from the forest.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrs import _core, _table
from mlrs._estimator.saving import are_same
from mlrs._estimator.state import Field, ModelCodec, State, count_classes, record
from mlrs.tree._base import empty_predictor_cache
from mlrs.tree._structure import Tree

#: The attributes that every tree has for itself.
_OWN = {"tree_", "random_state", "max_features_", "_predictor_cache"}
_SHORT = record("nodes", "seed", "max_features")


def template(forest: Any) -> Any:
    """An unfitted tree with the parameters of a forest."""
    return forest._tree_class(**forest._member_params() | {"random_state": None})


def as_estimators(
    forest: Any, rust_trees: list[_core.tree.Tree], seeds: list[int], max_features: int
) -> list[Any]:
    """A fitted estimator for each tree that the core has grown."""
    shared = _shared_with(forest)
    return [
        _member(forest, shared, rust_tree, seed, max_features)
        for rust_tree, seed in zip(rust_trees, seeds, strict=True)
    ]


def _shared_with(forest: Any) -> dict[str, Any]:
    """The attributes that a forest gives to each of its new trees."""
    shared = _shared_by(template(forest))
    for name in "n_features_in_", "n_outputs_", "n_classes_", "is_categorical_":
        if name in vars(forest):
            shared[name] = vars(forest)[name]
    shared["_schema"] = _table.schema_of(forest)
    if "classes_" in vars(forest):
        # As in scikit-learn, a forest's trees predict indices into its classes.
        indices = [np.arange(count, dtype=float) for count in count_classes(forest)]
        shared["classes_"] = indices[0] if len(indices) == 1 else indices
    return shared


def _shared_by(tree: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(tree).items() if name not in _OWN}


def _member(
    forest: Any, shared: dict[str, Any], rust_tree: _core.tree.Tree, seed: int, max_features: int
) -> Any:
    tree = object.__new__(forest._tree_class)
    schema = shared.get("_schema", _table.NUMBERS)
    tree.__dict__ = shared | {
        "tree_": Tree(
            rust_tree, schema, "classes_" in shared, vars(forest).get("feature_names_in_")
        ),
        "random_state": seed,
        "max_features_": max_features,
        "_predictor_cache": empty_predictor_cache(),
    }
    return tree


def _is_ordinary(tree: Any, forest: Any) -> bool:
    """Whether a member is a fitted tree of the forest's own class. Users may put in others."""
    return type(tree) is forest._tree_class and vars(tree).keys() >= _OWN


def _save(trees: list[Any], forest: Any) -> list[State]:
    shared = _shared_with(forest)
    records = []
    for tree in trees:
        if _is_ordinary(tree, forest) and are_same(_shared_by(tree), shared):
            own = tree.tree_._rust_tree.to_flat(), tree.random_state, tree.max_features_
            records.append(_SHORT.encode(own))
            continue
        records.append({"estimator": tree})
        if _is_ordinary(tree, forest):
            shared = _shared_by(tree)
    return records


def _load(records: list[State], forest: Any) -> list[Any]:
    shared = _shared_with(forest)
    trees = []
    for saved in records:
        if saved.keys() != {"estimator"}:
            nodes, seed, max_features = _SHORT.decode(saved)
            trees.append(_member(forest, shared, _core.tree.Tree(nodes), seed, max_features))
            continue
        tree = saved["estimator"]
        trees.append(tree)
        if _is_ordinary(tree, forest):
            shared = _shared_by(tree)
    return trees


SAVED_TREES = Field("trees", source="estimators_", codec=ModelCodec(_save, _load))
