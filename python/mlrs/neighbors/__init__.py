"""Exact nearest neighbours."""

from mlrs.neighbors._kd_tree import KDTree
from mlrs.neighbors._predictors import KNeighborsClassifier, KNeighborsRegressor
from mlrs.neighbors._unsupervised import NearestNeighbors

__all__ = ["KDTree", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"]
