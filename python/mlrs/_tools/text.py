"""Users' names, as text that is safe to show."""

from typing import Any


def one_line(name: Any) -> str:
    """A user's name on one line, with control characters spelt out."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(name))
