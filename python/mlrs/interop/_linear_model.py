"""Linear models as scikit-learn's, and the reverse."""

from __future__ import annotations

import math
from copy import copy
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn import linear_model
from sklearn.preprocessing import LabelBinarizer

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs.interop._conversion import Counterpart, Params
from mlrs.interop._importing import refuse_import


def _ridge_params(model: Any, defaults: Params) -> Params:
    """In scikit-learn, "lbfgs" is the only solver for `positive`, and serves nothing else."""
    return {"solver": "auto"} if model.positive != (model.solver == "lbfgs") else {}


def _logistic_params(model: Any, defaults: Params) -> Params:
    """The penalty as the installed version spells it, and a solver that can fit it."""
    ratio = {"l1": 1.0, "l2": 0.0}.get(model.penalty, model.l1_ratio or 0.0)
    C = model.C
    if model.alpha is not None:
        C = 1 / model.alpha if model.alpha else math.inf
    if model.penalty is None or math.isinf(C):
        C = math.inf
        ratio = 0.0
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


def _linear_state(model: Any, converted: Any) -> None:
    # The singular values are not among the copied attributes if they have yet to be computed.
    if hasattr(model, "singular_"):
        converted.singular_ = model.singular_.copy()
    vars(converted).pop("loss_curve_", None)
    if hasattr(converted, "solver_"):
        converted.solver_ = converted.solver


def _path_params(model: Any, defaults: Params) -> Params:
    """Before version 1.7, a number of penalties was called `n_alphas`."""
    if defaults["alphas"] is None and isinstance(model.alphas, Integral):
        return {"alphas": None, "n_alphas": model.alphas}
    return {}


def _logistic_cv_params(model: Any, defaults: Params) -> Params:
    """The penalty as the installed version spells it, and a solver that can fit it."""
    ratios = [ratio or 0.0 for ratio in model.l1_ratios] if np.ndim(model.l1_ratios) else [0.0]
    ratios = {"l1": [1.0], "l2": [0.0]}.get(model.penalty, ratios)
    params = {
        "penalty": defaults.get("penalty"),
        "l1_ratios": ratios,
        "dual": defaults["dual"],
        "scoring": None if model.scoring == "warn" else model.scoring,
        **_logistic_grid_params(model, defaults),
    }
    if params["penalty"] == "l2":
        penalty = "l2" if ratios == [0.0] else "l1" if ratios == [1.0] else "elasticnet"
        params |= {"penalty": penalty, "l1_ratios": ratios if penalty == "elasticnet" else None}
    if any(ratios) and not (model.solver == "liblinear" and ratios == [1.0]):
        params["solver"] = "saga"
    return params


def _logistic_grid_params(model: Any, defaults: Params) -> Params:
    """Version 1.10 has `alphas` in place of `Cs`, and deprecates two other parameters."""
    is_default = model.use_legacy_attributes == "warn"
    if "alphas" not in defaults:
        is_legacy = model.alphas is None if is_default else bool(model.use_legacy_attributes)
        Cs = model.Cs if model.alphas is None else _inverse_grid(model.alphas)
        return {"Cs": Cs, "use_legacy_attributes": is_legacy}
    alphas = _inverse_grid(model.Cs) if model.alphas is None else model.alphas
    params = {"alphas": alphas, "Cs": defaults.get("Cs")}
    if is_default or not model.use_legacy_attributes:
        params["use_legacy_attributes"] = defaults.get("use_legacy_attributes")
    if model.intercept_scaling == 1:
        params["intercept_scaling"] = defaults.get("intercept_scaling")
    return params


def _inverse_grid(grid: Any) -> Any:
    """`alphas` for `Cs`, or the reverse. A count means the same in both."""
    with np.errstate(divide="ignore"):
        return grid if isinstance(grid, Integral) else np.divide(1.0, grid).tolist()


def _logistic_cv_state(model: Any, converted: Any) -> None:
    if hasattr(converted, "alphas"):
        converted._Cs_ = model.Cs_.copy()
        converted._C_ = copy(model.C_)


def _ridge_classifier_state(model: Any, converted: Any) -> None:
    _linear_state(model, converted)
    is_multilabel = saved_field(model, "is_multilabel")
    example = np.eye(len(model.classes_), dtype=int) if is_multilabel else model.classes_
    converted._label_binarizer = LabelBinarizer(neg_label=-1).fit(example)


def _our_least_squares(original: Any) -> State:
    return {"statistics": None}


def _our_ridge_classifier(original: Any) -> State:
    is_multilabel = original._label_binarizer.y_type_.startswith("multilabel")
    return {"classes": original.classes_.copy(), "is_multilabel": is_multilabel}


def _our_path_params(original: Any) -> Params:
    n_alphas = getattr(original, "n_alphas", None)
    if isinstance(n_alphas, Integral) and isinstance(original.alphas, str | None):
        return {"alphas": n_alphas, "n_alphas": None}
    return {"n_alphas": None}


def _our_logistic_params(original: Any) -> Params:
    """In version 1.10, a `C` that is given overrides the default `alpha`."""
    has_both = hasattr(original, "alpha") and isinstance(getattr(original, "C", None), Real)
    return {"multi_class": None} | ({"alpha": None} if has_both else {})


def _our_logistic(original: Any) -> State:
    """Refuses the two ways of giving probabilities that scikit-learn had up to version 1.7."""
    scheme = getattr(original, "multi_class", None)
    if len(original.classes_) == 2:
        if scheme == "multinomial":
            refuse_import(original, "multi_class='multinomial' doubles the log-odds of two classes")
    elif scheme == "ovr" or original.solver == "liblinear":
        refuse_import(original, "it sets each class against the rest, and ours is multinomial")
    return {}


def _our_logistic_cv_params(original: Any) -> Params:
    """In version 1.10, `Cs` that are given override the default `alphas`."""
    params = _our_logistic_params(original)
    if hasattr(original, "alphas") and not isinstance(original.Cs, str):
        params |= {"alphas": None, "use_legacy_attributes": original.use_legacy_attributes is True}
    return params


def _our_logistic_cv(original: Any) -> State:
    state = _our_logistic(original) | {"solver": getattr(original, "solver_", original.solver)}
    if hasattr(original, "_Cs_"):
        state |= {"Cs": original._Cs_.copy(), "C": copy(original._C_)}
    return state


COUNTERPARTS = (
    Counterpart(linear_model.ElasticNet),
    Counterpart(linear_model.ElasticNetCV, params=_path_params, our_params=_our_path_params),
    Counterpart(linear_model.Lasso),
    Counterpart(linear_model.LassoCV, params=_path_params, our_params=_our_path_params),
    Counterpart(linear_model.LinearRegression, _linear_state, our_state=_our_least_squares),
    Counterpart(
        linear_model.LogisticRegression,
        _linear_state,
        _logistic_params,
        our_state=_our_logistic,
        our_params=_our_logistic_params,
    ),
    Counterpart(
        linear_model.LogisticRegressionCV,
        _logistic_cv_state,
        _logistic_cv_params,
        our_state=_our_logistic_cv,
        our_params=_our_logistic_cv_params,
    ),
    Counterpart(linear_model.Ridge, _linear_state, _ridge_params, our_state=_our_least_squares),
    Counterpart(linear_model.RidgeCV),
    Counterpart(
        linear_model.RidgeClassifier,
        _ridge_classifier_state,
        _ridge_params,
        our_state=_our_ridge_classifier,
    ),
)
