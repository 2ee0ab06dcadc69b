from collections.abc import Callable, Iterable
from typing import Any, Self, TypedDict, final, type_check_only

from mlrs._core import CsrArrays, Runner
from mlrs._input import Array, CoreTable

@type_check_only
class PackedTerms(TypedDict):
    bytes: Array
    offsets: Array

@type_check_only
class AnalyzerParams(TypedDict):
    alphabet: Alphabet
    unit: str
    pattern: str
    stop_words: PackedTerms | None
    min_n: int
    max_n: int

@type_check_only
class Documents(TypedDict):
    items: Iterable[Any]
    to_text: Callable[[Any, int], str]

@type_check_only
class SelectionParams(TypedDict):
    min_df: int | float
    max_df: int | float
    max_features: int | None
    ranking: Callable[[Array], Array]
    binary: bool

@type_check_only
class WeightingParams(TypedDict):
    sublinear: bool
    idf: Array | None
    norm: str | None

@final
class Alphabet:
    def __new__(cls, lowercase: bool, describe: Callable[[int], list[tuple[int, str]]]) -> Self: ...

@final
class Analyzer:
    def __new__(cls, params: AnalyzerParams) -> Self: ...

@final
class Vocabulary:
    def __new__(cls, terms: PackedTerms) -> Self: ...

@final
class Counts:
    def idf(self, smooth: bool, runner: Runner) -> Array: ...
    def take_matrix(self, binary: bool, runner: Runner) -> CsrArrays: ...
    def take_weights(
        self, binary: bool, weighting: WeightingParams, is_f32: bool, runner: Runner
    ) -> CsrArrays: ...

def reads_pattern(pattern: str) -> bool: ...
def pack(terms: Iterable[Any]) -> PackedTerms | None: ...
def unpack(terms: PackedTerms) -> list[str]: ...
def learn_terms(
    documents: Documents, analyzer: Analyzer, selection: SelectionParams, runner: Runner
) -> tuple[PackedTerms, Counts]: ...
def count_terms(
    documents: Documents, analyzer: Analyzer, vocabulary: Vocabulary, runner: Runner
) -> Counts: ...
def learn_objects(
    documents: Iterable[Iterable[Any]], selection: SelectionParams, runner: Runner
) -> tuple[list[Any], Counts]: ...
def count_objects(
    documents: Iterable[Iterable[Any]], columns: dict[Any, int], runner: Runner
) -> Counts: ...
def fit_idf(x: CoreTable, smooth: bool, runner: Runner) -> Array: ...
def weigh(x: CoreTable, weighting: WeightingParams, runner: Runner) -> CsrArrays: ...
