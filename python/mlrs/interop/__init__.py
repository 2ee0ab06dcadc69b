"""Fitted models as scikit-learn's own objects, for tools that check for its exact classes.

This is the only package that builds scikit-learn's estimators, or uses its private names. The
classes of `mlrs.svm` have their `COUNTERPARTS` in `_svm`, and so for each family. They read our
models through public attributes and the declared state.
"""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from importlib import import_module
from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mlrs import _registry, _table
from mlrs._estimator import Estimator
from mlrs._estimator.saving import Persistent
from mlrs.interop._conversion import (
    Counterpart,
    convert_estimator,
    refuse,
)

__all__ = ["to_sklearn"]


def to_sklearn(model: Any) -> Any:
    """Convert a fitted model to the scikit-learn object that makes the same predictions.

    Tools such as SHAP and skl2onnx check for scikit-learn's exact classes, and need this. The
    fitted state is copied, with no new training. Parameters that only mlrs has are dropped.

    Parameters
    ----------
    model : estimator or KDTree
        A fitted mlrs model, or a scikit-learn object that holds some at any depth, such as a
        `Pipeline` or a `GridSearchCV`. It is not changed.

    Returns
    -------
    converted : estimator or KDTree
        A scikit-learn object that shares no data with `model`, and loads where mlrs is not
        installed.

    Raises
    ------
    TypeError
        If scikit-learn has no such class, or the model is of your own subclass.
    ValueError
        If the model is not fitted, or the installed scikit-learn cannot represent the fit, as with
        a tree that has categorical features. The message gives the reason.

    Examples
    --------
    >>> import mlrs
    >>> converted = mlrs.to_sklearn(mlrs.SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(converted).__module__.split(".")[0], converted.predict([[0.9]]).tolist()
    ('sklearn', ['yes'])
    """
    if not isinstance(model, BaseEstimator | Persistent):
        raise TypeError(f"to_sklearn takes a fitted estimator or a KDTree. Got {model!r}.")
    if isinstance(model, Estimator | Pipeline):
        check_is_fitted(model)
    # deepcopy looks each object up in its memo first, so this substitutes the converted models.
    return deepcopy(model, {id(part): _convert(part) for part in _mlrs_models_in(model, set())})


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
    return convert_estimator(model, counterpart)
