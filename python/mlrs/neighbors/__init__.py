"""Exact nearest neighbours."""

from mlrs import _borrowed
from mlrs.neighbors._graph import kneighbors_graph, radius_neighbors_graph
from mlrs.neighbors._kd_tree import KDTree
from mlrs.neighbors._outlier_factor import LocalOutlierFactor
from mlrs.neighbors._predictors import KNeighborsClassifier, KNeighborsRegressor
from mlrs.neighbors._radius import RadiusNeighborsClassifier, RadiusNeighborsRegressor
from mlrs.neighbors._unsupervised import NearestNeighbors

__all__ = [
    "KDTree",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "LocalOutlierFactor",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "kneighbors_graph",
    "radius_neighbors_graph",
]

__getattr__ = _borrowed.attributes(__name__)
