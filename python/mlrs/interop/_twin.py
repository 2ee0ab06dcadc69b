"""The model of ours that does the work of one of scikit-learn's estimators, under the runner.

Any exception from here means that the call should go to scikit-learn, and says why. A twin must
stay convertible, since the program may ask for scikit-learn's state at any time. So it declines the
fits that could not be converted, and its conversion accepts the loss of digits that `to_sklearn`
refuses: scikit-learn would have lost them too.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from copy import copy, deepcopy
from importlib import import_module
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn import get_config
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array, get_tags

from mlrs import _registry
from mlrs._estimator.base import rule_of
from mlrs.interop._conversion import Params, convert_estimator, defaults_of
from mlrs.interop._nested import counterpart_of_ours, counterpart_of_theirs, mlrs_models_in

#: The families whose steps a column transformer fuses. Other parts get twins of their own.
_FUSED = ("impute", "preprocessing")


class DeclinedError(Exception):
    """mlrs could do this, but not as the program expects."""


class Twin:
    """Our model for an `original` whose `method` is about to fit it.

    A warm start or a `partial_fit` goes on from the `earlier` twin.
    """

    def __init__(
        self, original: Any, method: str, earlier: Twin | None, *, has_own_state: bool
    ) -> None:
        goes_on = method == "partial_fit" or getattr(original, "warm_start", False)
        if goes_on and _has_bins(original) and earlier is None:
            # scikit-learn cannot go on from a converted booster, which therefore starts afresh.
            if not has_own_state or hasattr(original, "_random_seed"):
                raise DeclinedError("its warm starts could not go on after a conversion")
        elif goes_on and has_own_state and not _needs_lost_samples(original):
            raise DeclinedError("it goes on from a fit that scikit-learn holds")
        if get_config()["array_api_dispatch"]:
            raise DeclinedError("array_api_dispatch is on")

        self.model = _unfitted(original)
        self.params = self.model.get_params(deep=False)
        if goes_on and earlier is not None:
            self.model = copy(earlier.model).set_params(**self.params)
        #: Whether a parameter has been set since the fit.
        self.is_outdated = False
        #: Keeps the result of `converted_state`.
        self.state: dict[str, Any] | None = None

        self._family = _registry.family_of(type(original))
        self._refuses_nan = self._refuses_sparse = False
        if self._family in ("ensemble", "naive_bayes", "tree"):
            # Here mlrs takes more than scikit-learn does, and a program may count on the error.
            tags = get_tags(original).input_tags
            self._refuses_nan = not tags.allow_nan
            self._refuses_sparse = not tags.sparse

    @staticmethod
    def repeatable(args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        """Arguments that scikit-learn can read after we have: an iterator becomes a list."""

        def kept(value: Any) -> Any:
            return list(value) if isinstance(value, Iterator) else value

        return tuple(map(kept, args)), {name: kept(value) for name, value in kwargs.items()}

    def call(self, original: Any, method: str, args: Any, kwargs: dict[str, Any]) -> Any:
        _copy_output_config(original, self.model)
        is_fit = "fit" in method
        if "X" in kwargs:
            kwargs = kwargs | {"X": self._input(kwargs["X"], is_fit)}
        elif args:
            args = self._input(args[0], is_fit), *args[1:]
        is_likelihood = self._family == "decomposition" and method.startswith("score")
        model = _with_a_density(self.model) if is_likelihood else self.model
        return getattr(model, method)(*args, **kwargs)

    def _input(self, X: Any, is_fit: bool) -> Any:
        if is_fit and _has_times(X):
            raise DeclinedError("X has times, which mlrs reads in another unit")
        if self._refuses_sparse and sparse.issparse(X):
            raise DeclinedError("scikit-learn takes no sparse X here")
        if self._refuses_nan:
            check_array(X, accept_sparse=True, input_name="X")
        has_f32_trees = self._family in ("ensemble", "tree") and not _has_bins(self.model)
        return _as_float32(X) if is_fit and has_f32_trees else X

    def may_not_convert(self) -> bool:
        """Whether the fit should be converted at once, while scikit-learn can still redo it."""
        params = self.params
        return bool(
            self._family == "naive_bayes"
            or params.get("whiten")
            or params.get("metric_params")
            or params.get("handle_unknown") == "warn"
        )

    def converted_state(self) -> dict[str, Any]:
        """The attributes that scikit-learn's own fit would have set."""
        with warnings.catch_warnings(action="ignore"):
            converted = _converted(self.model)
        unfitted = vars(type(converted)(**converted.get_params(deep=False)))
        return {
            name: value
            for name, value in vars(converted).items()
            if name not in unfitted and name != "_sklearn_output_config"
        }


def _has_bins(estimator: Any) -> bool:
    """Whether it is a histogram booster. scikit-learn's other trees take X as float32."""
    return hasattr(estimator, "max_bins")


def _needs_lost_samples(original: Any) -> bool:
    """Whether it is a converted forest that wants an out-of-bag score, and so must start afresh.

    scikit-learn would draw other rows than our trees did, and score each tree on rows that it saw.
    """
    return bool(getattr(original, "oob_score", False)) and not hasattr(original, "_n_samples")


