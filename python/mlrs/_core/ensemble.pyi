from collections.abc import Sequence
from typing import TypedDict, type_check_only

from mlrs._core import Runner
from mlrs._core.tree import ClassTargets, Predictor, Tree, TreeParams, TreeProblem
from mlrs._input import Array, CoreTable

@type_check_only
class BootstrapSpec(TypedDict):
    n_draws: int
    balances_classes: bool

@type_check_only
class BagsSpec(TypedDict):
    n_rows: int
    weights: Array | None
    n_draws: int
    seeds: list[int]

def grow_trees(
    problem: TreeProblem,
    params: TreeParams,
    bootstrap: BootstrapSpec | None,
    seeds: Sequence[int],
    runner: Runner,
) -> list[Tree]: ...
def bag_rows(bags: BagsSpec) -> list[Array]: ...
def grew_on_bags(
    trees: Sequence[Tree], bags: BagsSpec, x: CoreTable, runner: Runner
) -> list[bool]: ...
def oob_predictions(
    forest: Predictor, bags: Sequence[BagsSpec], x: CoreTable, runner: Runner
) -> Array: ...
def oob_permutation_importances(
    forest: Predictor,
    bags: BagsSpec,
    x: CoreTable,
    targets: Array | ClassTargets,
    seed: int,
    runner: Runner,
) -> Array: ...
