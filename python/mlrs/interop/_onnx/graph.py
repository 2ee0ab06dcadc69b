"""A builder of ONNX graphs, in which a table is a list of columns of tensors.

Numbers are float64 with NaN for a gap, and text has "" for a gap. ONNX has no assertion, so a graph
rejects a value by indexing out of bounds in a node whose name is the message.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count, groupby
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

from mlrs._core import __version__
from mlrs._input import Array

ML = "ai.onnx.ml"
#: Regular expressions need 20. The ML set 4 looks up float64, and 5 retires the trees used here.
OPSETS = {"": 21, ML: 4}
_IR_VERSION = 10

#: Starts the name of each node that rejects values.
REJECTION = "mlrs rejects"

#: The relative errors allowed of a graph that computes in float64, and of one that has a step in
#: float32. They leave seven and three digits to cancellation and to the order of sums.
FLOAT64_TOLERANCE = 1e-9
FLOAT32_TOLERANCE = 1e-4


class RefusalError(Exception):
    """The reason why a model has no faithful graph."""


@dataclass(frozen=True)
class Column:
    """The column at `index` of a two-dimensional tensor that has `width` of them."""

    tensor: str
    index: int = 0
    width: int = 1
    kind: Literal["number", "text", "other"] = "number"
    #: Whether the model holds these numbers as float32.
    is_f32: bool = False
    #: The column of X whose values these are, if no step has changed more than its gaps.
    origin: int | None = None
    label: str = "an inner column"
    #: The distinct texts that X has in it.
    spellings: tuple[str, ...] = ()


class Output(NamedTuple):
    tensor: str
    dtype: Any
    #: The size of each axis after the first.
    shape: tuple[int, ...] = ()


Columns: TypeAlias = list[Column]
Outputs: TypeAlias = dict[str, Output]


def columns_of(tensor: str, width: int, *, is_f32: bool = False) -> Columns:
    return [Column(tensor, index, width, is_f32=is_f32) for index in range(width)]


def open_session(model: onnx.ModelProto) -> Any:
    """A session that raises its errors without also printing them."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


