"""The walk through pipelines, column transformers and searches, down to the models in them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import sklearn.compose
from sklearn.base import is_classifier
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags

from mlrs import compose
from mlrs.compose._parts import Passthrough
from mlrs.interop._nested import imported_copy
from mlrs.interop._onnx import delegated, reading
from mlrs.interop._onnx.graph import Columns, Graph, Output, Outputs, RefusalError, columns_of
from mlrs.interop._onnx.preprocessing import TRANSFORMERS
from mlrs.interop._onnx.trees import PREDICTORS
from mlrs.interop._origins import input_indices

#: scikit-learn's models of these names are imported first, which keeps their rounding to float32.
_TREE_MODELS = {kind.__name__ for kind in PREDICTORS}


def check_exportable(model: Any) -> None:
    """Refuses a text vectoriser at any depth. Its X is no table, so this comes before X is read."""
    model = getattr(model, "best_estimator_", model)
    for part in model, *model.get_params().values():
        if hasattr(part, "build_analyzer"):
            raise RefusalError(
                f"ONNX cannot split and fold text as {type(part).__name__} does, so some "
                "documents would get other words. Export the steps that follow it"
            )


def outputs(graph: Graph, model: Any, columns: Columns) -> Outputs:
    """Adds what the model predicts, or else what it transforms the columns to."""
    if hasattr(model, "best_estimator_"):
        return outputs(graph, model.best_estimator_, columns)
    if not hasattr(model, "predict"):
        columns = _transformed(graph, model, columns)
        if any(column.kind != "number" for column in columns):
            raise RefusalError("its output has text. End it with an encoder")
        return {"transformed": Output(reading.numbers(graph, columns), np.float64, (len(columns),))}
    if type(model) is Pipeline:
        for _, step in model.steps[:-1]:
            columns = _transformed(graph, step, columns)
        return outputs(graph, model.steps[-1][1], columns)
    if is_classifier(model) and isinstance(model.classes_, list):
        raise RefusalError("it is a classifier of several outputs. Fit one model for each")
    if type(model).__module__.startswith("sklearn.") and type(model).__name__ in _TREE_MODELS:
        if graph.is_sparse or not get_tags(model).input_tags.allow_nan:
            columns = _without_gaps(graph, model, columns)
        model = imported_copy(model)
    return PREDICTORS.get(type(model), delegated.predictions)(graph, model, columns)


def _without_gaps(graph: Graph, model: Any, columns: Columns) -> Columns:
    """The columns for a model of scikit-learn that refuses gaps, as all do in sparse input."""
    matrix = reading.numbers(graph, columns)
    cause = f"a gap in the input of {type(model).__name__}"
    matrix = graph.rejecting(matrix, graph.op("IsNaN", matrix), cause)
    return [
        replace(column, tensor=matrix, index=index, width=len(columns), kind="number")
        for index, column in enumerate(columns)
    ]


def _transformed(graph: Graph, step: Any, columns: Columns) -> Columns:
    if step == "drop" or not columns:
        return []
    is_identity = type(step) is FunctionTransformer and step.func is None
    if step in (None, "passthrough") or type(step) is Passthrough or is_identity:
        return columns
    if type(step) is Pipeline:
        for _, inner in step.steps:
            columns = _transformed(graph, inner, columns)
        return columns
    if type(step) is FeatureUnion:
        return _joined(graph, step, [(name, part, columns) for name, part in step.transformer_list])
    if type(step) in (compose.ColumnTransformer, sklearn.compose.ColumnTransformer):
        indices = input_indices(step)
        parts = [
            (name, part, [columns[index] for index in indices[name]])
            for name, part, _ in step.transformers_
        ]
        joined = _joined(graph, step, parts)
        graph.is_sparse = bool(step.sparse_output_)
        return joined
    if not hasattr(step, "transform"):
        raise RefusalError(f"{type(step).__name__} has neither predict nor transform for new rows")
    graph.is_sparse = bool(getattr(step, "sparse_output", graph.is_sparse))
    return TRANSFORMERS.get(type(step), delegated.transformed)(graph, step, columns)


def _joined(graph: Graph, holder: Any, parts: list[tuple[str, Any, Columns]]) -> Columns:
    """The outputs of named parts side by side, each times its weight."""
    joined = []
    for name, part, columns in parts:
        own = _transformed(graph, part, columns)
        weight = (holder.transformer_weights or {}).get(name)
        if own and weight is not None:
            own = columns_of(graph.op("Mul", reading.numbers(graph, own), float(weight)), len(own))
        joined += own
    return joined
