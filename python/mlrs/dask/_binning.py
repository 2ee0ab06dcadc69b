"""What boosting learns from the partitions before it starts: totals, and the bins of each column.

The thresholds are quantiles of the sample that one machine would take. That sample is gathered on
the workers, some columns at a time.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy import sparse

from mlrs import _core, _input, _table
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.dask._hold_out import Split, grouped_rows
from mlrs.dask._partitions import Partitions

if TYPE_CHECKING:
    from mlrs._core.ensemble import BoostingSurvey, ColumnBinsSpec

#: One task sorts about this many values of a dense sample, which take 128 MiB.
_VALUES_PER_TASK = 2**24


class _Survey(NamedTuple):
    """The training rows of positive weight in some partitions."""

    #: Their number in each partition.
    lengths: list[int]
    #: The mean target and the total weight of each group of each partition that has rows.
    groups: list[tuple[float, float]]
    largest_target: float
    least_weight: float
    greatest_weight: float
    is_sparse: bool
    #: For each column, whether it has NaN. It is found only for dense rows.
    has_missing: Array
    #: For each categorical column, the number of rows of each category.
    counts: dict[int, Array]


def survey_and_bin(
    model: Any, rows: Partitions, splits: list[Any], n_groups: int
) -> tuple[BoostingSurvey, list[ColumnBinsSpec]]:
    """The totals and the bins of the training rows, given futures of each partition's `Split`."""
    n_columns = model.n_features_in_
    levels = map(_table.schema_of(model).levels, range(n_columns))
    n_categories = {column: len(own) for column, own in enumerate(levels) if own is not None}
    found = rows.reduce(_merge, rows.map(_survey, n_groups, n_categories, over=splits))

    numeric = np.setdiff1d(np.arange(n_columns), list(n_categories)).astype(np.intp)
    columns: list[ColumnBinsSpec] = [
        {"thresholds": None, "counts": found.counts.get(column)} for column in range(n_columns)
    ]
    for column, own in zip(numeric, _thresholds(model, rows, splits, found, numeric), strict=True):
        # A column that is constant in the sample may have a missing value outside it.
        columns[column]["thresholds"] = (
            np.empty(0) if own is None and found.has_missing[column] else own
        )

    targets, weights = map(np.array, zip(*found.groups, strict=True))
    are_equal = found.least_weight == found.greatest_weight
    survey: BoostingSurvey = {
        "n_rows": rows.n_rows,
        "n_weighted": sum(found.lengths),
        "targets": targets,
        "weights": weights,
        "largest_target": found.largest_target,
        "common_weight": found.greatest_weight if are_equal else None,
    }
    return survey, _input.aligned(columns)


def _survey(split: Split, n_groups: int, n_categories: dict[int, int]) -> _Survey:
    X, y, weights, _ = data = split.train
    weights = np.ones(len(y)) if weights is None else weights
    used = weights > 0
    groups = [_mean(y[own], weights[own]) for own in grouped_rows(data, n_groups) if len(own)]
    is_sparse = sparse.issparse(X)
    if is_sparse and n_categories:
        raise ValueError("X must be dense if it has categorical features.")

    counts = {}
    for column, size in n_categories.items():
        codes = X[used, column]
        found = np.bincount(codes[~np.isnan(codes)].astype(np.intp), minlength=size)
        counts[column] = found.astype(np.uint32)
    return _Survey(
        [int(used.sum())],
        groups,
        float(abs(y[used]).max(initial=0)),
        float(weights[used].min(initial=np.inf)),
        float(weights.max()),
        is_sparse,
        np.zeros(X.shape[1], bool) if is_sparse else np.isnan(X).any(axis=0, where=used[:, None]),
        counts,
    )


def _mean(targets: Array, weights: Array) -> tuple[float, float]:
    """The weighted mean, which is exact if the targets are equal, and the total weight."""
    total = float(weights.sum())
    fractions = weights / total
    # The second pass adds what the first lost to rounding.
    rough = float((fractions * targets).sum())
    mean = rough + float((fractions * (targets - rough)).sum())
    return float(np.clip(mean, targets.min(), targets.max())), total


def _merge(first: _Survey, second: _Survey) -> _Survey:
    return _Survey(
        first.lengths + second.lengths,
        first.groups + second.groups,
        max(first.largest_target, second.largest_target),
        min(first.least_weight, second.least_weight),
        max(first.greatest_weight, second.greatest_weight),
        first.is_sparse or second.is_sparse,
        first.has_missing | second.has_missing,
        {column: own + second.counts[column] for column, own in first.counts.items()},
    )


def _thresholds(
    model: Any, rows: Partitions, splits: list[Any], survey: _Survey, columns: Array
) -> list[Array | None]:
    """The thresholds of each of the numeric `columns`."""
    ranks = _core.ensemble.quantile_ranks(sum(survey.lengths)).astype(np.intp)
    starts = np.cumsum([0, *survey.lengths[:-1]])
    own_ranks = np.split(ranks, ranks.searchsorted(starts[1:]))
    width = max(1, len(columns) if survey.is_sparse else _VALUES_PER_TASK // len(ranks))

    tasks = []
    for first in range(0, len(columns), width):
        pieces = [
            rows.submit(_sample, split, own - start, columns[first : first + width])
            for split, own, start in zip(splits, own_ranks, starts, strict=True)
        ]
        tasks.append(rows.submit(_quantiles, pieces, model.max_bins, model.min_samples_leaf))
    return [own for found in rows.client.gather(tasks) for own in found]


def _sample(split: Split, ranks: Array, columns: Array) -> tuple[Table, Array | None]:
    X, _, weights, _ = split.train
    chosen = split.train.weighted_rows()[ranks]
    return X[np.ix_(chosen, columns)], None if weights is None else weights[chosen]


def _quantiles(pieces: list[Any], max_bins: int, min_samples_leaf: int) -> list[Array | None]:
    tables, weights = zip(*pieces, strict=True)
    if any(map(sparse.issparse, tables)):
        sample = sparse.vstack(list(map(sparse.csr_array, tables)), "csr").sorted_indices()
    else:
        sample = _input.contiguous(np.concatenate(tables))
    joined = None if weights[0] is None else np.concatenate(weights)
    return _core.ensemble.bin_thresholds(
        _input.to_core(sample), joined, max_bins, min_samples_leaf, runner()
    )
