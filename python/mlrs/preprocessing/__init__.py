"""Scaling numbers, and encoding categories as numbers."""

from mlrs import _borrowed
from mlrs.preprocessing._min_max import MinMaxScaler
from mlrs.preprocessing._one_hot import OneHotEncoder
from mlrs.preprocessing._ordinal import OrdinalEncoder
from mlrs.preprocessing._standard import StandardScaler

__all__ = ["MinMaxScaler", "OneHotEncoder", "OrdinalEncoder", "StandardScaler"]

__getattr__ = _borrowed.attributes(__name__)
