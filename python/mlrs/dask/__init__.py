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
