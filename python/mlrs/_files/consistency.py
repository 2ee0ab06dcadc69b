"""Whether the parts of a model agree with one another. A model is held to this on its way out too,
so that no file is written which cannot be read.

The core checks all that it is handed, so no model can make it read out of bounds. These checks make
a bad file fail when it is loaded, and not at some later call.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mlrs import _table, cluster, decomposition, naive_bayes, neighbors, neural_network, svm
from mlrs._estimator import Estimator
from mlrs._tools.linear import LinearModel
from mlrs.cluster._centers import CenterModel
from mlrs.naive_bayes._base import NaiveBayes
from mlrs.naive_bayes._categorical import CategoryModel
from mlrs.naive_bayes._counts import _CountModel
from mlrs.neighbors._search import Search
from mlrs.neural_network._perceptron import Perceptron
from mlrs.svm._machine import KernelMachine
from mlrs.tree._base import TreeModel

MOST_FEATURES = 2**26

#: The shapes of a family's attributes. A letter is one size throughout a model: d is the number of
#: features, and k that of classes. Lists of arrays, and sizes that follow from others, are below.
_SHAPES: dict[type, dict[str, str]] = {
    KernelMachine: {"support_": "s", "dual_coef_": "m s", "intercept_": "p", "n_support_": "g"},
    svm.SVC: {"n_support_": "k"},
    CenterModel: {"cluster_centers_": "c d"},
    cluster.MiniBatchKMeans: {"_means": "c d", "_counts": "c"},
    cluster.AgglomerativeClustering: {
        "labels_": "n",
        "linkage_matrix_": "m 4",
        "children_": "m 2",
        "distances_": "m",
    },
    decomposition.PCA: {"components_": "c d", "mean_": "d", "explained_variance_": "c"},
    NaiveBayes: {"class_count_": "k"},
    naive_bayes.GaussianNB: {"theta_": "k d", "var_": "k d", "class_prior_": "k"},
    _CountModel: {"feature_log_prob_": "k d", "feature_count_": "k d", "class_log_prior_": "k"},
    CategoryModel: {"class_log_prior_": "k", "n_categories_": "c"},
    naive_bayes.MixedNB: {"is_categorical_": "d", "theta_": "k g", "var_": "k g"},
    neural_network.BernoulliRBM: {
        "components_": "h d",
        "intercept_hidden_": "h",
        "intercept_visible_": "d",
        "h_samples_": "b h",
    },
}


def check_width(n_features: Any) -> None:
    if not (isinstance(n_features, Integral) and 0 <= int(n_features) <= MOST_FEATURES):
        raise ValueError(f"a model file holds up to {MOST_FEATURES} features, not {n_features}.")


def check_names(model: Any, names: Iterable[str]) -> None:
    """Fitted state may not stand in for a parameter or a method."""
    for name in names:
        is_fitted = (name.endswith("_") or name.startswith("_")) and not name.startswith("__")
        if not is_fitted or not isinstance(
            getattr(type(model), name, None), cached_property | None
        ):
            raise ValueError(f"{name!r} is not a fitted attribute of {type(model).__name__}.")


class _Sizes(dict[str, int]):
    def bind(self, name: str, shape: tuple[int, ...], letters: str) -> None:
        wanted = [
            int(x) if x.isdigit() else self.setdefault(x, n)
            for x, n in zip(letters.split(), shape, strict=False)
        ]
        _require(len(shape) == len(letters.split()) and list(shape) == wanted, name)


def _require(holds: Any, name: str) -> None:
    if not holds:
        raise ValueError(f"its {name} does not agree with the rest of it.")


def check(model: Any) -> None:
    if isinstance(model, neighbors.KDTree):
        return _require(isinstance(model._search, Search), "index")
    model._check_params()
    if not any(name.endswith("_") for name in vars(model)):
        return None
    check_width(model.n_features_in_)
    sizes = _Sizes(d=model.n_features_in_)
    if hasattr(model, "feature_names_in_"):
        sizes.bind("feature_names_in_", model.feature_names_in_.shape, "d")
        _require(
            all(isinstance(name, str) for name in model.feature_names_in_), "feature_names_in_"
        )
    if is_classifier(model) and not isinstance(model.classes_, list):
        sizes.bind("classes_", model.classes_.shape, "k")
    for own in model.classes_ if is_classifier(model) and "k" not in sizes else ():
        _require(own.ndim == 1, "classes_")
    for family, shapes in _SHAPES.items():
        for name, letters in shapes.items() if isinstance(model, family) else ():
            sizes.bind(name, getattr(model, name).shape, letters)
    _check_schema(_table.schema_of(model), model.n_features_in_)
    if isinstance(model, LinearModel):
        _check_linear(model, sizes)
    elif isinstance(model, TreeModel):
        _check_trees(model)
    elif isinstance(model, CategoryModel):
        levels = map(_table.schema_of(model).levels, model._categorical_columns())
        _require(list(levels) == list(map(_table.Levels, model.categories_)), "categories_")
        _require(model.n_categories_.tolist() == list(map(len, model.categories_)), "n_categories_")
    elif isinstance(model, Perceptron):
        _check_perceptron(model, sizes)
    elif hasattr(model, "kneighbors"):
        return _check_neighbors(model, sizes)
    return _try_a_row(model)


def _check_schema(schema: _table.Schema, width: int) -> None:
    _require(isinstance(schema, _table.Schema), "schema")
    for index, kind in schema.kinds.items():
        _require(type(index) is int and 0 <= index < width, "schema")
        if isinstance(kind, _table.Levels):
            _require(len(kind.codes) == len(kind), "categories")
        else:
            _require(kind in ("date", "duration", "empty"), "schema")


def _n_scores(n_classes: int) -> int:
    return n_classes if n_classes > 2 else 1


def _check_linear(model: LinearModel, sizes: _Sizes) -> None:
    if "k" in sizes:
        sizes["t"] = _n_scores(sizes["k"])
    sizes.bind("coef_", (1, *model.coef_.shape)[-2:], "t d")
    _require(np.shape(model.intercept_) in ((), (sizes["t"],)), "intercept_")


def _classes_by_output(model: Any) -> list[int]:
    return [
        len(own)
        for own in (model.classes_ if isinstance(model.classes_, list) else [model.classes_])
    ]


def _check_trees(model: TreeModel) -> None:
    cores = model._cores()
    widths = _classes_by_output(model) if is_classifier(model) else [1] * len(cores[0].shape()[2])
    _require(model.n_outputs_ == len(widths), "n_outputs_")
    _require(np.ravel(getattr(model, "n_classes_", widths)).tolist() == widths, "n_classes_")
    _require(all(core.shape()[1:] == (model.n_features_in_, widths) for core in cores), "tree")


def _check_perceptron(model: Perceptron, sizes: _Sizes) -> None:
    sizes["t"] = model.n_outputs_
    sizes.bind("coefs_", model.coefs_[-1].shape, "h t")
    if "k" in sizes:
        allowed = {"softmax": [sizes["k"]], "logistic": [sizes["k"], _n_scores(sizes["k"])]}
        _require(model.n_outputs_ in allowed[model.out_activation_], "n_outputs_")


def _check_neighbors(model: Any, sizes: _Sizes) -> None:
    sizes["n"] = model.n_samples_fit_
    sizes.bind("index", model._search.rows.shape, "n d")
    if is_classifier(model):
        _require(model.outputs_2d_ is isinstance(model.classes_, list), "outputs_2d_")
        for codes, n_classes in zip(model._codes, _classes_by_output(model), strict=True):
            sizes.bind("labels", codes.shape, "n")
            _require(codes.dtype == np.uint32 and codes.max() < n_classes, "labels")
    elif hasattr(model, "predict"):
        sizes.bind("targets", model._y.shape[:1], "n")


def _try_a_row(model: Estimator) -> None:
    """The core checks the rest as it answers."""
    method = getattr(model, "predict", None) or getattr(model, "transform", None)
    if method is None or model.n_features_in_ > 2**20:
        return
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        try:
            schema, width = _table.schema_of(model), model.n_features_in_
            method(np.ones((1, width)) if schema.is_numeric else [schema.example_row(width)])
        except ValueError as error:
            # A row of ones may be far outside the data.
            if "is not finite" not in str(error):
                raise
