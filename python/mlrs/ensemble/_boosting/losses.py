"""The `loss` parameter as the core takes it: a name, a function, or a loss of scikit-learn's."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs import _input
from mlrs._checks import rules
from mlrs._input import Array

if TYPE_CHECKING:
    from mlrs._core.ensemble import LossEvaluation, LossSpec, _Link

#: The link of each loss whose scores are not its predictions.
_LINKS: dict[str, _Link] = {
    "poisson": "log",
    "gamma": "log",
    "log_loss": "logit",
    "exponential": "half_logit",
}

#: scikit-learn's losses that need a line search, and its links, by the names of their classes.
_SKLEARN_LOSSES = {"AbsoluteError": "absolute_error", "PinballLoss": "quantile"}
_SKLEARN_LINKS: dict[str, _Link] = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "MultinomialLogit": "logit",
    "HalfLogitLink": "half_logit",
}


def named(name: str, n_scores: int = 1, quantile: float | None = None) -> LossSpec:
    """One of the core's own losses."""
    if name == "quantile" and quantile is None:
        raise rules.InvalidParameterError("loss='quantile' needs a quantile between 0 and 1.")
    return {
        "name": name,
        "link": _LINKS.get(name, "identity"),
        "n_scores": n_scores,
        "quantile": math.nan if quantile is None else quantile,
        "function": None,
    }


def custom(loss: Any, n_scores: int, *, classifies: bool) -> LossSpec:
    """A function of the user's, or an instance of one of scikit-learn's loss classes."""
    if not hasattr(loss, "gradient_hessian"):
        return _from_function(loss, n_scores, "logit" if classifies else "identity")

    kind = type(loss).__name__
    link = _SKLEARN_LINKS.get(type(loss.link).__name__)
    if link is None or classifies != link.endswith("logit"):
        raise ValueError(f"The link of {kind} does not suit this estimator.")
    if kind in _SKLEARN_LOSSES:
        return named(_SKLEARN_LOSSES[kind], quantile=getattr(loss.closs, "quantile", None))
    if not loss.differentiable:
        raise ValueError(f"{kind} needs a line search. Pass a function of gradients and Hessians.")
    return _from_function(
        lambda y, scores: (*loss.gradient_hessian(y, scores), loss.loss(y, scores)), n_scores, link
    )


def has_values(loss: LossSpec, y: Array) -> bool:
    """Whether a loss gives its values as well as its derivatives. A function is called to see."""
    function = loss["function"]
    if function is None:
        return True
    return function(y.copy(), np.zeros((loss["n_scores"], len(y))))["losses"] is not None


def _from_function(function: Callable[..., Any], n_scores: int, link: _Link) -> LossSpec:
    return named("custom", n_scores) | {"link": link, "function": partial(_evaluate, function)}


def _evaluate(function: Callable[..., Any], y: Array, scores: Array) -> LossEvaluation:
    """Calls the user's function. The core has a row for each score, and the user a column."""
    raw_prediction = scores[0] if len(scores) == 1 else scores.T
    found = function(y, raw_prediction)
    if not isinstance(found, tuple | list) or len(found) not in (2, 3):
        raise TypeError(
            "A loss function must return (gradients, hessians) or (gradients, hessians, losses)."
        )
    return {
        "gradients": _flattened(found[0], raw_prediction.shape, "gradients"),
        "hessians": _flattened(found[1], raw_prediction.shape, "Hessians"),
        "losses": _flattened(found[2], y.shape, "losses") if len(found) == 3 else None,
    }


def _flattened(values: Any, shape: tuple[int, ...], name: str) -> Array:
    """The columns of `values` one after another. A single number stands for every entry."""
    array = np.asarray(values, dtype=np.float64)
    if array.shape not in (shape, ()):
        raise ValueError(f"The loss function returned {name} of shape {array.shape}, not {shape}.")
    return _input.contiguous(np.broadcast_to(array, shape).T).ravel()
