"""Linear models and PCA of format 1."""

from __future__ import annotations

import math

from mlrs import _core
from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take

_SCATTER = (
    "n_samples",
    "total_weight",
    "n_features",
    "epsilon",
    "origin",
    "mean_offset",
    "matrix",
    "diagonal_error",
)


def _scatter(old: Named, state: State) -> None:
    if "_scatter" not in old:
        return
    scatter = old.pop("_scatter")
    # Format 1 keeps the Gram matrix of collinear columns, whose rank later batches would lose.
    if scatter is not None and state.get("rank", math.inf) < state["n_features"]:
        scatter = _core.linear.scatter_of_collinear(scatter)
    state["statistics"] = named(scatter, *_SCATTER)


def _least_squares(old: Named, state: State, params: Named) -> None:
    state |= take(old, "coef", "intercept", "n_iter", "solver", "rank", "loss_curve")
    state |= take(old, singular_values="singular_", is_centred="_is_centred")
    _scatter(old, state)


def _logistic(old: Named, state: State, params: Named) -> None:
    state |= take(old, "classes", "coef", "intercept", "n_iter", "loss_curve", "solver")


def _pca(old: Named, state: State, params: Named) -> None:
    state |= take(old, "components", "mean", "singular_values", "n_samples", variance="var_")
    state |= take(old, "explained_variance", "explained_variance_ratio", "noise_variance")
    _scatter(old, state)


UPGRADES: dict[str, Upgrade] = {
    "LinearRegression": _least_squares,
    "LogisticRegression": _logistic,
    "PCA": _pca,
    "Ridge": _least_squares,
}
