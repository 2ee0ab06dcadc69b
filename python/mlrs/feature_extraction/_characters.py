"""What this Python says of each character.

Each version of Python has its own version of Unicode. The core asks here about the characters that
it meets, once in a process, and so agrees with `re`, `str.lower` and `unicodedata` under any.
"""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from functools import cache, partial
from itertools import filterfalse

from mlrs import _core


def strip_accents_unicode(s: str) -> str:
    """Decomposes the characters of a string, and drops the combining marks."""
    if s.isascii():
        return s
    return "".join(filterfalse(unicodedata.combining, unicodedata.normalize("NFKD", s)))


def strip_accents_ascii(s: str) -> str:
    """Decomposes the characters of a string, and drops all that is not ASCII."""
    return unicodedata.normalize("NFKD", s).encode("ascii", "ignore").decode()


ACCENT_STRIPPERS = {"ascii": strip_accents_ascii, "unicode": strip_accents_unicode}


def fold(text: str, lowercase: bool, strip_accents: Callable[[str], str] | None) -> str:
    text = text.lower() if lowercase else text
    return strip_accents(text) if strip_accents else text


def _class_of(character: str) -> str:
    """These are the definitions of the classes in `re`."""
    if character.isdecimal():
        return "digit"
    if character.isalnum() or character == "_":
        return "letter"
    return "space" if character.isspace() else "other"


def _describe(lowercase: bool, accents: str | None, code_point: int) -> list[tuple[int, str]]:
    folded = fold(chr(code_point), lowercase, ACCENT_STRIPPERS[accents] if accents else None)
    return [(ord(character), _class_of(character)) for character in folded]


@cache
def alphabet(lowercase: bool, accents: str | None) -> _core.text.Alphabet:
    return _core.text.Alphabet(lowercase, partial(_describe, lowercase, accents))
