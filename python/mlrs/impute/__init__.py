"""Filling in missing values."""

from mlrs.impute._simple import SimpleImputer

__all__ = ["SimpleImputer"]
