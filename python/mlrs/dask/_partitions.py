"""The rows as tasks see them: partitions of X, each with its own targets and weights.

Every task is a pure function of its arguments, and results are combined in the order of the
partitions. So it does not matter which worker runs a task, or how many times.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import accumulate
from typing import Any, NamedTuple

import dask.array
import numpy as np
from dask.base import is_dask_collection
from distributed import get_client, wait
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags

from mlrs import _input, _table
from mlrs._estimator import Estimator
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Array, Table
from mlrs._table import names
from mlrs._table.columns import Content, Contents
from mlrs.dask import _pairing

#: The number of results that one task merges.
_FAN_IN = 8


class Part(NamedTuple):
    """One partition. `start` is the index of its first row in the whole of X."""

    X: Table
    y: Any
    weights: Array | None
    start: int


def blocks(collection: Any) -> list[Any]:
    """The partitions of a Dask array, frame or series, each with all its columns, as tasks."""
    whole = _by_rows(collection)
    tasks = whole.to_delayed()
    return list(tasks.ravel() if isinstance(whole, dask.array.Array) else tasks)


def _by_rows(collection: Any) -> Any:
    if not is_dask_collection(collection) or not hasattr(collection, "to_delayed"):
        raise TypeError(f"X must be a Dask array or data frame, not {type(collection).__name__}.")
    if not isinstance(collection, dask.array.Array):
        return collection
    across = [axis for axis, count in enumerate(collection.numblocks) if axis and count > 1]
    return collection.rechunk(dict.fromkeys(across, -1)) if across else collection


class Partitions:
    """The partitions that have any rows, held by the workers."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, shard_rows: int | None) -> None:
        self.client = get_client()
        self.shard_rows = shard_rows
        X, y, sample_weight = _pairing.computed_together(_by_rows(X), y, sample_weight)
        tables, ends = self._compute_blocks(X)
        self.n_rows = ends[-1]
        if not self.n_rows:
            raise ValueError("Found array with 0 sample(s) while a minimum of 1 is required.")
        if np.isscalar(sample_weight):
            sample_weight = np.broadcast_to(sample_weight, self.n_rows)
        spans = list(zip([0, *ends], ends, strict=False))
        ys, weights = (self._aligned(column, spans) for column in (y, sample_weight))
        used = [i for i, (start, end) in enumerate(spans) if end > start]
        self.starts = [spans[i][0] for i in used]
        self.parts = [self.submit(_join, tables[i], ys[i], weights[i], spans[i][0]) for i in used]

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.client.submit(function, *arguments, pure=False)

    def _compute_blocks(self, collection: Any) -> tuple[list[Any], list[int]]:
        """Futures for a collection's partitions, and the row index at which each ends."""
        held = self.client.compute(blocks(collection))
        lengths = self.client.gather([self.submit(_length, block) for block in held])
        return held, list(accumulate(lengths))

    def _aligned(self, column: Any, spans: list[tuple[int, int]]) -> list[Any]:
        """For each span of rows, the `[block, start, stop]` slices of `column` that cover it."""
        if column is None:
            return [None] * len(spans)
        if not is_dask_collection(column):
            local = np.asarray(column)
            held: list[Any] = []
            ends = [len(local)]
        else:
            held, ends = self._compute_blocks(column)
        if ends[-1] != self.n_rows:
            counts = [self.n_rows, ends[-1]]
            raise ValueError(
                f"Found input variables with inconsistent numbers of samples: {counts}"
            )
        if not held:
            return [[[local[start:end], 0, None]] for start, end in spans]
        pieces = list(zip(held, [0, *ends], ends, strict=False))
        return [
            [
                [block, max(start - low, 0), end - low]
                for block, low, high in pieces
                if max(start, low) < min(end, high)
            ]
            for start, end in spans
        ]

    def map(self, function: Callable[..., Any], *arguments: Any, over: Any = None) -> list[Any]:
        """`function(part, *arguments)` for each part, or each result of an earlier map, as futures.

        If any fails, raises the first part's error, with row numbers that refer to the whole of X.
        """
        call = _Call(function, arguments)
        futures = [self.submit(call, part) for part in over or self.parts]
        wait(futures)
        for future, start in zip(futures, self.starts, strict=True):
            if future.status == "error":
                raise _renumbered(future.exception(), start)
        return futures

    def reduce(self, merge: Callable[[Any, Any], Any], futures: list[Any]) -> Any:
        """The results merged in a tree, on the workers. Those that are None are left out."""
        while len(futures) > _FAN_IN:
            groups = (futures[i : i + _FAN_IN] for i in range(0, len(futures), _FAN_IN))
            futures = [self.submit(_fold, merge, group) for group in groups]
        return _fold(merge, self.client.gather(futures))

    def learn_columns(self, steps: PartitionedFit[Any]) -> None:
        """Gives the model the names of the columns, and one schema for all partitions."""
        model = steps.model
        policy = steps.policy()
        read = _read_numbers if policy is None else _record_names
        (copy,) = self.client.gather(
            [self.submit(_Call(_clone_with_columns, (model, read)), self.parts[0])]
        )
        _table.copy_columns(copy, model)
        if policy is not None:
            schema = _table.infer(_Survey(self, model), policy, names.fitted(model), None)
            _table.set_schema(model, schema)
            steps.adopt_schema()

    def classes(self, model: Estimator, *, multi_output: bool = False) -> list[Array]:
        """For each column of y, its classes."""
        found = self.reduce(_union_each_array, self.map(_classes, model, multi_output))
        return [_input.encode_labels(column)[0] for column in found]


