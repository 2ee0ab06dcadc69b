"""Taking a model apart by its declared state, and rebuilding it, for model files and pickles.

A pickle is trusted, and holds any model however incomplete. A file is not, so a model is checked on
its way in, and on its way out too, so that no file is written which cannot be read. The core checks
all that it is handed, so no model can make it read out of bounds. The checks here make a bad file
fail when it is loaded, and not at some later call.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mlrs._estimator.callbacks import CALLBACKS
from mlrs._estimator.state import Cache, Declaration, Derived, Field, ModelCodec, Sizes, State
from mlrs._input import aligned

MAX_FEATURES = 2**26

#: The keys of a pickle that are not attributes: the state, and the attributes to compute again.
_STATE = "__mlrs_state__"
_COMPUTED = "__mlrs_computed__"


class Saved(NamedTuple):
    """Everything that a model file holds about a model, except its class."""

    params: dict[str, Any]
    state: State
    #: Attributes that the class does not declare, and derived ones that the user has changed.
    attributes: dict[str, Any]


class Persistent:
    """An object that is saved and pickled by what its class declares in `_saved`."""

    _saved: ClassVar[Declaration] = ()

    def __getstate__(self) -> dict[str, Any]:
        self._settle()
        attributes: Any = super().__getstate__() or {}
        state, computed, others = _take_apart(self, attributes)
        return others | {_STATE: state, _COMPUTED: computed}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        others = dict(aligned(pickled))
        state = others.pop(_STATE, {})
        computed = others.pop(_COMPUTED, [])
        # A user's subclass may have a further base that restores itself.
        getattr(super(), "__setstate__", vars(self).update)(others)
        _set_fields(self, state)
        _complete(self, state, computed)

    def __copy__(self) -> Self:
        """A shallow copy with empty caches.

        The default goes through `__getstate__`, which would copy trees and rebuild indexes.
        """
        copy = object.__new__(type(self))
        vars(copy).update(vars(self))
        for entry in declaration(type(self)):
            if isinstance(entry, Cache) and entry.attribute in vars(self):
                vars(copy)[entry.attribute] = entry.empty()
        return copy

    @classmethod
    def _from_params(cls, params: dict[str, Any]) -> Self:
        """An object that has these parameters, and no state yet."""
        return object.__new__(cls)

    def _saved_params(self) -> dict[str, Any]:
        return {}

    def _check_params(self) -> None:
        """Raises an error that names a parameter which is not allowed."""

    def _settle(self) -> None:
        """Sets any attributes that a fit has left until they are needed."""

    def _has_state(self) -> bool:
        return True

    def _known_sizes(self) -> Sizes:
        """The named dimensions, such as `n_features`, whose sizes are known before any array's."""
        return Sizes()

    def _check_state(self, sizes: Sizes) -> None:
        """Raises `ValueError` if the attributes disagree in a way that their shapes do not show.

        An override calls this on `super()` too.
        """

    def _check_prediction(self) -> None:
        """Predicts one row as a final check, so that the core validates the arrays it is given."""


def declaration(cls: type) -> Declaration:
    """The `_saved` entries of a class and its bases, with those of the bases first."""
    entries: dict[str, Field | Derived | Cache] = {}
    for base in reversed(cls.__mro__):
        # A user's subclass may have a `_saved` that means something else.
        if base.__module__.startswith("mlrs."):
            for entry in vars(base).get("_saved", ()):
                entries.pop(entry.attribute, None)
                entries[entry.attribute] = entry
    return tuple(entries.values())


def fitted_names(model: Any) -> list[str]:
    """The public attributes that a fit has set, with any that it had left until they are needed."""
    if isinstance(model, Persistent):
        model._settle()
    return [name for name in vars(model) if name.endswith("_") and not name.startswith("_")]


def saved_field(model: Persistent, name: str) -> Any:
    """One field of a model's state, as plain data that it may share with the model."""
    field = _fields(type(model))[name]
    return _encode(field, getattr(model, field.attribute), model)


def describe(model: Persistent) -> Saved:
    """A model as plain data. `rebuild` is guaranteed to restore it only if `check` passes."""
    model._settle()
    params = model._saved_params()
    attributes = {name: value for name, value in vars(model).items() if name not in params}
    # Callbacks watch a fit, and are no part of its result.
    attributes.pop(CALLBACKS, None)
    state, _, others = _take_apart(model, attributes)
    return Saved(params, state, others)


def rebuild(cls: type[Persistent], saved: Saved, *, is_tried: bool = True) -> Any:
    """The checked model that data from a file describes. If it `is_tried`, it predicts a row."""
    if unknown := saved.state.keys() - _fields(cls).keys():
        raise ValueError(f"{min(unknown)!r} is not in the state of {cls.__name__}.")
    check_names(cls, saved.attributes)
    model = cls._from_params(saved.params)
    vars(model).update(saved.attributes)
    _set_fields(model, saved.state)
    computed = []
    if model._has_state():
        # Sizes are checked before anything is computed from them.
        _check_shapes(model, _fields(cls).values())
        computed = [e.attribute for e in declaration(cls) if not isinstance(e, Field)]
    _complete(model, saved.state, set(computed) - saved.attributes.keys())
    check(model, saved, is_tried=is_tried)
    return model


