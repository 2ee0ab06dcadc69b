"""Scaling numbers, and encoding categories as numbers."""

from mlrs.preprocessing._one_hot import OneHotEncoder
from mlrs.preprocessing._ordinal import OrdinalEncoder

__all__ = ["OneHotEncoder", "OrdinalEncoder"]
