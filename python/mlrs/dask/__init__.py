"""Fit on a Dask cluster, and get back an ordinary mlrs model. It needs the `dask` extra.

The current `dask.distributed.Client` does the work. Each partition goes through the Rust core where
it lies, and only small statistics travel.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

try:
    from mlrs.dask._partitions import Partitions
except ModuleNotFoundError as error:
    raise ImportError('mlrs.dask needs Dask: pip install ".[dask]" in a clone of mlrs.') from error

from mlrs._checks import rules
from mlrs._estimator import Estimator, fitting
from mlrs.cluster import KMeans
from mlrs.dask import _forest, _kmeans, _logistic, _statistics
from mlrs.dask._lazy import predict, predict_proba, transform
from mlrs.decomposition import PCA
from mlrs.ensemble._forest import Forest
from mlrs.linear_model import LinearRegression, LogisticRegression, Ridge
from mlrs.naive_bayes._base import NaiveBayes

__all__ = ["fit", "predict", "predict_proba", "transform"]

_Model = TypeVar("_Model", bound=Estimator)

_METHODS: dict[type, Callable[[Any, Partitions], None]] = {
    LinearRegression: _statistics.fit_least_squares,
    Ridge: _statistics.fit_least_squares,
    PCA: _statistics.fit_pca,
    NaiveBayes: _statistics.fit_bayes,
    LogisticRegression: _logistic.fit,
    KMeans: _kmeans.fit,
    Forest: _forest.fit,
}


def fit(
    estimator: _Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    shard_rows: int | None = None,
) -> _Model:
    """Fit `estimator` to data that is spread over a cluster, and return it.

    Parameters
    ----------
    estimator
        `LinearRegression`, `Ridge`, `LogisticRegression`, `PCA`, a Euclidean `KMeans`, a forest, or
        any class of `mlrs.naive_bayes`.
    X : Dask array or data frame
        It stays in the workers' memory during the fit.
    y, sample_weight : Dask or local arrays or series, default=None
        They need not be partitioned as X is.
    shard_rows : int, default=None
        For a forest, about how many rows a tree is grown from. None is as many as make 256 MiB.
    """
    method = next((m for kind, m in _METHODS.items() if isinstance(estimator, kind)), None)
    if method is None:
        raise TypeError(
            f"mlrs.dask.fit cannot fit a {type(estimator).__name__}. It fits mlrs's "
            "LinearRegression, Ridge, LogisticRegression, PCA, KMeans, RandomForestClassifier, "
            "RandomForestRegressor, ExtraTreesClassifier, ExtraTreesRegressor, GaussianNB, "
            "MultinomialNB, ComplementNB, BernoulliNB, CategoricalNB, MixedNB and AODE."
        )
    if getattr(estimator, "solver", None) == "gd":
        raise ValueError("mlrs.dask.fit does not run solver='gd'. Use 'auto'.")
    (rules.integer(1) | rules.NONE).check("shard_rows", shard_rows, "mlrs.dask.fit")

    @fitting
    def run(model: _Model) -> _Model:
        method(model, Partitions(X, y, sample_weight, shard_rows))
        return model

    return run(estimator)