class _Survey:
    """Surveys the contents of the columns across all partitions, to infer one schema."""

    def __init__(self, rows: Partitions, model: Estimator) -> None:
        self.rows = rows
        self.model = model
        self.n_rows = rows.n_rows

    def contents(self) -> list[Contents]:
        found: list[Contents] = self.rows.reduce(
            _union_each_set, self.rows.map(_contents, self.model)
        )
        return found

    def distinct(self, indices: list[int]) -> list[set[Any]]:
        return (
            self.rows.reduce(_union_each_set, self.rows.map(_distinct, indices)) if indices else []
        )


def _record_names(model: Estimator, X: Table) -> None:
    _table.open_for(model, X, reset=True)


def _contents(part: Part, model: Estimator) -> list[Contents]:
    source, _ = _table.open_for(model, part.X, reset=False)
    if sparse.issparse(part.X):
        return [frozenset([Content.NUMBER])] * source.shape[1]
    return _table.LocalSurvey(source).contents()


def _distinct(part: Part, indices: list[int]) -> list[set[Any]]:
    return _table.LocalSurvey(_table.open_table(part.X)).distinct(indices)


def _union_each_set(first: list[Any], second: list[Any]) -> list[Any]:
    return [a | b for a, b in zip(first, second, strict=True)]


class _Call:
    """A function with its trailing arguments bound, so that Dask does not search them for tasks."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.function = function
        self.arguments = arguments
        self.__name__ = function.__name__

    def __call__(self, first: Any) -> Any:
        return self.function(*_input.aligned((first, *self.arguments)))


def _length(block: Any) -> int:
    return int(block.shape[0])


def _join(X: Table, y: Any, weights: Any, start: int) -> Part:
    _pairing.check_order(X, y, "y")
    _pairing.check_order(X, weights, "sample_weight")
    y, weights = (
        pieces and np.concatenate([np.asarray(piece)[low:high] for piece, low, high in pieces])
        for pieces in (y, weights)
    )
    return Part(X, y, weights, start)


def _fold(merge: Callable[[Any, Any], Any], results: Sequence[Any]) -> Any:
    present = [_input.aligned(result) for result in results if result is not None]
    return reduce(merge, present) if present else None


def _renumbered(error: Exception, start: int) -> Exception:
    """The error, with the partition's `start` added to each row number in its message."""
    if type(error) is not ValueError:
        return error
    return ValueError(re.sub(r"(?<=\brow )\d+", lambda row: str(start + int(row[0])), str(error)))


def _clone_with_columns(
    part: Part, model: Estimator, read: Callable[[Any, Table], Any]
) -> Estimator:
    copy: Estimator = clone(model)
    read(copy, part.X)
    return copy


def _read_numbers(model: Estimator, X: Table) -> None:
    _table.samples(model, X, reset=True, accept_sparse=get_tags(model).input_tags.sparse)


def _classes(part: Part, model: Estimator, multi_output: bool) -> list[Array]:
    n_rows = part.X.shape[0]
    y = _input.targets(model, part.y, n_rows, dtype=None, multi_output=multi_output)
    return [_input.encode_labels(column)[0] for column in y.reshape(n_rows, -1).T]


def _union_each_array(first: list[Array], second: list[Array]) -> list[Array]:
    return [np.union1d(a, b) for a, b in zip(first, second, strict=True)]
