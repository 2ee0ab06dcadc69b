from typing import Literal, TypeAlias, TypedDict, type_check_only

from mlrs._core import CsrArrays, Runner
from mlrs._input import Array

@type_check_only
class NumbersBlock(TypedDict):
    kind: Literal["numbers"]
    values: Array
    is_by_column: bool
    operations: tuple[tuple[str, Array | None], ...]
    allows_nan: bool
    allows_infinity: bool

@type_check_only
class LookupBlock(TypedDict):
    kind: Literal["lookup"]
    codes: list[Array]
    tables: list[list[float]]

@type_check_only
class IndicatorsBlock(TypedDict):
    kind: Literal["indicators"]
    codes: list[Array]
    positions: list[list[int]]
    widths: list[int]

@type_check_only
class SparseBlock(TypedDict):
    kind: Literal["sparse"]
    matrix: Array | CsrArrays

_Block: TypeAlias = NumbersBlock | LookupBlock | IndicatorsBlock | SparseBlock

def write_blocks(
    blocks: list[_Block], n_rows: int, runner: Runner, *, is_sparse: bool, is_f32: bool
) -> Array | CsrArrays: ...

@type_check_only
class ColumnSummaries(TypedDict):
    statistics: Array
    n_missing: Array
    has_infinity: bool

def summarize_columns(
    x: Array | CsrArrays,
    statistic: Literal["mean", "median", "most_frequent"],
    runner: Runner,
    *,
    is_by_column: bool,
) -> ColumnSummaries: ...

@type_check_only
class Factorization(TypedDict):
    codes: Array
    first_rows: Array

def factorize(columns: list[Array], runner: Runner) -> list[Factorization]: ...
def count_codes(codes: Array, n_codes: int) -> Array: ...
def hot_columns(x: Array | CsrArrays, widths: list[int], runner: Runner) -> Array: ...

@type_check_only
class LabelIndices(TypedDict):
    indices: Array
    are_all_found: bool

def label_indices(x: Array, starts: Array, runner: Runner) -> LabelIndices: ...

@type_check_only
class Standardization(TypedDict):
    mean: Array
    variance: Array
    scale: Array

def dense_moments(x: NumbersBlock, sample_weight: Array | None, runner: Runner) -> Array: ...
def sparse_moments(x: Array | CsrArrays, sample_weight: Array | None, runner: Runner) -> Array: ...
def merge_moments(total: Array, other: Array, runner: Runner) -> None: ...
def standardization(
    moments: Array, with_mean: bool, with_std: bool, runner: Runner
) -> Standardization: ...
def scale_sparse(
    stored: Array, columns: Array, scales: Array, runner: Runner, *, is_inverse: bool
) -> Array: ...

@type_check_only
class ColumnExtrema(TypedDict):
    min: Array
    max: Array

def column_extrema(x: NumbersBlock, runner: Runner) -> ColumnExtrema: ...
def range_factors(min: Array, max: Array, width: float) -> Array: ...
def maps_min_to_low(min: Array, scale: Array, intercepts: Array, low: float) -> bool: ...
