"""Telling users what is wrong: the rules for parameters, and warnings."""

from mlrs._checks import rules
from mlrs._checks.warning import warn

__all__ = ["rules", "warn"]
