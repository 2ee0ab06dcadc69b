"""Gives the work of one of scikit-learn's estimators to a twin, which is our model of that name.

A patched class gets hooks on reading, setting and deleting attributes. Its methods stay as they
are, and so do their signatures, `available_if`, and the instances of its subclasses.

An instance is in one of two states. While it has a twin, it holds only its parameters, and the twin
predicts. Once anything needs its fitted state, the twin *hands over*: it is converted, its state is
put in the instance, and it is dropped, because whoever has that state can change it. The instance
is then an ordinary fitted model of scikit-learn until its next fit.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, update_wrapper
from types import MethodType
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from mlrs._runner import fallback, forests, report

if TYPE_CHECKING:
    from mlrs.interop._twin import Twin

_FITS = frozenset({"fit", "fit_predict", "fit_transform", "partial_fit"})
_QUERIES = frozenset(
    {
        *("predict", "predict_proba", "predict_log_proba", "predict_joint_log_proba"),
        *("decision_function", "score", "score_samples"),
        *("staged_predict", "staged_predict_proba", "staged_decision_function"),
        *("transform", "inverse_transform", "get_feature_names_out"),
        *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
        *("apply", "decision_path", "get_depth", "get_n_leaves", "dbscan_clustering"),
    }
)
_METHODS = _FITS | _QUERIES

#: Fitted attributes that only describe a fit. They are read from the twin, with no conversion.
_RESULTS = frozenset(
    {
        *("classes_", "n_features_in_", "feature_names_in_"),
        *("labels_", "inertia_", "embedding_", "kl_divergence_", "negative_outlier_factor_"),
        *("explained_variance_ratio_", "oob_score_", "alpha_", "best_score_"),
    }
)
#: The same, for those that are properties in the classes of scikit-learn that have them.
_COMPUTED_RESULTS = frozenset({"feature_importances_", "estimators_samples_"})

#: Methods that read the whole state and change none of it. They run on a converted copy.
_READERS = frozenset({"__getstate__", "_get_fitted_attr_html", "_sk_visual_block_"})

#: Private attributes that no fit sets, and that scikit-learn looks for all the time.
_SETTINGS = frozenset(
    {
        *("_sklearn_output_config", "_metadata_request", "_estimator_type"),
        *("_skl_callbacks", "_parent_callback_ctx", "_callback_fit_ctx"),
    }
)

#: The key of the twin in an instance's dict. Nobody sees it, since reading the dict hands over.
_TWIN = "mlrs twin"

_with_twins: WeakSet[Any] = WeakSet()

_plain_attribute = object.__getattribute__


@contextmanager
def patch(kind: Any) -> Iterator[None]:
    def read(self: Any, name: str) -> Any:
        if type(self) is kind:
            return _attribute(self, name)
        return super(kind, self).__getattribute__(name)

    def write(self: Any, name: str, value: Any) -> None:
        _before_change(self, name)
        super(kind, self).__setattr__(name, value)

    def delete(self: Any, name: str) -> None:
        _before_change(self, name)
        super(kind, self).__delattr__(name)

    kind.__getattribute__ = read
    kind.__setattr__ = write
    kind.__delattr__ = delete
    try:
        yield
    finally:
        del kind.__getattribute__, kind.__setattr__, kind.__delattr__


def is_patched(kind: type) -> bool:
    return "__delattr__" in vars(kind)


@contextmanager
def timing_the_rest(base: Any) -> Iterator[None]:
    """Adds to the report the estimators that have no twin, given the base class of them all."""

    def read(self: Any, name: str) -> Any:
        found = super(base, self).__getattribute__(name)
        if name in _METHODS and _is_method_of(self, found):
            return MethodType(_method(self.__class__, name, found.__func__, _time), self)
        return found

    base.__getattribute__ = read
    try:
        yield
    finally:
        del base.__getattribute__


def hand_over_all() -> None:
    for estimator in list(_with_twins):
        _hand_over(estimator)


def _own(estimator: Any) -> dict[str, Any]:
    own: dict[str, Any] = _plain_attribute(estimator, "__dict__")
    return own


def _is_state(name: str) -> bool:
    is_marked = name.startswith("_") or name.endswith("_")
    return is_marked and not name.startswith("__") and name not in _SETTINGS


def _names_from_a_fit(estimator: Any) -> list[str]:
    """The attributes that an earlier fit left. A program may have added others that look alike."""
    names = list(filter(_is_state, _own(estimator)))
    # scikit-learn documents every public attribute that a fit sets.
    words = _words_about(estimator.__class__) if names else set()
    public = [name for name in names if name.endswith("_") and (name in words or not words)]
    private = [name for name in names if name.startswith("_") and name not in public]
    return public + private if public else []


@cache
def _words_about(kind: type) -> set[str]:
    return set(re.findall(r"\w+", kind.__doc__ or ""))


def _is_method_of(estimator: Any, found: Any) -> bool:
    return type(found) is MethodType and found.__self__ is estimator


def _attribute(estimator: Any, name: str) -> Any:
    if name in _METHODS:
        found = _plain_attribute(estimator, name)
        if not _is_method_of(estimator, found):
            return found
        serve = _fit if name in _FITS else _query
        kind: Any = type(estimator)
        return MethodType(_method(kind, name, found.__func__, serve), estimator)
    if name[-1:] == "_" or name[:1] == "_":
        if twin := _own(estimator).get(_TWIN):
            return _attribute_of_twinned(estimator, twin, name)
        if name == "estimators_samples_" and estimator in forests.former_twins:
            return forests.former_twins[estimator].model.estimators_samples_
    return _plain_attribute(estimator, name)


def _attribute_of_twinned(estimator: Any, twin: Twin, name: str) -> Any:
    if name in _RESULTS or (name in _COMPUTED_RESULTS and hasattr(type(estimator), name)):
        return getattr(twin.model, name)
    if name == "__sklearn_is_fitted__":
        return lambda: True
    if name in _READERS and hasattr(type(estimator), name):
        return getattr(_converted_copy(estimator, twin), name)
    is_absent = name not in _own(estimator) and not hasattr(type(estimator), name)
    if name == "__dict__" or (is_absent and _is_state(name) and name in _state(twin)):
        _hand_over(estimator)
    return _plain_attribute(estimator, name)


def _before_change(estimator: Any, name: str) -> None:
    if twin := _own(estimator).get(_TWIN):
        if _is_state(name):
            _hand_over(estimator)
        elif name in twin.params:
            # Most often a new fit follows, so the conversion waits for a prediction.
            twin.is_outdated = True


def _state(twin: Twin) -> dict[str, Any]:
    if twin.state is None:
        name = type(twin.model).__name__
        reason = "a fit by mlrs was converted"
        with report.Call(name, reason), fallback.leaving(fallback.EVERYTHING):
            twin.state = twin.converted_state()
    return twin.state


def _hand_over(estimator: Any) -> None:
    own = _own(estimator)
    if twin := own.get(_TWIN):
        # The twin goes last, so that another thread always finds either it or the state.
        own.update(_state(twin) | own)
        own.pop(_TWIN, None)
        forests.remember(estimator, twin)


def _converted_copy(estimator: Any, twin: Twin) -> Any:
    copy = object.__new__(type(estimator))
    _own(copy).update(_own(estimator) | _state(twin))
    _own(copy).pop(_TWIN, None)
    return copy


class _Method:
    """Looks and pickles like one of scikit-learn's methods, and passes its calls to `serve`."""

    # These stay out of the dict, which `functools.wraps` copies into other people's wrappers.
    __slots__ = ("__dict__", "function", "kind", "name", "serve")

    def __init__(self, kind: type, name: str, function: Any, serve: Callable[..., Any]) -> None:
        update_wrapper(self, function)
        self.kind = kind
        self.name = name
        self.function = function
        self.serve = serve

    def __call__(self, estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
        return self.serve(estimator, self.name, self.function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (self.kind, self.name)


@cache
def _method(kind: type, name: str, function: Any, serve: Callable[..., Any]) -> Any:
    """A method in place of `function`, unless somebody else has patched that, as MLflow does."""
    home = getattr(function, "__globals__", {}).get("__name__", "")
    if serve is _time:
        is_ours = kind.__module__.startswith("mlrs.")
        return function if is_ours else _Method(kind, name, function, serve)
    return _Method(kind, name, function, serve) if home.startswith("sklearn.") else function


def _fit(estimator: Any, name: str, theirs: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    # A bound method may have been kept from before `uninstall`.
    if fallback.is_left(estimator, kwargs) or not is_patched(type(estimator)):
        return _fit_by_theirs(estimator, theirs, args, kwargs)

    from mlrs.interop import _twin

    args, kwargs = _twin.Twin.repeatable(args, kwargs)
    own = _own(estimator)
    with report.Call(f"{type(estimator).__name__}.{name}") as call:
        old_state = _names_from_a_fit(estimator)
        try:
            resumed = forests.twin_to_resume(estimator, own)
            has_own_state = bool(old_state) and not resumed
            twin = _twin.Twin(
                estimator, name, resumed or own.get(_TWIN), has_own_state=has_own_state
            )
            result = twin.call(estimator, name, args, kwargs)
            if twin.may_not_convert():
                _state(twin)
            if resumed:
                forests.keep_earlier_trees(_state(twin), own)
        except Exception as error:
            call.reason = report.reason_of(error)
        else:
            replaced = [key for key in own.keys() & vars(twin.model) if key.endswith("_")]
            for key in {*old_state, *replaced}:
                del own[key]
            own[_TWIN] = twin
            _with_twins.add(estimator)
            forests.former_twins.pop(estimator, None)
            if resumed:
                _hand_over(estimator)
            return estimator if result is twin.model else result

        # The parts of a column transformer are estimators in their own right.
        with fallback.leaving(estimator if "transformers" in own else fallback.EVERYTHING):
            return _fit_by_theirs(estimator, theirs, args, kwargs)


def _fit_by_theirs(estimator: Any, theirs: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    _hand_over(estimator)
    with forests.fitting_by_theirs(estimator, _own(estimator)):
        return theirs(estimator, *args, **kwargs)


def _query(estimator: Any, name: str, theirs: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    twin: Twin | None = _own(estimator).get(_TWIN)
    if twin is None or twin.is_outdated:
        _hand_over(estimator)
        return _time(estimator, name, theirs, args, kwargs)

    args, kwargs = twin.repeatable(args, kwargs)
    with report.Call(f"{type(estimator).__name__}.{name}") as call:
        try:
            return twin.call(estimator, name, args, kwargs)
        except Exception as error:
            call.reason = report.reason_of(error)
        copy = _converted_copy(estimator, twin)
        with fallback.leaving(copy):
            return theirs(copy, *args, **kwargs)


def _time(estimator: Any, name: str, theirs: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Runs a method that was never offered to mlrs."""
    if not report.is_open() or fallback.is_left(estimator, kwargs):
        return theirs(estimator, *args, **kwargs)
    kind = type(estimator)
    if is_patched(kind):
        reason = "the model is scikit-learn's, by its fit or by conversion"
    elif kind.__module__.startswith("sklearn.") or not any(map(is_patched, kind.__mro__[:-1])):
        reason = "mlrs has no such class"
    else:
        reason = "a subclass keeps scikit-learn's methods"
    with report.Call(f"{kind.__name__}.{name}", reason):
        return theirs(estimator, *args, **kwargs)
