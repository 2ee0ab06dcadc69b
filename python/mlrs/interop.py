"""Fitted models as scikit-learn's own objects, for tools that check for its exact classes.

A twin gets the parameters that the installed scikit-learn takes, and copies of the public fitted
attributes. Its row of `_COUNTERPARTS` then adds the private state that prediction reads. This is
the only module that builds scikit-learn's estimators, or uses its private names.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Iterator
from copy import copy, deepcopy
from functools import cache
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np
import sklearn
from scipy import sparse
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    svm,
    tree,
)
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelBinarizer
from sklearn.tree._tree import NODE_DTYPE, Tree
from sklearn.utils._metadata_requests import SIMPLE_METHODS
from sklearn.utils._openmp_helpers import _openmp_effective_n_threads
from sklearn.utils._param_validation import make_constraint
from sklearn.utils.validation import check_is_fitted

import mlrs
from mlrs import _table
from mlrs._estimator import Estimator
from mlrs._input import Array
from mlrs.neighbors import KDTree

__all__ = ["to_sklearn"]

Params: TypeAlias = dict[str, Any]

#: Parameters that only steer a fit. A value that scikit-learn lacks gives way to its default.
_STEERING = ("solver", "tol", "max_iter", "max_samples", "verbose", "n_jobs")
#: Fitted attributes that are not copied: scikit-learn has none such, or they are converted.
_NOT_COPIED = (
    *("categories_", "is_categorical_", "linkage_matrix_", "n_samples_seen_"),
    *("estimator_", "estimators_", "tree_"),
)
#: So wide that a feature favours no class, and still within float32, which ONNX uses.
_FLAT_VARIANCE = 1e30
#: The rows on which a twin is tried, and how far its answers may differ, relative to their size.
_TRIAL_ROWS = 64
_TOLERANCE = 1e-3


def to_sklearn(model: Any) -> Any:
    """The scikit-learn object that predicts what a fitted model does.

    Parameters
    ----------
    model : fitted estimator or KDTree
        One of ours, or one of scikit-learn's that holds ours at any depth, such as a `Pipeline`.
        It is left as it is, and shares no data with the result.

    Raises
    ------
    TypeError
        If scikit-learn has no such class.
    ValueError
        If the installed scikit-learn cannot represent this fit, or there is no fit.

    Examples
    --------
    >>> import mlrs
    >>> twin = mlrs.to_sklearn(mlrs.SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(twin).__module__.split(".")[0], twin.predict([[0.9]]).tolist()
    ('sklearn', ['yes'])
    """
    if not isinstance(model, BaseEstimator | KDTree):
        raise TypeError(f"to_sklearn takes a fitted estimator or a KDTree. Got {model!r}.")
    if isinstance(model, Estimator | Pipeline):
        check_is_fitted(model)
    # deepcopy takes what its memo holds for an object as that object's copy.
    return deepcopy(model, {id(part): _convert(part) for part in _ours_in(model, set())})


def _ours_in(holder: Any, seen: set[int]) -> Iterator[Any]:
    if id(holder) in seen:
        return
    seen.add(id(holder))
    if isinstance(holder, Estimator | KDTree):
        yield holder
        return
    if isinstance(holder, BaseEstimator) or type(holder).__module__.startswith("sklearn."):
        holder = holder if isinstance(holder, dict) else getattr(holder, "__dict__", ())
    if isinstance(holder, dict | list | tuple):
        for part in holder.values() if isinstance(holder, dict) else holder:
            yield from _ours_in(part, seen)


def _refuse(model: Any, reason: str) -> NoReturn:
    raise ValueError(
        f"This {type(model).__name__} cannot be converted to scikit-learn "
        f"{sklearn.__version__}: {reason}."
    )


def _convert(model: Any) -> Any:
    name = type(model).__name__
    if type(model) is KDTree:
        return _kd_tree(model)
    if name not in _COUNTERPARTS or type(model) is not getattr(mlrs, name):
        raise TypeError(f"{name} has no counterpart in scikit-learn.")
    if any(kind in ("date", "duration") for kind in _table.schema_of(model).kinds.values()):
        _refuse(model, "it reads times as seconds, in any unit. Convert them to numbers first")
    return _twin(model, _COUNTERPARTS[name])


def _twin(model: Any, counterpart: _Counterpart) -> Any:
    """Unfitted if `model` is, as the template that a meta-estimator keeps beside its fits."""
    kind = counterpart.kind
    params = model.get_params(deep=False)
    params |= counterpart.params(model, _defaults(kind))
    twin = kind(**deepcopy(_accepted(model, kind, params)))
    _copy_settings(model, twin)
    fitted = [name for name in vars(model) if name.endswith("_") and not name.startswith("_")]
    for name in fitted:
        if name not in _NOT_COPIED and not hasattr(kind, name):
            setattr(twin, name, deepcopy(getattr(model, name)))
    if fitted:
        counterpart.state(model, twin)
        with warnings.catch_warnings(action="ignore"):
            agrees = counterpart.agrees(model, twin)
        if not agrees:
            _refuse(
                model,
                "its arithmetic there loses too many digits on rows like the training data, and "
                "gives other answers. Centre and scale X",
            )
    return twin


@cache
def _defaults(kind: Any) -> Params:
    defaults: Params = kind().get_params(deep=False)
    return defaults


def _accepted(model: Any, kind: Any, params: Params) -> Params:
    accepted = {}
    for name in params.keys() & _defaults(kind):
        value, allowed = params[name], kind._parameter_constraints.get(name, "no_validation")
        if (
            value is _defaults(kind)[name]
            or allowed == "no_validation"
            or any(make_constraint(rule).is_satisfied_by(value) for rule in allowed)
        ):
            accepted[name] = value
        elif name not in _STEERING:
            _refuse(model, f"its class there does not take {name}={value!r}")
    return accepted


def _copy_settings(model: Any, twin: Any) -> None:
    """What `set_output` and the `set_*_request` methods recorded."""
    if hasattr(model, "_sklearn_output_config"):
        twin._sklearn_output_config = dict(model._sklearn_output_config)
    if hasattr(model, "_metadata_request"):
        # Not a plain copy, since a request refers to its owner.
        twin._metadata_request = twin._get_metadata_request()
        for method in SIMPLE_METHODS:
            ours, theirs = (getattr(m._metadata_request, method).requests for m in (model, twin))
            theirs.update({name: ours[name] for name in ours.keys() & theirs})


def _some(rows: Any) -> Any:
    return rows[:: math.ceil(rows.shape[0] / _TRIAL_ROWS)]


def _are_close(ours: Array, theirs: Array) -> bool:
    """Each answer is held to its own size or to the median size, whichever is greater."""
    sizes = abs(ours)
    scale = np.maximum(sizes, np.median(sizes[sizes > 0]) if sizes.any() else np.inf)
    return bool(((ours == theirs) | (abs(ours - theirs) <= _TOLERANCE * scale)).all())


# Trees and forests


def _tree_params(model: Any, defaults: Params) -> Params:
    criterion = "squared_error" if model.criterion == "friedman_mse" else model.criterion
    return {"criterion": criterion, "categorical_features": None}


def _mark_numeric(model: Any, twin: Any) -> None:
    if model.is_categorical_ is not None:
        names = getattr(model, "feature_names_in_", np.arange(model.n_features_in_))
        _refuse(
            model,
            f"the features {names[model.is_categorical_].tolist()} are categorical, and only "
            "numeric splits carry over. Encode them first, with OneHotEncoder for example",
        )
    if "categorical_features" in twin.get_params(deep=False):
        twin.is_categorical_ = twin._categorical_counts = None
        twin._categorical_encoder = twin._preprocessor = None


def _tree_state(model: Any, twin: Any) -> None:
    _mark_numeric(model, twin)
    ours = model.tree_
    nodes = np.zeros(ours.node_count, NODE_DTYPE)
    nodes["left_child"], nodes["right_child"] = ours.children_left, ours.children_right
    for name in "feature", "impurity", "n_node_samples", "weighted_n_node_samples":
        nodes[name] = getattr(ours, name)
    nodes["missing_go_to_left"] = ours.missing_go_to_left
    nodes["threshold"] = _for_rounded_input(model)
    shape = [ours.n_features, ours.n_classes.astype(np.intp), ours.n_outputs]
    if "split_kind" in NODE_DTYPE.names:
        # From 1.10, -1 marks a leaf and a numeric feature, and 0 a numeric split.
        nodes["split_kind"][ours.children_left < 0] = -1
        shape.append(np.full(ours.n_features, -1, np.intp))
    twin.tree_ = Tree(*shape)
    sizes = {"max_depth": ours.max_depth, "node_count": ours.node_count}
    twin.tree_.__setstate__(sizes | {"nodes": nodes, "values": ours.value.copy()})


def _for_rounded_input(model: Any) -> Array:
    """Thresholds that send each X rounded to float32 where the model's send X itself, or refuses.

    That is possible just where a threshold is the last number to round to some float32.
    """
    ours = model.tree_
    with np.errstate(over="ignore", under="ignore"):
        rounded = ours.threshold.astype(np.float32)
        is_edge = np.nextafter(ours.threshold, np.inf).astype(np.float32) > rounded
    # An infinite threshold only parts the missing values from the rest.
    lost = np.flatnonzero((ours.children_left >= 0) & (ours.threshold < np.inf) & ~is_edge)
    if len(lost):
        _refuse(
            model,
            f"its trees round X to float32, which cannot keep apart the values of feature "
            f"{ours.feature[lost[0]]} around the threshold {float(ours.threshold[lost[0]])!r}. "
            "Centre and scale that feature, or fit on float32. A model from a file of format 1 "
            "has to be fitted again",
        )
    thresholds: Array = rounded.astype(np.float64)
    return thresholds


def _forest_state(model: Any, twin: Any) -> None:
    # Without `_n_samples`, `estimators_samples_` is absent: scikit-learn would draw other rows.
    _mark_numeric(model, twin)
    twin.estimator_ = clone(twin.estimator)
    member = _Counterpart(type(twin.estimator), _tree_state, _tree_params)
    twin.estimators_ = [_twin(one, member) for one in model.estimators_]


# Support vector machines


def _kernel_params(model: Any, defaults: Params) -> Params:
    if is_classifier(model) and not model._is_probabilistic():
        return {"probability": defaults.get("probability")}
    return {}


def _kernel_state(model: Any, twin: Any) -> None:
    twin.kernel, twin._gamma, coef0, degree = model._kernel
    if model._callable_on is None:
        twin.coef0, twin.degree = coef0, degree
    else:
        twin.kernel, twin._BaseLibSVM__Xfit = deepcopy(model._callable_on)
    twin.support_ = twin.support_.astype(np.int32)
    twin.support_vectors_ = twin.support_vectors_.astype(np.float64)
    twin._sparse = sparse.issparse(twin.support_vectors_)
    dual = twin.dual_coef_.toarray() if twin._sparse else twin.dual_coef_
    twin._dual_coef_ = np.ascontiguousarray(dual * model._sign(), np.float64)
    twin._intercept_ = np.asarray(twin.intercept_ * model._sign(), np.float64)
    if twin._sparse:
        # libsvm reads the stored values as a dense table, so the zeros must be stored too.
        full = type(twin.dual_coef_)(np.ones(dual.shape))
        full.data = twin._dual_coef_.ravel()
        twin._dual_coef_, twin.dual_coef_ = full, full * model._sign()
        for name in "indices", "indptr":
            places = getattr(twin.support_vectors_, name)
            setattr(twin.support_vectors_, name, places.astype(np.int32))
    # libsvm counts a regressor's support vectors twice.
    twin._n_support = np.tile(model.n_support_, 1 if is_classifier(model) else 2).astype(np.int32)
    twin._num_iter = np.array(model.n_iter_, ndmin=1)
    twin._probA, twin._probB = (np.array(getattr(model, n, ())) for n in ("probA_", "probB_"))
    twin._effective_probability = bool(len(twin._probA))


def _kernel_agrees(model: Any, twin: Any) -> bool:
    """libsvm takes products of rows from the origin, and has only the dual of a linear machine."""
    if not model.support_vectors_.shape[0] or twin.kernel == "precomputed" or callable(twin.kernel):
        return True
    vectors = twin.support_vectors_
    # What the dual has lost shows most in the longest rows.
    by_length = np.asarray(abs(vectors).sum(axis=1)).ravel().argsort()
    rows = vectors[np.union1d(_some(by_length), by_length[-_TRIAL_ROWS:])]
    method = "decision_function" if is_classifier(model) else "predict"
    answers = []
    for machine in map(copy, (model, twin)):
        # The scores of classes against the rest count votes, which jump at a tie.
        machine.decision_function_shape = "ovo"
        answers.append(getattr(machine, method)(rows))
    return _are_close(*answers)


# Linear models


def _linear_svc_params(model: Any, defaults: Params) -> Params:
    return {"dual": "auto"}


def _ridge_params(model: Any, defaults: Params) -> Params:
    """There "lbfgs" is the one solver for `positive`, and serves nothing else."""
    return {"solver": "auto"} if model.positive != (model.solver == "lbfgs") else {}


def _logistic_params(model: Any, defaults: Params) -> Params:
    """The penalty as the installed version spells it, and a solver that can fit it."""
    ratio = {"l1": 1.0, "l2": 0.0}.get(model.penalty, model.l1_ratio or 0.0)
    C = model.C if model.alpha is None else 1 / model.alpha if model.alpha else math.inf
    if model.penalty is None or math.isinf(C):
        C, ratio = math.inf, 0.0
    params = {name: defaults.get(name) for name in ("penalty", "C", "dual", "n_jobs")}
    if "alpha" in defaults:
        params |= {"alpha": 1 / C, "l1_ratio": ratio}
    elif defaults["penalty"] == "deprecated":
        params |= {"C": C, "l1_ratio": ratio}
    elif math.isinf(C):
        params |= {"penalty": None, "l1_ratio": None}
    else:
        penalty = {0.0: "l2", 1.0: "l1"}.get(ratio, "elasticnet")
        params |= {"penalty": penalty, "C": C, "l1_ratio": ratio if 0 < ratio < 1 else None}
    if model.solver != "liblinear" or model.intercept_scaling == 1:
        params["intercept_scaling"] = defaults.get("intercept_scaling")
    if model.solver == "liblinear" and ratio in (0, 1) and math.isfinite(C):
        return params
    if ratio:
        params["solver"] = "saga"
    elif model.solver == "liblinear":
        params["solver"] = defaults["solver"]
    return params


def _linear_state(model: Any, twin: Any) -> None:
    if hasattr(model, "singular_"):  # It may not have been worked out yet.
        twin.singular_ = model.singular_.copy()
    vars(twin).pop("loss_curve_", None)
    if hasattr(twin, "solver_"):
        twin.solver_ = twin.solver


# Clusters and components


def _kmeans_params(model: Any, defaults: Params) -> Params:
    if model._metric() not in (("euclidean", 2), ("minkowski", 2)):
        order = f" with p={model.p}" if model.metric == "minkowski" else ""
        _refuse(model, f"K-means is only Euclidean there, and the metric is {model.metric}{order}")
    return {}


def _kmeans_state(model: Any, twin: Any) -> None:
    twin._n_features_out = len(twin.cluster_centers_)
    twin._n_threads = _openmp_effective_n_threads()


def _kmeans_agrees(model: Any, twin: Any) -> bool:
    """scikit-learn takes distances from products. It is tried near the borders of clusters."""
    centres = model.cluster_centers_
    some = _some(centres)
    nearest = model.transform(some).argsort(axis=1)[:, min(1, len(centres) - 1)]
    rows = some + (centres[nearest] - some) * centres.dtype.type(0.45)
    distances = model.transform(rows)
    chosen = distances[np.arange(len(rows)), twin.predict(rows)]
    return _are_close(distances.min(axis=1), chosen)


def _minibatch_state(model: Any, twin: Any) -> None:
    _kmeans_state(model, twin)
    twin._counts = model._counts.astype(twin.cluster_centers_.dtype)
    twin._batch_size, twin._n_since_last_reassign = twin.batch_size, model._since_reassignment


def _pca_state(model: Any, twin: Any) -> None:
    del twin.var_
    if twin.whiten:
        # scikit-learn divides by no less than epsilon, so only a zero row gives zero.
        spreads = np.sqrt(twin.explained_variance_)
        twin.components_[spreads == 0] = 0
        if ((spreads > 0) & (spreads < np.finfo(spreads.dtype).eps)).any():
            _refuse(model, "it cannot whiten a spread below machine epsilon. Scale X up")


def _pca_agrees(model: Any, twin: Any) -> bool:
    """scikit-learn projects rows before it centres them."""
    if not len(model.components_):
        return True
    steps = np.sqrt(model.explained_variance_)[:, None] * model.components_
    rows = (model.mean_ + _some(steps)).astype(model.components_.dtype)
    ours, theirs = (np.asarray(pca.transform(rows)) for pca in (model, twin))
    return bool(abs(ours - theirs).max() <= _TOLERANCE * abs(ours).max())


# Neighbours


def _neighbor_state(model: Any, twin: Any) -> None:
    """Builds scikit-learn's index of the same rows."""
    search = model._search
    twin.metric = search.metric
    if search.measure and search.metric != "seuclidean":
        name, p, w = search.measure
        if w is not None and math.isinf(p):
            _refuse(model, "it has no weighted Chebyshev metric")
        if w is not None or search.metric in ("p", "infinity"):
            twin.metric = name
        twin.p, twin.metric_params = p, None if w is None else {"w": w.copy()}
    rows, y = search.rows.copy(), deepcopy(getattr(model, "_y", None))
    if is_classifier(model):
        y = np.column_stack(model._codes) if model.outputs_2d_ else model._codes[0].copy()
    # We search by brute force where a tree cannot serve the metric, and scikit-learn raises.
    for algorithm in model.algorithm, "brute":
        try:
            twin.set_params(algorithm=algorithm).fit(rows, y).kneighbors(rows[:1], 1)
            break
        except (TypeError, ValueError) as error:
            if algorithm == "brute":
                _refuse(model, f"it cannot search these rows by this metric ({error})")
    for name in vars(model).keys() & {"classes_", "feature_names_in_"}:
        setattr(twin, name, deepcopy(getattr(model, name)))


def _neighbors_agree(model: Any, twin: Any) -> bool:
    """scikit-learn's brute force takes Euclidean distances from products."""
    if twin.effective_metric_ not in ("euclidean", "l2", "sqeuclidean"):
        return True
    rows = _some(model._search.rows)
    k = min(model.n_samples_fit_, 8)
    return _are_close(model.kneighbors(rows, k)[0], twin.kneighbors(rows, k)[0])


def _kd_tree(model: Any) -> Any:
    name, p, w = model._search.measure
    if w is not None or p < 1 or name not in neighbors.KDTree.valid_metrics:
        _refuse(model, "its KDTree serves only unweighted Minkowski metrics with p of 1 or more")
    order = {"p": p} if name == "minkowski" else {}
    return neighbors.KDTree(np.array(model.data, np.float64), metric=name, **order)


# Naive Bayes


def _gaussian_state(model: Any, twin: Any) -> None:
    twin.var_[:, ~twin.var_.any(axis=0)] = _FLAT_VARIANCE
    if (twin.var_ <= np.finfo(np.float64).tiny).any():
        _refuse(model, "it would divide by a class's variance of zero. Raise var_smoothing")


def _count_state(model: Any, twin: Any) -> None:
    logs = twin.feature_log_prob_
    is_certain = isinstance(twin, naive_bayes.BernoulliNB) and (logs == 0).any()
    if is_certain or np.isinf(logs).any():
        _refuse(model, "a probability of zero would make its predictions NaN. Raise alpha")


def _categorical_state(model: Any, twin: Any) -> None:
    for place, categories in enumerate(model.categories_):
        if categories.tolist() != list(range(len(categories) or 1)):
            _refuse(
                model,
                f"it takes only codes counted from 0, and feature {place} has categories such as "
                f"{categories[:3].tolist()}. Encode them first, with OrdinalEncoder",
            )


# Neural networks


def _perceptron_state(model: Any, twin: Any) -> None:
    if twin.out_activation_ == "exp" and "loss" not in twin.get_params(deep=False):
        _refuse(model, "loss='poisson' needs version 1.7")
    twin._no_improvement_count = 0
    twin._best_coefs, twin._best_intercepts = deepcopy((twin.coefs_, twin.intercepts_))
    if is_classifier(model):
        labels = np.eye(twin.n_outputs_, dtype=int) if model._is_multilabel() else twin.classes_
        twin._label_binarizer = LabelBinarizer().fit(labels)


def _boltzmann_state(model: Any, twin: Any) -> None:
    twin._n_features_out = len(twin.components_)


class _Counterpart(NamedTuple):
    kind: Any
    #: Completes a twin that has the public fitted attributes, or refuses.
    state: Callable[[Any, Any], None] = lambda model, twin: None
    #: The parameters that scikit-learn spells differently, given its defaults.
    params: Callable[[Any, Params], Params] = lambda model, defaults: {}
    #: Whether the finished twin gives the model's answers on rows like those that it learnt from.
    agrees: Callable[[Any, Any], bool] = lambda model, twin: True


_COUNTERPARTS = {
    counterpart.kind.__name__: counterpart
    for counterpart in (
        _Counterpart(cluster.AgglomerativeClustering),
        _Counterpart(cluster.KMeans, _kmeans_state, _kmeans_params, _kmeans_agrees),
        _Counterpart(cluster.MiniBatchKMeans, _minibatch_state, agrees=_kmeans_agrees),
        _Counterpart(decomposition.PCA, _pca_state, agrees=_pca_agrees),
        _Counterpart(ensemble.ExtraTreesClassifier, _forest_state, _tree_params),
        _Counterpart(ensemble.ExtraTreesRegressor, _forest_state, _tree_params),
        _Counterpart(ensemble.RandomForestClassifier, _forest_state, _tree_params),
        _Counterpart(ensemble.RandomForestRegressor, _forest_state, _tree_params),
        _Counterpart(linear_model.LinearRegression, _linear_state),
        _Counterpart(linear_model.LogisticRegression, _linear_state, _logistic_params),
        _Counterpart(linear_model.Ridge, _linear_state, _ridge_params),
        _Counterpart(naive_bayes.BernoulliNB, _count_state),
        _Counterpart(naive_bayes.CategoricalNB, _categorical_state),
        _Counterpart(naive_bayes.ComplementNB, _count_state),
        _Counterpart(naive_bayes.GaussianNB, _gaussian_state),
        _Counterpart(naive_bayes.MultinomialNB, _count_state),
        _Counterpart(neighbors.KNeighborsClassifier, _neighbor_state, agrees=_neighbors_agree),
        _Counterpart(neighbors.KNeighborsRegressor, _neighbor_state, agrees=_neighbors_agree),
        _Counterpart(neighbors.NearestNeighbors, _neighbor_state, agrees=_neighbors_agree),
        _Counterpart(neural_network.BernoulliRBM, _boltzmann_state),
        _Counterpart(neural_network.MLPClassifier, _perceptron_state),
        _Counterpart(neural_network.MLPRegressor, _perceptron_state),
        _Counterpart(svm.LinearSVC, params=_linear_svc_params),
        _Counterpart(svm.SVC, _kernel_state, _kernel_params, _kernel_agrees),
        _Counterpart(svm.SVR, _kernel_state, _kernel_params, _kernel_agrees),
        _Counterpart(tree.DecisionTreeClassifier, _tree_state, _tree_params),
        _Counterpart(tree.DecisionTreeRegressor, _tree_state, _tree_params),
    )
}
