"""Forests."""

from mlrs.ensemble._classifiers import ExtraTreesClassifier, RandomForestClassifier
from mlrs.ensemble._regressors import ExtraTreesRegressor, RandomForestRegressor

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "RandomForestClassifier",
    "RandomForestRegressor",
]
