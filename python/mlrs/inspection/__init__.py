"""Explanations of what fitted models predict."""

from mlrs import _borrowed
from mlrs.inspection._tree_explainer import TreeExplainer

__all__ = ["TreeExplainer"]

__getattr__ = _borrowed.attributes(__name__)
