"""Long lists of text or numbers as arrays, so that a vocabulary does not fill the JSON header.

Text is stored as the UTF-8 of all the strings joined, with the length of each. A NumPy array of
strings would pad every one to the length of the longest, and drop any trailing NUL.
"""

from __future__ import annotations

from itertools import accumulate, pairwise, starmap
from typing import Any

import numpy as np

from mlrs._input import Array

#: A shorter list stays in the header. An array costs some 250 bytes in the zip, which is about
#: what this many short items take as JSON.
MIN_LENGTH = 64


def pack(items: list[Any]) -> tuple[str, list[Array]] | None:
    """A list whose items have one type as a kind and its arrays, or None if it is to stay JSON."""
    if len(items) < MIN_LENGTH:
        return None
    kind = type(items[0])
    if kind is str:
        lengths = np.fromiter(map(len, items), np.int64, len(items))
        return "strings", [np.frombuffer(to_utf8("".join(items)), np.uint8), _narrowed(lengths)]
    if kind is float:
        return "numbers", [np.array(items)]
    if kind is int and min(items) >= -(2**63) and max(items) < 2**63:
        return "numbers", [_narrowed(np.array(items, np.int64))]
    if issubclass(kind, np.generic) and np.dtype(kind).kind in "biuf":
        return "scalars", [np.array(items)]
    return None


def unpack(kind: str, arrays: list[Any]) -> list[Any]:
    """The list that `pack` was given."""
    if not all(isinstance(array, np.ndarray) and array.ndim == 1 for array in arrays):
        raise ValueError(f"its {kind} are not in one-dimensional arrays.")
    match kind, arrays:
        case "strings", [utf8, lengths] if lengths.dtype.kind == "u":
            text = from_utf8(utf8.tobytes())
            counts = lengths.tolist()
            if sum(counts) == len(text):
                spans = starmap(slice, pairwise(accumulate(counts, initial=0)))
                return list(map(text.__getitem__, spans))
        case "numbers", [array] if array.dtype.kind in "iuf":
            return array.tolist()  # type: ignore[no-any-return]
        case "scalars", [array]:
            return list(array)
    raise ValueError(f"its {kind} are malformed.")


def to_utf8(text: str) -> bytes:
    """Any string as UTF-8, in which each surrogate is encoded as if it were a character."""
    return text.encode("utf-8", "surrogatepass")


def from_utf8(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def _narrowed(integers: Array) -> Array:
    """Integers in the smallest unsigned type that holds them, if none is negative."""
    return integers if integers.min() < 0 else integers.astype(np.min_scalar_type(integers.max()))
