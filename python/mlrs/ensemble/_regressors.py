"""Forests that predict quantities."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import r2_score

from mlrs._input import Array
from mlrs.ensemble._forest import Forest
from mlrs.tree import DecisionTreeRegressor, _settings
from mlrs.tree._base import TreeRegressor


class _ForestRegressor(TreeRegressor, Forest):
    _rules: ClassVar = Forest._rules | {"criterion": _settings.VALUE_CRITERIA}
    _tree_class = DecisionTreeRegressor

    def _record_out_of_bag(self, predicted: Array, targets: Any, scored: Array) -> None:
        truth, self.oob_prediction_ = (
            a[:, 0] if self.n_outputs_ == 1 else a for a in (targets, predicted)
        )
        score = self.oob_score if callable(self.oob_score) else r2_score
        self.oob_score_ = (
            score(truth[scored], self.oob_prediction_[scored]) if scored.any() else np.nan
        )


class RandomForestRegressor(_ForestRegressor):
    """The mean prediction of many exact trees, each grown on its own sample of the rows.

    It is as `RandomForestClassifier`, with the criteria of `mlrs.tree.DecisionTreeRegressor` and
    nothing about classes. By default `max_features` is all of them, and `oob_score` is R².

    Attributes
    ----------
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        NaN for a row that is in every tree's sample.

    Examples
    --------
    >>> from mlrs.ensemble import RandomForestRegressor
    >>> RandomForestRegressor(random_state=0).fit([[0], [1]] * 20, [3, 7] * 20).predict([[1]])
    array([7.])
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())


class ExtraTreesRegressor(_ForestRegressor):
    """A forest whose trees draw one split for each feature, and keep the best of those.

    It is as `RandomForestRegressor`, but that `bootstrap` is False by default.
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())
