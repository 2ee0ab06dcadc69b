"""The state that an older format holds, as the present one holds it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from mlrs import _core
from mlrs._input import contiguous
from mlrs._table import Levels, Schema
from mlrs.ensemble._forest import Forest
from mlrs.linear_model import LinearRegression
from mlrs.naive_bayes._categorical import CategoryModel
from mlrs.svm._machine import KernelMachine


def upgrade(model: Any, state: dict[str, Any], version: int) -> None:
    """Changes the `state` that a file of `version` holds for `model`, which is not yet fitted."""
    if version < 2 and "n_features_in_" in state:
        state["_schema"] = _schema_from_1(model, state)
        if isinstance(model, Forest):
            _upgrade_forest_from_1(model, state)
        if isinstance(model, KernelMachine):
            _upgrade_kernel_machine_from_1(state)
        if isinstance(model, LinearRegression):
            _upgrade_scatter_from_1(state)


def _upgrade_scatter_from_1(state: dict[str, Any]) -> None:
    """Format 1 keeps the Gram matrix of collinear columns, whose rank later batches would lose."""
    is_collinear = state.get("rank_", math.inf) < state["n_features_in_"]
    if is_collinear and state["_scatter"] is not None:
        state["_scatter"] = _core.scatter_of_collinear(state["_scatter"])


def _schema_from_1(model: Any, state: dict[str, Any]) -> Schema:
    """Format 1 has a dict of codes for each categorical column, and no record of times."""
    codebook = state.pop("_codebook", None) or []
    if isinstance(model, CategoryModel):
        del state["_levels"]
        columns = np.flatnonzero(state.get("is_categorical_", [True] * len(codebook))).tolist()
        levels = dict(zip(columns, state["categories_"], strict=True))
    else:
        levels = {index: codes for index, codes in enumerate(codebook) if codes is not None}
    return Schema({index: Levels(own) for index, own in levels.items()}, counts_time=True)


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
