"""Opening a collection of documents."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

#: The rows of a column that become Python's strings at a time. It is a heuristic: few enough to
#: take little memory, and enough to hide the cost of a slice.
_SLICE_ROWS = 4096


def open_documents(documents: Any) -> Iterable[Any]:
    """Something that yields each document, and may do so only once."""
    if type(documents) is list:
        return documents
    if isinstance(documents, str | bytes):
        raise ValueError(
            "Iterable over raw text documents expected, string object received. "
            "Put a single document in a list."
        )
    if hasattr(type(documents), "columns"):
        # Iterating over a data frame would yield its columns, or their names.
        raise ValueError(
            "Iterable over raw text documents expected, data frame received. Pass one column: "
            "frame['text'], or in a ColumnTransformer 'text' and not ['text']."
        )
    for method in "to_pylist", "to_list":
        if hasattr(documents, method):
            rows = getattr(documents, "iloc", documents)
            slices = (rows[i : i + _SLICE_ROWS] for i in range(0, len(documents), _SLICE_ROWS))
            return chain.from_iterable(getattr(part, method)() for part in slices)
    items: Iterable[Any] = iter(documents)
    return items


def require_text(document: Any, index: int) -> str:
    if not isinstance(document, str):
        raise ValueError(
            f"Document {index} is an invalid document, of type {type(document).__name__}: expected "
            "str or bytes. Replace missing values, for example by the empty string."
        )
    return document
