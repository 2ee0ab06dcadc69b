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
def hot_columns(x: Array | CsrArrays, widths: list[int], runner: Runner) -> Array: ...
