"""The steps by which K-means is fitted to partitions of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Table

if TYPE_CHECKING:
    from mlrs.cluster._kmeans import KMeans


class KMeansFit(PartitionedFit["KMeans"]):
    """Lloyd's algorithm, with each step summed over the partitions."""

    driver = "kmeans"
    model: KMeans

    def check(self) -> None:
        is_euclidean = self.model._metric() in (("euclidean", 2), ("minkowski", 2))
        if not is_euclidean or callable(self.model.init):
            raise ValueError("mlrs.dask.fit needs metric='euclidean', and no callable init.")

    def draw_seed(self) -> int:
        return self.model._draw_seed()

    def starts(self, rows: Table) -> dict[str, Any]:
        """Either the given `starts`, checked against any `rows` of X, or `init` and `n_init`."""
        return self.model._starts(rows)

    def warn_of_ending(self, n_distinct: int | np.integer, converged: bool) -> None:
        """Warns if the fitted model has too few clusters, or has not converged."""
        self.model._warn_of_ending(n_distinct, converged)
