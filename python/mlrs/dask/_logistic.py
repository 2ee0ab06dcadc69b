"""Logistic regression: Newton's method here, and its losses and derivatives on the workers."""

from __future__ import annotations

from operator import add
from typing import Any

import numpy as np

from mlrs import _core, _input
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.dask._partitions import Part, Partitions, read_numbers
from mlrs.linear_model import LogisticRegression


def fit(model: LogisticRegression, rows: Partitions) -> None:
    rows.learn_columns(model, read_numbers)
    (model.classes_,) = rows.classes(model)
    n_classes, settings = len(model.classes_), model._settings()
    encoded = rows.map(_encode, model)
    totals, origin, dtype = rows.reduce(_merge_surveys, rows.map(_survey, n_classes, over=encoded))
    if model.class_weight is not None:
        places = np.arange(n_classes)
        factors = _input.class_weights(model.class_weight, model.classes_, places, totals)
        encoded, totals = rows.map(_reweigh, factors, over=encoded), totals * factors
    setup = n_classes, origin, settings | {"start": None}

    def ask(point: Array, question: Any) -> Any:
        return rows.reduce(add, rows.map(_answer, setup, point, question, over=encoded))

    model._adopt(_core.logistic_fit_parts(totals, origin, settings, ask), dtype)


def _encode(part: Part, model: LogisticRegression) -> tuple[Any, ...]:
    X = _input.samples(model, part.X, reset=False)
    y = _input.targets(model, part.y, X.shape[0], dtype=None)
    weights = _input.sample_weights(part.weights, X.shape[0])
    return X, _input.known_labels(y, model.classes_), weights


def _for_core(encoded: tuple[Any, ...]) -> tuple[Any, ...]:
    X, codes, weights = encoded
    return _input.to_core(X), codes, weights


def _survey(encoded: tuple[Any, ...], n_classes: int) -> tuple[Any, ...]:
    return *_core.logistic_survey(_for_core(encoded), n_classes, runner()), encoded[0].dtype


def _merge_surveys(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return first[0] + second[0], first[1], np.promote_types(first[2], second[2])


def _reweigh(encoded: tuple[Any, ...], factors: Array) -> tuple[Any, ...]:
    X, codes, weights = encoded
    return X, codes, factors[codes] * (1 if weights is None else weights)


def _answer(encoded: tuple[Any, ...], setup: tuple[Any, ...], point: Array, question: Any) -> Array:
    return _core.logistic_answer(_for_core(encoded), setup, point, question, runner())
