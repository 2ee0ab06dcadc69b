"""Puts the patches on as their modules are imported, and takes them all off again."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from types import ModuleType
from typing import TypeAlias

from mlrs._runner import estimators, functions, imports, names, report

#: Changes a module, or what is in it, for as long as the context lasts.
Patch: TypeAlias = Callable[[ModuleType], AbstractContextManager[None]]

_undo: ExitStack | None = None


def install(patch_joblib: Patch) -> None:
    """Installs the runner. joblib's patch is given, because it calls this in each worker."""
    global _undo
    if _undo is not None:
        return
    undo = _undo = ExitStack()
    actions: dict[str, imports.Action] = {
        f"sklearn.{path}": partial(_patch_family, undo, path)
        for path in names.CLASSES.keys() | names.FUNCTIONS.keys()
    }
    actions["joblib"] = lambda module: undo.enter_context(patch_joblib(module))
    if report.is_open():
        actions["sklearn.base"] = lambda base: undo.enter_context(
            estimators.timing_the_rest(base.BaseEstimator)
        )
    undo.enter_context(imports.watching(actions))


def uninstall() -> None:
    global _undo
    if _undo is not None:
        estimators.hand_over_all()
        _undo.close()
        _undo = None


def _patch_family(undo: ExitStack, path: str, module: ModuleType) -> None:
    for name in names.CLASSES.get(path, ()):
        # Another library may have put its own class there, and a reloaded module keeps its classes.
        kind = getattr(module, name)
        if kind.__module__.startswith("sklearn.") and not estimators.is_patched(kind):
            undo.enter_context(estimators.patch(kind))
    for name in names.FUNCTIONS.get(path, ()):
        undo.enter_context(functions.patch(getattr(module, name), path))
