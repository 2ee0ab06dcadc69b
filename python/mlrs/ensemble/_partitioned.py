"""The steps by which a forest is fitted to partitions of the rows."""

from __future__ import annotations

from copy import copy
from typing import TYPE_CHECKING

import numpy as np
from sklearn.base import is_classifier

from mlrs import _core, _input, _table
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Array, Table
from mlrs.tree._base import Targets, empty_predictor_cache

if TYPE_CHECKING:
    from mlrs.ensemble._forest import Forest


class ForestFit(PartitionedFit["Forest"]):
    """Each tree grows on one shard of the rows."""

    driver = "forest"
    model: Forest

    def check(self) -> None:
        if self.model.oob_score or self.model.warm_start:
            raise ValueError("mlrs.dask.fit cannot score a forest out of bag, or add to one.")
        self.model._check_sampling()

    def policy(self) -> _table.Policy:
        return self.model._policy()

    def adopt_schema(self) -> None:
        self.model._mark_categorical()

    def adopt_classes(self, classes: list[Array]) -> None:
        """Records the classes of each output, by way of a few rows that have them all."""
        n_rows = max(map(len, classes))
        rows = np.column_stack([np.resize(own, n_rows) for own in classes])
        self.model._learn_targets(rows, n_rows)

    def tree_seeds(self) -> list[int]:
        return self.model._seeds()

    def draw_seed(self) -> int:
        return self.model._draw_seed()

    def grow(
        self, X: Table, y: Array, sample_weight: Array | None, seeds: list[int]
    ) -> tuple[list[_core.tree.Tree], int]:
        """A tree for each seed, and how many features each split drew. X and y are encoded."""
        model = copy(self.model)
        model.verbose = 0
        y = _input.contiguous(y)
        targets: Targets = y
        if is_classifier(model):
            targets = {"labels": y, "n_classes": np.atleast_1d(model.n_classes_).tolist()}
        weights = _input.sample_weights(sample_weight, len(y))
        weights, balances_classes = model._apply_class_weight(targets, weights)
        return model._grow(X, targets, model._plan_bags(len(y), weights, seeds), balances_classes)

    def finish(self, trees: list[_core.tree.Tree], seeds: list[int], max_features: int) -> None:
        """Makes the model the forest of these trees. It does not know their rows."""
        self.model._bags = []
        self.model._predictor_cache = empty_predictor_cache()
        self.model.estimators_ = self.model._as_estimators(trees, seeds, max_features)
