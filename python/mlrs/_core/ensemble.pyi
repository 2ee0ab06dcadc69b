from collections.abc import Sequence
from typing import Any, TypeAlias

from mlrs._core import Runner
from mlrs._core.tree import Predictor, Tree
from mlrs._input import Array, CoreTable

_Settings: TypeAlias = dict[str, Any]
_Parts: TypeAlias = tuple[Any, ...]

def forest_fit(
    problem: _Parts,
    params: _Settings,
    bootstrap: tuple[int, bool] | None,
    seeds: Sequence[int],
    runner: Runner,
) -> list[Tree]: ...
def forest_bags(bags: _Parts) -> list[Array]: ...
def forest_grew_on(
    trees: Sequence[Tree], bags: _Parts, x: CoreTable, runner: Runner
) -> list[bool]: ...
def forest_out_of_bag(
    forest: Predictor, bags: Sequence[_Parts], x: CoreTable, runner: Runner
) -> Array: ...
def forest_importances(
    forest: Predictor, bags: _Parts, x: CoreTable, targets: Any, seed: int, runner: Runner
) -> Array: ...
