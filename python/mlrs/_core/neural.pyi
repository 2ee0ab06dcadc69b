from collections.abc import Sequence
from typing import Any, TypeAlias

from mlrs._core import Runner
from mlrs._input import Array, CoreTable

_Settings: TypeAlias = dict[str, Any]
_Parts: TypeAlias = tuple[Any, ...]

def network_forward(
    single: bool,
    layers: Sequence[_Parts],
    x: CoreTable,
    span: _Parts,
    activations: tuple[str, str],
    runner: Runner,
) -> Array: ...
def mlp_new(
    single: bool,
    sizes: Sequence[int],
    activation: str,
    given: Sequence[_Parts],
    span: _Parts,
    seed: int,
) -> dict[str, Any]: ...
def mlp_fit(
    single: bool, state: dict[str, Any], examples: _Parts, settings: _Settings, runner: Runner
) -> tuple[dict[str, Any], list[float], list[float], int, bool]: ...
def is_in_unit_range(x: CoreTable, runner: Runner) -> bool: ...
def rbm_new(single: bool, sizes: tuple[int, int, int], seed: int) -> _Parts: ...
def rbm_fit(
    single: bool, machine: _Parts, x: CoreTable, params: _Parts, runner: Runner
) -> _Parts: ...
def rbm_gibbs(single: bool, machine: _Parts, x: CoreTable, seed: int, runner: Runner) -> Array: ...
def rbm_score(
    single: bool, machine: _Parts, x: CoreTable, flips: Array, runner: Runner
) -> Array: ...
def belief_pretrain(
    x: CoreTable, shape: tuple[Sequence[int], int], params: _Parts, runner: Runner
) -> _Parts: ...
def belief_wake_sleep(
    single: bool, model: _Parts, x: CoreTable, params: _Parts, runner: Runner
) -> tuple[_Parts, list[float]]: ...
def belief_generate(
    single: bool, model: _Parts, source: CoreTable | tuple[int, int, int], runner: Runner
) -> Array: ...
