"""A trial: one estimator with its settings, on one set of data."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.metrics import pairwise_distances
from sklearn.utils import all_estimators

from trials.data import Shape

#: Those that take no negative values.
COUNTING = ("MultinomialNB", "ComplementNB")


@cache
def sklearn_classes() -> dict[str, type]:
    return dict(all_estimators())


def is_classifier(name: str) -> bool:
    return issubclass(sklearn_classes()[name], ClassifierMixin)


def is_regressor(name: str) -> bool:
    return issubclass(sklearn_classes()[name], RegressorMixin)


def public_module(name: str) -> str:
    """Where a library with scikit-learn's layout has the estimator, as in `.cluster`."""
    return sklearn_classes()[name].__module__.removeprefix("sklearn").partition("._")[0]


@dataclass(frozen=True)
class Recipe:
    """An estimator that any library can make. Its settings may hold other recipes."""

    module: str
    name: str
    settings: dict[str, Any]

    @classmethod
    def of(cls, name: str, **settings: Any) -> Recipe:
        return cls(public_module(name), name, settings)

    def make(self, library: str) -> Any:
        def made(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(made, value))
            return value.make(library) if isinstance(value, Recipe) else value

        cls = getattr(import_module(library + self.module), self.name)
        estimator = cls(**{key: made(value) for key, value in self.settings.items()})
        if "random_state" in estimator.get_params(deep=False):
            estimator.set_params(random_state=0)
        return estimator


@dataclass(frozen=True)
class Trial:
    estimator: str
    shape: Shape
    #: A setting that is a function is given X, and returns the value.
    settings: dict[str, Any] = field(default_factory=dict)
    #: What is timed besides `fit`, if the estimator has it.
    methods: tuple[str, ...] = ()
    #: How many of the rows those methods are given. The default is all.
    queries: int | None = None

    def __str__(self) -> str:
        settings = ", ".join(
            f"{key}={getattr(value, '__name__', value)}" for key, value in self.settings.items()
        )
        outputs = f", {self.shape.classes} classes" if is_classifier(self.estimator) else ""
        if self.shape.targets > 1:
            outputs = f", {self.shape.targets} targets"
        return f"{self.estimator}({settings})/{self.shape}{outputs}"

    def prepare(self) -> tuple[Recipe, Any, np.ndarray | None]:
        """The estimator, X and y."""
        X, labels, targets = self.shape.generate()
        if self.estimator in COUNTING:
            X = abs(X)
        y = None
        if is_classifier(self.estimator):
            y = labels
        elif is_regressor(self.estimator):
            y = targets
        settings = {
            key: value(X) if callable(value) else value for key, value in self.settings.items()
        }
        return Recipe.of(self.estimator, **settings), X, y


def ten_neighbours(X: Any) -> float:
    """A radius within which a typical row has about ten others."""
    distances = pairwise_distances(X[:: max(X.shape[0] // 9, 1)], X)
    return 1.001 * float(np.median(np.partition(distances, 10)[:, 10])) + 1e-6


def scale_and_encode(X: Any) -> list[tuple[str, Recipe, list[str]]]:
    """The parts of a `ColumnTransformer` for a frame."""
    numbers = list(X.select_dtypes("number"))
    words = list(X.select_dtypes(exclude="number"))
    return [
        ("numbers", Recipe.of("StandardScaler"), numbers),
        ("words", Recipe.of("OneHotEncoder", handle_unknown="ignore"), words),
    ]