def _with_a_density(pca: Any) -> Any:
    """A PCA whose zero variances are rounding errors, as in scikit-learn, so that it can score."""
    variances = pca.explained_variance_
    positive = variances[variances > 0]
    if pca.noise_variance_ > 0 or not len(positive):
        return pca
    floor = min(positive.max() * np.finfo(variances.dtype).eps, positive.min())
    pca = copy(pca)
    pca.explained_variance_ = variances.clip(floor)
    if len(variances) < pca.n_features_in_:
        pca.noise_variance_ = float(floor)
    return pca


def _unfitted(original: Any) -> Any:
    """Our estimator with the parameters of `original`, which must be valid in both libraries."""
    kind: Any = type(original)
    counterpart = counterpart_of_theirs(kind)
    assert counterpart is not None
    module = _registry.public_module(_registry.family_of(kind))
    cls = getattr(import_module(f"mlrs.{module}"), kind.__name__)
    original._validate_params()
    if getattr(original, "_skl_callbacks", None):
        raise DeclinedError("it has callbacks")

    given = original.get_params(deep=False)
    # These are for a fitted model, and the vectoriser's would be those of its last fit.
    respelt = counterpart.our_params(original) if module == "linear_model" else {}
    params = {}
    for name, value in given.items():
        rule = rule_of(cls, name)
        is_default = isinstance(value, str | float | int | None) and (
            value == defaults_of(kind)[name]
        )
        if rule is not None and (rule.allows(value) or not is_default):
            params[name] = value
        elif not is_default:
            raise DeclinedError(f"mlrs does not take {name}={value!r}")
    params |= {name: value for name, value in respelt.items() if rule_of(cls, name)}
    model = cls(**params | _adjusted(cls, given))
    _copy_output_config(original, model)
    return model


def _adjusted(cls: Any, given: Params) -> Params:
    """The parameters with which our class means what scikit-learn's does with those `given`."""
    name = cls.__name__
    if name == "ColumnTransformer" and not get_config()["enable_metadata_routing"]:
        parts = [(key, _fused(part), columns) for key, part, columns in given["transformers"]]
        return {"transformers": parts, "remainder": _fused(given["remainder"])}
    if name == "SimpleImputer" and not given["copy"]:
        raise DeclinedError("copy=False asks for X to be changed in place")
    if name == "PCA" and given["svd_solver"] == "arpack" and given["n_components"] is None:
        raise DeclinedError("mlrs would keep one component more than arpack does")
    if name == "LinearRegression" and given.get("tol") == 1e-6:
        # scikit-learn's default drops the columns that are in small units.
        return {"tol": None}
    if rule_of(cls, "categorical_features") and "max_bins" not in given:
        if given.get("categorical_features") is not None:
            raise DeclinedError("its categorical splits could not be converted")
        return {"categorical_features": None}
    return {}


def _fused(part: Any) -> Any:
    """A part of a column transformer, with our steps in place of those that can be fused."""
    if type(part) is Pipeline:
        pipeline = copy(part)
        pipeline.steps = [(name, _fused(step)) for name, step in part.steps]
        return pipeline
    is_theirs = type(part).__module__.startswith(tuple(f"sklearn.{name}." for name in _FUSED))
    return _unfitted(part) if is_theirs and counterpart_of_theirs(type(part)) else part


def _copy_output_config(original: Any, model: Any) -> None:
    if config := getattr(original, "_sklearn_output_config", None):
        model._sklearn_output_config = dict(config)


def _has_times(X: Any) -> bool:
    if nw.dependencies.is_pandas_dataframe(X):
        # narwhals would look into each column of objects, and refuse repeated names.
        return any(dtype.kind in "mM" for dtype in X.dtypes)
    if nw.dependencies.is_into_dataframe(X):
        return any(dtype.is_temporal() for dtype in nw.from_native(X).schema.values())
    return isinstance(X, np.ndarray) and X.dtype.kind in "mM"


def _as_float32(X: Any) -> Any:
    """X as scikit-learn's trees see it, with its column names."""
    if hasattr(X, "astype"):
        return X if getattr(X, "dtype", None) == np.float32 else X.astype(np.float32)
    if nw.dependencies.is_into_dataframe(X):
        return nw.from_native(X).select(nw.all().cast(nw.Float32)).to_native()
    return np.asarray(X, np.float32)


def _converted(model: Any) -> Any:
    """As `to_sklearn`, but with no refusal of a model that would only predict less precisely."""
    counterpart = counterpart_of_ours(type(model))
    assert counterpart is not None
    counterpart = counterpart._replace(agrees=lambda model, converted: True)
    if getattr(model, "novelty", False):
        # The state is the same, and only its precision in scoring new rows is checked.
        model = copy(model).set_params(novelty=False)
    return convert_estimator(model, counterpart, _with_steps_converted)


def _with_steps_converted(holder: Any) -> Any:
    steps = [one for one in mlrs_models_in(holder, set()) if _is_fused(one)]
    return deepcopy(holder, {id(step): _converted(step) for step in steps})


def _is_fused(model: Any) -> bool:
    return type(model).__module__.startswith(tuple(f"mlrs.{name}." for name in _FUSED))
