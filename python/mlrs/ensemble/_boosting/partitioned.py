"""The steps by which histogram boosting is fitted to partitions of the rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _core, _input, _table
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs.ensemble._boosting.dataset import Dataset
from mlrs.ensemble._boosting.ensemble import Ensemble
from mlrs.ensemble._boosting.observer import observer
from mlrs.tree import _base

if TYPE_CHECKING:
    from mlrs._core.ensemble import BoostingSurvey, ColumnBinsSpec, LossSpec
    from mlrs.ensemble._boosting.histogram import HistogramBoosting


class HistogramFit(PartitionedFit["HistogramBoosting"]):
    """Trees grow in one place, from histograms that are summed over the partitions."""

    driver = "boosting"
    model: HistogramBoosting

    def check(self) -> None:
        model = self.model
        if not isinstance(model.loss, str):
            reason = "a custom loss, whose function is given all the rows at once"
        elif model.loss in ("absolute_error", "quantile", "huber"):
            reason = f"loss={model.loss!r}, whose leaves are quantiles of all their rows"
        elif model.early_stopping and model.scoring != "loss":
            reason = "a scorer, which is given all the held-out rows at once. Set scoring='loss'"
        elif model.warm_start:
            reason = "warm_start, which needs the rows that the earlier fit held out"
        elif model.subsample < 1:
            reason = "subsample, which is drawn in one pass over all the rows"
        else:
            return
        raise ValueError(f"mlrs.dask.fit cannot boost with {reason}.")

    def policy(self) -> _table.Policy:
        return _table.Policy(self.model.categorical_features, reads_digits=True)

    def adopt_schema(self) -> None:
        self.model.is_categorical_ = _base._is_categorical(self.model)

    def encode(self, X: Table, y: Any, sample_weight: Any) -> Dataset:
        """One partition as numbers. The model has its schema and its classes."""
        X = _table.read(self.model, X)
        y = self.model._encode_targets(y, X.shape[0], reset=False)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        if weights is not None and (weights < 0).any():
            raise ValueError("sample_weight must not be negative.")
        return Dataset(X, y, weights)

    def start(self, n_weighted: int) -> int:
        """Decides whether to stop early on this many rows of positive weight. Returns the seed."""
        self.model._start_afresh()
        self.model.do_early_stopping_ = self.model._wants_early_stopping(n_weighted)
        return self.model._seed

    def loss(self) -> LossSpec:
        return self.model._loss_spec()

    def boost(
        self, survey: BoostingSurvey, columns: list[ColumnBinsSpec], ask: Callable[..., Any]
    ) -> None:
        """Runs the core's stages, which reach the rows through `ask`, and keeps their trees."""
        model = self.model
        loss = self.loss()
        params = model._core_params(loss)
        empty = Ensemble(loss["link"], np.empty(0), np.empty(0), [], model._allows_infinities)
        bar_title = type(model).__name__ if model.verbose else None
        with observer(empty, None, bar_title, model.max_iter) as observing:
            stages = _core.ensemble.boost_partitions(
                survey, columns, loss, params, ask, observing, runner()
            )
        model._ensemble = empty.extended(stages)
        if model.do_early_stopping_:
            model._record_scores(-stages["train_losses"], -stages["validation_losses"])
