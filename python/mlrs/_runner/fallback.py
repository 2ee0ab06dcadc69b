"""Marks the stretches in which scikit-learn is doing a job, so that it is left to finish it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

EVERYTHING = object()

_left: ContextVar[object] = ContextVar("left", default=None)


@contextmanager
def leaving(job: object) -> Iterator[None]:
    """Within this, no fit of one estimator, or of `EVERYTHING`, is offered to mlrs."""
    token = _left.set(job)
    try:
        yield
    finally:
        _left.reset(token)


def is_left(job: object, keywords: Mapping[str, Any]) -> bool:
    """Whether a call is a step of scikit-learn's own work.

    Its ensembles and solvers pass `check_input=False` to parts whose insides they go on to use.
    """
    left = _left.get()
    return left is EVERYTHING or left is job or keywords.get("check_input") is False
