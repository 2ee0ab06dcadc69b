"""The parameters of CART, which its forests share."""

from __future__ import annotations

import math
from numbers import Integral
from typing import Any

import numpy as np

from mlrs import _table
from mlrs._checks import rules
from mlrs._input import Array

CLASS_CRITERIA = rules.one_of("gini", "entropy", "log_loss")
VALUE_CRITERIA = rules.one_of("squared_error", "absolute_error", "poisson", "friedman_mse")
CLASS_WEIGHT = rules.CLASS_WEIGHT | rules.instance(list, "a list of dicts")


def fraction(high: float = 1, ends: str = "(]") -> rules.Rule:
    """A share of the rows or features. A whole number would be a count."""
    real = rules.real(0, high, ends)
    return rules.Rule(lambda v: not isinstance(v, Integral) and real.allows(v), real.words)


RULES = {
    "max_depth": rules.integer(1) | rules.NONE,
    "min_samples_split": rules.integer(2) | fraction(),
    "min_samples_leaf": rules.integer(1) | fraction(ends="()"),
    "min_weight_fraction_leaf": rules.real(0, 0.5, "[]"),
    "max_features": rules.integer(1) | fraction() | rules.one_of("sqrt", "log2") | rules.NONE,
    "max_leaf_nodes": rules.integer(2) | rules.NONE,
    "min_impurity_decrease": rules.NON_NEGATIVE,
    "ccp_alpha": rules.NON_NEGATIVE,
    "monotonic_cst": rules.ARRAY | rules.NONE,
    "categorical_features": _table.CHOICE,
    "handle_unknown": _table.UNKNOWN,
    "random_state": rules.RANDOM_STATE,
}

# Each pair always chooses the same splits.
_SAME_CRITERION = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def n_weighted(n_rows: int, weights: Array | None) -> int:
    """The rows that count: those whose weight is not zero."""
    return n_rows if weights is None else max(1, int(np.count_nonzero(weights)))


def for_core(
    model: Any, method: str, shape: tuple[int, int], weights: Array | None
) -> dict[str, Any]:
    """The parameters of `model` as the core takes them, for data of this shape and weights."""
    n = n_weighted(shape[0], weights)
    d = shape[1]

    def rows(value: float) -> int:
        return int(value) if isinstance(value, Integral) else math.ceil(value * n)

    counts = {None: d, "sqrt": math.sqrt(d), "log2": math.log2(d)}
    features = model.max_features
    if not isinstance(features, Integral):
        features = max(1, int(counts[features] if features in counts else features * d))
    signs = np.asarray([] if model.monotonic_cst is None else model.monotonic_cst)
    if model.monotonic_cst is not None and signs.shape != (d,):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but the input data X has {d} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {signs}"
        )
    return {
        "method": method,
        "criterion": _SAME_CRITERION.get(model.criterion, model.criterion),
        "max_depth": model.max_depth,
        "min_samples_split": rows(model.min_samples_split),
        "min_samples_leaf": rows(model.min_samples_leaf),
        "min_weight_fraction_leaf": model.min_weight_fraction_leaf,
        "max_features": int(features),
        "max_leaf_nodes": model.max_leaf_nodes,
        "min_impurity_decrease": model.min_impurity_decrease,
        "ccp_alpha": model.ccp_alpha,
        "monotonic": signs.astype(int).tolist(),
    }
