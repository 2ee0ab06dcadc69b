"""The steps by which PCA is fitted to partitions of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mlrs import _core, _input, _table
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs._tools.statistics import Batch, BatchFit

if TYPE_CHECKING:
    from mlrs.decomposition._pca import PCA


class PcaFit(BatchFit["PCA"]):
    """Each partition gives its sufficient statistics, and the model is solved from them all."""

    model: PCA

    def statistics(self, X: Table, y: Any, sample_weight: Any) -> Batch:
        if sample_weight is not None:
            raise ValueError("PCA does not take sample_weight. Fit it without weights.")
        X = _table.samples(self.model, X, reset=False)
        statistics = _core.linear.compute_statistics(_input.to_core(X), None, None, runner())
        return Batch(statistics, X.dtype)

    def finish(self, batch: Batch) -> None:
        self.model._solve(batch.statistics, batch.dtype)
        self.model._warn_of_zero_variance()
