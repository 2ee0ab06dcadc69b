"""Support vector machines as scikit-learn's."""

from __future__ import annotations

from copy import copy, deepcopy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import (
    svm,
)
from sklearn.base import is_classifier

from mlrs._estimator.saving import saved_field
from mlrs.interop._twin import (
    TRIAL_ROWS,
    Counterpart,
    Params,
    are_close,
    some_rows,
)


def _linear_svc_params(model: Any, defaults: Params) -> Params:
    return {"dual": "auto"}


def _kernel_params(model: Any, defaults: Params) -> Params:
    if is_classifier(model) and not hasattr(model, "predict_proba"):
        return {"probability": defaults.get("probability")}
    return {}


def _kernel_state(model: Any, twin: Any) -> None:
    kernel = saved_field(model, "kernel")
    twin._gamma = kernel["gamma"]
    if (given := saved_field(model, "callable_kernel")) is None:
        twin.set_params(kernel=kernel["name"], coef0=kernel["coef0"], degree=kernel["degree"])
    else:
        twin.kernel = deepcopy(given["function"])
        twin._BaseLibSVM__Xfit = deepcopy(given["rows"])
    # For two classes, libsvm's coefficients have the opposite sign to the public ones.
    sign = -1.0 if is_classifier(model) and len(model.classes_) == 2 else 1.0
    twin.support_ = twin.support_.astype(np.int32)
    twin.support_vectors_ = twin.support_vectors_.astype(np.float64)
    twin._sparse = sparse.issparse(twin.support_vectors_)
    dual = twin.dual_coef_.toarray() if twin._sparse else twin.dual_coef_
    twin._dual_coef_ = np.ascontiguousarray(dual * sign, np.float64)
    twin._intercept_ = np.asarray(twin.intercept_ * sign, np.float64)
    if twin._sparse:
        # libsvm reads the stored values as a dense table, so the zeros must be stored too.
        full = type(twin.dual_coef_)(np.ones(dual.shape))
        full.data = twin._dual_coef_.ravel()
        twin._dual_coef_ = full
        twin.dual_coef_ = full * sign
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
    rows = vectors[np.union1d(some_rows(by_length), by_length[-TRIAL_ROWS:])]
    method = "decision_function" if is_classifier(model) else "predict"
    answers = []
    for machine in map(copy, (model, twin)):
        # The scores of classes against the rest count votes, which jump at a tie.
        machine.decision_function_shape = "ovo"
        answers.append(getattr(machine, method)(rows))
    return are_close(*answers)


COUNTERPARTS = (
    Counterpart(svm.LinearSVC, params=_linear_svc_params),
    Counterpart(svm.SVC, _kernel_state, _kernel_params, _kernel_agrees),
    Counterpart(svm.SVR, _kernel_state, _kernel_params, _kernel_agrees),
)
