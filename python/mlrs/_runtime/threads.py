"""The limits on threads that hold for the whole process: the environment and threadpoolctl."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from functools import cache

import threadpoolctl

from mlrs import _core

_VARIABLES = ("OMP_NUM_THREADS", "RAYON_NUM_THREADS")


def _variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in _VARIABLES if name in environment}


def _set_by_dask() -> list[str]:
    """The variables that a Dask cluster has set in this process, for its workers to inherit.

    Dask keeps no record of that, but it sets several at once, to the values of its configuration.
    """
    if "distributed" not in sys.modules:
        return []
    from dask import config

    settings = config.get("distributed.nanny.pre-spawn-environ", None) or {}
    wanted = {name: str(value) for name, value in settings.items() if value is not None}
    is_set = all(os.environ.get(name) == value for name, value in wanted.items())
    return list(wanted) if is_set and "PYTHONHASHSEED" in os.environ else []


_at_import = None if _set_by_dask() else _variables(os.environ)


def _users_variables() -> dict[str, str]:
    """The variables as the user set them, before any Dask cluster overwrote them."""
    variables = _variables(os.environ)
    if not (overwritten := _set_by_dask()):
        return variables
    earlier = _at_import
    if earlier is None:
        import psutil  # A dependency of Dask, which knows the environment at start-up.

        earlier = _variables(psutil.Process().environ())
    kept = {name: value for name, value in variables.items() if name not in overwritten}
    return kept | {name: value for name, value in earlier.items() if name in overwritten}


@cache
def default_threads() -> int:
    """The cores that this process may use, lowered by the environment at its first call."""
    return _core.threads_under(_users_variables())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=default_threads.cache_clear)


class _Controller(threadpoolctl.LibController):
    """Lets `threadpoolctl.threadpool_limits` govern mlrs, in every Python thread."""

    user_api = "mlrs"
    internal_api = "mlrs"
    # Other packages have a `_core` library too, so ours is recognised by a symbol that it exports.
    filename_prefixes = ("_core.",)
    check_symbols = ("mlrs_threadpoolctl_marker",)

    limit: int | None = None

    def get_num_threads(self) -> int:
        return process_threads()

    def set_num_threads(self, num_threads: int) -> None:
        _Controller.limit = int(num_threads) if 0 < num_threads < default_threads() else None

    def get_version(self) -> str:
        return _core.__version__


threadpoolctl.register(_Controller)


def process_threads() -> int:
    """The most threads that a call may use now."""
    default = default_threads()
    return min(default, _Controller.limit or default)
