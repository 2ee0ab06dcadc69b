"""The steps by which PCA is fitted to partitions of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mlrs import _core, _input, _table
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs._tools.scatter import ScatterBatch, ScatterFit

if TYPE_CHECKING:
    from mlrs.decomposition._pca import PCA


class PcaFit(ScatterFit["PCA"]):
    model: PCA

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> ScatterBatch:
        X = _table.samples(self.model, X, reset=False)
        return ScatterBatch(
            _core.linear.scatter_of(_input.to_core(X), None, None, runner()), X.dtype
        )

    def finish(self, statistics: ScatterBatch) -> None:
        self.model._solve(statistics.scatter, statistics.dtype, is_final=True)
        self.model._warn_of_flat_components()
