from collections.abc import Callable
from typing import Literal, TypedDict, type_check_only

from mlrs._core import Runner, UnconvertedArray
from mlrs._input import Array, CoreTable

# Predictions

def compute_scores(
    x: CoreTable | UnconvertedArray, coef: Array, intercept: Array, runner: Runner
) -> Array: ...
def predict_classes(
    x: CoreTable | UnconvertedArray, coef: Array, intercept: Array, runner: Runner
) -> Array: ...
def probabilities(scores: Array, runner: Runner) -> Array: ...
def log_probabilities(scores: Array, runner: Runner) -> Array: ...

# Sufficient statistics

@type_check_only
class SufficientStatistics(TypedDict):
    n_samples: int
    total_weight: float
    n_features: int
    input_epsilon: float
    origin: Array
    mean_offset: Array
    scatter: Array
    gram_errors: Array | None

def compute_statistics(
    x: CoreTable, y: Array | None, weights: Array | None, runner: Runner
) -> SufficientStatistics: ...
def merge_statistics(
    first: SufficientStatistics, second: SufficientStatistics, runner: Runner
) -> SufficientStatistics: ...
def assume_collinear(statistics: SufficientStatistics) -> SufficientStatistics: ...

# Least squares

@type_check_only
class LeastSquaresParams(TypedDict):
    alphas: list[float]
    fit_intercept: bool
    positive: bool
    solver: Literal["auto", "normal", "qr", "gd"]
    learning_rate: float | None
    rank_tol: float
    tol: float
    max_iter: int

@type_check_only
class LeastSquaresModel(TypedDict):
    coef: Array
    intercept: Array
    suits_float32: bool
    rank: int | None
    singular_values: Array | None
    n_iter: int
    converged: bool
    loss_curve: list[float]
    statistics: SufficientStatistics | None

def fit_least_squares(
    x: CoreTable, y: Array, weights: Array | None, params: LeastSquaresParams, runner: Runner
) -> LeastSquaresModel: ...
def fit_least_squares_to_statistics(
    statistics: SufficientStatistics, params: LeastSquaresParams, runner: Runner
) -> LeastSquaresModel: ...
def singular_values(
    statistics: SufficientStatistics, is_centred: bool, runner: Runner
) -> Array: ...

# Logistic regression

@type_check_only
class WarmStart(TypedDict):
    coef: Array
    intercept: Array

@type_check_only
class LogisticParams(TypedDict):
    l1: float
    l2: float
    fit_intercept: bool
    intercept_scaling: float | None
    solver: Literal["newton", "gd"]
    learning_rate: float | None
    tol: float
    max_iter: int
    warm_start: WarmStart | None

@type_check_only
class LogisticModel(TypedDict):
    coef: Array
    intercept: Array
    n_iter: int
    converged: bool
    separable: bool
    loss_curve: list[float]

def fit_logistic(
    x: CoreTable, labels: Array, weights: Array | None, params: LogisticParams, runner: Runner
) -> LogisticModel: ...

# Cross-validation of ridge and logistic regression

@type_check_only
class RidgeGrid(TypedDict):
    alphas: list[float]
    fit_intercept: bool

@type_check_only
class LabeledRows(TypedDict):
    x: CoreTable
    labels: Array
    training_weights: Array | None
    test_weights: Array | None

@type_check_only
class FoldPath(TypedDict):
    models: list[LogisticModel]
    accuracies: list[float]
    log_losses: list[float]

def ridge_leave_one_out(
    x: CoreTable,
    y: Array,
    weights: Array | None,
    grid: RidgeGrid,
    keeps_residuals: bool,
    runner: Runner,
) -> tuple[Array, Array | None, list[LeastSquaresModel | None]]: ...
def fit_ridge_folds(
    x: CoreTable,
    y: Array,
    weights: Array | None,
    folds: list[tuple[Array, Array]],
    grid: RidgeGrid,
    runner: Runner,
) -> list[list[LeastSquaresModel]]: ...
def cross_validate_logistic(
    rows: LabeledRows,
    folds: list[tuple[Array, Array]],
    strengths: list[float],
    params: LogisticParams,
    runner: Runner,
) -> list[FoldPath]: ...

