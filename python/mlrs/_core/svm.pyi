from collections.abc import Sequence
from typing import Any, TypeAlias

from mlrs._core import Runner
from mlrs._input import Array, CoreTable

_Settings: TypeAlias = dict[str, Any]
_Parts: TypeAlias = tuple[Any, ...]

def linear_svc_fit(
    x: CoreTable, labels: Array, weights: Array | None, settings: _Settings, runner: Runner
) -> tuple[Array, Array, int, bool]: ...
def scaled_gamma(x: CoreTable, weights: Array | None, runner: Runner) -> float: ...
def svc_fit(
    x: CoreTable,
    labels: Array,
    weights: Array | None,
    params: _Parts,
    calibration: tuple[int, Array | None] | None,
    runner: Runner,
) -> dict[str, Any]: ...
def svr_fit(
    x: CoreTable, y: Array, weights: Array | None, params: _Parts, epsilon: float, runner: Runner
) -> dict[str, Any]: ...
def svm_evaluate(
    machine: _Parts,
    x: CoreTable,
    output: str,
    sigmoids: Sequence[tuple[float, float]],
    runner: Runner,
) -> Array: ...
def svm_predict(machine: _Parts, x: CoreTable, runner: Runner) -> Array: ...
