"""The state that an older format holds, as the present one holds it."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from mlrs._input import contiguous
from mlrs.ensemble._forest import Forest
from mlrs.svm._machine import KernelMachine


def upgrade(model: Any, state: dict[str, Any], version: int) -> None:
    """Changes the `state` that a file of `version` holds for `model`, which is not yet fitted."""
    if version < 2 and isinstance(model, Forest) and state:
        _upgrade_forest_from_1(model, state)
    if version < 2 and isinstance(model, KernelMachine) and state:
        _upgrade_kernel_machine_from_1(state)


def _upgrade_forest_from_1(model: Forest, state: dict[str, Any]) -> None:
    """Format 1 has only the last fit's bags, and nothing that sets one tree apart."""
    cores, seeds, max_features = state["estimators_"]
    state["estimators_"] = cores, seeds, max_features, {}
    state["_bags"] = []
    if (bag := state.pop("_bag")) is not None:
        n_rows, weights, n_draws = bag
        state["_bags"].append((n_rows, weights, n_draws if model.bootstrap else None, seeds))


def _upgrade_kernel_machine_from_1(state: dict[str, Any]) -> None:
    """Format 1 has no weights for a linear kernel, and predicts with those that the dual gives."""
    state["_coef"] = None
    if state["_kernel"][0] != "linear":
        return
    # A support vector has a row of `dual_coef_` for each class but its own.
    dual = contiguous(state["dual_coef_"], np.float64)
    rows, columns = np.indices(dual.shape).reshape(2, -1)
    own = np.searchsorted(np.cumsum(state["n_support_"]), columns, side="right")
    first = np.minimum(rows, own)
    second = np.maximum(rows + 1, own)
    pairs = first * (2 * len(state["n_support_"]) - first - 1) // 2 + second - first - 1
    shape = len(state["intercept_"]), dual.shape[1]
    by_pair = sparse.csr_array((dual.ravel(), (pairs, columns)), shape=shape)

    # Unless they were mostly zeros, the vectors were centred, so that an offset cost no digits.
    vectors = state["support_vectors_"]
    is_sparse = sparse.issparse(vectors)
    terms = vectors
    if dual.size and not (is_sparse and vectors.nnz < 0.3 * vectors.shape[0] * vectors.shape[1]):
        terms = contiguous(vectors, np.float64)
        terms = terms - np.median(terms, axis=0)
    state["_coef"] = type(vectors)(by_pair @ terms) if is_sparse else by_pair @ terms
