from typing import Literal, TypeAlias, TypedDict, type_check_only

from mlrs._core import Runner
from mlrs._input import Array, CoreTable

_Activation: TypeAlias = Literal["identity", "logistic", "tanh", "relu", "exp"]

@type_check_only
class InputScale(TypedDict):
    low: float
    width: float

@type_check_only
class LayerArrays(TypedDict):
    weights: Array
    biases: Array

@type_check_only
class Network(TypedDict):
    layers: list[LayerArrays]
    input_scale: InputScale
    hidden_activation: _Activation
    output_activation: _Activation

@type_check_only
class DatasetArrays(TypedDict):
    x: CoreTable
    y: Array
    weights: Array | None
    is_poisson: bool

@type_check_only
class MlpParams(TypedDict):
    activation: _Activation
    alpha: float
    input_scale: InputScale
    solver: Literal["lbfgs", "sgd", "adam"]
    tol: float
    max_iter: int
    max_fun: int
    learning_rate: Literal["constant", "invscaling", "adaptive"]
    learning_rate_init: float
    power_t: float
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    batch_size: int
    shuffle: bool
    dropout: float
    n_iter_no_change: int
    early_stopping: bool
    validation_fraction: float
    score_weights: Array | None
    validation: DatasetArrays | None

@type_check_only
class FirstStep(TypedDict):
    loss: float
    squared_norm: float

@type_check_only
class OptimizerState(TypedDict):
    seed: int
    n_epochs: int
    n_steps: int
    n_samples_seen: int
    n_epochs_no_change: int
    learning_rate_factor: float
    best_loss: float
    best_score: float
    moments: list[list[LayerArrays]]
    first_step: FirstStep

@type_check_only
class MlpState(TypedDict):
    layers: list[LayerArrays]
    optimizer: OptimizerState

@type_check_only
class MlpInit(TypedDict):
    layer_sizes: list[int]
    activation: _Activation
    given_layers: list[LayerArrays]
    input_scale: InputScale
    seed: int

@type_check_only
class MlpFit(TypedDict):
    state: MlpState
    losses: list[float]
    validation_scores: list[float]
    n_iter: int
    converged: bool

@type_check_only
class RbmWeights(TypedDict):
    hidden_layer: LayerArrays
    visible_biases: Array

@type_check_only
class RbmArrays(RbmWeights):
    chains: Array

@type_check_only
class RbmShape(TypedDict):
    n_visible: int
    n_hidden: int
    n_chains: int

@type_check_only
class RunParams(TypedDict):
    learning_rate: float
    n_epochs: int
    seed: int

@type_check_only
class BeliefArrays(TypedDict):
    recognition: list[LayerArrays]
    generative: list[LayerArrays]
    top: RbmArrays
    input_scale: InputScale
    is_binary: bool

@type_check_only
class FineTuned(TypedDict):
    model: BeliefArrays
    reconstruction_errors: list[float]

@type_check_only
class SampleParams(TypedDict):
    n_samples: int
    n_gibbs_steps: int
    seed: int

def forward(network: Network, x: CoreTable, runner: Runner, *, is_f32: bool) -> Array: ...
def is_in_unit_range(x: CoreTable, runner: Runner) -> bool: ...
def mlp_initialize(init: MlpInit, *, is_f32: bool) -> MlpState: ...
def mlp_train(
    state: MlpState, data: DatasetArrays, params: MlpParams, runner: Runner, *, is_f32: bool
) -> MlpFit: ...
def rbm_initialize(shape: RbmShape, seed: int, *, is_f32: bool) -> RbmArrays: ...
def rbm_train(
    model: RbmArrays, x: CoreTable, params: RunParams, runner: Runner, *, is_f32: bool
) -> RbmArrays: ...
def rbm_gibbs(
    model: RbmWeights, x: CoreTable, seed: int, runner: Runner, *, is_f32: bool
) -> Array: ...
def rbm_pseudo_likelihoods(
    model: RbmWeights, x: CoreTable, flips: Array, runner: Runner, *, is_f32: bool
) -> Array: ...
def belief_pretrain(
    x: CoreTable, hidden_sizes: list[int], batch_size: int, params: RunParams, runner: Runner
) -> BeliefArrays: ...
def belief_fine_tune(
    model: BeliefArrays, x: CoreTable, params: RunParams, runner: Runner, *, is_f32: bool
) -> FineTuned: ...
def belief_sample(
    model: BeliefArrays, params: SampleParams, runner: Runner, *, is_f32: bool
) -> Array: ...
def belief_inverse_transform(
    model: BeliefArrays, top_units: CoreTable, runner: Runner, *, is_f32: bool
) -> Array: ...
