"""Logistic regression: Newton's method here, and its losses and derivatives on the workers."""

from __future__ import annotations

from operator import add, and_
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from mlrs import _core, _input, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs._tools.linear import keeps_scores
from mlrs.dask._partitions import Part, Partitions
from mlrs.linear_model import LogisticRegression
from mlrs.linear_model._partitioned import LogisticFit


class _Survey(NamedTuple):
    """What a first look at some partitions shows."""

    #: The weight of each class.
    totals: Array
    #: The origin of the partition with most rows of any weight, which a wild row cannot move.
    origin: Array
    n_rows: int
    #: The columns that every sparse partition can take an origin from.
    can_shift: Array
    dtype: np.dtype[Any]


def fit(steps: LogisticFit, rows: Partitions) -> None:
    model = steps.model
    rows.learn_columns(steps)
    (model.classes_,) = rows.classes(model)
    n_classes = len(model.classes_)
    settings = steps.settings()
    encoded = rows.map(_encode, model)
    survey = rows.reduce(_merge_surveys, rows.map(_survey, n_classes, over=encoded))
    totals, origin = survey.totals, np.where(survey.can_shift, survey.origin, 0.0)
    if model.class_weight is not None:
        places = np.arange(n_classes)
        factors = _input.class_weights(model.class_weight, model.classes_, places, totals)
        encoded, totals = rows.map(_reweigh, factors, over=encoded), totals * factors
    setup = n_classes, origin, settings | {"start": None}

    def ask(point: Array, question: Any) -> Any:
        return rows.reduce(add, rows.map(_answer, setup, point, question, over=encoded))

    found = _core.linear.logistic_fit_parts(totals, origin, settings, ask)
    is_narrow = survey.dtype == np.float32 and rows.reduce(
        and_, rows.map(_keeps_scores, found["coef"], found["intercept"], over=encoded)
    )
    steps.finish(found, np.dtype(np.float32 if is_narrow else np.float64))


def _encode(part: Part, model: LogisticRegression) -> tuple[Any, ...]:
    X = _table.samples(model, part.X, reset=False)
    y = _input.targets(model, part.y, X.shape[0], dtype=None)
    weights = _input.sample_weights(part.weights, X.shape[0])
    return _input.with_tame_void_rows(X, weights), _input.known_labels(y, model.classes_), weights


def _for_core(encoded: tuple[Any, ...]) -> tuple[Any, ...]:
    X, codes, weights = encoded
    return _input.to_core(X), codes, weights


def _survey(encoded: tuple[Any, ...], n_classes: int) -> _Survey:
    X, _, weights = encoded
    totals, origin = _core.linear.logistic_survey(_for_core(encoded), n_classes, runner())
    n_rows = X.shape[0] if weights is None else int(np.count_nonzero(weights))
    can_shift = (origin != 0) | (n_rows == 0 or not sparse.issparse(X))
    return _Survey(totals, origin, n_rows, can_shift, X.dtype)


def _merge_surveys(first: _Survey, second: _Survey) -> _Survey:
    return (first if first.n_rows >= second.n_rows else second)._replace(
        totals=first.totals + second.totals,
        can_shift=first.can_shift & second.can_shift,
        dtype=np.promote_types(first.dtype, second.dtype),
    )


def _keeps_scores(encoded: tuple[Any, ...], coef: Array, intercept: Array) -> bool:
    return keeps_scores(encoded[0], coef, intercept)


def _reweigh(encoded: tuple[Any, ...], factors: Array) -> tuple[Any, ...]:
    X, codes, weights = encoded
    return X, codes, factors[codes] * (1 if weights is None else weights)


def _answer(encoded: tuple[Any, ...], setup: tuple[Any, ...], point: Array, question: Any) -> Array:
    return _core.linear.logistic_answer(_for_core(encoded), setup, point, question, runner())
