"""Support vector machines of format 1."""

from __future__ import annotations

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take
from mlrs._tools.dual_coef import coef_from_dual


def _linear_svc(old: Named, state: State, params: Named) -> None:
    state |= take(old, "classes", "coef", "intercept", "n_iter")


def _kernel_machine(old: Named, state: State, params: Named) -> None:
    state |= take(old, "support", "support_vectors", "n_support", "dual_coef", "intercept")
    state |= take(old, "fit_status", "n_iter", callable_kernel="_callable_on")
    state |= take(old, "classes", "class_weight", platt_slope="probA_", platt_intercept="probB_")
    state["training_shape"] = list(old.pop("shape_fit_"))
    state["kernel"] = named(old.pop("_kernel"), "name", "gamma", "coef0", "degree")
    old.pop("_gamma", None)
    state["coef"] = None
    if state["kernel"]["name"] == "linear":
        # Format 1 computed these from the dual at each use.
        dual = state["dual_coef"], state["n_support"], state["support_vectors"]
        state["coef"] = coef_from_dual(*dual)


UPGRADES: dict[str, Upgrade] = {
    "LinearSVC": _linear_svc,
    "SVC": _kernel_machine,
    "SVR": _kernel_machine,
}
