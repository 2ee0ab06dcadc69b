"""Explanations of what fitted models predict."""

from mlrs.inspection._tree_explainer import TreeExplainer

__all__ = ["TreeExplainer"]