def check(model: Persistent, saved: Saved, *, is_tried: bool = True) -> None:
    """Raises an error unless a model is valid in a file. `saved` is its result from `describe`."""
    check_names(type(model), saved.attributes)
    model._check_params()
    if model._has_state():
        model._check_state(_check_shapes(model, declaration(type(model))))
        if is_tried:
            model._check_prediction()


def check_width(n_features: Any) -> None:
    if not (isinstance(n_features, Integral) and 0 <= int(n_features) <= MAX_FEATURES):
        raise ValueError(f"a model file holds up to {MAX_FEATURES} features, not {n_features}.")


def are_same(first: Any, second: Any) -> bool:
    """Whether either value could stand for the other: equal or NaN, and of one type throughout."""
    if first is second:
        return True
    if type(first) is not type(second):
        return False
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(are_same, first, second))
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(are_same(first[k], second[k]) for k in first)
    if isinstance(first, Persistent):
        return are_same(vars(first), vars(second))
    if isinstance(first, np.ndarray):
        if first.dtype != second.dtype or first.shape != second.shape:
            return False
        if first.dtype.kind == "O":
            return all(map(are_same, first.flat, second.flat))
        return np.array_equal(first, second, equal_nan=first.dtype.kind in "fmM")
    if isinstance(first, float | np.floating) and np.isnan(first):
        return bool(np.isnan(second))
    verdict = first == second
    return verdict is True or verdict is np.True_


def _fields(cls: type) -> dict[str, Field]:
    return {entry.name: entry for entry in declaration(cls) if isinstance(entry, Field)}


def _take_apart(
    model: Persistent, attributes: dict[str, Any]
) -> tuple[State, list[str], dict[str, Any]]:
    """The state, the names of the attributes that need no saving, and the other attributes."""
    state = {}
    computed = []
    others = dict(attributes)
    for entry in declaration(type(model)):
        if entry.attribute not in others:
            continue
        if isinstance(entry, Field):
            state[entry.name] = _encode(entry, others.pop(entry.attribute), model)
        elif isinstance(entry, Cache) or _is_as_derived(entry, model):
            computed.append(entry.attribute)
            del others[entry.attribute]
    return state, computed, others


def _is_as_derived(entry: Derived, model: Persistent) -> bool:
    try:
        return are_same(entry.compute(model), vars(model)[entry.attribute])
    except (AttributeError, LookupError, TypeError, ValueError):
        # The model was put together by hand, or by a subclass, and lacks what this follows from.
        return False


def _encode(field: Field, value: Any, model: Persistent) -> Any:
    if value is None or field.codec is None:
        return value
    if isinstance(field.codec, ModelCodec):
        return field.codec.encode(value, model)
    return field.codec.encode(value)


def _set_fields(model: Persistent, state: State) -> None:
    """Sets the fields that do not need the rest of the model."""
    fields = _fields(type(model))
    for name, value in state.items():
        field = fields[name]
        if value is None or field.codec is None:
            vars(model)[field.attribute] = value
        elif not isinstance(field.codec, ModelCodec):
            vars(model)[field.attribute] = field.codec.decode(value)


def _complete(model: Persistent, state: State, computed: Collection[str]) -> None:
    """Sets the `computed` attributes, and then the fields that need the rest of the model."""
    for entry in declaration(type(model)):
        if isinstance(entry, Cache) and entry.attribute in computed:
            vars(model)[entry.attribute] = entry.empty()
        elif isinstance(entry, Derived) and entry.attribute in computed:
            # An attribute that is derived from an absent field is left absent too.
            with suppress(AttributeError):
                vars(model)[entry.attribute] = entry.compute(model)
    for name, field in _fields(type(model)).items():
        if isinstance(field.codec, ModelCodec) and state.get(name) is not None:
            vars(model)[field.attribute] = field.codec.decode(state[name], model)


def check_names(cls: type, names: Iterable[str]) -> None:
    """Refuses an extra attribute that would shadow a parameter, a method, a field or a cache."""
    taken = {entry.attribute for entry in declaration(cls) if not isinstance(entry, Derived)}
    for name in names:
        is_fitted = (name.endswith("_") or name.startswith("_")) and not name.startswith("__")
        is_free = name not in taken and isinstance(getattr(cls, name, None), cached_property | None)
        if not (is_fitted and is_free):
            raise ValueError(f"{name!r} is not a fitted attribute of {cls.__name__}.")


def _check_shapes(model: Persistent, entries: Iterable[Field | Derived | Cache]) -> Sizes:
    sizes = model._known_sizes()
    for entry in entries:
        if isinstance(entry, Cache) or entry.shape is None:
            continue
        is_optional = isinstance(entry, Field) and entry.optional
        if not is_optional or entry.attribute in vars(model):
            sizes.bind(entry.attribute, getattr(model, entry.attribute).shape, entry.shape)
    return sizes
