from collections.abc import Sequence
from typing import Any, Self, TypeAlias, final

from mlrs._distance import Measure
from mlrs._input import Array, CoreTable
from mlrs._runtime import Runner

_Metric: TypeAlias = tuple[str, float]
_Settings: TypeAlias = dict[str, Any]
_Parts: TypeAlias = tuple[Any, ...]
_BatchState: TypeAlias = tuple[Array, Array, int, int]

__version__: str

def available_threads() -> int: ...
def simd_level() -> str: ...

# K-means
def kmeans_fit(
    x: CoreTable, weights: Array | None, settings: _Settings, runner: Runner
) -> dict[str, Any]: ...
def kmeans_predict(x: CoreTable, centers: Array, metric: _Metric, runner: Runner) -> Array: ...
def kmeans_score(
    x: CoreTable, weights: Array | None, centers: Array, metric: _Metric, runner: Runner
) -> tuple[Array, float]: ...
def kmeans_transform(x: CoreTable, centers: Array, metric: _Metric, runner: Runner) -> Array: ...
def minibatch_fit(
    x: CoreTable, weights: Array | None, settings: _Settings, runner: Runner
) -> tuple[_BatchState, float, int, bool]: ...
def minibatch_step(
    x: CoreTable,
    weights: Array | None,
    settings: _Settings,
    state: _BatchState | None,
    runner: Runner,
) -> _BatchState: ...

# Linear models
def linear_scores(x: CoreTable, coef: Array, intercept: Array, runner: Runner) -> Array: ...

# Support vector machines
def linear_svc_fit(
    x: CoreTable, labels: Array, weights: Array | None, settings: _Settings, runner: Runner
) -> tuple[Array, Array, int, bool]: ...
def scaled_gamma(x: CoreTable, runner: Runner) -> float: ...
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
def svm_weights(machine: _Parts) -> Array: ...

# Hierarchies
def linkage_cut(tree: Array, n_clusters: int) -> Array: ...
def linkage_fit(
    source: Array | _Parts, linkage: str, edges: Array | None, runner: Runner
) -> tuple[Array, int]: ...
def silhouettes(source: Array | _Parts, labels: Array, runner: Runner) -> Array: ...

# Neighbours
@final
class NeighborIndex:
    def __new__(
        cls, x: CoreTable, measure: Measure | None, algorithm: str, runner: Runner
    ) -> Self: ...
    def uses_tree(self) -> bool: ...
    def nearest(
        self, x: CoreTable, queries: CoreTable | None, k: int, runner: Runner
    ) -> tuple[Array, Array]: ...
    def within(
        self, x: CoreTable, queries: CoreTable | None, radii: Array, runner: Runner
    ) -> tuple[Array, Array, Array]: ...
    def count_within(
        self, x: CoreTable, queries: CoreTable | None, radii: Array, runner: Runner
    ) -> Array: ...

def neighbor_means(ballots: _Parts, targets: Array) -> Array: ...
def neighbor_shares(ballots: _Parts, labels: Array, n_classes: int) -> Array: ...
def neighbor_winners(ballots: _Parts, labels: Array, n_classes: int) -> Array: ...
