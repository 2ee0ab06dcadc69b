"""The comparison of a finished graph with its model, in ONNX Runtime.

On X the two must agree. On a probe, which is rows of X with one column changed, the graph may also
reject the rows, since that is never silent. It may not answer where the model raises an error.
"""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
import onnxruntime

from mlrs._input import Array
from mlrs.interop._onnx.graph import REJECTION, Graph, RefusalError, open_session
from mlrs.interop._onnx.inputs import Sample, dense

_METHODS = {
    "label": "predict",
    "prediction": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "transformed": "transform",
}

#: A batch's widest tensor has about this many numbers, which is 32 MiB.
_BATCH_SIZE = 2**22
#: These bound the cost of the probes, which is then like that of some 20,000 rows of X.
_PROBE_ROWS = 64
_PROBED_COLUMNS = 100


class Trial:
    """`outputs` has the usual name of each output of the graph."""

    def __init__(
        self, model: Any, sample: Sample, graph: Graph, built: onnx.ModelProto, outputs: list[str]
    ) -> None:
        self.model = model
        self.sample = sample
        self.graph = graph
        self.outputs = outputs
        self.inputs = [one.name for one in built.graph.input]
        self.rng = np.random.default_rng(0)
        #: The median magnitude of each output, below which errors count as absolute.
        self.scales: dict[str, float] = {}
        # Neither the runtime nor protocol buffers have a base class for their errors.
        try:
            self.session = open_session(built)
        except Exception as error:
            raise RefusalError(f"ONNX Runtime cannot load its graph: {error}") from error

    def run(self) -> None:
        """Refuses on any disagreement."""
        sample = self.sample
        step = max(_BATCH_SIZE // max(self.graph.row_size, sample.width), 1)
        for start in range(0, sample.n_rows, step):
            rows = np.arange(start, min(start + step, sample.n_rows))
            expected = self._model_outputs(sample.table(rows))
            found = self._graph_outputs(sample.feed(rows))
            if isinstance(found, str):
                raise RefusalError(f"its graph rejects X, which has {found}")
            self._compare(expected, found, "X")

        for index in np.sort(self.rng.permutation(sample.width)[:_PROBED_COLUMNS]).tolist():
            for what, values in self._probes(index):
                where = f"rows with {what} in column {sample.names[index]!r}"
                self._probe(index, values[:step], where)

    def _probes(self, index: int) -> Iterator[tuple[str, Array]]:
        values, is_time = self.sample.column(index)
        if values is None or is_time:
            return
        others = self.rng.choice(values, _PROBE_ROWS)
        yield "other rows' values", others
        few = others[: _PROBE_ROWS // 8]
        if values.dtype == object:
            yield "gaps", np.full(len(few), "", object)
            yield "an unseen level", np.full(len(few), "a level never seen", object)
            for respell in str.upper, str.swapcase, " {}".format, "\t{}  ".format, "0{}".format:
                yield "respelt levels", np.array([v and respell(v) for v in few], object)
            return
        yield "gaps", np.full_like(few, np.nan)
        yield "new values", few + np.ones_like(few) / 3
        if index in self.graph.thresholds:
            edges = self.rng.choice(np.concatenate(self.graph.thresholds[index]), _PROBE_ROWS)
            with np.errstate(over="ignore"):
                edges = edges.astype(values.dtype)
                edges = np.stack([np.nextafter(edges, -np.inf), edges, np.nextafter(edges, np.inf)])
            edges = edges.T[np.isfinite(edges).all(axis=0)].ravel()
            if len(edges):
                yield "values at thresholds", edges

    def _probe(self, index: int, values: Array, where: str) -> None:
        rows = self.rng.integers(self.sample.n_rows, size=len(values))
        found = self._graph_outputs(self.sample.feed(rows, (index, values)))
        if isinstance(found, str):
            return
        table = self.sample.table(rows, (index, values))
        try:
            expected = self._model_outputs(table)
        except (TypeError, ValueError) as error:
            raise RefusalError(
                f"its graph answers for {where}, where the model raises an error"
            ) from error
        self._compare(expected, found, where)

    def _model_outputs(self, table: Any) -> list[Array]:
        with warnings.catch_warnings(action="ignore"):
            return [dense(getattr(self.model, _METHODS[name])(table)) for name in self.outputs]

    def _graph_outputs(self, feed: dict[str, Array]) -> list[Array] | str:
        """The outputs, or what the graph has rejected."""
        options = onnxruntime.RunOptions()
        options.log_severity_level = 4
        try:
            return list(self.session.run(None, {name: feed[name] for name in self.inputs}, options))
        except Exception as error:
            if rejection := re.search(rf"{REJECTION} (.*?) \(mlrs/", str(error)):
                return rejection[1]
            raise RefusalError(f"ONNX Runtime cannot run its graph: {error}") from error

    def _compare(self, expected: list[Array], found: list[Array], where: str) -> None:
        for name, ours, theirs in zip(self.outputs, expected, found, strict=True):
            if ours.size != theirs.size:
                raise RefusalError(f"its graph's output {name!r} has another shape")
            ours = ours.reshape(theirs.shape)
            agrees = ours == theirs if name == "label" else self._are_close(name, ours, theirs)
            if not agrees.all():
                first = int(agrees.argmin())
                raise RefusalError(
                    f"on {where}, its graph's output {name!r} has {theirs.item(first)!r} where the "
                    f"model has {ours.item(first)!r}"
                )

    def _are_close(self, name: str, ours: Array, theirs: Array) -> Array:
        ours = ours.astype(np.float64)
        magnitudes = np.nan_to_num(abs(ours), posinf=0)
        if name == "probabilities":
            scale = 1.0
        else:
            scale = self.scales.get(name) or _typical(magnitudes)
            self.scales[name] = scale
        with np.errstate(invalid="ignore"):
            is_near = abs(ours - theirs) <= self.graph.tolerance * np.maximum(magnitudes, scale)
        agrees: Array = is_near | (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
        return agrees


def _typical(magnitudes: Array) -> float:
    return float(np.median(magnitudes[magnitudes > 0])) if magnitudes.any() else 0.0
