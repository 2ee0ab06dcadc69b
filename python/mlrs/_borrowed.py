"""The names and modules that mlrs lacks are scikit-learn's own objects.

So a program runs with `mlrs` in place of `sklearn` in every import. Nothing of scikit-learn is
imported until it is asked for, and nothing in it is changed. A borrowed name is never stored, so a
module's `__all__`, `dir` and `vars` have only ours. This is for users: mlrs itself borrows nothing.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def _in_sklearn(module: str) -> str:
    return "sklearn" + module.removeprefix("mlrs")


def attribute(module: str, name: str) -> Any:
    """The public object of this name in scikit-learn's counterpart of one of our modules."""
    if not name.startswith("_"):
        theirs = import_module(_in_sklearn(module))
        if hasattr(theirs, name):
            return getattr(theirs, name)
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


def attributes(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for one of our modules, which Python calls only for a name that it lacks."""
    return lambda name: attribute(module, name)


class ModuleFinder:
    """Imports `mlrs.datasets` as `sklearn.datasets`, and so on. It passes on every other import.

    It goes before Python's own finders. They would find `mlrs.utils.validation` in the folder of
    `sklearn.utils`, and run that file a second time.
    """

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not name.startswith("mlrs."):
            return None
        parent, _, child = name.rpartition(".")
        parent_is_ours = getattr(sys.modules.get(parent), "__name__", parent) == parent
        if parent_is_ours and (child.startswith("_") or PathFinder.find_spec(name, path)):
            return None
        if find_spec(_in_sklearn(name)) is None:
            return None
        # This is a loader too, but not by inheritance, since `importlib.abc` is slow to import.
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """Leaves it to Python to make the empty module that `exec_module` replaces."""

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever it then finds here, so scikit-learn's module keeps its name.
        sys.modules[module.__name__] = import_module(_in_sklearn(module.__name__))
