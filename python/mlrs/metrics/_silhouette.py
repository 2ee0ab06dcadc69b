"""Silhouettes: how much nearer each sample is to its own cluster than to the next."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.utils import check_consistent_length, check_random_state, column_or_1d

from mlrs import _core, _table
from mlrs._checks import rules
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools import distance
from mlrs._tools.distance import MetricChoice, warn_if_distances


def silhouette_samples(
    X: Table, labels: Any, *, metric: MetricChoice = "euclidean", **kwds: Any
) -> Array:
    """Compute the silhouette coefficient of each sample in a clustering.

    It is ``(b - a) / max(a, b)``, where a is the sample's mean distance to the rest of its cluster,
    and b is its mean distance to the nearest other cluster. The time is quadratic in the number of
    samples, and the memory is linear.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples, or with a precomputed metric their dense, square matrix of distances.
    labels : array-like of shape (n_samples,)
        The cluster of each sample, as numbers or strings.
    metric : str or callable, default="euclidean"
        The distance between two samples: "euclidean" (or "l2"), "manhattan" ("l1", "cityblock"),
        "chebyshev" ("infinity"), "minkowski" ("p"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances. A callable takes two samples, and its
        values for all pairs are held in memory.
    **kwds : dict
        The arguments of the metric: ``p`` and ``w`` for "minkowski", the variances ``V`` for
        "seuclidean", the covariance ``V`` or its inverse ``VI`` for "mahalanobis", or keyword
        arguments for a callable. Without ``V`` or ``VI``, they are estimated from X. ``n_jobs``
        limits the threads.

    Returns
    -------
    silhouettes : ndarray of shape (n_samples,)
        Values from -1 to 1. A negative one means that another cluster is nearer than the sample's
        own. A sample that is alone in its cluster gets 0.

    Raises
    ------
    ValueError
        If a label is missing, or the number of clusters is not from 2 to ``n_samples - 1``.

    See Also
    --------
    silhouette_score : The mean of these values.

    Examples
    --------
    >>> from mlrs.metrics import silhouette_samples
    >>> silhouette_samples([[0], [2], [10]], ["a", "a", "b"])
    array([0.8 , 0.75, 0.  ])
    """
    distance.METRIC.check("metric", metric, "silhouette_samples")
    X = _table.table(X)
    labels = _complete_labels(labels)
    n_jobs = kwds.pop("n_jobs", None)
    warn_if_distances(X, metric)
    check_consistent_length(X, labels)
    codes = np.unique(labels, return_inverse=True)[1].astype(np.uint32)
    source = distance.among(X, metric, kwds, as_scipy=True)
    values = _core.cluster.silhouettes(source, codes, runner(n_jobs))
    return values.astype(X.dtype, copy=False)


def silhouette_score(
    X: Table,
    labels: Any,
    *,
    metric: MetricChoice = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """Compute the mean silhouette coefficient of a clustering.

    The time is quadratic in the number of samples, which `sample_size` can limit.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The samples, or with a precomputed metric their dense, square matrix of distances.
    labels : array-like of shape (n_samples,)
        The cluster of each sample, as numbers or strings.
    metric : str or callable, default="euclidean"
        The distance between two samples: "euclidean" (or "l2"), "manhattan" ("l1", "cityblock"),
        "chebyshev" ("infinity"), "minkowski" ("p"), "seuclidean", "sqeuclidean", "mahalanobis",
        "cosine", "correlation", "hamming", "haversine", "canberra", "braycurtis", "nan_euclidean",
        or one for truth values: "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath" or
        "yule". With "precomputed", X holds the distances. A callable takes two samples, and its
        values for all pairs are held in memory.
    sample_size : int or None, default=None
        Scores a random subset of this many samples, using only the distances among them. None uses
        all the samples.
    random_state : int, RandomState or None, default=None
        Seeds the choice of that subset. An int gives the same result on every run, at any number of
        threads.
    **kwds : dict
        The arguments of the metric: ``p`` and ``w`` for "minkowski", the variances ``V`` for
        "seuclidean", the covariance ``V`` or its inverse ``VI`` for "mahalanobis", or keyword
        arguments for a callable. Without ``V`` or ``VI``, they are estimated from X. ``n_jobs``
        limits the threads.

    Returns
    -------
    score : float
        A value from -1 to 1, which is higher for clusters that are compact and far apart.

    Raises
    ------
    ValueError
        If a label is missing, or the number of clusters is not from 2 to ``n_samples - 1``.

    See Also
    --------
    silhouette_samples : The coefficient of each sample, and its definition.

    Examples
    --------
    >>> from mlrs.metrics import silhouette_score
    >>> round(silhouette_score([[0], [1], [10], [11]], [0, 0, 1, 1]), 2)
    0.9
    """
    (rules.integer(1) | rules.NONE).check("sample_size", sample_size, "silhouette_score")
    if sample_size is not None:
        X = _table.table(X)
        labels = _complete_labels(labels)
        check_consistent_length(X, labels)
        rows = check_random_state(random_state).permutation(len(labels))[:sample_size]
        X = X[np.ix_(rows, rows)] if metric == "precomputed" else X[rows]
        labels = labels[rows]
    return float(silhouette_samples(X, labels, metric=metric, **kwds).mean(dtype=np.float64))


def _complete_labels(labels: Any) -> Array:
    """A column of cluster labels, of which none is missing or infinite."""
    column: Array = column_or_1d(labels)
    if column.dtype.kind in "fmM":
        is_missing = ~np.isfinite(column)
    elif column.dtype.kind == "O" or (
        column.dtype.kind in "US" and isinstance(labels, list | tuple)
    ):
        # Among strings in a list, NumPy would have made a NaN the string "nan".
        objects = np.asarray(labels, dtype=object).ravel()
        is_missing = np.frompyfunc(_is_missing, 1, 1)(objects).astype(bool)
    else:
        return column
    if is_missing.any():
        raise ValueError(
            "Input labels contains NaN, infinity or another missing value. "
            f"The first is in row {is_missing.argmax()}."
        )
    return column


def _is_missing(label: Any) -> bool:
    try:
        return label is None or bool(label != label) or label in (np.inf, -np.inf)
    except TypeError:  # pandas.NA is neither equal nor unequal to anything.
        return True
