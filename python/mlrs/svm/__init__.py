"""Support vector machines."""

from mlrs.svm._kernel import SVC, SVR
from mlrs.svm._linear import LinearSVC

__all__ = ["SVC", "SVR", "LinearSVC"]
