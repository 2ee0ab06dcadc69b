"""The batches that a PCA has not yet solved for, and the attributes that a solve gives."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlrs import _core, _input
from mlrs._runtime import runner
from mlrs._tools.statistics import merged

if TYPE_CHECKING:
    from mlrs._core.decomposition import PcaModel, PcaParams
    from mlrs._core.linear import SufficientStatistics

#: The attributes that are absent while batches are pending.
SOLVED = (
    "mean_",
    "var_",
    "components_",
    "singular_values_",
    "explained_variance_",
    "explained_variance_ratio_",
    "noise_variance_",
    "n_components_",
    "_statistics",
)

#: Recent batches join the earlier ones once their statistics have a row for every so many features.
#: It is a heuristic: that merge passes over all the statistics, however few the new rows.
_FEATURES_PER_RECENT_ROW = 8


class Pending(NamedTuple):
    """All that the solve needs, as it stood at the last batch."""

    earlier: SufficientStatistics
    #: The batches since, in parts of falling size.
    recent: tuple[SufficientStatistics, ...]
    params: PcaParams
    dtype: np.dtype[Any]

    def with_batch(self, batch: SufficientStatistics) -> Pending:
        # A merge copies both sides, so only parts of like size merge, as in a binary counter.
        recent = list(self.recent)
        while recent and _height(recent[-1]) < 2 * _height(batch):
            batch = merged(recent.pop(), batch)
        pending = self._replace(recent=(*recent, batch))
        if _FEATURES_PER_RECENT_ROW * sum(map(_height, pending.recent)) < batch["n_features"]:
            return pending
        return self._replace(earlier=pending._statistics(), recent=())

    def _statistics(self) -> SufficientStatistics:
        """Those of all the batches. The smallest parts merge first."""
        *larger, total = self.earlier, *self.recent
        for part in reversed(larger):
            total = merged(part, total)
        return total

    def solve(self) -> PcaModel:
        """More rows may follow, so having fewer than `n_components` is no error."""
        statistics = self._statistics()
        fitted = _core.decomposition.fit_pca_to_statistics_so_far(statistics, self.params, runner())
        fitted["statistics"] = statistics
        return fitted


def _height(statistics: SufficientStatistics) -> int:
    """The rows that some statistics add in a merge: their own, and one for their mean."""
    return len(statistics["scatter"]) + 1


def fitted_attributes(fitted: PcaModel, dtype: np.dtype[Any]) -> dict[str, Any]:
    """The attributes of an estimator, from what the core returned for an X of this `dtype`."""
    arrays = {
        "mean_": fitted["mean"],
        "var_": fitted["feature_variances"],
        "components_": fitted["components"],
        "singular_values_": fitted["singular_values"],
        "explained_variance_": fitted["explained_variance"],
        "explained_variance_ratio_": fitted["explained_variance_ratio"],
    }
    # The arrays are narrowed together, so all stay float64 if one is beyond float32's range.
    arrays = dict(zip(arrays, _input.narrowed(dtype, *arrays.values()), strict=True))
    if not fitted["mean_suits_float32"]:
        arrays["mean_"] = fitted["mean"]
    if not fitted["components_suit_float32"]:
        arrays["components_"] = fitted["components"]
    return {
        **arrays,
        "noise_variance_": fitted["noise_variance"],
        "n_samples_": fitted["n_samples"],
        "n_samples_seen_": fitted["n_samples"],
        "n_components_": len(fitted["components"]),
        "_statistics": fitted["statistics"],
    }
