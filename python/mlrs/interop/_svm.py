"""Support vector machines as scikit-learn's, and the reverse."""

from __future__ import annotations

import math
from copy import copy, deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.base import is_classifier, is_regressor

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs.interop._conversion import TRIAL_ROWS, Counterpart, Params, announce, are_close, some_rows
from mlrs.interop._importing import refuse_import

_OTHER_COUPLING = (
    "predict_proba can differ in the third decimal place, since libsvm couples the pairs of "
    "classes only approximately"
)


def _linear_params(model: Any, defaults: Params) -> Params:
    return {"dual": "auto"}


def _kernel_params(model: Any, defaults: Params) -> Params:
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        return {"probability": defaults.get("probability")}
    return {}


def _kernel_state(model: Any, converted: Any) -> None:
    kernel = saved_field(model, "kernel")
    converted._gamma = kernel["gamma"]
    if (callable_kernel := saved_field(model, "callable_kernel")) is None:
        converted.set_params(kernel=kernel["name"], coef0=kernel["coef0"], degree=kernel["degree"])
    else:
        converted.kernel = deepcopy(callable_kernel["function"])
        converted._BaseLibSVM__Xfit = deepcopy(callable_kernel["rows"])
    # For two classes, libsvm's coefficients have the opposite sign to the public ones.
    sign = -1.0 if is_classifier(model) and len(model.classes_) == 2 else 1.0
    converted.support_ = converted.support_.astype(np.int32)
    converted.support_vectors_ = converted.support_vectors_.astype(np.float64)
    converted._sparse = sparse.issparse(converted.support_vectors_)
    dual = converted.dual_coef_.toarray() if converted._sparse else converted.dual_coef_
    converted._dual_coef_ = np.ascontiguousarray(dual * sign, np.float64)
    converted._intercept_ = np.asarray(converted.intercept_ * sign, np.float64)
    if converted._sparse:
        # libsvm reads the stored values as a dense table, so the zeros must be stored too.
        full = type(converted.dual_coef_)(np.ones(dual.shape))
        full.data = converted._dual_coef_.ravel()
        converted._dual_coef_ = full
        converted.dual_coef_ = full * sign
        for name in "indices", "indptr":
            indices = getattr(converted.support_vectors_, name)
            setattr(converted.support_vectors_, name, indices.astype(np.int32))
    # libsvm counts the support vectors twice where there are no classes.
    converted._n_support = np.tile(model.n_support_, 1 if is_classifier(model) else 2).astype(
        np.int32
    )
    converted._num_iter = np.array(model.n_iter_, ndmin=1)
    converted._probA = np.array(getattr(model, "probA_", ()))
    converted._probB = np.array(getattr(model, "probB_", ()))
    converted._effective_probability = bool(len(converted._probA))
    if converted._effective_probability:
        announce(model, _OTHER_COUPLING)


def _kernel_agrees(model: Any, converted: Any) -> bool:
    """Compares decision values. libsvm does not centre the rows, and predicts from the dual."""
    is_precomputed = converted.kernel == "precomputed" or callable(converted.kernel)
    if is_precomputed or not model.support_vectors_.shape[0]:
        return True
    vectors = converted.support_vectors_
    # What the dual has lost shows most in the rows of largest norm.
    by_norm = np.asarray(abs(vectors).sum(axis=1)).ravel().argsort()
    rows = vectors[np.union1d(some_rows(by_norm), by_norm[-TRIAL_ROWS:])]
    method = "predict" if is_regressor(model) else "decision_function"
    answers = []
    for machine in map(copy, (model, converted)):
        # The scores of classes against the rest count votes, which jump at a tie.
        machine.decision_function_shape = "ovo"
        answers.append(getattr(machine, method)(rows))
    return are_close(*answers)


def _our_kernel_state(original: Any) -> State:
    state: State = {
        "kernel": {
            "name": "precomputed" if callable(original.kernel) else original.kernel,
            "gamma": float(original._gamma),
            "coef0": float(original.coef0),
            "degree": int(original.degree),
        },
        "callable_kernel": None,
        "n_support": original.n_support_.copy(),
        "coef": original.coef_.copy() if original.kernel == "linear" else None,
    }
    if callable(original.kernel):
        rows = deepcopy(original._BaseLibSVM__Xfit)
        if len(getattr(rows, "shape", ())) != 2:
            refuse_import(original, "the samples of its kernel function are not a table")
        state["callable_kernel"] = {"function": deepcopy(original.kernel), "rows": rows}
        state["n_features"] = rows.shape[1]
    if state["kernel"]["name"] == "precomputed":
        state["support_vectors"] = np.empty((0, original.shape_fit_[0]))
    if isinstance(original, svm.OneClassSVM):
        # There a row on the boundary is an outlier, and here it is not, so the boundary moves in.
        state["intercept"] = np.nextafter(original.intercept_, -np.inf)
    if is_classifier(original):
        if len(original.intercept_) != math.comb(len(original.classes_), 2):
            refuse_import(original, "a class had no weight, so it mistakes one class for another")
        state["platt_slope"] = np.array(getattr(original, "_probA", ()))
        state["platt_intercept"] = np.array(getattr(original, "_probB", ()))
        if len(state["platt_slope"]):
            announce(original, _OTHER_COUPLING)
    return state


COUNTERPARTS = (
    Counterpart(svm.LinearSVC, params=_linear_params),
    Counterpart(svm.LinearSVR, params=_linear_params),
    *(
        Counterpart(
            kind, _kernel_state, _kernel_params, _kernel_agrees, our_state=_our_kernel_state
        )
        for kind in (svm.SVC, svm.SVR, svm.NuSVC, svm.NuSVR, svm.OneClassSVM)
    ),
)
