"""Finds our models at any depth of an object, and converts each by its class's counterpart."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator

from mlrs import _registry, _table
from mlrs._estimator.saving import Persistent
from mlrs.interop._conversion import Counterpart, convert_estimator, refuse

#: These hold no model, and a vocabulary has millions of them.
_ATOMS = (str, int, float)


def converted_copy(holder: Any) -> Any:
    """A deep copy in which each of our models, fitted or not, is scikit-learn's."""
    # deepcopy looks each object up in its memo first, so this substitutes the converted models.
    return deepcopy(holder, {id(part): _convert(part) for part in _mlrs_models_in(holder, set())})


def _mlrs_models_in(holder: Any, seen: set[int]) -> Iterator[Any]:
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, Persistent):
        yield holder
        return
    if isinstance(holder, BaseEstimator) or type(holder).__module__.startswith("sklearn."):
        holder = holder if isinstance(holder, dict) else getattr(holder, "__dict__", ())
    if isinstance(holder, dict | list | tuple):
        for part in holder.values() if isinstance(holder, dict) else holder:
            if not isinstance(part, _ATOMS):
                yield from _mlrs_models_in(part, seen)


def _counterpart(cls: type) -> Counterpart | None:
    """The class's counterpart, if any. A subclass has none, since it may predict differently."""
    if not _registry.is_registered(cls):
        return None
    family = import_module(f"mlrs.interop._{_registry.family_of(cls)}")
    return next((one for one in family.COUNTERPARTS if one.kind.__name__ == cls.__name__), None)


def _convert(model: Any) -> Any:
    counterpart = _counterpart(type(model))
    if counterpart is None:
        raise TypeError(f"{type(model).__name__} has no counterpart in scikit-learn.")
    if counterpart.build is not None:
        return counterpart.build(model)
    if any(kind in ("date", "duration") for kind in _table.schema_of(model).kinds.values()):
        refuse(model, "it reads times as seconds, in any unit. Convert them to numbers first")
    return convert_estimator(model, counterpart, converted_copy)
