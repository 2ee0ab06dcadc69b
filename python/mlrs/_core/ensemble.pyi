from collections.abc import Callable, Sequence
from typing import Literal, Self, TypeAlias, TypedDict, final, type_check_only

from mlrs._core import Runner, UnconvertedArray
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

@type_check_only
class SubsamplesSpec(TypedDict):
    n_rows: int
    n_features: int
    weights: Array | None
    n_draws: int
    n_drawn_features: int
    bootstrap: bool
    seeds: list[int]

@type_check_only
class LeafRows(TypedDict):
    first_nodes: Array
    indptr: Array
    rows: Array

@type_check_only
class LeafTargetsSpec(LeafRows):
    targets: Array
    weights: Array | None

@final
class IsolationScorer:
    def __new__(cls, trees: Sequence[Tree], runner: Runner) -> Self: ...
    def score_samples(self, x: CoreTable, runner: Runner) -> Array: ...

_Link: TypeAlias = Literal["identity", "log", "logit", "half_logit"]
_Response: TypeAlias = Literal["scores", "values", "classes", "probabilities", "log_probabilities"]

@type_check_only
class BoostedModel(TypedDict):
    link: _Link
    base_scores: Array
    learning_rates: Array
    trees: list[Tree]

@type_check_only
class BoostingDataset(TypedDict):
    x: CoreTable
    y: Array
    weights: Array | None
    initial_scores: Array | None

@type_check_only
class BoostingProblem(TypedDict):
    train: BoostingDataset
    n_categories: list[int | None]
    validation: Array | BoostingDataset | None

@type_check_only
class LossEvaluation(TypedDict):
    gradients: Array
    hessians: Array
    losses: Array | None

@type_check_only
class LossSpec(TypedDict):
    name: str
    link: _Link
    n_scores: int
    quantile: float
    function: Callable[[Array, Array], LossEvaluation] | None

@type_check_only
class HistogramSpec(TypedDict):
    max_leaf_nodes: int | None
    max_depth: int | None
    min_samples_leaf: int
    l2_regularization: float
    max_features: float
    max_bins: int
    monotonic: list[int]
    interactions: int | list[list[int]] | None

@type_check_only
class BoostingParams(TypedDict):
    grower: HistogramSpec | TreeParams
    learning_rate: float
    max_iter: int
    subsample: float
    n_iter_no_change: int | None
    tol: float
    records_losses: bool
    seed: int

@type_check_only
class WarmStart(TypedDict):
    model: BoostedModel
    watched: Array

@type_check_only
class NewStages(TypedDict):
    base_scores: Array
    learning_rates: Array
    trees: list[Tree]
    train_losses: Array
    out_of_bag_losses: Array
    validation_losses: Array

@type_check_only
class StageReport(TypedDict):
    stages: NewStages
    train_scores: Array
    validation_scores: Array | None

@type_check_only
class VerdictSpec(TypedDict):
    stop: bool
    watch: float | None

@type_check_only
class ObserverSpec(TypedDict):
    function: Callable[[StageReport], VerdictSpec]
    rows: Array
    wants_validation_scores: bool

@final
class BoostedPredictor:
    def __new__(cls, model: BoostedModel, allow_infinities: bool, runner: Runner) -> Self: ...
    def predict(
        self, x: CoreTable, response: _Response, make_runner: Callable[[], Runner]
    ) -> Array: ...
    def apply(
        self, x: CoreTable | UnconvertedArray, make_runner: Callable[[], Runner]
    ) -> Array: ...

_Message: TypeAlias = tuple[str, list[int], list[float], bytes]

@type_check_only
class ColumnBinsSpec(TypedDict):
    thresholds: Array | None
    counts: Array | None

@type_check_only
class BoostingSurvey(TypedDict):
    n_rows: int
    n_weighted: int
    targets: Array
    weights: Array
    largest_target: float
    common_weight: float | None

@final
class BoostingPartition:
    def __new__(
        cls,
        problem: BoostingProblem,
        loss: LossSpec,
        columns: Sequence[ColumnBinsSpec],
        runner: Runner,
    ) -> Self: ...
    def answer(
        self, steps: Sequence[_Message], question: _Message, runner: Runner
    ) -> tuple[Array, Array]: ...

def quantile_ranks(n_rows: int) -> Array: ...
def bin_thresholds(
    sample: CoreTable, weights: Array | None, max_bins: int, min_samples_leaf: int, runner: Runner
) -> list[Array | None]: ...
def boost_partitions(
    survey: BoostingSurvey,
    columns: Sequence[ColumnBinsSpec],
    loss: LossSpec,
    params: BoostingParams,
    ask: Callable[[list[_Message], _Message], tuple[Array, ...]],
    observer: ObserverSpec | None,
    runner: Runner,
) -> NewStages: ...
def boost(
    problem: BoostingProblem,
    loss: LossSpec,
    params: BoostingParams,
    start: WarmStart | None,
    observer: ObserverSpec | None,
    runner: Runner,
) -> NewStages: ...
def transform_scores(scores: Array, link: _Link, response: _Response, runner: Runner) -> Array: ...
def gain_importances(trees: Sequence[Tree], runner: Runner) -> Array: ...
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
def grow_isolation_trees(
    x: CoreTable, n_categories: Sequence[int | None], subsamples: SubsamplesSpec, runner: Runner
) -> list[Tree]: ...
def subsample_rows(subsamples: SubsamplesSpec, runner: Runner) -> list[Array]: ...
def subsample_features(subsamples: SubsamplesSpec, runner: Runner) -> list[Array]: ...
def leaf_rows(
    trees: Sequence[Tree], forest: Predictor, x: CoreTable, weights: Array | None, runner: Runner
) -> LeafRows: ...
def predict_quantiles(
    forest: Predictor,
    leaves: LeafTargetsSpec,
    x: CoreTable,
    levels: Sequence[float],
    runner: Runner,
) -> Array: ...
