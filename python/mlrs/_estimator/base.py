"""The base class of every estimator, and the guard around its fit methods."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import TYPE_CHECKING, Any, ClassVar, Concatenate, ParamSpec, Self, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mlrs._checks.rules import Rule
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._estimator.saving import Persistent, check_width
from mlrs._estimator.state import Codec, Declaration, Field, Sizes, require
from mlrs._runtime import progress
from mlrs._table import Schema, schema_of

if TYPE_CHECKING:
    from mlrs._core import Runner

try:
    # From scikit-learn 1.10, this has `sample_weight` routed to an estimator unasked.
    from sklearn.utils.metadata_routing import AutoRequestMixin
except ImportError:
    AutoRequestMixin = type("AutoRequestMixin", (), {})

#: A model with more features is not tried on a row when it is loaded, as the row would be large.
_MAX_TRIAL_FEATURES = 2**20


class Estimator(Persistent, AutoRequestMixin, BaseEstimator):
    """An estimator whose parameters have `_rules`, and whose fit methods are marked `@fitting`."""

    _rules: ClassVar[dict[str, Rule]]
    _saved: ClassVar[Declaration] = (
        Field("n_features", source="n_features_in_"),
        Field("feature_names", "n_features", source="feature_names_in_", optional=True),
        Field("schema", source="_schema", codec=Codec(Schema.to_plain, Schema.from_plain)),
        # What `set_output` records.
        Field("output_config", source="_sklearn_output_config"),
    )
    _partitioned_fit: ClassVar[type[PartitionedFit[Any]] | None] = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("_codebook"):
            # Such a pickle would load, and then silently read its categories as numbers.
            raise ValueError(
                "This pickle of a model with categories is from mlrs 0.1. Write the model with "
                "mlrs.save in that version, and open it with mlrs.load."
            )
        super().__setstate__(state)

    def _check_params(self) -> None:
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name), type(self).__name__)

    @classmethod
    def _from_params(cls, params: dict[str, Any]) -> Self:
        return cls(**params)

    def _saved_params(self) -> dict[str, Any]:
        return dict(self.get_params(deep=False))

    def _has_state(self) -> bool:
        return any(name.endswith("_") for name in vars(self))

    def _known_sizes(self) -> Sizes:
        check_width(self.n_features_in_)
        schema_of(self).check(self.n_features_in_)
        return Sizes(n_features=self.n_features_in_)

    def _check_state(self, sizes: Sizes) -> None:
        names = getattr(self, "feature_names_in_", ())
        require(all(isinstance(name, str) for name in names), "feature_names_in_")

    def _check_prediction(self) -> None:
        method = getattr(self, "predict", None) or getattr(self, "transform", None)
        width = self.n_features_in_
        if method is None or width > _MAX_TRIAL_FEATURES:
            return
        schema = schema_of(self)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            try:
                method(np.ones((1, width)) if schema.is_numeric else [schema.example_row(width)])
            except ValueError as error:
                # A row of ones may be far outside the data.
                if "is not finite" not in str(error):
                    raise

    def _store(self, arguments: dict[str, Any]) -> None:
        """Stores each parameter in a constructor's `locals()` as an attribute of the same name."""
        self.__dict__.update(item for item in arguments.items() if item[0] in self._rules)

    def _check_fitted(self, attribute: str) -> None:
        # check_is_fitted builds the tags, which takes longer than predicting a row.
        if attribute not in self.__dict__:
            check_is_fitted(self, attribute)

    def _set_present(self, **attributes: Any) -> None:
        """Sets attributes that only some fits have. None removes what an earlier fit left."""
        for name, value in attributes.items():
            if value is None:
                self.__dict__.pop(name, None)
            else:
                setattr(self, name, value)

    def _progress(self) -> AbstractContextManager[Runner]:
        verbose = getattr(self, "verbose", 0)
        n_jobs = getattr(self, "n_jobs", None)
        return progress(type(self).__name__, verbose, n_jobs)

    def _draw_seed(self) -> int:
        """A seed for the core's generator, from `random_state`."""
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))


def rule_of(cls: type[Estimator], name: str) -> Rule | None:
    """What a parameter may be, or None if the class has no such parameter."""
    return cls._rules.get(name)


Fitted = TypeVar("Fitted", bound=Estimator)
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def fitting(
    method: Callable[Concatenate[Fitted, Arguments], Result],
) -> Callable[Concatenate[Fitted, Arguments], Result]:
    """Checks the parameters first, and leaves the estimator as it was if the fit fails.

    The backup is a shallow copy, so a fit must replace attributes and never modify them in place.
    """

    @wraps(method)
    def guarded(self: Fitted, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        self._check_params()
        before: dict[str, Any] = self.__dict__.copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded
