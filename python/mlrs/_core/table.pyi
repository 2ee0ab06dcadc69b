from typing import TypedDict, type_check_only

from mlrs._input import Array

@type_check_only
class NumericCells(TypedDict):
    values: Array
    has_boolean: bool
    has_number: bool

@type_check_only
class Factorized(TypedDict):
    codes: Array
    uniques: list[object]

@type_check_only
class DistinctCells(TypedDict):
    codes: Array
    values: list[object]

@type_check_only
class ParsedCells(TypedDict):
    contents: Array
    numbers: Array

def as_numbers(cells: Array) -> NumericCells | None: ...
def distinct_cells(cells: Array, nan: float) -> DistinctCells: ...
def factorize(cells: Array) -> Factorized: ...
def parse(cells: list[object]) -> ParsedCells: ...
