"""The trees of exact boosting as estimators, and the model that follows if a user edits those."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from mlrs import _table
from mlrs._input import Array
from mlrs.ensemble import _members
from mlrs.ensemble._boosting.ensemble import Ensemble
from mlrs.tree import DecisionTreeRegressor, _base, _params

#: The parameters that exact boosting passes on to its trees.
TREE_RULES = {name: rule for name, rule in _params.RULES.items() if name != "monotonic_cst"}


def template(model: Any) -> DecisionTreeRegressor:
    """An unfitted tree with the parameters of a boosted model."""
    return DecisionTreeRegressor(**{name: getattr(model, name) for name in TREE_RULES})


def as_estimators(model: Any, ensemble: Ensemble) -> Array:
    """An array with a row for each stage, and a fitted estimator for each score."""
    shared = _members._shared_by(template(model)) | {
        "n_features_in_": model.n_features_in_,
        "n_outputs_": 1,
        "is_categorical_": model.is_categorical_,
        "_schema": _table.schema_of(model),
    }
    trees = (
        _members._member(model, shared, tree, model.random_state, model.max_features_)
        for tree in ensemble.trees
    )
    return np.fromiter(trees, object).reshape(-1, ensemble.n_scores)


class Members:
    """An array of estimators that a user holds, and may change at any time."""

    def __init__(self, array: Array, original: Ensemble) -> None:
        self.array = array
        self._original = original
        self._ensemble = original
        #: The entries of the array, and the last change to any tree, when `_ensemble` was made.
        self._seen: tuple[object, list[Any]] | None = None

    def ensemble(self, model: Any) -> Ensemble:
        """The model that the array now stands for."""
        now = _base._last_change[0], self.array.ravel().tolist()
        if now != self._seen:
            trees = [_rust_tree(member, model) for member in now[1]]
            if trees != self._ensemble.trees:
                self._ensemble = self._with_trees(trees, model.learning_rate)
            self._seen = now
        return self._ensemble

    def _with_trees(self, trees: list[Any], learning_rate: float) -> Ensemble:
        """A stage keeps its learning rate wherever it moves, and a new one has the model's."""
        original = self._original
        rate_of = dict(
            zip(original.trees, original.learning_rates.repeat(original.n_scores), strict=True)
        )
        rates = [rate_of.get(tree, learning_rate) for tree in trees[:: original.n_scores]]
        return replace(original, trees=trees, learning_rates=np.array(rates, dtype=np.float64))


def _rust_tree(member: Any, model: Any) -> Any:
    if not (isinstance(member, DecisionTreeRegressor) and hasattr(member, "tree_")):
        raise TypeError(f"estimators_ must hold mlrs's fitted regression trees, not {member!r}.")
    if not _table.schema_of(model).extends(_table.schema_of(member)):
        raise ValueError("A tree in estimators_ has other categories than its ensemble.")
    return member.tree_._rust_tree
