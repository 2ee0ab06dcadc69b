"""What forests of every kind share: a list of trees as estimators, which a warm start extends."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

from sklearn.base import MetaEstimatorMixin
from sklearn.utils import check_random_state

from mlrs import _core, _table
from mlrs._checks import rules, warn
from mlrs._estimator.state import Declaration, Derived
from mlrs.ensemble import _members
from mlrs.tree._base import TreeModel
from mlrs.tree._cart import Cart


class BaseForest(MetaEstimatorMixin, TreeModel):
    """Trees that are grown independently, each from a seed of its own."""

    _rules: ClassVar = {
        "n_estimators": rules.integer(1),
        "bootstrap": rules.BOOL,
        "n_jobs": rules.N_JOBS,
        "random_state": rules.RANDOM_STATE,
        "verbose": rules.VERBOSE,
        "warm_start": rules.BOOL,
    }
    _tree_class: ClassVar[type[Cart]]

    estimators_: list[Any]
    _saved: ClassVar[Declaration] = (_members.SAVED_TREES, Derived("estimator_", _members.template))

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def _member_params(self) -> dict[str, Any]:
        """The parameters that the trees share."""
        raise NotImplementedError

    def _kept_trees(self) -> list[Any]:
        """The trees that a fit starts from."""
        kept = list(getattr(self, "estimators_", [])) if self.warm_start else []
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(kept)} when warm_start==True"
            )
        if self.n_estimators == len(kept):
            warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                UserWarning,
            )
        return kept

    def _seeds(self) -> list[int]:
        """A seed for each tree. More trees keep the first ones, so a warm start equals one fit."""
        rng = check_random_state(self.random_state)
        seeds: list[int] = rng.randint(2**31 - 1, size=self.n_estimators).tolist()
        return seeds

    def _as_estimators(
        self, rust_trees: list[_core.tree.Tree], seeds: list[int], max_features: int
    ) -> list[Any]:
        self.estimator_ = _members.template(self)
        return _members.as_estimators(self, rust_trees, seeds, max_features)

    def _tree_holders(self) -> list[Any]:
        return self.estimators_

    def _rust_trees(self) -> list[_core.tree.Tree]:
        schemas = {id(schema): schema for schema in map(_table.schema_of, self.estimators_)}
        if not all(map(_table.schema_of(self).extends, schemas.values())):
            raise ValueError("A tree in estimators_ has other categories than its forest.")
        return [tree.tree_._rust_tree for tree in self.estimators_]
