"""Counts and times the calls that each library served, for `--report`.

A call's time leaves out the calls within it. Each process appends its rows to a file of its own in
one folder, from which the first process reads them all at the end.
"""

from __future__ import annotations

import json
import os
from collections import Counter
from contextvars import ContextVar
from pathlib import Path
from textwrap import shorten
from time import perf_counter
from typing import TypeAlias

#: What was called, and why scikit-learn served it. The reason is empty if mlrs did.
Row: TypeAlias = tuple[str, str]

#: A longer reason is cut short, so that a row is a line or two of a terminal.
_REASON_WIDTH = 140

_folder: str | None = None
_totals: dict[Row, tuple[int, float]] = {}
_enclosing: ContextVar[Call | None] = ContextVar("enclosing", default=None)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_totals.clear)


def open_in(folder: str) -> None:
    global _folder
    _folder = folder


def folder() -> str | None:
    return _folder


def is_open() -> bool:
    return _folder is not None


class Call:
    """A context that records one call, if a report is open. Its `reason` may be set within."""

    def __init__(self, name: str, reason: str = "") -> None:
        self.name = name
        self.reason = reason
        self.inner_seconds = 0.0

    def __enter__(self) -> Call:
        self.token = _enclosing.set(self)
        self.start = perf_counter()
        return self

    def __exit__(self, *error: object) -> None:
        seconds = perf_counter() - self.start
        _enclosing.reset(self.token)
        if _folder is None:
            return
        if outer := _enclosing.get():
            outer.inner_seconds += seconds
        row = self.name, self.reason
        calls, total = _totals.get(row, (0, 0.0))
        _totals[row] = calls + 1, total + seconds - self.inner_seconds


def reason_of(error: Exception) -> str:
    return shorten(str(error), _REASON_WIDTH) or type(error).__name__


def write() -> None:
    """Moves this process's rows to its file."""
    assert _folder is not None
    with Path(_folder, str(os.getpid())).open("a", encoding="utf-8") as file:
        while _totals:
            print(json.dumps(_totals.popitem()), file=file)


def text() -> str:
    """The rows of all the processes: a table for each library, with the slowest first."""
    assert _folder is not None
    write()
    calls: Counter[Row] = Counter()
    seconds: dict[Row, float] = {}
    for path in Path(_folder).iterdir():
        for line in path.read_text(encoding="utf-8").splitlines():
            (name, reason), (count, time) = json.loads(line)
            calls[name, reason] += count
            seconds[name, reason] = seconds.get((name, reason), 0.0) + time

    rows = sorted(seconds, key=seconds.__getitem__, reverse=True)
    width = max((len(name) for name, _ in rows), default=0)
    lines = []
    for library, has_reason in ("mlrs", False), ("scikit-learn", True):
        own = [row for row in rows if bool(row[1]) == has_reason]
        lines.append(f"Ran on {library}: {sum(seconds[row] for row in own):.3f} s")
        for row in own:
            name, reason = row
            count = f"{calls[row]:6} {'call ' if calls[row] == 1 else 'calls'}"
            lines.append(f"  {name:{width}} {count} {seconds[row]:9.3f} s  {reason}".rstrip())
    return "\n".join(lines)
