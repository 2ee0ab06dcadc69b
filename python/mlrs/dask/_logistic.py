"""Logistic regression: Newton's method here, and its losses and derivatives on the workers."""

from __future__ import annotations

from operator import add, and_
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from mlrs import _core, _input, _table
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import rounding_keeps_scores
from mlrs.dask._partitions import Part, Partitions
from mlrs.linear_model import LogisticRegression
from mlrs.linear_model._partitioned import LogisticFit

if TYPE_CHECKING:
    from mlrs._core.linear import Partition, Query, Setup


class _Encoded(NamedTuple):
    """A partition that has been checked, with its labels as indices of classes."""

    X: Table
    labels: Array
    weights: Array | None

    def to_core(self) -> Partition:
        return {"x": _input.to_core(self.X), "labels": self.labels, "weights": self.weights}


class _Survey(NamedTuple):
    """What a first pass over some partitions shows."""

    #: The sample weight of each class.
    class_totals: Array
    #: The origin of the partition with the most rows of any weight, which an outlier cannot move.
    origin: Array
    #: The number of those rows.
    n_rows: int
    #: Whether each column can be shifted to the origin in every partition, and leave it sparse.
    can_shift: Array
    dtype: np.dtype[Any]


def fit(steps: LogisticFit, rows: Partitions) -> None:
    """Runs the core's solver, and sums each of its queries over the partitions."""
    model = steps.model
    rows.learn_columns(steps)
    (model.classes_,) = rows.classes(model)
    n_classes = len(model.classes_)
    params = steps.params()

    encoded = rows.map(_encode, model)
    survey = rows.reduce(_merge_surveys, rows.map(_survey, n_classes, over=encoded))
    totals = survey.class_totals
    origin = np.where(survey.can_shift, survey.origin, 0.0)
    if model.class_weight is not None:
        indices = np.arange(n_classes)
        factors = _input.class_weights(model.class_weight, model.classes_, indices, totals)
        encoded = rows.map(_apply_class_weights, factors, over=encoded)
        totals = totals * factors

    # Only the solver needs a warm start, so it is not sent with each query.
    setup: Setup = {
        "n_classes": n_classes,
        "origin": origin,
        "params": {**params, "warm_start": None},
    }

    def ask(point: Array, query: Query) -> Array:
        total: Array = rows.reduce(add, rows.map(_answer, setup, point, query, over=encoded))
        return total

    fitted = _core.linear.fit_logistic_to_partitions(totals, origin, params, ask)
    suits_float32 = survey.dtype == np.float32 and rows.reduce(
        and_, rows.map(_keeps_scores, fitted["coef"], fitted["intercept"], over=encoded)
    )
    steps.finish(fitted, np.dtype(np.float32 if suits_float32 else np.float64))


def _encode(part: Part, model: LogisticRegression) -> _Encoded:
    X = _table.samples(model, part.X, reset=False)
    y = _input.targets(model, part.y, X.shape[0], dtype=None)
    weights = _input.sample_weights(part.weights, X.shape[0])
    X = _input.with_unweighted_outliers_zeroed(X, weights)
    return _Encoded(X, _input.known_labels(y, model.classes_), weights)


def _survey(part: _Encoded, n_classes: int) -> _Survey:
    survey = _core.linear.survey_partition(part.to_core(), n_classes, runner())
    n_rows = part.X.shape[0] if part.weights is None else int(np.count_nonzero(part.weights))
    can_shift_all = n_rows == 0 or not sparse.issparse(part.X)
    can_shift = (survey["origin"] != 0) | can_shift_all
    return _Survey(survey["class_totals"], survey["origin"], n_rows, can_shift, part.X.dtype)


def _merge_surveys(first: _Survey, second: _Survey) -> _Survey:
    larger = first if first.n_rows >= second.n_rows else second
    return larger._replace(
        class_totals=first.class_totals + second.class_totals,
        can_shift=first.can_shift & second.can_shift,
        dtype=np.promote_types(first.dtype, second.dtype),
    )


def _apply_class_weights(part: _Encoded, factors: Array) -> _Encoded:
    sample_weights = 1 if part.weights is None else part.weights
    return part._replace(weights=factors[part.labels] * sample_weights)


def _answer(part: _Encoded, setup: Setup, point: Array, query: Query) -> Array:
    return _core.linear.answer_query(part.to_core(), setup, point, query, runner())


def _keeps_scores(part: _Encoded, coef: Array, intercept: Array) -> bool:
    return rounding_keeps_scores(part.X, coef, intercept)
