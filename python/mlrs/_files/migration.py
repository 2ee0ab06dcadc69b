"""The state that an older format holds, as the present one holds it."""

from __future__ import annotations

from typing import Any

from mlrs.ensemble._forest import Forest


def upgrade(model: Any, state: dict[str, Any], version: int) -> None:
    """Changes the `state` that a file of `version` holds for `model`, which is not yet fitted."""
    if version < 2 and isinstance(model, Forest) and state:
        _upgrade_forest_from_1(model, state)


def _upgrade_forest_from_1(model: Forest, state: dict[str, Any]) -> None:
    """Format 1 has only the last fit's bags, and nothing that sets one tree apart."""
    cores, seeds, max_features = state["estimators_"]
    state["estimators_"] = cores, seeds, max_features, {}
    state["_bags"] = []
    if (bag := state.pop("_bag")) is not None:
        n_rows, weights, n_draws = bag
        state["_bags"].append((n_rows, weights, n_draws if model.bootstrap else None, seeds))
