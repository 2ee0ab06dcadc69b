"""The parameters of CART, which its forests share."""

from __future__ import annotations

import math
from numbers import Integral
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mlrs import _table
from mlrs._checks import rules
from mlrs._input import Array

if TYPE_CHECKING:
    from mlrs._core.tree import TreeParams

CLASS_CRITERIA = rules.one_of("gini", "entropy", "log_loss")
VALUE_CRITERIA = rules.one_of("squared_error", "absolute_error", "poisson", "friedman_mse")
CLASS_WEIGHT = rules.CLASS_WEIGHT | rules.instance(list, "a list of dicts")


def fraction(high: float = 1, ends: str = "(]") -> rules.Rule:
    """A fraction of the rows or features. A whole number would be a count."""
    real = rules.real(0, high, ends)
    return rules.Rule(lambda v: not isinstance(v, Integral) and real.allows(v), real.description)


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

# These criteria always choose the same splits as the ones that they map to.
_SAME_CRITERION = {"log_loss": "entropy", "friedman_mse": "squared_error"}


def n_weighted(n_rows: int, weights: Array | None) -> int:
    """The rows that count: those whose weight is not zero."""
    return n_rows if weights is None else max(1, int(np.count_nonzero(weights)))


def n_drawn_features(value: float | str | None, n_features: int) -> int:
    """The number of features that `max_features` stands for."""
    if value is None:
        return n_features
    if isinstance(value, str):
        count = math.sqrt(n_features) if value == "sqrt" else math.log2(n_features)
    elif isinstance(value, Integral):
        return int(value)
    else:
        count = value * n_features
    return max(1, int(count))


def _monotonic_signs(monotonic_cst: Any, n_features: int) -> list[int]:
    """The checked direction of each feature, or an empty list if there are no constraints."""
    if monotonic_cst is None:
        return []
    signs = np.asarray(monotonic_cst)
    if signs.shape != (n_features,):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but the input data X has {n_features} features."
        )
    if not np.isin(signs, (-1, 0, 1)).all():
        raise ValueError(
            f"monotonic_cst must be None or an array-like of -1, 0 or 1, but got {signs}"
        )
    return [int(sign) for sign in signs]


def tree_params(
    model: Any, method: Literal["best", "random"], shape: tuple[int, int], weights: Array | None
) -> TreeParams:
    """The parameters of `model` as the core takes them, for data of this shape and weights."""
    n_rows = n_weighted(shape[0], weights)
    n_features = shape[1]

    def rows(value: float) -> int:
        return int(value) if isinstance(value, Integral) else math.ceil(value * n_rows)

    criterion = model.criterion
    if criterion in _SAME_CRITERION:
        criterion = _SAME_CRITERION[criterion]
    return {
        "method": method,
        "confidence": None,
        "criterion": criterion,
        "max_depth": model.max_depth,
        "min_samples_split": rows(model.min_samples_split),
        "min_samples_leaf": rows(model.min_samples_leaf),
        "min_weight_fraction_leaf": model.min_weight_fraction_leaf,
        "max_features": n_drawn_features(model.max_features, n_features),
        "max_leaf_nodes": model.max_leaf_nodes,
        "min_impurity_decrease": model.min_impurity_decrease,
        "ccp_alpha": model.ccp_alpha,
        "monotonic": _monotonic_signs(getattr(model, "monotonic_cst", None), n_features),
    }
