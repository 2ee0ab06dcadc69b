"""A fitted boosted model: base scores plus stages of trees.

It is saved as the field "ensemble", a dict of:

- `link`: "identity", "log", "logit" or "half_logit";
- `base_scores`: an array with an entry for each score;
- `learning_rates`: an array with the factor of each stage;
- `trees`: the flat form of each tree, stage by stage, and within a stage score by score.

Score k of a row is its base score plus, for each stage, the factor times the leaf of the stage's
tree k. The factor is the learning rate, times a power of two if the targets were so large or small
that they were rescaled.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _core
from mlrs._estimator.state import Field, ModelCodec, State, record
from mlrs._input import Array, CoreTable
from mlrs._runtime import runner

if TYPE_CHECKING:
    from mlrs._core.ensemble import BoostedModel, NewStages, _Link, _Response

_RECORD = record("link", "base_scores", "learning_rates", "trees")


@dataclass(frozen=True, eq=False)
class Ensemble:
    """It never changes, so it packs its trees for prediction only once."""

    link: _Link
    base_scores: Array
    learning_rates: Array
    trees: list[_core.tree.Tree]
    allows_infinities: bool

    @property
    def n_scores(self) -> int:
        return len(self.base_scores)

    @property
    def n_stages(self) -> int:
        return len(self.learning_rates)

    @cached_property
    def predictor(self) -> _core.ensemble.BoostedPredictor:
        return _core.ensemble.BoostedPredictor(self.to_core(), self.allows_infinities, runner())

    def to_core(self) -> BoostedModel:
        return {
            "link": self.link,
            "base_scores": self.base_scores,
            "learning_rates": self.learning_rates,
            "trees": self.trees,
        }

    def extended(self, stages: NewStages) -> Ensemble:
        return replace(
            self,
            base_scores=stages["base_scores"],
            learning_rates=np.concatenate([self.learning_rates, stages["learning_rates"]]),
            trees=self.trees + stages["trees"],
        )

    def increments(self, rows: CoreTable) -> Iterator[Array]:
        """What each stage adds to the scores of `rows`."""
        for stage in range(self.n_stages):
            alone = replace(
                self,
                base_scores=np.zeros(self.n_scores),
                learning_rates=self.learning_rates[stage : stage + 1],
                trees=self.trees[stage * self.n_scores : (stage + 1) * self.n_scores],
            )
            yield alone.predictor.predict(rows, "scores", runner)

    def transform(self, scores: Array, response: _Response) -> Array:
        """A new array of the `response` for each row of `scores`."""
        return _core.ensemble.transform_scores(scores, self.link, response, runner())


def _save(_: Ensemble, model: Any) -> Any:
    ensemble = model._current_ensemble()
    trees = [tree.to_flat() for tree in ensemble.trees]
    return _RECORD.encode((ensemble.link, ensemble.base_scores, ensemble.learning_rates, trees))


def _load(saved: State, model: Any) -> Ensemble:
    link, base_scores, learning_rates, flat_trees = _RECORD.decode(saved)
    trees = list(map(_core.tree.Tree, flat_trees))
    return Ensemble(link, base_scores, learning_rates, trees, model._allows_infinities)


SAVED_ENSEMBLE = Field("ensemble", source="_ensemble", codec=ModelCodec(_save, _load))
