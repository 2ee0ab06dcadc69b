"""scikit-learn's estimators on a Rust core: exact, vectorised and threaded.

Modules are named as in scikit-learn, and every estimator is also importable from here. A name or
a module that mlrs lacks is scikit-learn's own.
"""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlrs import _borrowed, _registry
from mlrs._core import __version__ as __version__
from mlrs._runtime import show_versions as show_versions
from mlrs._runtime import thread_limit as thread_limit

if TYPE_CHECKING:
    from mlrs._files import load as load
    from mlrs._files import save as save
    from mlrs._runner import install as install
    from mlrs._runner import uninstall as uninstall
    from mlrs.cluster import *  # noqa: F403
    from mlrs.compose import *  # noqa: F403
    from mlrs.decomposition import *  # noqa: F403
    from mlrs.ensemble import *  # noqa: F403
    from mlrs.feature_extraction.text import *  # noqa: F403
    from mlrs.impute import *  # noqa: F403
    from mlrs.interop import from_sklearn as from_sklearn
    from mlrs.interop import to_onnx as to_onnx
    from mlrs.interop import to_sklearn as to_sklearn
    from mlrs.linear_model import *  # noqa: F403
    from mlrs.manifold import *  # noqa: F403
    from mlrs.naive_bayes import *  # noqa: F403
    from mlrs.neighbors import *  # noqa: F403
    from mlrs.neural_network import *  # noqa: F403
    from mlrs.preprocessing import *  # noqa: F403
    from mlrs.svm import *  # noqa: F403
    from mlrs.tree import *  # noqa: F403

# All else is imported at first use, because it brings in scikit-learn, which takes a second.
_FUNCTIONS = {
    "load": "_files",
    "save": "_files",
    "to_onnx": "interop",
    "to_sklearn": "interop",
    "from_sklearn": "interop",
    "install": "_runner",
    "uninstall": "_runner",
}
#: What IPython looks for in an extension.
_IPYTHON_HOOKS = ("load_ipython_extension", "unload_ipython_extension")
_MODULES = (*_registry.FAMILIES, "inspection", "interop", "metrics", "plot")
#: `dir` lists these only once they are imported, since `help` reads every name that it lists.
_MODULES_OF_EXTRAS = ("dask",)

sys.meta_path.insert(0, _borrowed.ModuleFinder())


def _public_names() -> list[str]:
    classes = sorted(cls.__name__ for cls in _registry.classes())
    return ["__version__", "show_versions", "thread_limit", *_FUNCTIONS, *classes]


def __getattr__(name: str) -> Any:
    found: Any = None
    if name == "__all__":
        found = _public_names()
    elif name in _MODULES or name in _MODULES_OF_EXTRAS:
        found = import_module(f"mlrs.{name}")
    elif name in _FUNCTIONS:
        found = getattr(import_module(f"mlrs.{_FUNCTIONS[name]}"), name)
    elif name in _IPYTHON_HOOKS:
        found = getattr(import_module("mlrs._runner"), name)
    elif name[:1].isupper():
        found = _registry.find(name)
    if found is None:
        return _borrowed.attribute(__name__, name)
    globals()[name] = found
    return found


def __dir__() -> list[str]:
    imported = [name for name in _MODULES_OF_EXTRAS if name in globals()]
    return sorted([*_public_names(), *_MODULES, *imported])
