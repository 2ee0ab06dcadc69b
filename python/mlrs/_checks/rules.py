"""What each parameter of an estimator may be."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

# The core receives integers as 64-bit values.
_LARGEST_INT = 2**63 - 1


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. It has both bases, as scikit-learn's has."""


@dataclass(frozen=True)
class Rule:
    """A constraint on a value, with `description` for error messages. Combine rules with `|`."""

    allows: Callable[[Any], bool]
    description: str

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            lambda v: self.allows(v) or other.allows(v),
            f"{self.description} or {other.description}",
        )

    def check(self, name: str, value: Any, owner: str) -> None:
        if not self.allows(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {self.description}. "
                f"Got {value!r} instead."
            )


def integer(low: int, high: int = _LARGEST_INT) -> Rule:
    """A whole number from `low` to `high`."""
    end = "inf)" if high == _LARGEST_INT else f"{high}]"
    return Rule(
        lambda v: isinstance(v, Integral) and low <= int(v) <= high,
        f"an int in the range [{low}, {end}",
    )


def real(low: float = -math.inf, high: float = math.inf, ends: str = "()") -> Rule:
    """A number in an interval, whose `ends` are written as brackets."""

    def allows(value: Any) -> bool:
        if not isinstance(value, Real):
            return False
        v = float(value)
        return low < v < high or (v == low and ends[0] == "[") or (v == high and ends[1] == "]")

    return Rule(allows, f"a float in the range {ends[0]}{float(low)}, {float(high)}{ends[1]}")


def one_of(*names: str) -> Rule:
    """One of these strings."""
    listed = ", ".join(map(repr, names))
    return Rule(lambda v: isinstance(v, str) and v in names, f"a str among {{{listed}}}")


def instance(kind: type | tuple[type, ...], words: str) -> Rule:
    """An object of this kind."""
    return Rule(lambda v: isinstance(v, kind), words)


NONE = Rule(lambda v: v is None, "None")
BOOL = instance((bool, np.bool_), "an instance of 'bool'")
CALLABLE = Rule(callable, "a callable")
ARRAY = Rule(
    lambda v: not np.isscalar(v) and (hasattr(v, "__len__") or hasattr(v, "__array__")),
    "an array-like",
)
POSITIVE = real(0)
NON_NEGATIVE = real(0, ends="[)")
VERBOSE = integer(0) | BOOL
RANDOM_STATE = integer(0, 2**32 - 1) | instance(np.random.RandomState, "a RandomState") | NONE
CLASS_WEIGHT = one_of("balanced") | instance(Mapping, "a dict") | NONE
N_JOBS = Rule(lambda v: isinstance(v, Integral) and v != 0, "an int other than 0") | NONE