class Graph:
    """Nodes in the order of evaluation, and what the trial needs to know of them."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.functions: list[onnx.FunctionProto] = []
        self.opsets = dict(OPSETS)
        self.tolerance = FLOAT64_TOLERANCE
        #: Whether the model holds the latest columns as a sparse matrix.
        self.is_sparse = False
        #: The thresholds that trees compare each column of X with.
        self.thresholds: dict[int, list[Array]] = defaultdict(list)
        #: About how many numbers the widest tensor has for each row.
        self.row_size = 1
        self._counter = count()

    def new_name(self) -> str:
        return f"mlrs/{next(self._counter)}"

    def add_input(self, name: str, dtype: Any, shape: tuple[int, ...]) -> None:
        self.inputs.append(_value_info(name, dtype, shape))

    def op(self, kind: str, *operands: Any, domain: str = "", **attributes: Any) -> str:
        """Adds a node, and returns its output. An operand is a tensor's name, or a constant."""
        names = [one if isinstance(one, str) else self._constant(one) for one in operands]
        output = self.new_name()
        node = helper.make_node(kind, names, [output], output, domain=domain)
        node.attribute.extend(_attribute(name, value) for name, value in attributes.items())
        self.nodes.append(node)
        return output

    def _constant(self, value: Any) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(value), self.new_name()))
        return self.constants[-1].name

    def cast(self, tensor: str, dtype: Any = np.float64) -> str:
        return self.op("Cast", tensor, to=_element_type(dtype))

    def take(self, tensor: str, indices: Any) -> str:
        """Some columns of a tensor."""
        return self.op("Gather", tensor, np.asarray(indices, np.int64), axis=1)

    def matrix(self, columns: Sequence[Column]) -> str:
        """Columns of one kind as one tensor."""
        parts = []
        for (tensor, width), run in groupby(columns, lambda one: (one.tensor, one.width)):
            indices = [one.index for one in run]
            is_whole = len(indices) == width and indices == list(range(width))
            parts.append(tensor if is_whole else self.take(tensor, indices))
        self.row_size = max(self.row_size, len(columns))
        return parts[0] if len(parts) == 1 else self.op("Concat", *parts, axis=1)

    def rejecting(self, tensor: str, is_bad: str, what: str, dtype: Any = np.float64) -> str:
        """The same numbers, except that the run fails if any `is_bad`."""
        ones = self.op("Gather", np.ones(1, dtype), self.cast(is_bad, np.int64))
        self.nodes[-1].name = f"{REJECTION} {what} ({ones})"
        return self.op("Mul", tensor, ones)

    def index_among(self, tensor: str, keys: Array) -> str:
        """Each value's index among distinct `keys`, or else their number. No key is NaN."""
        if not len(keys):
            return self.op("Expand", 0, self.op("Shape", tensor))
        return self.op(
            "LabelEncoder",
            tensor,
            domain=ML,
            keys_tensor=keys,
            values_tensor=np.arange(len(keys)),
            default_tensor=np.array([len(keys)]),
        )

    def is_gap(self, column: Column) -> str:
        tensor = self.matrix([column])
        if column.kind == "text":
            return self.op("Equal", tensor, np.array("", object))
        return self.op("IsNaN", tensor)

    def labels(self, classes: Array, indices: str) -> Output:
        """The classes at some indices."""
        classes = np.array(classes.tolist()) if classes.dtype == object else classes
        if classes.dtype.kind not in "biufU":
            raise RefusalError("its classes are neither numbers nor text")
        classes = classes.astype(object) if classes.dtype.kind == "U" else classes
        return Output(self.op("Gather", classes, indices), classes.dtype)

    def finish(self, outputs: Outputs, title: str) -> onnx.ModelProto:
        """The model, without the nodes and inputs that no output depends on."""
        needed = {output.tensor for output in outputs.values()}
        nodes = []
        for node in reversed(self.nodes):
            if needed.intersection(node.output):
                needed.update(node.input)
                nodes.append(node)
        nodes.reverse()

        inputs = [one for one in self.inputs if one.name in needed]
        declared = []
        for name, output in outputs.items():
            while any(one.name == name for one in inputs):
                name += "_"
            nodes.append(helper.make_node("Identity", [output.tensor], [name]))
            declared.append(_value_info(name, output.dtype, output.shape))
        constants = [one for one in self.constants if one.name in needed]
        return helper.make_model(
            helper.make_graph(nodes, title, inputs, declared, constants),
            opset_imports=[helper.make_opsetid(*pair) for pair in self.opsets.items()],
            functions=self.functions,
            ir_version=_IR_VERSION,
            producer_name="mlrs",
            producer_version=__version__,
        )


def _element_type(dtype: Any) -> int:
    dtype = np.dtype(dtype)
    return TensorProto.STRING if dtype.kind == "O" else helper.np_dtype_to_tensor_dtype(dtype)


def _value_info(name: str, dtype: Any, shape: tuple[int, ...]) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, _element_type(dtype), ["rows", *shape])


def _attribute(name: str, value: Any) -> onnx.AttributeProto:
    """As `helper.make_attribute`, which would look at each item of a long list in Python."""
    if not isinstance(value, np.ndarray):
        return helper.make_attribute(name, value)
    if name.endswith("_tensor"):
        return helper.make_attribute(name, numpy_helper.from_array(value))
    if value.dtype.kind == "S":
        kind = onnx.AttributeProto.STRINGS
        return onnx.AttributeProto(name=name, type=kind, strings=value.tolist())
    ints = value.astype(np.int64).tolist()
    return onnx.AttributeProto(name=name, type=onnx.AttributeProto.INTS, ints=ints)
