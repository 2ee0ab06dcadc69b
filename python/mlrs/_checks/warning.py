"""Warnings that point at the user's line."""

from __future__ import annotations

import warnings
from pathlib import Path
from sys import _getframe

from sklearn.exceptions import ConvergenceWarning

_PACKAGE = str(Path(__file__).parents[1])


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warns at the line that called into this package."""
    level = 1
    frame = _getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(_PACKAGE):
        level += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)
