"""Fit on a Dask cluster, and get back an ordinary mlrs model. It needs the `dask` extra.

The current `dask.distributed.Client` does the work. Each partition goes through the Rust core where
it lies, and only small statistics travel.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any, TypeVar

try:
    from mlrs.dask._partitions import Partitions
except ModuleNotFoundError as error:
    raise ImportError('mlrs.dask needs Dask: pip install ".[dask]" in a clone of mlrs.') from error

from mlrs import _registry
from mlrs._checks import rules
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.partitioned import partitioned_fit
from mlrs.dask._lazy import predict, predict_proba, transform
from mlrs.ensemble import GradientBoostingClassifier, GradientBoostingRegressor

__all__ = ["fit", "predict", "predict_proba", "transform"]

_Model = TypeVar("_Model", bound=Estimator)


def fit(
    estimator: _Model,
    X: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    shard_rows: int | None = None,
) -> _Model:
    """Fit an estimator to data that is partitioned over a Dask cluster.

    The current `dask.distributed.Client` does the work, and X never gathers on the client. Linear
    models, PCA, naive Bayes and histogram boosting reach the result of a fit on one machine, though
    early stopping holds out other samples. A forest splits the samples at random into shards, and
    grows each tree on one shard.

    Parameters
    ----------
    estimator : estimator
        A `LinearRegression`, `Ridge`, `LogisticRegression`, `PCA`, Euclidean `KMeans`, forest,
        `HistGradientBoostingClassifier`, `HistGradientBoostingRegressor`, `StandardScaler`,
        `MinMaxScaler`, or any class of `mlrs.naive_bayes`. It is fitted in place.
    X : Dask array or Dask data frame of shape (n_samples, n_features)
        The training samples, which stay in the workers' memory during the fit.
    y : Dask or local array or series of length n_samples, default=None
        The targets, if the estimator needs them. They are paired with X by position, and need not
        be partitioned as X is.
    sample_weight : Dask or local array or series of shape (n_samples,), default=None
        A finite, non-negative weight for each sample, paired with X by position. None gives each a
        weight of 1. `PCA` and `MinMaxScaler` take no weights.
    shard_rows : int or None, default=None
        For a forest, about how many samples a shard has. None makes shards of about 256 MiB.

    Returns
    -------
    estimator : estimator
        The same estimator, fitted. It is an ordinary model, and needs no cluster to predict.

    Raises
    ------
    TypeError
        If the estimator is of a class that cannot be fitted to partitions.
    ValueError
        If a parameter needs all the samples on one machine, as ``solver="gd"``, a forest's
        `oob_score` and `warm_start`, and boosting's quantile losses and scorers do, or if
        `sample_weight` is given with `PCA` or `MinMaxScaler`.
    """
    if isinstance(estimator, GradientBoostingClassifier | GradientBoostingRegressor):
        name = type(estimator).__name__
        raise TypeError(
            f"mlrs.dask.fit cannot fit a {name}, whose exact trees need all the rows sorted on one "
            f"machine. Use Hist{name}."
        )
    steps_class = partitioned_fit(type(estimator))
    if steps_class is None:
        *names, last = (cls.__name__ for cls in _registry.classes() if partitioned_fit(cls))
        raise TypeError(
            f"mlrs.dask.fit cannot fit a {type(estimator).__name__}. "
            f"It fits mlrs's {', '.join(names)} and {last}."
        )
    (rules.integer(1) | rules.NONE).check("shard_rows", shard_rows, "mlrs.dask.fit")

    @fitting
    def run(model: _Model) -> _Model:
        steps = steps_class(model)
        steps.check()
        driver = import_module(f"mlrs.dask._{steps.driver}")
        driver.fit(steps, Partitions(X, y, sample_weight, shard_rows))
        return model

    return run(estimator)
