"""Partial dependence by a walk of the trees, which scikit-learn calls the recursion method."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import Any

import numpy as np

from mlrs import _core, _table
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.tree._structure import encode_columns


def offer_recursion() -> None:
    """Lets `sklearn.inspection`, if it is in use, choose the recursion method for our models.

    It asks for a model's tags before it chooses, so they call this. To do it at import would load
    all of scikit-learn's ensembles into every program.
    """
    if "sklearn.inspection" in sys.modules:
        import_module("mlrs.interop._inspection")


def of_sum(
    model: Any, trees: list[_core.tree.Tree], scales: Array, grid: Array, features: Array
) -> Array:
    """The partial dependence of the sum of `trees` times `scales`, with a row for each output.

    The `grid` has a column of the user's own values for each of the `features`.
    """
    indices = features.tolist()
    points = encode_columns(
        _table.schema_of(model),
        _table.open_table(grid),
        indices,
        refuses_unseen=model.handle_unknown == "error",
    )
    threads = runner(getattr(model, "n_jobs", None))
    return _core.tree.partial_dependence(trees, scales, indices, points, threads).T


def of_mean(model: Any, grid: Array, features: Array) -> Array:
    """The partial dependence of a regression tree or forest."""
    trees = model._rust_trees()
    return of_sum(model, trees, np.full(len(trees), 1 / len(trees)), grid, features)
