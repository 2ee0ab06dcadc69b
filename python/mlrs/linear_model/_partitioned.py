"""The steps by which linear models are fitted to partitions of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _core, _input
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs._tools.statistics import Batch, BatchFit

if TYPE_CHECKING:
    from mlrs._core.linear import LogisticModel, LogisticParams
    from mlrs.linear_model._least_squares import _LeastSquares
    from mlrs.linear_model._logistic import LogisticRegression


def _refuse_gradient_descent(solver: str) -> None:
    if solver == "gd":
        raise ValueError("mlrs.dask.fit does not run solver='gd'. Use 'auto'.")


class LeastSquaresFit(BatchFit["_LeastSquares"]):
    """Each partition gives its sufficient statistics, and the model is solved from them all."""

    model: _LeastSquares

    def check(self) -> None:
        _refuse_gradient_descent(self.model.solver)

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> Batch | None:
        X, y, weights = self.model._read(X, y, sample_weight, reset=False)
        if weights is not None and not weights.any():
            return None
        columns = y.reshape(len(y), -1)
        statistics = _core.linear.compute_statistics(_input.to_core(X), columns, weights, runner())
        return Batch(statistics, X.dtype, y.ndim)

    def finish(self, batch: Batch) -> None:
        self.model._solve(batch.statistics, batch.dtype, batch.y_ndim)


class LogisticFit(PartitionedFit["LogisticRegression"]):
    """The core runs Newton's method, and asks the partitions for losses and derivatives."""

    driver = "logistic"
    model: LogisticRegression

    def check(self) -> None:
        _refuse_gradient_descent(self.model.solver)

    def params(self) -> LogisticParams:
        """The parameters as the core takes them, once the model has its `classes_`."""
        return self.model._core_params()

    def finish(self, fitted: LogisticModel, dtype: np.dtype[Any]) -> None:
        """Adopts the model that the core fitted, with coefficients of this type."""
        self.model._adopt(fitted, dtype)
