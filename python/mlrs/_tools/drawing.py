"""matplotlib, imported at the first drawing, so that `help(mlrs)` works without it."""

from __future__ import annotations

from importlib import import_module
from typing import Any

#: The properties that keep a user's text from being typeset.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}


def matplotlib(*submodule: str) -> Any:
    """matplotlib, or a module of it."""
    try:
        return import_module(".".join(("matplotlib", *submodule)))
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            "mlrs.plot needs matplotlib. Install mlrs with its `plot` extra "
            '(pip install ".[plot]" in a clone), or run pip install matplotlib.',
            name="matplotlib",
        ) from error
