"""Finds the models at any depth of an object, and converts each by its class's counterpart."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.model_selection._search import BaseSearchCV
from sklearn.pipeline import FeatureUnion, Pipeline

from mlrs import _registry, _table
from mlrs._estimator.saving import Persistent, describe
from mlrs._tools.columnwise import ColumnStep
from mlrs.interop._conversion import Counterpart, convert_estimator, refuse
from mlrs.interop._importing import import_estimator

#: These hold no model, and a vocabulary has millions of them.
_ATOMS = (str, int, float)

#: These use only the public methods of their parts, so ours can stand in. Other estimators may not.
HOLDERS = (Pipeline, FeatureUnion, BaseSearchCV)


def converted_copy(holder: Any) -> Any:
    """A deep copy in which each of our models, fitted or not, is scikit-learn's."""
    # deepcopy looks each object up in its memo first, so this substitutes the converted models.
    return deepcopy(holder, {id(part): _convert(part) for part in mlrs_models_in(holder, set())})


def mlrs_models_in(holder: Any, seen: set[int]) -> Iterator[Any]:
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
                yield from mlrs_models_in(part, seen)


def counterpart_of_ours(cls: type) -> Counterpart | None:
    """The class's counterpart, if any. A subclass has none, since it may predict differently."""
    if not _registry.is_registered(cls):
        return None
    family = import_module(f"mlrs.interop._{_registry.family_of(cls)}")
    return next((one for one in family.COUNTERPARTS if one.kind.__name__ == cls.__name__), None)


def _convert(model: Any) -> Any:
    counterpart = counterpart_of_ours(type(model))
    if counterpart is None:
        raise TypeError(f"{type(model).__name__} has no counterpart in scikit-learn.")
    if counterpart.build is not None:
        return counterpart.build(model)
    if _reads_times(model):
        refuse(model, "it reads times as seconds, in any unit. Convert them to numbers first")
    return convert_estimator(model, counterpart, converted_copy)


def _reads_times(model: Any) -> bool:
    if isinstance(model, ColumnStep):
        return "time_columns" in describe(model).state
    return any(kind in ("date", "duration") for kind in _table.schema_of(model).kinds.values())


def imported_copy(holder: Any) -> Any:
    """A deep copy in which each of scikit-learn's models that has a counterpart is ours."""
    return deepcopy(holder, {id(part): _import(part) for part in _importable_in(holder, set())})


def _importable_in(holder: Any, seen: set[int]) -> Iterator[Any]:
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if counterpart_of_theirs(type(holder)) is not None:
        yield holder
        return
    if isinstance(holder, HOLDERS):
        holder = vars(holder)
    if isinstance(holder, dict | list | tuple):
        for part in holder.values() if isinstance(holder, dict) else holder:
            if not isinstance(part, _ATOMS):
                yield from _importable_in(part, seen)


def counterpart_of_theirs(kind: type) -> Counterpart | None:
    """The counterpart whose `kind` is exactly this class, if any."""
    package, _, path = kind.__module__.partition(".")
    family = path.partition(".")[0]
    if package != "sklearn" or family not in _registry.FAMILIES:
        return None
    counterparts = import_module(f"mlrs.interop._{family}").COUNTERPARTS
    return next((one for one in counterparts if one.kind is kind), None)


def _import(original: Any) -> Any:
    kind = type(original)
    counterpart = counterpart_of_theirs(kind)
    assert counterpart is not None
    if counterpart.build_ours is not None:
        return counterpart.build_ours(original)
    module = _registry.public_module(_registry.family_of(kind))
    cls = getattr(import_module(f"mlrs.{module}"), kind.__name__)
    return import_estimator(original, cls, counterpart, imported_copy)
