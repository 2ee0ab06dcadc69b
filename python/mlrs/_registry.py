"""Which estimators there are.

A class is registered by being in the `__all__` of its family's package, and nowhere else. The names
in `mlrs` itself, the classes that model files hold, the dispatch of `to_sklearn`, the API page and
the promise suite all follow from that.
"""

from __future__ import annotations

from collections.abc import Iterator
from importlib import import_module
from typing import Any

#: The packages that have estimators. A search by name imports them in this order, so `ensemble`,
#: which brings in `sklearn.metrics`, is last.
FAMILIES = (
    "svm",
    "linear_model",
    "decomposition",
    "cluster",
    "neighbors",
    "manifold",
    "naive_bayes",
    "neural_network",
    "preprocessing",
    "impute",
    "compose",
    "feature_extraction",
    "tree",
    "ensemble",
)

#: The families whose estimators are in a submodule, as scikit-learn's are.
_SUBMODULES = {"feature_extraction": "feature_extraction.text"}


def public_module(family: str) -> str:
    """The path, within mlrs and scikit-learn alike, of the module that exports a family."""
    return _SUBMODULES.get(family, family)


def classes() -> Iterator[type[Any]]:
    """Every estimator and `KDTree`. Each family is imported when it is reached."""
    for family in FAMILIES:
        package = import_module(f"mlrs.{public_module(family)}")
        for name in package.__all__:
            # A family also exports functions and types of results, which declare no saved state.
            if hasattr(found := getattr(package, name), "_saved"):
                yield found


def find(name: str) -> type[Any] | None:
    """The registered class of this name."""
    return next((cls for cls in classes() if cls.__name__ == name), None)


def is_registered(cls: type) -> bool:
    """Whether a class is one of ours, and not a user's subclass of one."""
    return find(cls.__name__) is cls


def family_of(cls: type) -> str:
    """The name of the family that a registered class is in."""
    return cls.__module__.split(".")[1]
