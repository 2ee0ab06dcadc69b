"""Measurements that need a process of their own. Linux only."""

from __future__ import annotations

import re
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class Failure(Exception):
    """What was run apart raised an error, or its process died."""


def apart(function: Callable[..., T], *arguments: Any) -> T:
    """Calls the function in a fork, so that its imports, threads and memory end with it."""
    context = get_context("fork")
    receiver, sender = context.Pipe(duplex=False)

    def call() -> None:
        try:
            sender.send(function(*arguments))
        except Exception as error:
            sender.send(Failure(f"{type(error).__name__}: {error}"))

    process = context.Process(target=call)
    process.start()
    sender.close()
    try:
        outcome = receiver.recv()
    except EOFError:
        outcome = Failure("the process died")
    finally:
        process.kill()
        process.join()
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


def resident_mib(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_during(work: Callable[[], T]) -> tuple[T, float]:
    """What `work` returns, and the most MiB that it adds to this process."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_mib("VmRSS")
    return work(), resident_mib("VmHWM") - before
