from collections.abc import Callable, Sequence
from typing import Literal, NotRequired, Self, TypeAlias, TypedDict, final, type_check_only

from mlrs._core import Runner, UnconvertedArray
from mlrs._input import Array, CoreTable

_Criterion: TypeAlias = Literal["gini", "entropy", "squared_error", "absolute_error", "poisson"]

@type_check_only
class ClassTargets(TypedDict):
    labels: Array
    n_classes: list[int]

@type_check_only
class TreeProblem(TypedDict):
    x: CoreTable
    n_categories: list[int | None]
    targets: Array | ClassTargets
    weights: Array | None

@type_check_only
class TreeParams(TypedDict):
    method: Literal["best", "random", "id3", "c4.5"]
    confidence: float | None
    criterion: _Criterion
    max_depth: int | None
    min_samples_split: int
    min_samples_leaf: int
    min_weight_fraction_leaf: float
    max_features: int
    max_leaf_nodes: int | None
    min_impurity_decrease: float
    ccp_alpha: float
    monotonic: list[int]

@type_check_only
class FlatTree(TypedDict):
    n_features: int
    widths: list[int]
    criterion: _Criterion
    kinds: Array
    n_samples: Array
    features: Array
    rounded_thresholds: NotRequired[Array | None]
    thresholds: Array
    categories: Array
    value_counts: Array
    value_columns: Array
    values: Array
    weights_and_impurities: Array
    leaf_weights: NotRequired[Array | None]
    leaf_impurities: NotRequired[Array | None]
    node_ids: NotRequired[Array | None]

@type_check_only
class LinkedTree(TypedDict):
    n_features: int
    widths: list[int]
    criterion: _Criterion
    rounds_to_f32: bool
    children_left: Array
    children_right: Array
    features: Array
    thresholds: Array
    missing_go_to_left: Array
    categories: Array | None
    category_starts: Array | None
    n_samples: Array
    weights: Array
    impurities: Array
    values: Array

@type_check_only
class TreeShape(TypedDict):
    n_nodes: int
    n_features: int
    widths: list[int]

@type_check_only
class NodeArrays(TypedDict):
    children_left: Array
    children_right: Array
    feature: Array
    threshold: Array
    missing_go_to_left: Array
    n_node_samples: Array
    weighted_n_node_samples: Array
    impurity: Array
    depth: Array

@type_check_only
class Branch(TypedDict):
    child: int
    categories: list[int]

@type_check_only
class PruningPath(TypedDict):
    ccp_alphas: Array
    impurities: Array

@type_check_only
class DecisionPaths(TypedDict):
    data: Array
    indices: Array
    indptr: Array
    offsets: Array

@type_check_only
class Stages(TypedDict):
    base_scores: Array
    learning_rates: Array

@type_check_only
class TreeEnsemble(TypedDict):
    trees: list[Tree]
    stages: Stages | None
    allows_infinities: bool

@final
class Tree:
    def __new__(cls, arrays: FlatTree | Tree) -> Self: ...
    def to_flat(self) -> FlatTree: ...
    def shape(self) -> TreeShape: ...
    def node_ids(self) -> Array | None: ...
    def node_arrays(self, runner: Runner) -> NodeArrays: ...
    def node_values(self, runner: Runner) -> Array: ...
    def branches(self, node: int) -> list[Branch]: ...
    def feature_importances(self, runner: Runner) -> Array: ...
    def impurity_decreases(self, runner: Runner) -> Array: ...
    def pruning_path(self, runner: Runner) -> PruningPath: ...

@final
class Predictor:
    def __new__(cls, trees: Sequence[Tree], runner: Runner) -> Self: ...
    def predict(
        self, x: CoreTable | UnconvertedArray, make_runner: Callable[[], Runner]
    ) -> Array: ...
    def predict_log(
        self, x: CoreTable | UnconvertedArray, make_runner: Callable[[], Runner]
    ) -> Array: ...
    def predict_classes(
        self, x: CoreTable | UnconvertedArray, make_runner: Callable[[], Runner]
    ) -> Array: ...
    def apply(
        self, x: CoreTable | UnconvertedArray, make_runner: Callable[[], Runner]
    ) -> Array: ...

@final
class Explainer:
    def __new__(
        cls,
        model: TreeEnsemble,
        background: CoreTable | None,
        players: tuple[Sequence[int], int] | None,
        runner: Runner,
    ) -> Self: ...
    def expected_values(self) -> Array: ...
    def explain(
        self, x: CoreTable, background: CoreTable | None, interactions: bool, runner: Runner
    ) -> Array: ...

def decision_paths(trees: Sequence[Tree], leaves: Array, runner: Runner) -> DecisionPaths: ...
def from_linked(trees: Sequence[LinkedTree], runner: Runner) -> list[Tree]: ...
def partial_dependence(
    trees: Sequence[Tree], scales: Array, features: Sequence[int], grid: Array, runner: Runner
) -> Array: ...
def fit(problem: TreeProblem, params: TreeParams, seed: int, runner: Runner) -> Tree: ...
def mean_importances(trees: Sequence[Tree], runner: Runner) -> Array: ...
