"""Converting a model to the scikit-learn object that makes the same predictions.

The converted model gets the parameters that the installed scikit-learn takes, and copies of the
public fitted attributes. The class's `Counterpart` then adds the private state that scikit-learn
reads when it predicts.
"""

from __future__ import annotations

import inspect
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

from mlrs._checks import warn
from mlrs._estimator.saving import fitted_names
from mlrs._estimator.state import State
from mlrs._input import Array

Params: TypeAlias = dict[str, Any]


#: Parameters that do not affect prediction. If a library rejects a value, its default is used.
FIT_ONLY_PARAMS = ("solver", "tol", "max_iter", "max_samples", "verbose", "n_jobs")


#: The number of rows on which a converted model is compared with the original.
TRIAL_ROWS = 64

#: The largest relative difference allowed between their outputs.
TOLERANCE = 1e-3


class Counterpart(NamedTuple):
    """How one of our classes becomes the class of scikit-learn that is `kind`, and the reverse."""

    kind: Any
    #: Adds private state to a converted model that has the public fitted attributes, or refuses.
    state: Callable[[Any, Any], None] = lambda model, converted: None
    #: The parameters that scikit-learn spells differently, given its defaults.
    params: Callable[[Any, Params], Params] = lambda model, defaults: {}
    #: Whether the converted model gives the original's outputs on rows like the training data.
    agrees: Callable[[Any, Any], bool] = lambda model, converted: True
    #: Fitted attributes that are not copied: scikit-learn lacks them, or `state` converts them.
    not_copied: tuple[str, ...] = ()
    #: Does the whole conversion, instead of all the above, for a class that is not an estimator.
    build: Callable[[Any], Any] | None = None

    #: The fields of our state that are not the original's attributes as they stand, or refuses.
    #: They share no data with the original.
    our_state: Callable[[Any], State] = lambda original: {}
    #: The parameters that we spell differently, and those that we lack and `our_state` allows for.
    our_params: Callable[[Any], Params] = lambda original: {}
    #: Whether our model is checked by predicting a row. Trees are checked as they are built.
    is_tried: bool = True
    #: The reverse of `build`.
    build_ours: Callable[[Any], Any] | None = None


def refuse(model: Any, reason: str) -> NoReturn:
    raise ValueError(
        f"This {type(model).__name__} cannot be converted to scikit-learn "
        f"{sklearn.__version__}: {reason}."
    )


def announce(model: Any, change: str) -> None:
    """Warns of a `change` that leaves the converted model right for most uses."""
    warn(f"This {type(model).__name__} changes in the conversion: {change}.", UserWarning)


def convert_estimator(
    model: Any, counterpart: Counterpart, copy: Callable[[Any], Any] = deepcopy
) -> Any:
    """Converts an estimator. It may be unfitted, like the template inside a meta-estimator.

    Its parameters and fitted attributes go through `copy`, which may convert the models in them.
    """
    kind = counterpart.kind
    params = model.get_params(deep=False)
    params |= counterpart.params(model, defaults_of(kind))
    converted = kind(**copy(_accepted(model, kind, params)))
    if hasattr(model, "_sklearn_output_config"):
        converted._sklearn_output_config = dict(model._sklearn_output_config)
    copy_requests(model, converted)
    fitted = fitted_names(model)
    for name in fitted:
        if name not in counterpart.not_copied and not hasattr(kind, name):
            setattr(converted, name, copy(getattr(model, name)))
    if fitted:
        counterpart.state(model, converted)
        with warnings.catch_warnings():
            # The trial rows are our own, so only an announcement concerns the user.
            warnings.filterwarnings("ignore", "(?!This .* changes in the conversion)")
            agrees = counterpart.agrees(model, converted)
        if not agrees:
            refuse(
                model,
                "its arithmetic there loses too many digits on rows like the training data, and "
                "gives other answers. Centre and scale X",
            )
    return converted


@cache
def defaults_of(kind: Any) -> Params:
    return {name: one.default for name, one in inspect.signature(kind).parameters.items()}


def _accepted(model: Any, kind: Any, params: Params) -> Params:
    accepted = {}
    for name in params.keys() & defaults_of(kind):
        value = params[name]
        allowed = kind._parameter_constraints.get(name, "no_validation")
        if (
            value is defaults_of(kind)[name]
            or allowed == "no_validation"
            or any(make_constraint(rule).is_satisfied_by(value) for rule in allowed)
        ):
            accepted[name] = value
        elif name not in FIT_ONLY_PARAMS:
            refuse(model, f"its class there does not take {name}={value!r}")
    return accepted


def copy_requests(model: Any, converted: Any) -> None:
    """Copies the settings that the `set_*_request` methods recorded."""
    if hasattr(model, "_metadata_request"):
        # Not a plain copy, since a request refers to its owner.
        converted._metadata_request = converted._get_metadata_request()
        for method in SIMPLE_METHODS:
            ours = getattr(model._metadata_request, method).requests
            theirs = getattr(converted._metadata_request, method).requests
            theirs.update({name: ours[name] for name in ours.keys() & theirs})


def some_rows(rows: Any) -> Any:
    """At most `TRIAL_ROWS` evenly spaced rows."""
    return rows[:: math.ceil(rows.shape[0] / TRIAL_ROWS)]


def are_close(ours: Array, theirs: Array) -> bool:
    """Whether outputs agree, relative to the larger of their own and the median magnitude."""
    magnitudes = abs(ours)
    scale = np.maximum(
        magnitudes, np.median(magnitudes[magnitudes > 0]) if magnitudes.any() else np.inf
    )
    return bool(((ours == theirs) | (abs(ours - theirs) <= TOLERANCE * scale)).all())
