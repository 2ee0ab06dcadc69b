"""Fitting and applying one part of a `ColumnTransformer`.

A part that is one of our column-wise steps, or a plain pipeline of them, is chained lazily and
computes nothing yet. Any other part is given its columns in the input's own container.
"""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import Pipeline

from mlrs._estimator.callbacks import has_callbacks
from mlrs._input import Array, Table
from mlrs._table import casts, verbatim
from mlrs._table.casts import OBJECT
from mlrs._table.verbatim import Cells
from mlrs._tools.columnwise import Columns, ColumnStep, Selection, lazy_transform
from mlrs.compose import _selectors

#: The width of a line of progress, as in a `Pipeline`'s.
_REPORT_WIDTH = 70


class Passthrough(TransformerMixin, BaseEstimator):
    """The fitted form of "passthrough", for columns that have these `names`."""

    def __init__(self, names: Array) -> None:
        self.names = names

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def fit(self, X: Table, y: Any = None) -> Passthrough:
        return self

    def transform(self, X: Table) -> Table:
        return X

    def inverse_transform(self, X: Table) -> Table:
        return X

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return np.array(self.names if input_features is None else input_features, dtype=object)


class Fit(NamedTuple):
    """What fitting a part needs beside its columns."""

    y: Any
    #: What to print when it is done, if anything.
    message: str | None


def is_named(part: Any, name: str) -> bool:
    """Whether a part is the string "drop" or "passthrough"."""
    return isinstance(part, str) and part == name


def is_ours(part: Any) -> bool:
    """Whether a part, or the first step in it, is of a class of mlrs and not of a subclass."""
    first = part.steps[0][1] if isinstance(part, Pipeline) and part.steps else part
    return type(first).__module__.startswith("mlrs.")


def output_of(estimator: Any, default: str) -> str:
    """The container that `set_output` has chosen, or else the `default` of the configuration."""
    config = estimator.__dict__.get("_sklearn_output_config")
    return str(config.get("transform", default)) if config else default


def lazy_steps(part: Any, default_output: str) -> list[ColumnStep] | None:
    """The steps of a part, if chaining them lazily gives just what calling the part would."""
    if has_callbacks(part):
        return None
    if isinstance(part, ColumnStep):
        is_plain = is_ours(part) and output_of(part, default_output) == "default"
        return [part] if is_plain else None
    if type(part) is Passthrough:
        return [] if output_of(part, default_output) == "default" else None
    if type(part) is not Pipeline or part.memory is not None or part.verbose:
        return None
    steps = []
    for _, step in part.steps:
        if step is not None and not is_named(step, "passthrough"):
            inner = lazy_steps(step, default_output)
            if inner is None:
                return None
            steps += inner
    return steps


def chain(steps: list[ColumnStep], columns: Columns, fit: Fit | None) -> Columns:
    """Some columns after all the steps, each of which is fitted first if this is a `fit`."""
    start = time.perf_counter()
    for step in steps:
        if fit is not None:
            step.fit(columns, fit.y)
        columns = lazy_transform(step, columns)
    _report(fit, start)
    return columns


def passed_through(columns: Selection, none_at: list[int] | None) -> Columns:
    """Some columns as they are, but for nulls, which become what a fit on pandas saw."""
    if none_at is None or not (none_at or columns.dtype == OBJECT):
        return columns
    vectors = _selectors.as_in_pandas(columns.cells, list(columns.indices), none_at)
    objects = [casts.converted(vector, OBJECT) for vector in vectors]
    return Selection(verbatim.of_array(np.column_stack(objects)))


def input_of(
    part: Any,
    cells: Cells,
    indices: list[int],
    is_vector: bool,
    library: str | None,
    none_at: list[int] | None,
) -> Table:
    """The columns for a part that is called. Ours are served dicts with no frame in between."""
    if is_ours(part) and type(part) is not Passthrough:
        if is_vector:
            library = None
        elif cells.source.is_unordered and hasattr(part, "feature_names_in_"):
            return _selectors.as_dict(cells, indices)
    return _selectors.native(cells, indices, is_vector, library, none_at)


def call(part: Any, X: Table, fit: Fit | None, params: Mapping[str, Any]) -> tuple[Any, Table]:
    """A part and its output, given `params` for each method. It may run in another process."""
    start = time.perf_counter()
    try:
        if fit is None:
            output = part.transform(X, **params.get("transform", {}))
        elif hasattr(part, "fit_transform"):
            output = part.fit_transform(X, fit.y, **params.get("fit_transform", {}))
        else:
            part.fit(X, fit.y, **params.get("fit", {}))
            output = part.transform(X, **params.get("transform", {}))
    except ValueError as error:
        if "Expected 2D array, got 1D" not in str(error) and "2-dimensional" not in str(error):
            raise
        raise ValueError(
            "1D data passed to a transformer that expects 2D data. Select its column by a list, "
            "such as ['age'], and not by the name or index alone."
        ) from error
    _report(fit, start)
    return part, output


def _report(fit: Fit | None, start: float) -> None:
    if fit is not None and fit.message is not None:
        ending = f" {fit.message}, total={time.perf_counter() - start:6.1f}s"
        print("[ColumnTransformer] ".ljust(_REPORT_WIDTH - len(ending), ".") + ending)
