"""Forests and gradient boosting."""

from mlrs import _borrowed
from mlrs.ensemble._boosting.exact_estimators import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
)
from mlrs.ensemble._boosting.histogram_estimators import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)
from mlrs.ensemble._classifiers import ExtraTreesClassifier, RandomForestClassifier
from mlrs.ensemble._isolation import IsolationForest
from mlrs.ensemble._quantile import RandomForestQuantileRegressor
from mlrs.ensemble._regressors import ExtraTreesRegressor, RandomForestRegressor

__all__ = [
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
    "GradientBoostingClassifier",
    "GradientBoostingRegressor",
    "HistGradientBoostingClassifier",
    "HistGradientBoostingRegressor",
    "IsolationForest",
    "RandomForestClassifier",
    "RandomForestQuantileRegressor",
    "RandomForestRegressor",
]

__getattr__ = _borrowed.attributes(__name__)
