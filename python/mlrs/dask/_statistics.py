"""Models that follow from statistics which merge: one pass, and a tree of merges."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from mlrs import _core, _input, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs._tools.scatter import merged
from mlrs.dask._partitions import Part, Partitions, read_numbers
from mlrs.decomposition import PCA
from mlrs.naive_bayes._base import NaiveBayes
from mlrs.naive_bayes._categorical import CategoryModel


def fit_least_squares(model: Any, rows: Partitions) -> None:
    rows.learn_columns(model, read_numbers)
    found = rows.reduce(_merge_scatters, rows.map(_scatter_with_targets, model))
    if found is None:
        raise ValueError(_input.NO_WEIGHT)
    model._solve(*found)


def fit_pca(model: PCA, rows: Partitions) -> None:
    rows.learn_columns(model, read_numbers)
    scatter, dtype = rows.reduce(_merge_scatters, rows.map(_scatter, model))
    model._solve(scatter, dtype, is_final=True)._warn_of_flat_components()


def _scatter_with_targets(part: Part, model: Any) -> tuple[Any, ...] | None:
    X, y, weights = model._read(part.X, part.y, part.weights, reset=False)
    if weights is not None and not weights.any():
        return None
    return (
        _core.scatter_of(_input.to_core(X), y.reshape(len(y), -1), weights, runner()),
        X.dtype,
        y.ndim,
    )


def _scatter(part: Part, model: PCA) -> tuple[Any, ...]:
    X = _table.samples(model, part.X, reset=False)
    return _core.scatter_of(_input.to_core(X), None, None, runner()), X.dtype


def _merge_scatters(first: tuple[Any, ...], second: tuple[Any, ...]) -> tuple[Any, ...]:
    return merged(first[0], second[0]), np.promote_types(first[1], second[1]), *first[2:]


def fit_bayes(model: NaiveBayes, rows: Partitions) -> None:
    if isinstance(model, CategoryModel):
        rows.learn_schema(model)
        model._mark_categorical()
    else:
        rows.learn_columns(model, partial(type(model)._read, reset=True))
    (model.classes_,) = rows.classes(model)
    merge = partial(_merge_counts, model)
    model._statistics, model.class_count_ = rows.reduce(merge, rows.map(_count, model))
    if not model.class_count_.any():
        raise ValueError(_input.NO_WEIGHT)
    model._derive()


def _count(part: Part, model: NaiveBayes) -> tuple[Any, Array]:
    model = copy(model)
    X = model._read(part.X, reset=False)
    y = _input.targets(model, part.y, X.shape[0], dtype=None)
    return model._count(X, _input.known_labels(y, model.classes_), part.weights)


def _merge_counts(
    model: NaiveBayes, first: tuple[Any, Array], second: tuple[Any, Array]
) -> tuple[Any, Array]:
    return model._merge(first[0], second[0]), first[1] + second[1]
