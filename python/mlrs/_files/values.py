"""Models, and the values in them, to and from JSON.

None, booleans, strings, whole numbers, finite floats and lists are plain JSON. Any other value is
an object whose one key names its kind. Classes come from the registry, and nothing is imported or
called by a name from the file.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from types import NoneType
from typing import Any

import numpy as np
from scipy import sparse

from mlrs import _core, _input, _registry
from mlrs._estimator import saving
from mlrs._files import format1
from mlrs._files.archive import FORMAT_VERSION, is_readable
from mlrs._input import Array
from mlrs._table.levels import Interval

_CSR = {"csr_array": sparse.csr_array, "csr_matrix": sparse.csr_matrix}

#: Values of these types are decoded again after encoding, to check that they survive. A subclass
#: may hold more than the format does, such as a timestamp's nanoseconds, and JSON joins two
#: surrogates into one character.
_CHECKED = (
    int,
    float,
    str,
    bytes,
    range,
    date,
    timedelta,
    np.generic,
    np.random.RandomState,
    *_CSR.values(),
)


def _refusal(value: Any, location: str) -> TypeError:
    what = f"{type(value).__module__}.{type(value).__qualname__}"
    return TypeError(
        f"mlrs.save cannot hold {location}, a {what}: a model file has no code, and no other "
        "library's objects. "
        "Use names, numbers and arrays in its place, or save with joblib or skops."
    )


def _is_mersenne_twister(generator: np.random.RandomState) -> bool:
    return bool(generator.get_state(legacy=False)["bit_generator"] == "MT19937")


class Writer:
    """Turns models into JSON, and collects their `arrays`."""

    def __init__(self) -> None:
        self.arrays: list[Array] = []

    def model(self, model: Any) -> dict[str, Any]:
        name = type(model).__name__
        if not _registry.is_registered(type(model)):
            raise _refusal(model, "this model")
        saved = saving.describe(model)
        groups = {
            group: {key: self.value(value, f"{name}'s {key}") for key, value in items.items()}
            for group, items in saved._asdict().items()
        }
        saving.check(model, saved)
        return {"class": name, **groups}

    def value(self, value: Any, location: str) -> Any:
        """`value` as JSON, or a `TypeError` if it would not survive the round trip."""
        if type(value) in (NoneType, bool, int) or (type(value) is str and value.isascii()):
            return value
        encoded = self._encode(value, location)
        if isinstance(value, _CHECKED) and not self._round_trips(value, encoded):
            raise _refusal(value, location)
        return encoded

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
        def each(items: Any) -> list[Any]:
            return [self.value(item, location) for item in items]

        match value:
            case np.ma.MaskedArray():
                pass
            case np.ndarray() | np.generic() if is_readable(np.asarray(value).dtype, value.shape):
                self.arrays.append(np.asarray(value))
                return {"scalar" if np.isscalar(value) else "array": len(self.arrays) - 1}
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
            case Mapping():
                return {"dict": each(map(list, value.items()))}
            case sparse.csr_array() | sparse.csr_matrix():
                parts = value.data, value.indices, value.indptr, *map(int, value.shape)
                return {type(value).__name__: each(parts)}
            case np.random.RandomState() if _is_mersenne_twister(value):
                return {"random_state": each(value.get_state())}
            case saving.Persistent():
                return {"model": self.model(value)}
        raise _refusal(value, location)


class Reader:
    """Turns JSON back into models, given a way to read each `array` by its number."""

    def __init__(self, array: Callable[[int], Array], version: int = FORMAT_VERSION) -> None:
        self.array = array
        self.version = version

    def model(self, fields: dict[str, Any]) -> Any:
        cls = _registry.find(fields["class"])
        if cls is None:
            raise ValueError(f"mlrs has no class {fields['class']!r}.")
        params = self._group(fields["params"])
        state = self._group(fields["state"])
        if self.version == 1:
            return saving.rebuild(cls, format1.upgrade(cls.__name__, params, state))
        return saving.rebuild(cls, saving.Saved(params, state, self._group(fields["attributes"])))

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
        match kind, self.value(contents):
            case "array", int(number):
                return self.array(number)
            case "scalar", int(number):
                return self.array(number).reshape(())[()]
            case "objects", list(items):
                return np.fromiter(items, object, len(items))
            case "float", str(text):
                return float(text)
            case "bytes", str(text):
                return bytes.fromhex(text)
            case "date", str(text):
                return date.fromisoformat(text)
            case "datetime", str(text):
                return datetime.fromisoformat(text)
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
            case "dict", list(pairs):
                return dict(pairs)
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
        raise ValueError(f"it has a value of the unknown or malformed kind {kind!r}.")
