"""A forest's trees, which are saved without all that they share with it."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from mlrs._files import consistency
from mlrs.ensemble._bags import Bags
from mlrs.ensemble._forest import Forest

#: What every tree has for itself.
_OWN = ("tree_", "random_state", "_layout")


def pack(forest: Forest) -> tuple[Any, ...]:
    """Each tree's nodes and seed, the usual `max_features_`, and by index whatever else sets a tree
    apart, as the settings before a warm start do."""
    trees = forest.estimators_
    max_features = trees[0].max_features_
    (usual,) = copy(forest)._as_estimators([trees[0].tree_._core], [0], max_features)
    differences = {}
    for index, tree in enumerate(trees):
        own = {
            name: value
            for name, value in vars(tree).items()
            if name not in _OWN and not (name in vars(usual) and _same(value, vars(usual)[name]))
        }
        if own:
            _check(tree, own)
            differences[index] = own
    seeds = [tree.random_state for tree in trees]
    return [tree.tree_ for tree in trees], seeds, max_features, differences


def unpack(forest: Forest) -> None:
    """Completes a forest that has the state of a file."""
    cores, seeds, max_features, differences = forest.estimators_
    forest._bags = [Bags(*bags) for bags in forest._bags]
    forest.estimators_ = forest._as_estimators(cores, seeds, max_features)
    for index, own in differences.items():
        vars(forest.estimators_[index]).update(own)
        _check(forest.estimators_[index], own)


def _check(tree: Any, own: dict[str, Any]) -> None:
    consistency.check_names(tree, own.keys() - tree._rules)
    consistency.check(tree)


def _same(first: Any, second: Any) -> bool:
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    if isinstance(first, np.ndarray):
        return first.dtype == second.dtype and np.array_equal(first, second)
    return (first == second) is True
