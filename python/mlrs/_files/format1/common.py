"""What the migrations of all families use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from mlrs._estimator.state import State

#: A model's attributes or parameters, by name.
Named: TypeAlias = dict[str, Any]
#: A migration step takes the old attributes, the new state so far and the parameters. It modifies
#: the first two in place.
Upgrade: TypeAlias = Callable[[Named, State, Named], None]


def take(old: Named, *public: str, **renamed: str) -> State:
    """Removes some attributes from `old`, and returns those that it had under their new names.

    The attribute for a `public` name is that name and an underscore.
    """
    attributes = {name: f"{name}_" for name in public} | renamed
    return {name: old.pop(source) for name, source in attributes.items() if source in old}


def named(values: Any, *names: str) -> Any:
    """The items of a tuple as a dict. None stays None."""
    return None if values is None else dict(zip(names, values, strict=True))
