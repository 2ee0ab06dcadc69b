from collections.abc import Callable
from typing import Any, Literal, TypeAlias, TypedDict, type_check_only

from mlrs._core import MetricSpec, Runner
from mlrs._input import Array, CoreTable

_Settings: TypeAlias = dict[str, Any]
_Parts: TypeAlias = tuple[Any, ...]
_BatchState: TypeAlias = tuple[Array, Array, int, int]

def kmeans_fit(
    x: CoreTable, weights: Array | None, settings: _Settings, runner: Runner
) -> dict[str, Any]: ...
def kmeans_predict(x: CoreTable, centers: Array, metric: MetricSpec, runner: Runner) -> Array: ...
def kmeans_score(
    x: CoreTable, weights: Array | None, centers: Array, metric: MetricSpec, runner: Runner
) -> tuple[Array, float]: ...
def kmeans_transform(x: CoreTable, centers: Array, metric: MetricSpec, runner: Runner) -> Array: ...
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

@type_check_only
class _KMeansLayout(TypedDict):
    n_rows: int
    n_cols: int
    is_f32: bool

@type_check_only
class _KMeansPartition(TypedDict):
    x: CoreTable
    weights: Array | None
    first_row: int

@type_check_only
class _KMeansQuery(TypedDict):
    kind: Literal["summary", "farthest", "sample_by_weight", "sample_by_cost"]
    centers: Array
    count: int
    seed: int

@type_check_only
class _KMeansSummary(TypedDict):
    sums: Array
    errors: Array
    sizes: Array
    inertia: float
    fingerprint: int

@type_check_only
class _KMeansTopRows(TypedDict):
    count: int
    keys: Array
    indices: Array
    labels: Array
    weights: Array
    values: Array

_KMeansAnswer: TypeAlias = _KMeansSummary | _KMeansTopRows

@type_check_only
class _KMeansPartitionedFit(TypedDict):
    centers: Array
    inertia: float
    n_iter: int
    converged: bool
    n_nonempty_clusters: int

def kmeans_answer(
    partition: _KMeansPartition, query: _KMeansQuery, runner: Runner
) -> _KMeansAnswer: ...
def kmeans_merge_answers(earlier: _KMeansAnswer, later: _KMeansAnswer) -> _KMeansAnswer: ...
def kmeans_fit_partitions(
    layout: _KMeansLayout,
    settings: _Settings,
    ask: Callable[[_KMeansQuery], _KMeansAnswer],
    runner: Runner,
) -> _KMeansPartitionedFit: ...
def linkage_cut(tree: Array, n_clusters: int) -> Array: ...
def linkage_cut_at_height(tree: Array, height: float) -> Array: ...
def linkage_fit(
    source: Array | _Parts, linkage: str, edges: Array | None, runner: Runner
) -> tuple[Array, int]: ...
def silhouettes(source: Array | _Parts, labels: Array, runner: Runner) -> Array: ...
