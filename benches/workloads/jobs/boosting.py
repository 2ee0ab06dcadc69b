"""Fits, predictions and SHAP values of boosted trees, with every library set alike."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from workloads.datasets import Data
from workloads.jobs.common import Work, calls, fit, fit_new, maker, repeated_test_rows


def role(d: Data) -> str:
    return "Regressor" if d.y.dtype.kind == "f" else "Classifier"


def specialist(library: str, d: Data, rounds: int, **params: Any) -> Callable[[], Any]:
    module, prefix = {
        "LightGBM": ("lightgbm", "LGBM"),
        "XGBoost": ("xgboost", "XGB"),
        "hessboost": ("hessboost.sklearn", "Hessboost"),
    }[library]
    cls = getattr(import_module(module), prefix + role(d))
    cores = len(os.sched_getaffinity(0))
    return partial(cls, n_estimators=rounds, learning_rate=0.1, n_jobs=cores, **params)


def booster_maker(library: str, d: Data, rounds: int) -> Callable[[], Any]:
    """Trees of 31 leaves on 255 bins at a rate of 0.1, which are scikit-learn's defaults."""
    if library in ("mlrs", "scikit-learn"):
        path = f"ensemble.HistGradientBoosting{role(d)}"
        return maker(library, path, max_iter=rounds, early_stopping=False, random_state=0)
    if library.startswith("LightGBM"):
        quantised = library == "LightGBM quantised"
        return specialist("LightGBM", d, rounds, use_quantized_grad=quantised, verbose=-1)
    params = {"tree_method": "hist", "grow_policy": "lossguide", "max_depth": 0}
    if role(d) == "Regressor":  # Each row's Hessian is 1, so this is 20 rows to a leaf.
        params |= {"min_child_weight": 20, "reg_lambda": 0}
    if library == "XGBoost":
        params["enable_categorical"] = True
    return specialist(library, d, rounds, max_leaves=31, max_bin=255, **params)


def histogram(library: str, d: Data, rounds: int) -> Work:
    return fit_new(booster_maker(library, d, rounds), d)


def exact(library: str, d: Data) -> Work:
    """100 rounds of depth 3, with every threshold tried."""
    if library == "XGBoost":
        new = specialist(library, d, 100, tree_method="exact", max_depth=3, reg_lambda=0)
        return fit_new(new, d)
    return fit(f"ensemble.GradientBoosting{role(d)}", library, d, random_state=0)


def serving(library: str, d: Data, rows: int, batches: int) -> Work:
    """Predictions of 300 trees, by each library's fastest method for an array."""
    model = booster_maker(library, d, 300)().fit(d.X, d.y)
    predict = model.predict
    if library == "LightGBM":
        predict = model.booster_.predict
    elif library == "XGBoost":
        predict = model.get_booster().inplace_predict
    elif library == "hessboost":
        predict = model.get_booster().predict
    return calls(predict, np.split(repeated_test_rows(d, rows), batches))


def shap_values(library: str, d: Data, rows: int) -> Work:
    """Each library explains 100 trees of its own, and Woodelf those of LightGBM."""
    model = booster_maker("LightGBM" if library == "Woodelf" else library, d, 100)().fit(d.X, d.y)
    X = repeated_test_rows(d, rows)
    if library == "mlrs":
        explainer = import_module("mlrs.inspection").TreeExplainer
        return lambda: explainer(model).shap_values(X)
    if library == "Woodelf":
        explainer = import_module("woodelf").WoodelfExplainer
        frame = pd.DataFrame(X, columns=model.feature_name_)
        return lambda: np.asarray(explainer(model).shap_values(frame))
    # The others put the expected value in a last column.
    if library == "LightGBM":
        return lambda: model.predict(X, pred_contrib=True)[:, :-1]
    as_matrix = import_module(library.lower()).DMatrix
    return lambda: model.get_booster().predict(as_matrix(X), pred_contribs=True)[:, :-1]
