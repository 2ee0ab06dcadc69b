from typing import Literal, TypedDict, type_check_only

from mlrs._core import Runner, UnconvertedArray
from mlrs._core.linear import SufficientStatistics
from mlrs._input import Array, CoreTable

@type_check_only
class PcaParams(TypedDict):
    n_components: int | float | Literal["mle"] | None
    full_svd: bool

@type_check_only
class PcaModel(TypedDict):
    mean: Array
    feature_variances: Array
    components: Array
    singular_values: Array
    explained_variance: Array
    explained_variance_ratio: Array
    noise_variance: float
    mean_suits_float32: bool
    components_suit_float32: bool
    n_samples: int
    converged: bool
    statistics: SufficientStatistics | None

@type_check_only
class PcaProjection(TypedDict):
    mean: Array
    components: Array
    explained_variance: Array
    noise_variance: float
    whiten: bool

@type_check_only
class SvdModel(TypedDict):
    components: Array
    singular_values: Array
    explained_variance: Array
    explained_variance_ratio: Array
    components_suit_float32: bool
    converged: bool
    coordinates: Array

def fit_pca(x: CoreTable, params: PcaParams, runner: Runner) -> PcaModel: ...
def fit_pca_to_statistics(
    statistics: SufficientStatistics, params: PcaParams, runner: Runner
) -> PcaModel: ...
def fit_pca_to_statistics_so_far(
    statistics: SufficientStatistics, params: PcaParams, runner: Runner
) -> PcaModel: ...
def is_in_safe_range(statistics: SufficientStatistics, params: PcaParams) -> bool: ...
def update_pca(
    model: PcaProjection,
    feature_variances: Array,
    n_samples: int,
    x: CoreTable,
    params: PcaParams,
    runner: Runner,
) -> PcaModel: ...
def principal_coordinates(x: CoreTable, n_components: int, runner: Runner) -> Array: ...
def fit_truncated_svd(x: CoreTable, n_components: int, runner: Runner) -> SvdModel: ...
def transform(model: PcaProjection, x: CoreTable | UnconvertedArray, runner: Runner) -> Array: ...
def inverse_transform(model: PcaProjection, x: CoreTable, runner: Runner) -> Array: ...
def covariance(model: PcaProjection, runner: Runner) -> Array: ...
def precision(model: PcaProjection, runner: Runner) -> Array: ...
def score_samples(model: PcaProjection, x: CoreTable, runner: Runner) -> Array: ...
