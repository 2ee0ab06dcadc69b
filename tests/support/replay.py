"""Records real calls into the core, and replays each with one argument changed."""

import contextlib
import inspect
import random
from functools import partial

import numpy as np
from mlrs import _core

MODULES = [_core, *filter(inspect.ismodule, vars(_core).values())]


def record_calls(monkeypatch):
    """A list that gains the function and arguments of each later call into the core."""
    made = []

    def recorded(function):
        def call(*arguments, **keywords):
            made.append((partial(function, **keywords), arguments))
            return function(*arguments, **keywords)

        return call

    for module in MODULES:
        for name, value in list(vars(module).items()):
            if inspect.isbuiltin(value) or name == "NeighborIndex":
                monkeypatch.setattr(module, name, recorded(value))
    return made


def variants(value):
    """`value` with one array or small count in it changed."""
    if isinstance(value, np.ndarray):
        for axis in range(value.ndim):
            size = value.shape[axis]
            for indices in range(0), range(size - 1), [*range(size), *range(size)]:
                yield np.ascontiguousarray(value.take(np.array(indices, int), axis))
        odd = [0, np.nan, -1e300] if value.dtype.kind == "f" else [0, 1, 10**6]
        yield from (np.full_like(value, np.array(item).astype(value.dtype)) for item in odd)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from (value | {key: changed} for changed in variants(item))
    elif isinstance(value, list | tuple):
        if isinstance(value, list):
            yield from ([], value[1:], value + value[:1])
        for index, item in enumerate(value[:9]):
            for changed in variants(item):
                items = [*value[:index], changed, *value[index + 1 :]]
                yield items if isinstance(value, list) else tuple(items)
    elif type(value) is int and value < 100:
        yield from {0, 1, value + 1} - {value}


def replay(calls):
    rng = random.Random(0)
    assert calls
    last_calls = {getattr(call, "func", call): (call, arguments) for call, arguments in calls}
    for function, arguments in last_calls.values():
        changed = list(variants(arguments))
        for variant in rng.sample(changed, min(len(changed), 150)):
            # A panic is a BaseException, and gets through.
            with contextlib.suppress(ValueError, TypeError, MemoryError):
                function(*variant)
