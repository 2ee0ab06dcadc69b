"""Calls a function with each of some modules, as soon as it has been imported."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, TypeAlias

Action: TypeAlias = Callable[[ModuleType], None]


@contextmanager
def watching(actions: Mapping[str, Action]) -> Iterator[None]:
    """Acts on the modules that are imported already, and on the others while the context lasts."""
    finder = _Finder(actions)
    sys.meta_path.insert(0, finder)
    try:
        for name in actions.keys() & sys.modules.keys():
            actions[name](sys.modules[name])
        yield
    finally:
        sys.meta_path.remove(finder)


class _Finder:
    """Leaves the search to the finders after it, and wraps the loader that they give."""

    def __init__(self, actions: Mapping[str, Action]) -> None:
        self.actions = actions

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.actions:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if spec := finder.find_spec(name, path, target):
                spec.loader = _Loader(spec.loader, self.actions[name])  # type: ignore[assignment]
                return spec
        return None


class _Loader:
    """Stands for a module's own loader until the module runs."""

    def __init__(self, loader: Any, action: Action) -> None:
        self.loader = loader
        self.action = action

    def __getattr__(self, name: str) -> Any:
        return getattr(self.loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.loader
        self.loader.exec_module(module)
        self.action(module)
