"""Support vector machines of format 1."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take
from mlrs._input import contiguous


def _linear_svc(old: Named, state: State, params: Named) -> None:
    state |= take(old, "classes", "coef", "intercept", "n_iter")


def _kernel_machine(old: Named, state: State, params: Named) -> None:
    state |= take(old, "support", "support_vectors", "n_support", "dual_coef", "intercept")
    state |= take(old, "fit_status", "n_iter", callable_kernel="_callable_on")
    state |= take(old, "classes", "class_weight", platt_slope="probA_", platt_intercept="probB_")
    state["training_shape"] = list(old.pop("shape_fit_"))
    state["kernel"] = named(old.pop("_kernel"), "name", "gamma", "coef0", "degree")
    old.pop("_gamma", None)
    state["coef"] = _coef_from_dual(state) if state["kernel"]["name"] == "linear" else None


def _coef_from_dual(state: State) -> Any:
    """The coefficients of a linear machine, which format 1 computed from the dual at each use."""
    # A support vector has a row of `dual_coef_` for each class but its own.
    dual = contiguous(state["dual_coef"], np.float64)
    rows, columns = np.indices(dual.shape).reshape(2, -1)
    own = np.searchsorted(np.cumsum(state["n_support"]), columns, side="right")
    first = np.minimum(rows, own)
    second = np.maximum(rows + 1, own)
    # This is the index of (first, second) in the order (0, 1), (0, 2), ..., (1, 2), ...
    pairs = first * (2 * len(state["n_support"]) - first - 1) // 2 + second - first - 1
    shape = len(state["intercept"]), dual.shape[1]
    by_pair = sparse.csr_array((dual.ravel(), (pairs, columns)), shape=shape)

    # Unless they were mostly zeros, the vectors were centred, so that an offset cost no digits.
    vectors = state["support_vectors"]
    is_sparse = sparse.issparse(vectors)
    terms = vectors
    is_mostly_zero = is_sparse and vectors.nnz < 0.3 * vectors.shape[0] * vectors.shape[1]
    if dual.size and not is_mostly_zero:
        terms = contiguous(vectors, np.float64)
        terms = terms - np.median(terms, axis=0)
    return type(vectors)(by_pair @ terms) if is_sparse else by_pair @ terms


UPGRADES: dict[str, Upgrade] = {
    "LinearSVC": _linear_svc,
    "SVC": _kernel_machine,
    "SVR": _kernel_machine,
}
