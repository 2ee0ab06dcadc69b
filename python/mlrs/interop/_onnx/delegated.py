"""Models of numbers, converted by `to_sklearn` and skl2onnx, and spliced into our graph."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import onnx
import skl2onnx
from skl2onnx.common.data_types import DoubleTensorType, FloatTensorType
from sklearn.base import is_classifier, is_outlier_detector, is_regressor

from mlrs._input import Array
from mlrs.interop._nested import converted_copy
from mlrs.interop._onnx import reading
from mlrs.interop._onnx.graph import (
    FLOAT32_TOLERANCE,
    ML,
    OPSETS,
    Columns,
    Graph,
    Output,
    Outputs,
    RefusalError,
    columns_of,
    open_session,
)

#: skl2onnx has no converters for a later ML set, whose operators are the same where it uses them.
_TARGET_OPSETS = OPSETS | {ML: 3}

_INPUT_TYPES = {np.float64: DoubleTensorType, np.float32: FloatTensorType}


def transformed(graph: Graph, model: Any, columns: Columns) -> Columns:
    tensor, example = _splice(graph, model, columns)[-1]
    is_f32 = all(column.is_f32 for column in columns)
    return columns_of(graph.cast(tensor), example.shape[1], is_f32=is_f32)


def predictions(graph: Graph, model: Any, columns: Columns) -> Outputs:
    if is_classifier(model) and not hasattr(model, "predict_proba") and _is_linear(model):
        return _linear_classifier(graph, model, columns)
    results = _splice(graph, model, columns)
    first, example = results[0]
    if is_regressor(model):
        shape = (example.size,) if example.size > 1 else ()
        values = graph.op("Reshape", graph.cast(first), [-1, *shape])
        return {"prediction": Output(values, np.float64, shape)}

    labels = graph.op("Reshape", graph.cast(first, np.int64), [-1])
    outputs = {"label": Output(labels, np.int64)}
    if is_classifier(model):
        outputs["label"] = graph.labels(model.classes_, labels)
        if hasattr(model, "predict_proba"):
            shape = (len(model.classes_),)
            outputs["probabilities"] = Output(graph.cast(results[1][0]), np.float64, shape)
    elif is_outlier_detector(model):
        outputs["scores"] = Output(graph.op("Reshape", graph.cast(results[1][0]), [-1]), np.float64)
    return outputs


def _is_linear(model: Any) -> bool:
    return hasattr(model, "coef_") and not hasattr(model, "support_")


def _linear_classifier(graph: Graph, model: Any, columns: Columns) -> Outputs:
    """skl2onnx has these only in float32, which would change labels near the boundary."""
    weights = np.atleast_2d(model.coef_).T.astype(np.float64)
    scores = graph.op("MatMul", _finite(graph, model, columns), weights)
    scores = graph.op("Add", scores, np.asarray(model.intercept_, np.float64))
    if weights.shape[1] == 1:
        scores = graph.op("Mul", scores, [0.0, 1.0])
    return {"label": graph.labels(model.classes_, graph.op("ArgMax", scores, axis=1, keepdims=0))}


def _finite(graph: Graph, model: Any, columns: Columns) -> str:
    """The columns as a matrix. skl2onnx's graphs would give a label even for NaN."""
    matrix = reading.numbers(graph, columns)
    is_bad = graph.op("IsInf", matrix)
    name = type(model).__name__
    # scikit-learn's transformers that take NaN pass it on or fill it, and so do their graphs.
    if hasattr(model, "predict") or not model.__sklearn_tags__().input_tags.allow_nan:
        is_bad = graph.op("Or", is_bad, graph.op("IsNaN", matrix))
    return graph.rejecting(matrix, is_bad, f"a gap or infinity in the input of {name}")


def _splice(graph: Graph, model: Any, columns: Columns) -> list[tuple[str, Array]]:
    """Adds the model's graph. Returns each output, and its value for one row."""
    dtype, part, examples = _convert(model, len(columns))
    if any(node.op_type.startswith("TreeEnsemble") for node in part.graph.node):
        raise RefusalError(
            f"skl2onnx would round the thresholds of the trees in {type(model).__name__}. Export "
            "each of its models by itself"
        )
    if dtype == np.float32 or hasattr(model, "support_") or all(c.is_f32 for c in columns):
        # The runtime's kernel machines compute in float32, whatever their input.
        graph.tolerance = FLOAT32_TOLERANCE
    # Neighbours and kernel machines compare a row with each stored one.
    graph.row_size = max(graph.row_size, getattr(model, "n_samples_fit_", 1))

    matrix = graph.cast(_finite(graph, model, columns), dtype)
    inner = onnx.compose.add_prefix_graph(part.graph, f"{graph.new_name()}/")
    graph.nodes.append(onnx.helper.make_node("Identity", [matrix], [inner.input[0].name]))
    graph.nodes.extend(inner.node)
    graph.constants.extend(inner.initializer)
    graph.functions.extend(one for one in part.functions if one not in graph.functions)
    for opset in part.opset_import:
        graph.opsets.setdefault(opset.domain, opset.version)
    return [(output.name, value) for output, value in zip(inner.output, examples, strict=True)]


def _convert(model: Any, width: int) -> tuple[Any, onnx.ModelProto, list[Array]]:
    """The graph in float64, or in float32 if only that converts and runs."""
    try:
        converted = converted_copy(model)
    except (TypeError, ValueError) as error:
        raise RefusalError(str(error).rstrip(".")) from None
    options = None
    if is_classifier(converted):
        # skl2onnx would turn labels that are booleans or floats into integers.
        if "classes_" not in vars(converted):
            raise RefusalError(f"the classes of a {type(model).__name__} cannot be renumbered")
        converted.classes_ = np.arange(len(model.classes_))
        options = {"zipmap": False}

    for dtype, input_type in _INPUT_TYPES.items():
        # Neither library has a base class for its errors.
        try:
            with warnings.catch_warnings(action="ignore"):
                part = skl2onnx.convert_sklearn(
                    converted,
                    initial_types=[("X", input_type([None, width]))],
                    target_opset=_TARGET_OPSETS,
                    options=options,
                )
            return dtype, part, open_session(part).run(None, {"X": np.ones((1, width), dtype)})
        except Exception as error:
            failure = error
    reason = str(failure).partition("\n")[0].rstrip(".")
    raise RefusalError(f"skl2onnx has no graph for {type(model).__name__}: {reason}") from failure
