from typing import Literal, Self, TypedDict, final, type_check_only

from mlrs._core import MetricSpec, Runner
from mlrs._input import Array, CoreTable

@type_check_only
class Neighbors(TypedDict):
    distances: Array
    indices: Array

@type_check_only
class RadiusGraph(TypedDict):
    distances: Array
    indices: Array
    indptr: Array

@type_check_only
class NeighborVotes(TypedDict):
    distances: Array
    indices: Array
    by_distance: bool
    weights: Array | None

@type_check_only
class ClassTargets(TypedDict):
    labels: Array
    n_classes: int

@type_check_only
class RadiusRule(TypedDict):
    radius: float
    by_distance: bool

@type_check_only
class RadiusPrediction(TypedDict):
    means: Array
    isolated: Array

@type_check_only
class LocalDensities(TypedDict):
    k_distances: Array
    reachabilities: Array
    factors: Array

@final
class NeighborIndex:
    def __new__(
        cls,
        x: CoreTable,
        metric: MetricSpec | None,
        algorithm: Literal["auto", "kd_tree", "ball_tree", "brute"],
        runner: Runner,
    ) -> Self: ...
    def uses_tree(self) -> bool: ...
    def nearest(
        self, x: CoreTable, queries: CoreTable | None, k: int, runner: Runner
    ) -> Neighbors: ...
    def within(
        self, x: CoreTable, queries: CoreTable | None, radii: Array, is_narrow: bool, runner: Runner
    ) -> RadiusGraph: ...
    def count_within(
        self, x: CoreTable, queries: CoreTable | None, radii: Array, runner: Runner
    ) -> Array: ...
    def predict_within(
        self,
        x: CoreTable,
        queries: CoreTable | None,
        rule: RadiusRule,
        targets: ClassTargets | Array,
        runner: Runner,
    ) -> RadiusPrediction: ...

@final
class RowMap:
    @staticmethod
    def centering() -> RowMap: ...
    @staticmethod
    def whitening(
        x: CoreTable, precision: Array | None, covariance: Array | None, runner: Runner
    ) -> RowMap: ...
    def apply(self, x: CoreTable, runner: Runner) -> Array: ...

def variances(x: CoreTable, runner: Runner) -> Array: ...
def predict_means(votes: NeighborVotes, targets: Array, runner: Runner) -> Array: ...
def class_probabilities(
    votes: NeighborVotes, labels: Array, n_classes: int, runner: Runner
) -> Array: ...
def predict_classes(
    votes: NeighborVotes, labels: Array, n_classes: int, runner: Runner
) -> Array: ...
def predict_from_graph(
    indptr: Array, indices: Array, weights: Array, targets: ClassTargets | Array, runner: Runner
) -> RadiusPrediction: ...
def fit_outlier_factors(distances: Array, indices: Array, runner: Runner) -> LocalDensities: ...
def outlier_factors(
    distances: Array, indices: Array, k_distances: Array, reachabilities: Array, runner: Runner
) -> Array: ...
