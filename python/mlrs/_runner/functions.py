"""Makes one of scikit-learn's functions call ours first.

Each is a wrapper that checks the parameters, and calls the real function from its closure. We
replace what that cell holds. So the public object stays the same, wherever it has been imported.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from importlib import import_module
from types import CellType
from typing import Any

from mlrs._runner import fallback, report


@contextmanager
def patch(public: Callable[..., Any], path: str) -> Iterator[None]:
    """Patches a function whose namesake is in the module `path` of mlrs."""
    theirs = inspect.unwrap(public)

    @wraps(theirs)
    def dispatch(*args: Any, **kwargs: Any) -> Any:
        if fallback.is_left(theirs, kwargs):
            return theirs(*args, **kwargs)
        with report.Call(theirs.__name__) as call:
            ours = getattr(import_module(f"mlrs.{path}"), theirs.__name__)
            try:
                return ours(*args, **kwargs)
            except Exception as error:
                call.reason = report.reason_of(error)
            with fallback.leaving(fallback.EVERYTHING):
                return theirs(*args, **kwargs)

    cells = list(_cells_holding(theirs, public))
    for cell in cells:
        cell.cell_contents = dispatch
    try:
        yield
    finally:
        for cell in cells:
            cell.cell_contents = theirs


def _cells_holding(function: Any, wrapper: Any) -> Iterator[CellType]:
    while wrapper is not function:
        cells = getattr(wrapper, "__closure__", None) or ()
        yield from (cell for cell in cells if cell.cell_contents is function)
        wrapper = wrapper.__wrapped__
