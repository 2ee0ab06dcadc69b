from typing import Literal, TypedDict, type_check_only

from mlrs._core import Runner
from mlrs._input import Array, CoreTable

# Machines with a kernel

@type_check_only
class KernelSpec(TypedDict):
    name: Literal["linear", "poly", "rbf", "sigmoid", "precomputed"]
    gamma: float
    coef0: float
    degree: int

@type_check_only
class SvmParams(TypedDict):
    kernel: KernelSpec
    c: float
    tol: float
    shrinking: bool
    cache_bytes: int
    max_iter: int | None

@type_check_only
class Calibration(TypedDict):
    seed: int
    frequencies: Array | None

@type_check_only
class PlattSigmoid(TypedDict):
    a: float
    b: float

@type_check_only
class SvmModel(TypedDict):
    support: Array
    support_vectors: CoreTable
    n_support: list[int]
    dual_coef: Array
    coef: CoreTable | None
    intercept: Array
    sigmoids: list[PlattSigmoid]
    n_iter: Array
    converged: bool

@type_check_only
class SvmModelView(TypedDict):
    kernel: KernelSpec
    support: Array
    support_vectors: CoreTable
    n_support: list[int]
    dual_coef: Array
    coef: CoreTable | None
    intercept: Array

def scaled_gamma(x: CoreTable, weights: Array | None, runner: Runner) -> float: ...
def fit_svc(
    x: CoreTable,
    labels: Array,
    weights: Array | None,
    params: SvmParams,
    calibration: Calibration | None,
    runner: Runner,
) -> SvmModel: ...
def fit_svr(
    x: CoreTable, y: Array, weights: Array | None, params: SvmParams, epsilon: float, runner: Runner
) -> SvmModel: ...
def fit_nu_svc(
    x: CoreTable,
    labels: Array,
    weights: Array | None,
    params: SvmParams,
    nu: float,
    calibration: Calibration | None,
    runner: Runner,
) -> SvmModel: ...
def fit_nu_svr(
    x: CoreTable, y: Array, weights: Array | None, params: SvmParams, nu: float, runner: Runner
) -> SvmModel: ...
def fit_one_class(
    x: CoreTable, weights: Array | None, params: SvmParams, nu: float, runner: Runner
) -> SvmModel: ...
def predict_classes(model: SvmModelView, x: CoreTable, runner: Runner) -> Array: ...
def decision_values(model: SvmModelView, x: CoreTable, runner: Runner) -> Array: ...
def class_scores(model: SvmModelView, x: CoreTable, runner: Runner) -> Array: ...
def probabilities(
    model: SvmModelView, x: CoreTable, sigmoids: list[PlattSigmoid], runner: Runner
) -> Array: ...

# LinearSVC

@type_check_only
class LinearSvcParams(TypedDict):
    objective: Literal["squared_hinge", "hinge", "l1_squared_hinge", "crammer_singer"]
    c: float
    class_weights: list[float] | None
    intercept_scaling: float
    tol: float
    max_iter: int
    seed: int

@type_check_only
class LinearSvcModel(TypedDict):
    coef: Array
    intercept: Array
    n_iter: int
    converged: bool

def fit_linear_svc(
    x: CoreTable, labels: Array, weights: Array | None, params: LinearSvcParams, runner: Runner
) -> LinearSvcModel: ...

# LinearSVR

@type_check_only
class LinearSvrParams(TypedDict):
    loss: Literal["epsilon_insensitive", "squared_epsilon_insensitive"]
    epsilon: float
    c: float
    intercept_scaling: float
    tol: float
    max_iter: int
    seed: int

@type_check_only
class LinearSvrModel(TypedDict):
    coef: Array
    intercept: float
    n_iter: int
    converged: bool

def fit_linear_svr(
    x: CoreTable, y: Array, weights: Array | None, params: LinearSvrParams, runner: Runner
) -> LinearSvrModel: ...
