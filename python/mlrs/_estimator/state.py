"""How a class declares what it saves.

A class lists in `_saved` each attribute that a fit sets, as a `Field`, a `Derived` or a `Cache`. It
also has the entries of its bases, and an entry for the same attribute replaces theirs.

The fields make up the model's state: a dict of plain data, by which is meant numbers, text, arrays,
CSR matrices, other models, and lists and dicts of those. The names in it are part of the file
format. The names of attributes are not.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, TypeAlias

import numpy as np

State: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Codec:
    """Turns a value into plain data, and back. None stands for itself, and is never passed."""

    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


@dataclass(frozen=True)
class ModelCodec:
    """A `Codec` whose functions also take the model. It decodes after all else is restored."""

    encode: Callable[[Any, Any], Any]
    decode: Callable[[Any, Any], Any]


@dataclass(frozen=True)
class Field:
    """An attribute that is saved under `name`, if the model has it."""

    name: str
    #: A dimension's name or a number for each axis, as in "n_classes n_features". A name has one
    #: size throughout a model. A field that has a shape must be in the file, unless `optional`.
    shape: str | None = None
    _: KW_ONLY
    #: The attribute, if it is not the name and an underscore.
    source: str | None = None
    codec: Codec | ModelCodec | None = None
    optional: bool = False

    @property
    def attribute(self) -> str:
        return self.source or f"{self.name}_"


@dataclass(frozen=True)
class Derived:
    """An attribute that is computed again from the fields, and from those derived before it.

    It may not depend on a parameter that prediction reads through it, since a user may have set
    another since the fit. A value that is not what `compute` gives is saved as it is.
    """

    attribute: str
    compute: Callable[[Any], Any]
    shape: str | None = None


@dataclass(frozen=True)
class Cache:
    """An attribute that is never saved or copied. A restored model has an `empty` one."""

    attribute: str
    empty: Callable[[], Any]


Declaration: TypeAlias = tuple[Field | Derived | Cache, ...]


def record(*names: str, build: Callable[[Any], Any] = tuple) -> Codec:
    """Saves a tuple as a dict with these keys. `build` makes the tuple from a list."""

    def decode(fields: State) -> Any:
        if set(fields) != set(names):
            raise ValueError(f"it has a record whose fields are not {', '.join(names)}.")
        return build([fields[name] for name in names])

    return Codec(lambda values: dict(zip(names, values, strict=True)), decode)


def each(codec: Codec) -> Codec:
    """Saves each item of a list by a `codec`."""
    return Codec(
        lambda items: list(map(codec.encode, items)), lambda items: list(map(codec.decode, items))
    )


#: Saves a tuple of like items, such as a shape, as a list.
SEQUENCE = Codec(list, tuple)

CLASSES = Field("classes", "n_classes")


def require(holds: Any, name: str) -> None:
    """Fails a consistency check, naming the part at fault."""
    if not holds:
        raise ValueError(f"its {name} does not agree with the rest of it.")


class Sizes(dict[str, int]):
    """The size of each named dimension in the shapes of one model."""

    def bind(self, name: str, shape: tuple[int, ...], declared: str) -> None:
        """Requires `shape` to be as `declared`. A new dimension takes the size found here."""
        axes = declared.split()
        require(len(shape) == len(axes), name)
        for axis, size in zip(axes, shape, strict=True):
            expected = int(axis) if axis.isdigit() else self.setdefault(axis, size)
            require(size == expected, name)


def count_classes(model: Any) -> list[int]:
    """For each output of a classifier that may have several, its number of classes."""
    outputs = model.classes_ if isinstance(model.classes_, list) else [model.classes_]
    require(
        all(isinstance(classes, np.ndarray) and classes.ndim == 1 for classes in outputs),
        "classes_",
    )
    return [len(classes) for classes in outputs]
