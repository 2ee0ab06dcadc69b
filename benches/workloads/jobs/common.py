"""Jobs for any library that has scikit-learn's estimators."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from workloads.datasets import Data

Work = Callable[[], Any]
PACKAGES = {"mlrs": "mlrs", "scikit-learn": "sklearn", "intelex": "sklearnex", "aoclda": "sklearn"}
#: A word after a library's name stands for these settings.
VARIANTS = {
    "": {},
    "arpack": {"algorithm": "arpack"},
    "elkan": {"algorithm": "elkan"},
    "newton-cg": {"solver": "newton-cg"},
    "newton-cholesky": {"solver": "newton-cholesky"},
}


class Predicted(NamedTuple):
    model: Any
    predictions: np.ndarray


def maker(library: str, path: str, **params: Any) -> Callable[[], Any]:
    """Makes the library's estimator. A peer is given all cores, and mlrs its defaults."""
    library, _, variant = library.partition(" ")
    module, _, name = path.rpartition(".")
    if library == "aoclda":  # It replaces scikit-learn's class, and ignores a name that it lacks.
        patcher = import_module("aoclda.sklearn.patch_sklearn")
        if name not in patcher.AMD_SYMBOLS:
            raise LookupError(f"aoclda has no {name}")
        patcher.skpatch(name, print_patched=False)
    cls = getattr(import_module(f"{PACKAGES[library]}.{module}"), name)
    if library != "mlrs" and "n_jobs" in inspect.signature(cls).parameters:
        params = {"n_jobs": -1} | params
    return partial(cls, **params | VARIANTS[variant])


def fit(path: str, library: str, d: Data, **params: Any) -> Work:
    return fit_new(maker(library, path, **params), d)


def fit_new(new: Callable[[], Any], d: Data) -> Work:
    def work() -> Any:
        model = new().fit(d.X, d.y)
        model.predict(d.X_test[:1])  # Some libraries defer work to the first prediction.
        return model

    return work


def fit_predict(path: str, library: str, d: Data, **params: Any) -> Work:
    new = maker(library, path, **params)

    def work() -> Predicted:
        model = new().fit(d.X, d.y)
        return Predicted(model, model.predict(d.X_test))

    return work


def fit_transform(path: str, library: str, d: Data, **params: Any) -> Work:
    new = maker(library, path, **params)
    return lambda: new().fit_transform(d.X)


def fit_attribute(path: str, attribute: str, library: str, d: Data, **params: Any) -> Work:
    new = maker(library, path, **params)
    return lambda: getattr(new().fit(d.X), attribute)


def repeated_test_rows(d: Data, rows: int) -> np.ndarray:
    return np.resize(d.X_test, (rows, d.X.shape[1]))


def calls(predict: Callable[[Any], Any], batches: list[Any]) -> Work:
    return lambda: np.concatenate([np.ravel(predict(batch)) for batch in batches])


def one_row_frames(d: Data, count: int) -> list[Any]:
    return [d.X_test[row : row + 1] for row in range(count)]
