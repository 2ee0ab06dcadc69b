"""Linear models and PCA of format 1."""

from __future__ import annotations

import math

from mlrs import _core
from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take

#: The names for the items of the tuple in which format 1 holds sufficient statistics.
_STATISTICS_FIELDS = (
    "n_samples",
    "total_weight",
    "n_features",
    "input_epsilon",
    "origin",
    "mean_offset",
    "scatter",
    "gram_errors",
)


def _statistics(old: Named, state: State) -> None:
    if "_scatter" not in old:
        return
    statistics = named(old.pop("_scatter"), *_STATISTICS_FIELDS)
    # Format 1 keeps the Gram matrix of collinear columns, whose rank later batches would lose.
    if statistics is not None and state.get("rank", math.inf) < state["n_features"]:
        statistics = _core.linear.assume_collinear(statistics)
    state["statistics"] = statistics


def _least_squares(old: Named, state: State, params: Named) -> None:
    state |= take(old, "coef", "intercept", "n_iter", "solver", "rank", "loss_curve")
    state |= take(old, singular_values="singular_", is_centred="_is_centred")
    _statistics(old, state)


def _logistic(old: Named, state: State, params: Named) -> None:
    state |= take(old, "classes", "coef", "intercept", "n_iter", "loss_curve", "solver")


def _pca(old: Named, state: State, params: Named) -> None:
    state |= take(old, "components", "mean", "singular_values", "n_samples", variance="var_")
    state |= take(old, "explained_variance", "explained_variance_ratio", "noise_variance")
    _statistics(old, state)


UPGRADES: dict[str, Upgrade] = {
    "LinearRegression": _least_squares,
    "LogisticRegression": _logistic,
    "PCA": _pca,
    "Ridge": _least_squares,
}
