from collections.abc import Callable
from typing import Any, TypeAlias, TypedDict, type_check_only

from mlrs._core import bayes as bayes
from mlrs._core import cluster as cluster
from mlrs._core import decomposition as decomposition
from mlrs._core import ensemble as ensemble
from mlrs._core import linear as linear
from mlrs._core import manifold as manifold
from mlrs._core import neighbors as neighbors
from mlrs._core import neural as neural
from mlrs._core import preprocessing as preprocessing
from mlrs._core import svm as svm
from mlrs._core import table as table
from mlrs._core import text as text
from mlrs._core import tree as tree
from numpy.typing import NDArray

__version__: str

_Array: TypeAlias = NDArray[Any]

@type_check_only
class CsrArrays(TypedDict):
    data: _Array
    indices: _Array
    indptr: _Array
    n_cols: int

@type_check_only
class UnconvertedArray(TypedDict):
    stored: _Array
    is_by_column: bool

@type_check_only
class MetricSpec(TypedDict):
    name: str
    p: float
    weights: _Array | None

@type_check_only
class Projection(TypedDict):
    measured: float
    projected: float
    serial: float
    longest_task: float

@type_check_only
class Runner(TypedDict):
    threads: int | None
    progress: Callable[[float], None] | None

def all_finite(x: _Array | CsrArrays, runner: Runner) -> bool: ...
def check_rows(x: _Array | CsrArrays, weights: _Array | None) -> None: ...
def sorted_rows(x: CsrArrays, runner: Runner) -> CsrArrays: ...
def converted(x: UnconvertedArray, runner: Runner) -> _Array: ...
def threads_under(environment: dict[str, str]) -> int: ...
def project(job: Callable[[], object], cores: int) -> Projection: ...
def simd_level() -> str: ...
