"""Applying different transformers to different columns."""

from mlrs import _borrowed
from mlrs.compose._column_transformer import ColumnTransformer
from mlrs.compose._construction import make_column_transformer

__all__ = ["ColumnTransformer", "make_column_transformer"]

__getattr__ = _borrowed.attributes(__name__)
