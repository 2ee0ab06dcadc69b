"""Imputers, scalers and encoders, ours or scikit-learn's, by their public attributes.

skl2onnx has no gaps in text, and rounds numeric categories and fill values to 32 bits. A tree
after a scaler also needs the scaler's very operations, since a last digit can cross a threshold.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import sklearn.impute
import sklearn.preprocessing

from mlrs import impute, preprocessing
from mlrs._estimator.saving import saved_field
from mlrs._input import Array
from mlrs._table.levels import as_level
from mlrs.interop._onnx import reading
from mlrs.interop._onnx.graph import (
    FLOAT32_TOLERANCE,
    Column,
    Columns,
    Graph,
    RefusalError,
    columns_of,
)
from mlrs.interop._scalers import rounding_of

#: What ONNX Runtime makes of a gap that was left in an array of objects.
_UNFILLED_GAPS = "nan|None|<NA>"


def _result(graph: Graph, matrix: str, inputs: Columns) -> Columns:
    """A column for each input. Steps return float32 for float32."""
    is_f32 = all(column.is_f32 for column in inputs)
    if is_f32:
        matrix = graph.cast(graph.cast(matrix, np.float32))
        graph.tolerance = FLOAT32_TOLERANCE
    return columns_of(matrix, len(inputs), is_f32=is_f32)


def _rounding(model: Any) -> str | None:
    """What a scaler rounds for float32 rows if it computes as scikit-learn does, and else None."""
    if type(model).__module__.startswith("sklearn."):
        return rounding_of(model)
    rounding: str | None = saved_field(model, "rounding")
    return rounding


def _scaled(
    graph: Graph, columns: Columns, operations: list[tuple[str, Any]], rounding: str | None
) -> str:
    """The columns after some operators, each of which has an operand."""
    matrix = reading.without_infinities(graph, reading.numbers(graph, columns))
    rounds = rounding is not None and all(column.is_f32 for column in columns)
    operand_type = np.float32 if rounds and rounding == "operands" else np.float64
    for name, operand in operations:
        matrix = graph.op(name, matrix, np.asarray(operand, operand_type).astype(np.float64))
        if rounds:
            matrix = graph.cast(graph.cast(matrix, np.float32))
    return matrix


def _standard_scaler(graph: Graph, model: Any, columns: Columns) -> Columns:
    operations = [("Sub", model.mean_)] if model.with_mean else []
    if model.with_std:
        operations.append(("Div", model.scale_))
    return _result(graph, _scaled(graph, columns, operations, _rounding(model)), columns)


def _min_max_scaler(graph: Graph, model: Any, columns: Columns) -> Columns:
    rounding = _rounding(model)
    operations = []
    low, high = map(float, model.feature_range)
    scale = np.asarray(model.scale_, np.float64)
    offset = np.asarray(model.min_, np.float64)
    if rounding is None:
        origin = np.asarray(model.data_min_, np.float64)
        operations.append(("Sub", origin))
        offset = low + (offset - (low - origin * scale))
    matrix = _scaled(graph, columns, [*operations, ("Mul", scale), ("Add", offset)], rounding)
    if model.clip:
        # Comparisons keep NaN, which Clip need not.
        matrix = graph.op("Where", graph.op("Less", matrix, low), low, matrix)
        matrix = graph.op("Where", graph.op("Greater", matrix, high), high, matrix)
    return _result(graph, matrix, columns)


def _imputer(graph: Graph, model: Any, columns: Columns) -> Columns:
    marker = as_level(model.missing_values)
    is_ours = isinstance(model, impute.SimpleImputer)
    if is_ours and model.missing_values is not None and saved_field(model, "columns_with_none"):
        raise RefusalError(
            "its imputer took None for a value and not a gap, and a graph cannot tell the two "
            "apart. Fit it with NaN for the gaps, or with missing_values=None"
        )
    if model.statistics_.dtype != object:
        columns = [reading.as_number(graph, column) for column in columns]
    is_f32 = all(column.is_f32 for column in columns)

    filled = []
    masks = []
    for column, fill in zip(map(reading.usable, columns), model.statistics_.tolist(), strict=True):
        tensor = graph.matrix([column])
        if marker is None:
            masks.append(graph.is_gap(column))
        else:
            masks.append(graph.op("Equal", tensor, _like(column, marker, is_f32)))
        if as_level(fill) is None and not model.keep_empty_features:
            continue
        tensor = graph.op("Where", masks[-1], _like(column, fill, is_f32), tensor)
        filled.append(replace(column, tensor=tensor, index=0, width=1, is_f32=is_f32))
    flagged = [] if model.indicator_ is None else model.indicator_.features_
    return filled + [Column(graph.cast(masks[index]), is_f32=is_f32) for index in flagged]


def _like(column: Column, value: Any, is_f32: bool) -> Array:
    """A constant that can stand in the column."""
    if not isinstance(value, str if column.kind == "text" else Real):
        raise RefusalError(f"its imputer mixes {value!r} with the {column.kind}s of {column.label}")
    if column.kind == "text":
        return np.array(value, object)
    return np.array(value, np.float32 if is_f32 else np.float64).astype(np.float64)


def _category_indices(graph: Graph, model: Any, feature: int, column: Column) -> str:
    """Each row's index among the feature's categories. An unknown value has their number."""
    categories = list(map(as_level, model.categories_[feature]))
    is_text = reading.usable(column).kind == "text"
    known = {value: index for index, value in enumerate(categories) if value is not None}
    gaps = [index for index, value in enumerate(categories) if value is None]
    if len(gaps) + ("" in known) > 1:
        raise RefusalError(
            f'{column.label} has more than one of None, NaN and "" as categories, and a graph '
            "cannot tell them apart. Spell its gaps in one way"
        )
    for value in known:
        if not (isinstance(value, str) if is_text else _is_exact_float(value)):
            raise RefusalError(
                f"{column.label} has the category {value!r}, which its input of {column.kind}s "
                "cannot stand for. Convert the column to text before the fit"
            )

    tensor = graph.matrix([column])
    unknown = len(categories)
    found = graph.index_among(tensor, np.array(list(known), object if is_text else np.float64))
    indices = graph.op("Gather", np.array([*known.values(), unknown]), found)
    if gaps:
        indices = graph.op("Where", graph.is_gap(column), gaps[0], indices)

    is_bad = graph.op("Equal", indices, unknown)
    what = f"an unknown category in {column.label}"
    if model.handle_unknown != "error" and is_text:
        is_bad = graph.op("And", is_bad, graph.op("RegexFullMatch", tensor, pattern=_UNFILLED_GAPS))
        what = f"a gap that is not given as empty text in {column.label}"
    elif model.handle_unknown != "error":
        is_bad = graph.op("IsInf", tensor)
        what = f"infinity in {column.label}"
    return graph.rejecting(indices, is_bad, what, np.int64)


def _is_exact_float(value: Any) -> bool:
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**53)


def _groups(model: Any, feature: int) -> tuple[Array, int | None]:
    """The group of each category, and the group of the infrequent ones, which is the last."""
    categories = list(map(as_level, model.categories_[feature]))
    infrequent = getattr(model, "infrequent_categories_", None)
    if infrequent is None or infrequent[feature] is None:
        return np.arange(len(categories)), None
    rare = set(map(as_level, infrequent[feature]))
    is_frequent = np.array([value not in rare for value in categories])
    last = int(is_frequent.sum())
    return np.where(is_frequent, is_frequent.cumsum() - 1, last), last


def _one_hot_encoder(graph: Graph, model: Any, columns: Columns) -> Columns:
    encoded = []
    for feature, column in enumerate(columns):
        groups, infrequent = _groups(model, feature)
        kept = np.arange(groups.max() + 1)
        if model.drop_idx_ is not None and model.drop_idx_[feature] is not None:
            kept = np.delete(kept, groups[model.drop_idx_[feature]])
        unknown = -1 if infrequent is None or model.handle_unknown == "ignore" else infrequent
        table = np.append(groups, unknown)
        group = graph.op("Gather", table, _category_indices(graph, model, feature, column))
        indicators = graph.cast(graph.op("Equal", group, kept))
        encoded += columns_of(indicators, len(kept), is_f32=np.dtype(model.dtype) == np.float32)
    return encoded


def _ordinal_encoder(graph: Graph, model: Any, columns: Columns) -> Columns:
    encoded = []
    for feature, column in enumerate(columns):
        groups, infrequent = _groups(model, feature)
        codes = groups.astype(np.float64)
        last = model.categories_[feature][-1]
        if last is not None and as_level(last) is None:
            # NaN is in no group, so it does not count among the frequent categories.
            codes[groups == infrequent] -= 1
            codes[-1] = model.encoded_missing_value
        unknown = np.nan if model.unknown_value is None else model.unknown_value
        indices = _category_indices(graph, model, feature, column)
        tensor = graph.op("Gather", np.append(codes, unknown), indices)
        encoded.append(Column(tensor, is_f32=np.dtype(model.dtype) == np.float32))
    return encoded


TRANSFORMERS: dict[type, Callable[[Graph, Any, Columns], Columns]] = {
    impute.SimpleImputer: _imputer,
    preprocessing.MinMaxScaler: _min_max_scaler,
    preprocessing.OneHotEncoder: _one_hot_encoder,
    preprocessing.OrdinalEncoder: _ordinal_encoder,
    preprocessing.StandardScaler: _standard_scaler,
    sklearn.impute.SimpleImputer: _imputer,
    sklearn.preprocessing.MinMaxScaler: _min_max_scaler,
    sklearn.preprocessing.OneHotEncoder: _one_hot_encoder,
    sklearn.preprocessing.OrdinalEncoder: _ordinal_encoder,
    sklearn.preprocessing.StandardScaler: _standard_scaler,
}
