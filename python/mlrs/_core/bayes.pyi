from typing import Literal, TypedDict, type_check_only

from mlrs._core import Runner
from mlrs._input import Array, CoreTable

@type_check_only
class BatchArrays(TypedDict):
    x: CoreTable
    labels: Array
    n_classes: int
    weights: Array | None

@type_check_only
class BatchStatistics(TypedDict):
    statistics: Array
    class_totals: Array

@type_check_only
class EventModel(TypedDict):
    kind: Literal["count", "binary"]
    threshold: float | None

@type_check_only
class CategoryArrays(TypedDict):
    values: Array | None
    n_categories: list[int]

@type_check_only
class FoundCategories(TypedDict):
    values: Array
    n_categories: list[int]

@type_check_only
class Normals(TypedDict):
    means: Array
    variances: Array
    epsilon: float

@type_check_only
class Conditionals(TypedDict):
    log_probs: Array
    is_parent: Array

def log_probabilities(counts: Array, alphas: Array, runner: Runner) -> Array: ...
def posteriors(joint: Array, log_priors: Array, runner: Runner, *, logarithms: bool) -> Array: ...
def predict_classes(joint: Array, log_priors: Array) -> Array: ...
def gaussian_statistics(
    batch: BatchArrays, runner: Runner, earlier: Array | None = None
) -> BatchStatistics: ...
def gaussian_merge(total: Array, other: Array, runner: Runner) -> None: ...
def gaussian_normals(statistics: Array, smoothing: float, runner: Runner) -> Normals: ...
def gaussian_joint_log_proba(
    x: Array, means: Array, variances: Array, log_priors: Array, runner: Runner
) -> Array: ...
def count_statistics(batch: BatchArrays, event: EventModel, runner: Runner) -> BatchStatistics: ...
def complement_weights(counts: Array, alphas: Array, runner: Runner, *, norm: bool) -> Array: ...
def bernoulli_log_probabilities(
    sums: Array, class_totals: Array, alphas: Array, runner: Runner
) -> Array: ...
def count_predict(
    x: CoreTable, event: EventModel, log_probs: Array, log_priors: Array, runner: Runner
) -> Array: ...
def count_joint_log_proba(
    x: CoreTable, event: EventModel, log_probs: Array, log_priors: Array, runner: Runner
) -> Array: ...
def find_categories(x: Array, weights: Array | None, runner: Runner) -> FoundCategories: ...
def categorical_log_probabilities(
    counts: Array, categories: CategoryArrays, alpha: float, runner: Runner
) -> list[Array]: ...
def categorical_statistics(
    batch: BatchArrays, categories: CategoryArrays, runner: Runner
) -> BatchStatistics: ...
def categorical_joint_log_proba(
    x: Array, categories: CategoryArrays, log_probs: list[Array], log_priors: Array, runner: Runner
) -> Array: ...
def aode_statistics(
    batch: BatchArrays, categories: CategoryArrays, runner: Runner
) -> BatchStatistics: ...
def aode_conditionals(
    pairs: Array,
    categories: CategoryArrays,
    n_classes: int,
    alpha: float,
    min_parent_count: float,
    runner: Runner,
) -> Conditionals: ...
def aode_joint_log_proba(
    x: Array,
    categories: CategoryArrays,
    log_probs: Array,
    is_parent: Array,
    log_priors: Array,
    runner: Runner,
) -> Array: ...
