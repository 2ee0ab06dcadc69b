"""The partial dependence of a boosted model, by a walk of its trees."""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrs._checks import warn
from mlrs._input import Array
from mlrs.tree._dependence import of_sum


def of_scores(model: Any, grid: Array, features: Array) -> Array:
    """A row for each score. As in scikit-learn, what the first stage starts from is left out."""
    if getattr(model, "init", None) not in (None, "zero"):
        message = "The recursion method leaves out a non-constant init predictor: use 'brute'."
        warn(message, UserWarning)
    ensemble = model._current_ensemble()
    by_score = (ensemble.trees[score :: ensemble.n_scores] for score in range(ensemble.n_scores))
    rates = ensemble.learning_rates
    return np.concatenate([of_sum(model, trees, rates, grid, features) for trees in by_score])
