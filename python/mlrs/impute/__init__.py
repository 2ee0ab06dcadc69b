"""Filling in missing values."""

from mlrs import _borrowed
from mlrs.impute._simple import SimpleImputer

__all__ = ["SimpleImputer"]

__getattr__ = _borrowed.attributes(__name__)
