"""Carries the runner into joblib's worker processes.

joblib sends each batch of tasks as a pickle. Under the runner, loading that pickle installs the
runner too. No model's own pickle is affected.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

from mlrs._runner import installation, report


@contextmanager
def patch(joblib: ModuleType) -> Iterator[None]:
    batches = joblib.parallel.BatchedCalls
    plain_reduce = batches.__reduce__
    has_sent = False

    def reduce(batch: Any) -> tuple[Any, ...]:
        nonlocal has_sent
        has_sent = True
        return _received, (*plain_reduce(batch), report.folder())

    batches.__reduce__ = reduce
    try:
        yield
    finally:
        batches.__reduce__ = plain_reduce
        if has_sent:
            # joblib keeps its workers for the next call, and they still have the runner.
            loky = import_module("joblib.externals.loky")
            loky.get_reusable_executor(reuse=True).shutdown()


def _received(build: Callable[..., Any], arguments: tuple[Any, ...], folder: str | None) -> Any:
    if folder is not None:
        report.open_in(folder)
    installation.install(patch)
    batch = build(*arguments)
    return batch if folder is None else partial(_run_and_report, batch)


def _run_and_report(batch: Callable[[], Any]) -> Any:
    try:
        return batch()
    finally:
        report.write()
