"""The table reader as a graph: from raw columns to numbers and the codes of levels.

The reader matches a level in any letter case, spacing, Unicode form or spelling of its number or
date, and ONNX can neither fold nor parse text. So the graph looks text up in a list of spellings,
whose codes the reader itself has given. Other text is an unseen level if regular expressions prove
that the reader would not match it, and is rejected if they cannot.
"""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace
from functools import cache, reduce
from typing import Any

import numpy as np

from mlrs import _table
from mlrs._input import Array
from mlrs._table import Levels, Schema, levels
from mlrs._table.columns import Dictionary
from mlrs._table.schema import ColumnError
from mlrs.interop._onnx.graph import Column, Columns, Graph, RefusalError

_DECIMAL = r" *[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)? *"
_GAP = "(?i) *(nan)? *"
_PLAIN_INTEGER = "0|-?[1-9][0-9]{0,14}"
_LIKE_NUMBER = "(?i)[^a-df-z]*[0-9][^a-df-z]*| *(true|false|[-+]?inf(inity)?) *"
_LIKE_TIME = "(?i).*[0-9].*| *(true|false) *"

#: The runtime's engine has 8 MiB for a pattern, which this many levels of ordinary length fit.
_LEVELS_PER_PATTERN = 1000


def read(graph: Graph, model: Any, columns: Columns) -> str:
    """The matrix of floats that the model's schema makes of the columns."""
    schema = _table.schema_of(model)
    refuses_unseen = getattr(model, "handle_unknown", None) == "error"
    encoded = []
    for index, column in enumerate(columns):
        kind = schema.kind(index)
        if kind == "empty":
            # Trees never split on it, so any value will do.
            shape = graph.op("Shape", graph.matrix([usable(column)]))
            encoded.append(Column(graph.op("Expand", np.nan, shape)))
        elif isinstance(kind, Levels):
            encoded.append(_codes(graph, usable(column), kind, schema.is_literal, refuses_unseen))
        elif kind != "number" and column.kind == "text":
            raise RefusalError(f"{column.label} has {kind}s as text. Convert them to {kind}s in X")
        else:
            encoded.append(as_number(graph, column))
    return graph.matrix(encoded)


def usable(column: Column) -> Column:
    if column.kind == "other":
        raise RefusalError(
            f"{column.label} is not all text, all numbers or all times. Convert it before the fit"
        )
    return column


def as_number(graph: Graph, column: Column) -> Column:
    """A column of numbers, or the numbers that a column of text spells."""
    if usable(column).kind == "number":
        return column
    text = graph.matrix([column])
    is_decimal = _matches(graph, text, _DECIMAL)
    # The runtime's cast would read "12 kg" as 12.
    numbers = graph.cast(graph.op("Where", is_decimal, text, np.array("nan", object)))
    is_bad = graph.op("Not", graph.op("Or", is_decimal, _matches(graph, text, _GAP)))
    numbers = graph.rejecting(numbers, is_bad, f"text that is no plain number in {column.label}")
    return Column(numbers, label=column.label)


def numbers(graph: Graph, columns: Columns) -> str:
    return graph.matrix([as_number(graph, column) for column in columns])


def without_infinities(graph: Graph, matrix: str) -> str:
    return graph.rejecting(matrix, graph.op("IsInf", matrix), "infinity")


def _codes(
    graph: Graph, column: Column, known: Levels, is_literal: bool, refuses_unseen: bool
) -> Column:
    """The code of each row's level, or NaN."""
    is_text = column.kind == "text"
    candidates = _spellings(known, column) if is_text else _values(known, column)
    table = _ask_reader(Schema({0: known}, is_literal=is_literal), candidates, refuses_unseen)
    tensor = graph.matrix([column])
    if not is_text:
        tensor = without_infinities(graph, tensor)
    index = graph.index_among(tensor, np.array(list(table), object if is_text else np.float64))
    codes = graph.op("Gather", np.array([*table.values(), np.nan]), index)

    is_unlisted = graph.op("Equal", index, len(table))
    if refuses_unseen:
        is_bad = graph.op("And", is_unlisted, graph.op("Not", graph.is_gap(column)))
        codes = graph.rejecting(codes, is_bad, f"an unknown category in {column.label}")
    elif is_text and not is_literal:
        is_bad = graph.op("And", is_unlisted, _may_be_known(graph, tensor, known))
        what = f"text that may be another spelling of a known level in {column.label}"
        codes = graph.rejecting(codes, is_bad, what)
    return replace(column, tensor=codes, index=0, width=1, kind="number")


