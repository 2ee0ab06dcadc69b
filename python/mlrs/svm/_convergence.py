"""The warning of a linear machine that stopped short of its optimum."""

from __future__ import annotations

from typing import Any

from mlrs._checks import warn


def warn_not_converged(model: Any) -> None:
    # The solver is not liblinear, but programs filter this warning by its first words.
    warn(
        "Liblinear failed to converge, increase the number of iterations. Scaling the data helps "
        f"too. {type(model).__name__} took {model.n_iter_} iterations."
    )
