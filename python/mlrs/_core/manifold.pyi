from typing import TypedDict, type_check_only

from mlrs._core import MetricSpec, Runner
from mlrs._input import Array, CoreTable

@type_check_only
class TsneParams(TypedDict):
    n_components: int
    perplexity: float
    metric: MetricSpec | None
    angle: float | None
    early_exaggeration: float
    learning_rate: float | None
    max_iter: int
    n_iter_without_progress: int
    min_grad_norm: float
    seed: int

@type_check_only
class TsneInit(TypedDict):
    positions: Array | None
    is_principal: bool

@type_check_only
class TsneModel(TypedDict):
    embedding: Array
    kl_divergence: float
    n_steps: int
    learning_rate: float

@type_check_only
class TsnePlacement(TypedDict):
    embedding: Array
    perplexity: float
    metric: MetricSpec | None
    angle: float | None

def fit_tsne(x: CoreTable, init: TsneInit, params: TsneParams, runner: Runner) -> TsneModel: ...
def place(model: TsnePlacement, x: CoreTable, queries: CoreTable, runner: Runner) -> Array: ...
