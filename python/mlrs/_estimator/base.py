"""What every estimator shares."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import wraps
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted

from mlrs._checks.rules import Rule
from mlrs._input import aligned
from mlrs._runtime import Runner, progress


class Estimator(BaseEstimator):
    """An estimator whose parameters have `_rules`, and whose fit methods are marked `@fitting`."""

    _rules: ClassVar[dict[str, Rule]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state.get("_codebook"):
            # It would open, and silently read its categories as numbers.
            raise ValueError(
                "This pickle of a model with categories is from mlrs 0.1. Write the model with "
                "mlrs.save in that version, and open it with mlrs.load."
            )
        super().__setstate__(aligned(state))

    def _check_params(self) -> None:
        for name, rule in self._rules.items():
            rule.check(name, getattr(self, name), type(self).__name__)

    def _store(self, arguments: dict[str, Any]) -> None:
        """All that a constructor does: keeps each of its `locals()` under its own name."""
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
        verbose, n_jobs = getattr(self, "verbose", 0), getattr(self, "n_jobs", None)
        return progress(type(self).__name__, verbose, n_jobs)

    def _draw_seed(self) -> int:
        """A seed for the core's generator, from `random_state`."""
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**32, dtype=np.int64))


Fitted = TypeVar("Fitted", bound=Estimator)
Arguments = ParamSpec("Arguments")


def fitting(
    method: Callable[Concatenate[Fitted, Arguments], Fitted],
) -> Callable[Concatenate[Fitted, Arguments], Fitted]:
    """Checks the parameters first, and leaves the estimator as it was if the fit fails.

    So a fit must replace attributes, and never change their contents.
    """

    @wraps(method)
    def guarded(self: Fitted, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Fitted:
        self._check_params()
        before: dict[str, Any] = self.__dict__.copy()
        try:
            return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return guarded
