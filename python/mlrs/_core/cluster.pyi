from collections.abc import Callable
from typing import Literal, TypeAlias, TypedDict, type_check_only

from mlrs._core import MetricSpec, Runner
from mlrs._input import Array, CoreTable

@type_check_only
class KMeansParams(TypedDict):
    n_clusters: int
    init: Literal["k-means++", "random", "given"]
    n_init: int
    initial_centers: list[Array]
    metric: MetricSpec
    max_iter: int
    tol: float
    seed: int

@type_check_only
class FittedKMeans(TypedDict):
    centers: Array
    labels: Array
    inertia: float
    n_iter: int
    converged: bool

@type_check_only
class Assignment(TypedDict):
    labels: Array
    inertia: float

def kmeans_fit(
    x: CoreTable, weights: Array | None, params: KMeansParams, runner: Runner
) -> FittedKMeans: ...
def kmeans_predict(x: CoreTable, centers: Array, metric: MetricSpec, runner: Runner) -> Array: ...
def kmeans_score(
    x: CoreTable, weights: Array | None, centers: Array, metric: MetricSpec, runner: Runner
) -> Assignment: ...
def kmeans_transform(x: CoreTable, centers: Array, metric: MetricSpec, runner: Runner) -> Array: ...

@type_check_only
class MiniBatchParams(TypedDict):
    kmeans: KMeansParams
    batch_size: int
    init_size: int
    max_no_improvement: int | None
    reassignment_ratio: float

@type_check_only
class MiniBatchState(TypedDict):
    centers: Array
    weights: Array
    n_steps: int
    since_reassignment: int

@type_check_only
class FittedMiniBatch(TypedDict):
    state: MiniBatchState
    inertia: float
    n_iter: int
    converged: bool

def minibatch_fit(
    x: CoreTable, weights: Array | None, params: MiniBatchParams, runner: Runner
) -> FittedMiniBatch: ...
def minibatch_step(
    x: CoreTable,
    weights: Array | None,
    params: MiniBatchParams,
    state: MiniBatchState | None,
    runner: Runner,
) -> MiniBatchState: ...

@type_check_only
class KMeansLayout(TypedDict):
    n_rows: int
    n_cols: int
    is_f32: bool

@type_check_only
class KMeansPartition(TypedDict):
    x: CoreTable
    weights: Array | None
    first_row: int

@type_check_only
class KMeansQuery(TypedDict):
    kind: Literal["summary", "farthest", "sample_by_weight", "sample_by_cost"]
    centers: Array
    count: int
    seed: int

@type_check_only
class KMeansSummary(TypedDict):
    sums: Array
    errors: Array
    sizes: Array
    inertia: float
    fingerprint: int

@type_check_only
class KMeansTopRows(TypedDict):
    count: int
    keys: Array
    indices: Array
    labels: Array
    weights: Array
    values: Array

_KMeansAnswer: TypeAlias = KMeansSummary | KMeansTopRows

@type_check_only
class FittedPartitions(TypedDict):
    centers: Array
    inertia: float
    n_iter: int
    converged: bool
    n_nonempty_clusters: int

def kmeans_answer(
    partition: KMeansPartition, query: KMeansQuery, runner: Runner
) -> _KMeansAnswer: ...
def kmeans_merge_answers(earlier: _KMeansAnswer, later: _KMeansAnswer) -> _KMeansAnswer: ...
def kmeans_fit_partitions(
    layout: KMeansLayout,
    params: KMeansParams,
    ask: Callable[[KMeansQuery], _KMeansAnswer],
    runner: Runner,
) -> FittedPartitions: ...

@type_check_only
class DistanceSource(TypedDict):
    x: CoreTable
    metric: MetricSpec | None

@type_check_only
class FittedHierarchy(TypedDict):
    linkage_matrix: Array
    n_components: int

def linkage_cut(tree: Array, n_clusters: int) -> Array: ...
def linkage_cut_at_height(tree: Array, height: float) -> Array: ...
def linkage_fit(
    source: Array | DistanceSource,
    linkage: Literal["single", "complete", "average", "weighted", "ward", "centroid", "median"],
    edges: Array | None,
    runner: Runner,
) -> FittedHierarchy: ...
def silhouettes(source: Array | DistanceSource, labels: Array, runner: Runner) -> Array: ...

@type_check_only
class FittedDbscan(TypedDict):
    labels: Array
    core_rows: Array

def dbscan_fit(
    source: DistanceSource,
    weights: Array | None,
    eps: float,
    min_samples: int,
    algorithm: str,
    runner: Runner,
) -> FittedDbscan: ...

@type_check_only
class HdbscanParams(TypedDict):
    min_cluster_size: int
    min_samples: int
    alpha: float
    selects_leaves: bool
    selection_epsilon: float
    max_cluster_size: int | None
    allow_single_cluster: bool
    max_distance: float | None
    algorithm: str
    stores_centroids: bool
    stores_medoids: bool

@type_check_only
class FittedHdbscan(TypedDict):
    labels: Array
    probabilities: Array
    core_distances: Array
    linkage_matrix: Array
    condensed_tree: Array
    cluster_nodes: Array
    reaches: Array
    deaths: Array
    centroids: Array | None
    medoids: Array | None

@type_check_only
class HdbscanPredictor(TypedDict):
    labels: Array
    probabilities: Array
    core_distances: Array
    reaches: Array
    deaths: Array
    alpha: float

@type_check_only
class Memberships(TypedDict):
    labels: Array
    probabilities: Array

def hdbscan_cut(tree: Array, distance: float, min_cluster_size: int) -> Array: ...
def hdbscan_fit(
    source: DistanceSource, rows: CoreTable, params: HdbscanParams, runner: Runner
) -> FittedHdbscan: ...
def hdbscan_predict(
    model: HdbscanPredictor, distances: Array, indices: Array, runner: Runner
) -> Memberships: ...
