"""scikit-learn's estimators on a Rust core: exact, vectorised and threaded.

Modules are named as in scikit-learn, and every estimator is also importable from here.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from mlrs._core import __version__
from mlrs._runtime import show_versions, thread_limit

if TYPE_CHECKING:
    from mlrs._files import load as load
    from mlrs._files import save as save
    from mlrs.cluster import *  # noqa: F403
    from mlrs.decomposition import *  # noqa: F403
    from mlrs.ensemble import *  # noqa: F403
    from mlrs.interop import to_sklearn as to_sklearn
    from mlrs.linear_model import *  # noqa: F403
    from mlrs.naive_bayes import *  # noqa: F403
    from mlrs.neighbors import *  # noqa: F403
    from mlrs.neural_network import *  # noqa: F403
    from mlrs.svm import *  # noqa: F403
    from mlrs.tree import *  # noqa: F403

# Imported at first use, because they bring in scikit-learn, which takes a second.
_ESTIMATORS = {
    "_files": ["load", "save"],
    "cluster": ["AgglomerativeClustering", "KMeans", "MiniBatchKMeans"],
    "dask": [],
    "decomposition": ["PCA"],
    "ensemble": [
        "ExtraTreesClassifier",
        "ExtraTreesRegressor",
        "RandomForestClassifier",
        "RandomForestRegressor",
    ],
    "linear_model": ["LinearRegression", "LogisticRegression", "Ridge"],
    "interop": ["to_sklearn"],
    "metrics": [],
    "naive_bayes": [
        "AODE",
        "BernoulliNB",
        "CategoricalNB",
        "ComplementNB",
        "GaussianNB",
        "MixedNB",
        "MultinomialNB",
    ],
    "neighbors": ["KDTree", "KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors"],
    "neural_network": ["BernoulliRBM", "DeepBeliefNetwork", "MLPClassifier", "MLPRegressor"],
    "plot": [],
    "svm": ["SVC", "SVR", "LinearSVC"],
    "tree": ["C45Classifier", "DecisionTreeClassifier", "DecisionTreeRegressor", "ID3Classifier"],
}
_HOMES = {name: module for module, names in _ESTIMATORS.items() for name in names}

__all__ = ["__version__", "show_versions", "thread_limit"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name in _ESTIMATORS:
        return import_module(f"mlrs.{name}")
    if name in _HOMES:
        return getattr(import_module(f"mlrs.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mlrs' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_ESTIMATORS})