# Logistic regression on partitions

@type_check_only
class Partition(TypedDict):
    x: CoreTable
    labels: Array
    weights: Array | None

@type_check_only
class Survey(TypedDict):
    class_totals: Array
    origin: Array

@type_check_only
class Setup(TypedDict):
    n_classes: int
    origin: Array
    params: LogisticParams

@type_check_only
class Query(TypedDict):
    name: Literal[
        "gradient",
        "hessian_product",
        "hessian_block",
        "moments",
        "absolute_moments",
        "large_changes",
    ]
    vector: Array | None
    outputs: list[int]
    without_negligible: bool

def survey_partition(partition: Partition, n_classes: int, runner: Runner) -> Survey: ...
def answer_query(
    partition: Partition, setup: Setup, point: Array, query: Query, runner: Runner
) -> Array: ...
def fit_logistic_to_partitions(
    class_totals: Array, origin: Array, params: LogisticParams, ask: Callable[[Array, Query], Array]
) -> LogisticModel: ...

# Standard errors

@type_check_only
class FittedCoefficients(TypedDict):
    coef: Array
    intercept: Array | None
    epsilon: float

@type_check_only
class SummaryParams(TypedDict):
    confidence: float
    cov_type: str

@type_check_only
class IntervalModel(TypedDict):
    origin: Array
    coefficients: Array
    factors: list[Array]
    scales: Array
    noise: Array | None
    critical_value: float

@type_check_only
class SummaryColumns(TypedDict):
    estimates: Array
    standard_errors: Array
    statistics: Array
    p_values: Array
    intervals: Array
    log_likelihood: float
    degrees_of_freedom: int
    r_squared: Array
    adjusted_r_squared: Array
    aic: float
    bic: float
    interval_model: IntervalModel | None

def predict_intervals(
    model: IntervalModel, x: CoreTable, weights: Array | None, runner: Runner
) -> Array: ...
def least_squares_summary(
    model: FittedCoefficients,
    x: CoreTable,
    y: Array,
    weights: Array | None,
    params: SummaryParams,
    runner: Runner,
) -> SummaryColumns: ...
def logistic_summary(
    model: FittedCoefficients,
    x: CoreTable,
    labels: Array,
    weights: Array | None,
    params: SummaryParams,
    runner: Runner,
) -> SummaryColumns: ...

# The elastic net

@type_check_only
class ElasticNetParams(TypedDict):
    l1_ratio: float
    fit_intercept: bool
    positive: bool
    tol: float
    max_iter: int

@type_check_only
class PathAlphas(TypedDict):
    given: list[float] | None
    count: int
    eps: float

@type_check_only
class ElasticNetModel(TypedDict):
    coef: Array
    intercept: Array
    dual_gap: Array
    n_iter: list[int]
    converged: bool

@type_check_only
class ElasticNetPath(TypedDict):
    alphas: Array
    model: ElasticNetModel

@type_check_only
class ElasticNetSearch(TypedDict):
    alphas: Array
    errors: Array
    l1_ratio: float
    alpha: float
    model: ElasticNetModel

def fit_elastic_net(
    x: CoreTable,
    y: Array,
    weights: Array | None,
    alpha: float,
    start: Array | None,
    params: ElasticNetParams,
    runner: Runner,
) -> ElasticNetModel: ...
def elastic_net_path(
    x: CoreTable,
    y: Array,
    weights: Array | None,
    alphas: PathAlphas,
    start: Array | None,
    params: ElasticNetParams,
    runner: Runner,
) -> ElasticNetPath: ...
def cross_validate_elastic_net(
    x: CoreTable,
    y: Array,
    weights: Array | None,
    folds: list[tuple[Array, Array]],
    l1_ratios: list[float],
    alphas: PathAlphas,
    params: ElasticNetParams,
    runner: Runner,
) -> ElasticNetSearch: ...
