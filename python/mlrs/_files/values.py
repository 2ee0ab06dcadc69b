"""Models, and the values in them, to and from JSON.

None, booleans, strings, whole numbers, finite floats and lists are plain JSON. Any other value is
an object whose one key names its kind. Classes come from the registry, and nothing is imported or
called by a name from the file.
"""

from __future__ import annotations

import json
import math
import re
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain, groupby
from types import NoneType
from typing import Any

import numpy as np
from scipy import sparse

from mlrs import _core, _input, _registry
from mlrs._estimator import saving
from mlrs._files import foreign, format1, packing, pipelines
from mlrs._files.archive import FORMAT_VERSION, is_readable
from mlrs._input import Array
from mlrs._table.levels import Interval

_CSR = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}

#: JSON would join two surrogates into one character.
_SURROGATE_PAIR = re.compile("[\ud800-\udbff][\udc00-\udfff]")

#: Values of these types are decoded again after encoding, to check that they survive. A subclass
#: may hold more than the format does, such as a timestamp's nanoseconds.
_CHECKED = (
    int,
    float,
    str,
    bytes,
    range,
    date,
    time,
    timedelta,
    np.generic,
    np.random.RandomState,
    *_CSR.values(),
)


def _refusal(value: Any, location: str, remedy: str) -> TypeError:
    what = f"{type(value).__module__}.{type(value).__qualname__}"
    return TypeError(
        f"mlrs.save cannot hold {location}, a {what}: a model file has no code, and no other "
        f"library's objects. {remedy}, or save with joblib or skops."
    )


def _value_refusal(value: Any, location: str) -> TypeError:
    return _refusal(value, location, "Use names, numbers and arrays in its place")


def _model_refusal(model: Any, location: str) -> TypeError:
    """Names the mlrs class that has the name of the model's class, or of one of its bases."""
    names = (base.__name__ for base in type(model).__mro__)
    ours = next(filter(None, map(_registry.find, names)), None)
    substitute = "an mlrs estimator" if ours is None else f"mlrs.{ours.__name__}"
    return _refusal(model, location, f"Use {substitute} in its place")


def _is_model(value: Any) -> bool:
    """Whether it is ours, or an estimator of any library."""
    return isinstance(value, saving.Persistent) or hasattr(type(value), "get_params")


def _is_mersenne_twister(generator: np.random.RandomState) -> bool:
    return bool(generator.get_state(legacy=False)["bit_generator"] == "MT19937")


