"""Support vector machines."""

from mlrs import _borrowed
from mlrs.svm._kernel import SVC, SVR
from mlrs.svm._linear import LinearSVC
from mlrs.svm._linear_regression import LinearSVR
from mlrs.svm._nu import NuSVC, NuSVR
from mlrs.svm._one_class import OneClassSVM

__all__ = ["SVC", "SVR", "LinearSVC", "LinearSVR", "NuSVC", "NuSVR", "OneClassSVM"]

__getattr__ = _borrowed.attributes(__name__)
