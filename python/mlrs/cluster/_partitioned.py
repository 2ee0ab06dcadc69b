"""The steps by which K-means is fitted to partitions of the rows."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Array

if TYPE_CHECKING:
    from mlrs._core.cluster import FittedPartitions, KMeansParams
    from mlrs.cluster._kmeans import KMeans


class KMeansFit(PartitionedFit["KMeans"]):
    """Lloyd's algorithm, with each step summed over the partitions."""

    driver = "kmeans"
    model: KMeans

    def check(self) -> None:
        is_euclidean = (self.model.metric, self.model.p) in (("euclidean", 2), ("minkowski", 2))
        if not is_euclidean or callable(self.model.init):
            raise ValueError("mlrs.dask.fit needs metric='euclidean', and no callable init.")

    def params(self) -> KMeansParams:
        """The core's parameters, once the model has its columns."""
        model = self.model
        # Only a callable `init` would read any rows.
        no_rows = np.empty((0, model.n_features_in_))
        params = model._kmeans_params(model._draw_seed())
        model._set_init(params, no_rows)
        return params

    def finish(self, fitted: FittedPartitions, labels: Array, dtype: np.dtype[Any]) -> None:
        """Gives the model its attributes, and the warnings of a fit in memory."""
        model = self.model
        model.cluster_centers_ = fitted["centers"].astype(dtype, copy=False)
        model.labels_ = labels
        model.inertia_ = fitted["inertia"]
        model.n_iter_ = fitted["n_iter"]
        model._warn_if_unconverged(fitted["n_nonempty_clusters"], fitted["converged"])
