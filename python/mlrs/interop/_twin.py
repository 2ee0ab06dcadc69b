"""A model's twin: the scikit-learn object that predicts what it does.

A twin gets the parameters that the installed scikit-learn takes, and copies of the public fitted
attributes. Its `Counterpart` then adds the private state that prediction reads there.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
import sklearn
from sklearn.utils._metadata_requests import SIMPLE_METHODS
from sklearn.utils._param_validation import make_constraint

from mlrs._input import Array

Params: TypeAlias = dict[str, Any]


#: Parameters that only steer a fit. A value that scikit-learn lacks gives way to its default.
_STEERING = ("solver", "tol", "max_iter", "max_samples", "verbose", "n_jobs")


#: The rows on which a twin is tried, and how far its answers may differ, relative to their size.
TRIAL_ROWS = 64


TOLERANCE = 1e-3


class Counterpart(NamedTuple):
    """How one of our classes becomes the class of scikit-learn that is `kind`."""

    kind: Any
    #: Completes a twin that has the public fitted attributes, or refuses.
    state: Callable[[Any, Any], None] = lambda model, twin: None
    #: The parameters that scikit-learn spells differently, given its defaults.
    params: Callable[[Any, Params], Params] = lambda model, defaults: {}
    #: Whether the finished twin gives the model's answers on rows like those that it learnt from.
    agrees: Callable[[Any, Any], bool] = lambda model, twin: True
    #: Fitted attributes that are not copied: scikit-learn has none such, or `state` converts them.
    not_copied: tuple[str, ...] = ()
    #: Makes the whole twin, in place of all the above, for a class that is not an estimator.
    build: Callable[[Any], Any] | None = None


def refuse(model: Any, reason: str) -> NoReturn:
    raise ValueError(
        f"This {type(model).__name__} cannot be converted to scikit-learn "
        f"{sklearn.__version__}: {reason}."
    )


def make_twin(model: Any, counterpart: Counterpart) -> Any:
    """Unfitted if `model` is, as the template that a meta-estimator keeps beside its fits."""
    kind = counterpart.kind
    params = model.get_params(deep=False)
    params |= counterpart.params(model, _defaults(kind))
    twin = kind(**deepcopy(_accepted(model, kind, params)))
    _copy_settings(model, twin)
    fitted = [name for name in vars(model) if name.endswith("_") and not name.startswith("_")]
    for name in fitted:
        if name not in counterpart.not_copied and not hasattr(kind, name):
            setattr(twin, name, deepcopy(getattr(model, name)))
    if fitted:
        counterpart.state(model, twin)
        with warnings.catch_warnings(action="ignore"):
            agrees = counterpart.agrees(model, twin)
        if not agrees:
            refuse(
                model,
                "its arithmetic there loses too many digits on rows like the training data, and "
                "gives other answers. Centre and scale X",
            )
    return twin


@cache
def _defaults(kind: Any) -> Params:
    defaults: Params = kind().get_params(deep=False)
    return defaults


def _accepted(model: Any, kind: Any, params: Params) -> Params:
    accepted = {}
    for name in params.keys() & _defaults(kind):
        value, allowed = params[name], kind._parameter_constraints.get(name, "no_validation")
        if (
            value is _defaults(kind)[name]
            or allowed == "no_validation"
            or any(make_constraint(rule).is_satisfied_by(value) for rule in allowed)
        ):
            accepted[name] = value
        elif name not in _STEERING:
            refuse(model, f"its class there does not take {name}={value!r}")
    return accepted


def _copy_settings(model: Any, twin: Any) -> None:
    """What `set_output` and the `set_*_request` methods recorded."""
    if hasattr(model, "_sklearn_output_config"):
        twin._sklearn_output_config = dict(model._sklearn_output_config)
    if hasattr(model, "_metadata_request"):
        # Not a plain copy, since a request refers to its owner.
        twin._metadata_request = twin._get_metadata_request()
        for method in SIMPLE_METHODS:
            ours = getattr(model._metadata_request, method).requests
            theirs = getattr(twin._metadata_request, method).requests
            theirs.update({name: ours[name] for name in ours.keys() & theirs})


def some_rows(rows: Any) -> Any:
    return rows[:: math.ceil(rows.shape[0] / TRIAL_ROWS)]


def are_close(ours: Array, theirs: Array) -> bool:
    """Each answer is held to its own size or to the median size, whichever is greater."""
    sizes = abs(ours)
    scale = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else np.inf)
    return bool(((ours == theirs) | (abs(ours - theirs) <= TOLERANCE * scale)).all())
