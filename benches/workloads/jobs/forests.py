"""Predictions, quantiles and SHAP values of random forests."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from workloads.datasets import Data
from workloads.jobs.boosting import booster_maker
from workloads.jobs.common import Work, calls, maker, one_row_frames, repeated_test_rows

QUANTILES = [0.05, 0.5, 0.95]


def serving(library: str, d: Data, rows: int, batches: int) -> Work:
    """A fitted forest predicts the test rows over and over, with a little noise."""
    trainer = "scikit-learn" if library == "ONNX Runtime" else library
    model = maker(trainer, "ensemble.RandomForestClassifier", random_state=0)().fit(d.X, d.y)
    if library == "scikit-learn" and rows == batches:
        model.set_params(n_jobs=1)  # One thread is faster for a single row.
    predict = onnx_predictor(model, d) if library == "ONNX Runtime" else model.predict
    X = repeated_test_rows(d, rows)
    return calls(predict, np.split(X + np.random.default_rng(0).normal(0, 0.01, X.shape), batches))


def onnx_predictor(model: Any, d: Data) -> Callable[[np.ndarray], np.ndarray]:
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    graph = to_onnx(model, d.X[:1].astype(np.float32), options={"zipmap": False})
    runtime = InferenceSession(graph.SerializeToString())
    return lambda rows: runtime.run(["label"], {"X": rows.astype(np.float32)})[0]


def frame_serving(library: str, d: Data) -> Work:
    """No peer's forest takes categorical columns, so the peers serve 100 boosted trees."""
    if library == "mlrs":
        new = maker(library, "ensemble.RandomForestClassifier", random_state=0)
    else:
        new = booster_maker(library, d, 100)
    return calls(new().fit(d.X, d.y).predict, one_row_frames(d, 1_000))


def quantiles(library: str, d: Data) -> Work:
    if library == "mlrs":
        new = maker(library, "ensemble.RandomForestQuantileRegressor")
    else:
        new = partial(import_module("quantile_forest").RandomForestQuantileRegressor, n_jobs=-1)

    def work() -> np.ndarray:
        model = new(min_samples_leaf=5, random_state=0).fit(d.X, d.y)
        return model.predict(d.X_test, quantiles=QUANTILES)

    return work


def shap_values(library: str, d: Data, rows: int, **params: Any) -> Work:
    """All libraries explain one forest, which scikit-learn grew."""
    new = maker("scikit-learn", "ensemble.RandomForestRegressor", random_state=0, **params)
    forest = new().fit(d.X, d.y)
    X = d.X_test[:rows].astype(np.float32)
    if library == "Woodelf":
        explainer = import_module("woodelf").WoodelfExplainer
        return lambda: np.asarray(explainer(forest).shap_values(pd.DataFrame(X)))
    explainer = import_module("mlrs.inspection" if library == "mlrs" else library).TreeExplainer
    if library == "shapiq":
        return lambda: np.array(
            [row.get_n_order_values(1) for row in explainer(forest).explain_X(X)]
        )
    return lambda: explainer(forest).shap_values(X)
