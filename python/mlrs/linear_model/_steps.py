"""Logistic regression one Newton step at a time, so that callbacks can watch it and stop it.

The core is called for each step, with the last one's coefficients as its warm start. It tests for
an optimum as in any other fit.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mlrs._estimator.callbacks import Task

if TYPE_CHECKING:
    from mlrs._core.linear import LogisticModel, LogisticParams


def fit_in_steps(
    solve: Callable[[LogisticParams], LogisticModel], params: LogisticParams, task: Task
) -> LogisticModel:
    """What `solve` finds, with each step a subtask. A fit that is stopped counts as converged."""
    # The tests of gradient descent and of separable classes need the history of the whole fit.
    if params["solver"] == "gd" or not (params["l1"] or params["l2"]) or not params["max_iter"]:
        return solve(params)
    start = params["warm_start"]
    losses: list[float] = []
    attributes: dict[str, Any] | None = None
    has_stalled = False
    while True:
        step = task.subtask("newton-iter")
        step.begin(attributes)
        # The core gets past a stall by more careful arithmetic, which lasts for one call.
        max_iter = params["max_iter"] - len(losses) if has_stalled else 1
        fitted = solve({**params, "max_iter": max_iter, "warm_start": start})
        previous_loss = losses[-1] if losses else math.inf
        losses += fitted["loss_curve"]
        attributes = {"coef_": fitted["coef"], "intercept_": fitted["intercept"]}
        is_done = step.end(attributes) or fitted["converged"]
        if is_done or has_stalled or len(losses) >= params["max_iter"]:
            return {**fitted, "converged": is_done, "n_iter": len(losses), "loss_curve": losses}
        has_stalled = losses[-1] > previous_loss * (1 - params["tol"] ** 2)
        start = {"coef": fitted["coef"], "intercept": fitted["intercept"]}
