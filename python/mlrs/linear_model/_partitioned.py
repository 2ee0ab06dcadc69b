"""The steps by which linear models are fitted to partitions of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _core, _input
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs._tools.scatter import ScatterBatch, ScatterFit

if TYPE_CHECKING:
    from mlrs.linear_model._least_squares import _LeastSquares
    from mlrs.linear_model._logistic import LogisticRegression


def _refuse_gradient_descent(solver: str) -> None:
    if solver == "gd":
        raise ValueError("mlrs.dask.fit does not run solver='gd'. Use 'auto'.")


class LeastSquaresFit(ScatterFit["_LeastSquares"]):
    model: _LeastSquares

    def check(self) -> None:
        _refuse_gradient_descent(self.model.solver)

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> ScatterBatch | None:
        X, y, weights = self.model._read(X, y, sample_weight, reset=False)
        if weights is not None and not weights.any():
            return None
        scatter = _core.linear.scatter_of(
            _input.to_core(X), y.reshape(len(y), -1), weights, runner()
        )
        return ScatterBatch(scatter, X.dtype, y.ndim)

    def finish(self, statistics: Any) -> None:
        self.model._solve(statistics.scatter, statistics.dtype, statistics.y_ndim)


class LogisticFit(PartitionedFit["LogisticRegression"]):
    """The core runs Newton's method, and asks the partitions for losses and derivatives."""

    driver = "logistic"
    model: LogisticRegression

    def check(self) -> None:
        _refuse_gradient_descent(self.model.solver)

    def settings(self) -> dict[str, Any]:
        """The parameters as the core takes them, once the model has its `classes_`."""
        return self.model._settings()

    def finish(self, found: dict[str, Any], dtype: np.dtype[Any]) -> None:
        """Adopts what the core found, with coefficients of this type."""
        self.model._adopt(found, dtype)