class Writer:
    """Turns models into JSON, and collects their `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []
        #: The path of each step that has been found, by its `id`. Holding the step keeps that id
        #: from passing to another object.
        self._steps: dict[int, tuple[str, Any]] = {}

    def model(self, model: Any, location: str = "this model") -> dict[str, Any]:
        name = type(model).__name__
        within = ""
        if id(model) in self._steps:
            location = f"step {self._steps[id(model)][0]!r}"
            within = f" in {location}"
        is_pipeline = pipelines.is_pipeline(model)
        if not (is_pipeline or _registry.is_registered(type(model))):
            raise _model_refusal(model, location)
        for path, step in pipelines.step_paths(model):
            self._steps.setdefault(id(step), (path, step))

        saved = pipelines.describe(model, location) if is_pipeline else saving.describe(model)
        groups = {
            group: {key: self.value(item, f"{name}'s {key}{within}") for key, item in items.items()}
            for group, items in saved._asdict().items()
        }
        if is_pipeline:
            pipelines.check(saved)
        else:
            saving.check(model, saved)
        return {"class": name, **groups}

    def value(self, value: Any, location: str) -> Any:
        """`value` as JSON, or a `TypeError` if it would not survive the round trip."""
        if type(value) in (NoneType, bool, int):
            return value
        if type(value) is str:
            is_plain = value.isascii() or not _SURROGATE_PAIR.search(value)
            return value if is_plain else {"utf8": packing.to_utf8(value).hex()}
        if id(value) in self._steps or _is_model(value):
            return {"model": self.model(value, location)}
        if (parts := foreign.take_apart(value)) is not None:
            kind, contents = parts
            return {kind: self.value(contents, location)}
        encoded = self._encode(value, location)
        if isinstance(value, _CHECKED) and not self._round_trips(value, encoded):
            raise _value_refusal(value, location)
        return encoded

    def _array(self, array: Array) -> int:
        """Adds an array to the file, and returns its number."""
        self.arrays.append(array)
        return len(self.arrays) - 1

    def _list(self, items: list[Any], location: str) -> Any:
        """A list as JSON, in which each long run of text or of numbers is packed into arrays."""
        runs: list[Any] = []
        for _, group in groupby(items, type):
            run = list(group)
            if (packed := packing.pack(run)) is not None:
                kind, arrays = packed
                runs.append({kind: [{"array": self._array(array)} for array in arrays]})
                continue
            if not (runs and isinstance(runs[-1], list)):
                runs.append([])
            runs[-1].extend(self.value(item, location) for item in run)
        return runs[0] if len(runs) == 1 else {"runs": runs} if runs else []

    def _round_trips(self, value: Any, encoded: Any) -> bool:
        try:
            found = Reader(self.arrays.__getitem__).value(json.loads(json.dumps(encoded)))
        except (TypeError, ValueError, OverflowError):
            return False
        if isinstance(value, np.random.RandomState) or sparse.issparse(value):
            return True
        # NaN and NaT are unequal to themselves.
        return bool(found == value or (found != found and value != value))

    def _encode(self, value: Any, location: str) -> Any:
        def each(items: Any) -> Any:
            return self._list(list(items), location)

        match value:
            case np.ma.MaskedArray():
                pass
            case np.ndarray() | np.generic() if is_readable(np.asarray(value).dtype, value.shape):
                return {"scalar" if np.isscalar(value) else "array": self._array(np.asarray(value))}
            case np.ndarray() if value.dtype.kind == "O" and value.ndim == 1:
                return {"objects": each(value)}
            case int() | str():
                return value
            case float():
                return value if math.isfinite(value) else {"float": repr(float(value))}
            case bytes():
                return {"bytes": value.hex()}
            case date():
                return {"datetime" if isinstance(value, datetime) else "date": value.isoformat()}
            case time():
                return {"time": value.isoformat()}
            case Decimal():
                return {"decimal": str(value)}
            case list():
                return each(value)
            case timedelta():
                return {"timedelta": [value.days, value.seconds, value.microseconds]}
            case Interval():
                return {"interval": each([value.left, value.right, value.closed])}
            case range():
                return {"range": [value.start, value.stop, value.step]}
            case tuple():
                return {"tuple": each(value)}
            case slice():
                return {"slice": each([value.start, value.stop, value.step])}
            case set() | frozenset():
                # A set's own order changes from one process to the next, and the file should not.
                kind = "set" if isinstance(value, set) else "frozenset"
                return {kind: each(sorted(value, key=repr))}
            case Mapping() if len(value) >= packing.MIN_LENGTH:
                return {"mapping": [each(value.keys()), each(value.values())]}
            case Mapping():
                return {"dict": each(map(list, value.items()))}
            case sparse.csr_array() | sparse.csr_matrix():
                parts = value.data, value.indices, value.indptr, *map(int, value.shape)
                return {type(value).__name__: each(parts)}
            case np.random.RandomState() if _is_mersenne_twister(value):
                return {"random_state": each(value.get_state())}
            case _ if foreign.is_pandas_selection(value):
                return each(value)
        raise _value_refusal(value, location)


class Reader:
    """Turns JSON back into models, given a way to read each `array` by its number."""

    def __init__(self, array: Callable[[int], Array], version: int = FORMAT_VERSION) -> None:
        self.array = array
        self.version = version

    def model(self, fields: dict[str, Any]) -> Any:
        if fields["class"] == "Pipeline":
            return pipelines.rebuild(self._saved(fields))
        cls = _registry.find(fields["class"])
        if cls is None:
            raise ValueError(f"mlrs has no class {fields['class']!r}.")
        return saving.rebuild(cls, self._saved(fields))

    def _saved(self, fields: dict[str, Any]) -> saving.Saved:
        params = self._group(fields["params"])
        state = self._group(fields["state"])
        if self.version == 1:
            return format1.upgrade(fields["class"], params, state)
        return saving.Saved(params, state, self._group(fields["attributes"]))

    def _group(self, items: dict[str, Any]) -> dict[str, Any]:
        return {key: self.value(value) for key, value in items.items()}

    def value(self, value: Any) -> Any:
        if isinstance(value, list):
            return [self.value(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((kind, contents),) = value.items()
        if kind == "model":
            return self.model(contents)
        if self.version == 1 and kind in format1.KINDS:
            return self.value(contents)
        contents = self.value(contents)
        match kind, contents:
            case "array", int(number):
                return self.array(number)
            case "scalar", int(number):
                return self.array(number).reshape(())[()]
            case "objects", list(items):
                return np.fromiter(items, object, len(items))
            case "float", str(text):
                # Code that tests `is np.nan`, or has it as a key, then finds it.
                return np.nan if text == "nan" else float(text)
            case "decimal", str(text):
                return Decimal(text)
            case "utf8", str(text):
                return packing.from_utf8(bytes.fromhex(text))
            case "bytes", str(text):
                return bytes.fromhex(text)
            case "date", str(text):
                return date.fromisoformat(text)
            case "datetime", str(text):
                return datetime.fromisoformat(text)
            case "time", str(text):
                return time.fromisoformat(text)
            case "range", [int(start), int(stop), int(step)]:
                if len(found := range(start, stop, step)) > saving.MAX_FEATURES:
                    raise ValueError("it has a range that is too long.")
                return found
            case "timedelta", [int(days), int(seconds), int(microseconds)]:
                return timedelta(days, seconds, microseconds)
            case "interval", [left, right, str(closed)]:
                return Interval(left, right, closed)
            case "tuple", list(items):
                return tuple(items)
            case "slice", [start, stop, step]:
                return slice(start, stop, step)
            case "set", list(items):
                return set(items)
            case "frozenset", list(items):
                return frozenset(items)
            case "dict", list(pairs):
                return dict(pairs)
            case "mapping", [list(keys), list(items)]:
                return dict(zip(keys, items, strict=True))
            case "strings" | "numbers" | "scalars", list(arrays):
                return packing.unpack(kind, arrays)
            case "runs", list(runs) if all(isinstance(run, list) for run in runs):
                return list(chain.from_iterable(runs))
            case "csr_array" | "csr_matrix", [data, indices, indptr, int(n_rows), int(n_cols)]:
                saving.check_width(n_cols)
                matrix = _CSR[kind]((data, indices, indptr), shape=(n_rows, n_cols))
                if n_rows and n_cols:
                    _core.check_rows(_input.to_core(matrix), None)
                return matrix
            case "random_state", list(items):
                generator = np.random.RandomState()
                if not 0 <= items[2] <= len(items[1]):
                    raise ValueError("the position of its random state is out of range.")
                generator.set_state(tuple(items))
                return generator
        return foreign.rebuild(kind, contents)
