"""How the rows of a forest's trees were drawn. The rows themselves follow from each tree's seed."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mlrs import _core
from mlrs._input import Array

if TYPE_CHECKING:
    from mlrs._core.ensemble import BagsSpec


class Bags(NamedTuple):
    """The bootstrap samples of some trees, all from the same rows."""

    n_rows: int
    weights: Array | None
    #: None if there was no bootstrap, and each tree had every row.
    n_draws: int | None
    seeds: list[int]

    def to_core(self) -> BagsSpec:
        """These bags as the core takes them. There must have been a bootstrap."""
        assert self.n_draws is not None
        return {
            "n_rows": self.n_rows,
            "weights": self.weights,
            "n_draws": self.n_draws,
            "seeds": self.seeds,
        }

    def rows(self) -> list[Array]:
        """The rows drawn for each tree, repeats and all."""
        if self.n_draws is None:
            return [np.arange(self.n_rows, dtype=np.int32) for _ in self.seeds]
        return _core.ensemble.bag_rows(self.to_core())

    def appended_to(self, earlier: list[Bags]) -> list[Bags]:
        """The bags of earlier fits, and then these. Those drawn alike share an entry."""
        if earlier and self._is_drawn_as(earlier[-1]):
            return [*earlier[:-1], self._replace(seeds=earlier[-1].seeds + self.seeds)]
        return [*earlier, self]

    def _is_drawn_as(self, other: Bags) -> bool:
        if self.weights is None or other.weights is None:
            same_weights = self.weights is other.weights
        else:
            same_weights = np.array_equal(self.weights, other.weights)
        return same_weights and self.n_rows == other.n_rows and self.n_draws == other.n_draws
