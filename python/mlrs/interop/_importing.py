"""Building our model from scikit-learn's, as if it were read from a model file.

The model gets the original's parameters. Each field that its class declares is a copy of the
original's attribute of the same name, unless the class's `Counterpart` gives it.
"""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral
from typing import Any, NoReturn

from mlrs._estimator.base import rule_of
from mlrs._estimator.saving import Saved, declaration, rebuild
from mlrs._estimator.state import Field, State
from mlrs.interop._conversion import (
    FIT_ONLY_PARAMS,
    Counterpart,
    Params,
    copy_requests,
    defaults_of,
)


class ImportRefusedError(ValueError):
    """No model of ours could predict as the original does."""


def refuse_import(original: Any, reason: str) -> NoReturn:
    raise ImportRefusedError(
        f"This {type(original).__name__} cannot be converted to mlrs: {reason}."
    ) from None


def our_seed(original: Any) -> int:
    """The seed with which training goes on. NumPy's generator has no equivalent in the core."""
    return int(original.random_state) if isinstance(original.random_state, Integral) else 0


def import_estimator(
    original: Any, cls: Any, counterpart: Counterpart, copy: Callable[[Any], Any]
) -> Any:
    """Converts an estimator to our `cls`. It may be unfitted, like the template inside a search.

    Its parameters and fitted attributes go through `copy`, which may convert the models in them.
    """
    params = copy(_accepted(original, cls, counterpart.our_params(original)))
    try:
        is_fitted = any(name.endswith("_") and not name.startswith("_") for name in vars(original))
        given = counterpart.our_state(original) if is_fitted else {}
        state = copy(_same_attributes(original, cls, given)) | given
        model = rebuild(cls, Saved(params, state, {}), is_tried=counterpart.is_tried)
    except ImportRefusedError:
        raise
    except ValueError as error:
        refuse_import(original, str(error).rstrip("."))
    copy_requests(original, model)
    return model


def _accepted(original: Any, cls: Any, respelt: Params) -> Params:
    """The parameters that `cls` takes. One that it lacks must be at its default, or `respelt`."""
    their_defaults = defaults_of(original.__class__)
    accepted = {}
    for name, value in (original.get_params(deep=False) | respelt).items():
        rule = rule_of(cls, name)
        if rule is not None and rule.allows(value):
            accepted[name] = value
            continue
        is_default = isinstance(value, str | int | None) and value == their_defaults.get(name)
        if not (is_default or name in FIT_ONLY_PARAMS or (rule is None and name in respelt)):
            refuse_import(original, f"its class here does not take {name}={value!r}")
    return accepted


def _same_attributes(original: Any, cls: Any, given: State) -> State:
    """The fields, other than those `given`, that the original has under the same attribute."""
    attributes = vars(original)
    return {
        field.name: attributes[field.attribute]
        for field in declaration(cls)
        if isinstance(field, Field) and field.name not in given and field.attribute in attributes
    }
