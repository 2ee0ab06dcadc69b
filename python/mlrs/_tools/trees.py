"""The one way in which a client borrows the trees that a model holds in the core.

A model's declared state has the same trees as arrays, but only as a copy, which for a forest takes
longer to make than a row takes to explain.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlrs._core.tree import TreeEnsemble


def ensemble_of(model: Any) -> TreeEnsemble | None:
    """The trees of a fitted model and how they are combined, or None if it is not made of trees."""
    if hasattr(model, "_current_ensemble"):
        boosted = model._current_ensemble()
        return {
            "trees": list(boosted.trees),
            "stages": {
                "base_scores": boosted.base_scores,
                "learning_rates": boosted.learning_rates,
            },
            "allows_infinities": boosted.allows_infinities,
        }
    if hasattr(model, "_rust_trees"):
        return {"trees": model._rust_trees(), "stages": None, "allows_infinities": False}
    return None