def _ask_reader(schema: Schema, candidates: list[Any], refuses_unseen: bool) -> dict[Any, float]:
    """The code that the reader gives to each of the candidates that it accepts."""

    def codes(values: list[Any]) -> Array:
        column = Dictionary(np.arange(len(values)), values)
        return schema.encode(0, column, refuses_unseen=refuses_unseen)

    with suppress(ColumnError):
        return dict(zip(candidates, codes(candidates).tolist(), strict=True))
    table = {}
    for candidate in candidates:
        with suppress(ColumnError):
            table[candidate] = float(codes([candidate])[0])
    return table


def _spellings(known: Levels, column: Column) -> list[str]:
    """The levels as they are, as X spells them, and in the commonest other spellings."""
    spellings = ["", "nan", *column.spellings]
    for level in known:
        text = str(level).strip()
        spellings += [str(level), text, text.lower(), text.upper(), text.title()]
        spellings += [f" {text}", f"{text} "]
        meaning = levels.meaning(level)
        if levels.family(meaning) == "number" and meaning % 1 == 0:
            spellings.append(str(int(meaning)))
    return list(dict.fromkeys(spellings))


def _values(known: Levels, column: Column) -> list[float]:
    """The floats that may be levels. The reader takes a float32 for its shortest decimal."""
    values: list[float] = []
    for meaning in map(levels.meaning, known):
        family = levels.family(meaning)
        if family == "text":
            continue
        if family != "number" or abs(meaning) >= 2**53:
            raise RefusalError(
                f"{column.label} has levels such as {meaning!r}, which a float64 cannot stand "
                "for. Convert them to text before the fit"
            )
        rounded = np.float32(meaning)
        values += [float(meaning), float(rounded), float(str(rounded))]
    return list(dict.fromkeys(values))


def _may_be_known(graph: Graph, text: str, known: Levels) -> str:
    """False where the reader is sure to find no level for text that `_spellings` does not list."""
    doubts = [graph.op("Not", _matches(graph, text, _simply_folded()))]
    meanings = list(map(levels.meaning, known))
    words = [_escaped(meaning) for meaning in meanings if isinstance(meaning, str)]
    for start in range(0, len(words), _LEVELS_PER_PATTERN):
        choices = "|".join(words[start : start + _LEVELS_PER_PATTERN])
        doubts.append(_matches(graph, text, f"(?i) *(?:{choices}) *"))

    families = set(map(levels.family, meanings)) - {"text"}
    if families == {"number"}:
        # Each whole level is listed in its plain spelling, so another plain integer is unseen.
        is_odd = graph.op("Not", _matches(graph, text, _PLAIN_INTEGER))
        doubts.append(graph.op("And", is_odd, _matches(graph, text, _LIKE_NUMBER)))
    elif families:
        doubts.append(_matches(graph, text, _LIKE_TIME))
    return reduce(lambda first, second: graph.op("Or", first, second), doubts)


def _matches(graph: Graph, text: str, pattern: str) -> str:
    return graph.op("RegexFullMatch", text, pattern=pattern)


def _escaped(text: str) -> str:
    return re.sub(r"[^0-9a-z]", lambda match: f"\\x{{{ord(match[0]):x}}}", text)


@cache
def _simply_folded() -> str:
    """A pattern of text that the reader folds just as a case-insensitive pattern does.

    It has printable ASCII, the Latin, Greek and Cyrillic letters that fold to their lower case,
    and kana, Han and Hangul, which have no case.
    """
    alphabets = map(chr, [*range(0xC0, 0x250), *range(0x386, 0x530)])
    letters = "".join(c for c in alphabets if c.isalpha() and levels.folded(c) == c.lower()[0])
    return f"[ -~{letters}\u3041-\u3096\u30a1-\u30fa\u30fc\u4e00-\u9fff\uac00-\ud7a3]*"
