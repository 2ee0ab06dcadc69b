"""How each library does each job, and how good its answer is.

A job takes a library's name and the data. It imports and prepares what is not to be timed, and
returns the work, which starts from a new estimator every time.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min, r2_score

from workloads.datasets import Data

Work = Callable[[], Any]
PACKAGES = {"mlrs": "mlrs", "scikit-learn": "sklearn", "intelex": "sklearnex"}


def maker(library: str, path: str, **params: Any) -> Callable[[], Any]:
    """Makes the library's estimator. A peer is given all cores, and mlrs its defaults."""
    module, name = path.split(".")
    cls = getattr(import_module(f"{PACKAGES[library]}.{module}"), name)
    if library != "mlrs" and "n_jobs" in inspect.signature(cls).parameters:
        params = {"n_jobs": -1} | params
    return partial(cls, **params)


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
    return lambda: new().fit(d.X, d.y).predict(d.X_test)


def kmeans(library: str, d: Data, k: int, **params: Any) -> Work:
    new = maker(library, "cluster.KMeans", n_clusters=k, random_state=0, **params)
    return lambda: new().fit(d.X).cluster_centers_


def lloyd(library: str, d: Data, k: int) -> Work:
    """Fifty steps from the first k rows."""
    if library != "faiss":
        return kmeans(library, d, k, init=d.X[:k].copy(), n_init=1, max_iter=50, tol=0)
    import faiss

    def work() -> np.ndarray:
        X = d.X.astype(np.float32, copy=False)
        model = faiss.Kmeans(X.shape[1], k, niter=50, max_points_per_centroid=len(X))
        model.train(X, init_centroids=X[:k].copy())
        model.assign(X)
        return model.centroids

    return work


def heights(library: str, d: Data, linkage: str) -> Work:
    if library == "fastcluster":
        import fastcluster

        link = fastcluster.linkage if linkage == "average" else fastcluster.linkage_vector
        return lambda: link(d.X, linkage)[:, 2]
    if library == "quitefastmst":
        from quitefastmst import mst_euclid

        return lambda: mst_euclid(d.X)[0]
    path = "cluster.AgglomerativeClustering"
    new = maker(library, path, n_clusters=26, linkage=linkage, compute_distances=True)
    return lambda: new().fit(d.X).distances_


def neighbours(library: str, d: Data, k: int) -> Work:
    if library == "pykdtree":
        from pykdtree.kdtree import KDTree

        return lambda: KDTree(d.X).query(d.X_test, k)[0]
    new = maker(library, "neighbors.NearestNeighbors", n_neighbors=k)
    return lambda: new().fit(d.X).kneighbors(d.X_test)[0]


def projection(library: str, d: Data) -> Work:
    new = maker(library, "decomposition.PCA", n_components=50)
    return lambda: new().fit_transform(d.X)


def linear(library: str, d: Data) -> Work:
    if library == "scikit-learn Ridge":
        return fit("linear_model.Ridge", "scikit-learn", d, alpha=1e-9)
    return fit("linear_model.LinearRegression", library, d)


def logistic(library: str, d: Data) -> Work:
    """A library's name may be followed by that of a solver."""
    library, _, solver = library.partition(" ")
    params = {"solver": solver} if solver else {}
    return fit("linear_model.LogisticRegression", library, d, max_iter=5000, **params)


def perceptron(library: str, d: Data, hidden: int, epochs: int) -> Work:
    if library != "PyTorch":
        params = {"hidden_layer_sizes": (hidden,), "batch_size": 200, "max_iter": epochs}
        return fit("neural_network.MLPClassifier", library, d, random_state=0, **params)
    import torch
    from torch import nn

    def work() -> Callable[[np.ndarray], np.ndarray]:
        torch.manual_seed(0)
        X = torch.from_numpy(d.X)
        y = torch.from_numpy(d.y)
        layers = nn.Linear(X.shape[1], hidden), nn.ReLU(), nn.Linear(hidden, int(y.max()) + 1)
        net = nn.Sequential(*layers).to(X.dtype)
        for layer in net[::2]:
            nn.init.xavier_uniform_(layer.weight)
        adam = torch.optim.Adam(net.parameters(), fused=True)
        for _ in range(epochs):
            for batch in torch.randperm(len(X)).split(200):
                adam.zero_grad()
                nn.functional.cross_entropy(net(X[batch]), y[batch]).backward()
                adam.step()
        return lambda rows: net(torch.from_numpy(rows)).argmax(1).numpy()

    return work


def serving(library: str, d: Data, rows_per_call: int, calls: int) -> Work:
    """A fitted forest's predictions."""
    trainer = "scikit-learn" if library == "ONNX Runtime" else library
    model = maker(trainer, "ensemble.RandomForestClassifier", random_state=0)().fit(d.X, d.y)
    if library == "scikit-learn" and rows_per_call == 1:
        model.set_params(n_jobs=1)  # One thread is faster for a single row.
    predict = onnx_predictor(model, d) if library == "ONNX Runtime" else model.predict
    return repeated_calls(predict, d, rows_per_call, calls)


def repeated_calls(predict: Callable[..., Any], d: Data, rows_per_call: int, calls: int) -> Work:
    """Predicts the test rows over and over, with a little noise."""
    rows = np.resize(d.X_test, (rows_per_call * calls, d.X.shape[1]))
    batches = np.split(rows + np.random.default_rng(0).normal(0, 0.01, rows.shape), calls)
    return lambda: np.concatenate([predict(batch) for batch in batches])


def onnx_predictor(model: Any, d: Data) -> Callable[[np.ndarray], np.ndarray]:
    from onnxruntime import InferenceSession
    from skl2onnx import to_onnx

    graph = to_onnx(model, d.X[:1].astype(np.float32), options={"zipmap": False})
    runtime = InferenceSession(graph.SerializeToString())
    return lambda rows: runtime.run(["label"], {"X": rows.astype(np.float32)})[0]


def booster_maker(library: str, kind: str) -> Callable[[], Any]:
    """100 stages of 31 leaves on 255 bins, at a rate of 0.1. `kind` is Classifier or Regressor."""
    if library == "LightGBM":
        return partial(getattr(import_module("lightgbm"), f"LGBM{kind}"), n_jobs=-1, verbose=-1)
    if library == "XGBoost":
        growth = {"grow_policy": "lossguide", "max_leaves": 31, "max_depth": 0, "max_bin": 255}
        return xgboost_maker(kind, tree_method="hist", enable_categorical=True, **growth)
    path = f"ensemble.HistGradientBoosting{kind}"
    return maker(library, path, early_stopping=False, random_state=0)


def xgboost_maker(kind: str, **params: Any) -> Callable[[], Any]:
    cls = getattr(import_module("xgboost"), f"XGB{kind}")
    return partial(cls, n_estimators=100, learning_rate=0.1, **params)


def boosting(library: str, d: Data, kind: str) -> Work:
    return fit_new(booster_maker(library, kind), d)


def exact_boosting(library: str, d: Data, kind: str) -> Work:
    """100 stages of depth 3, with every threshold tried. LightGBM has no such method."""
    if library == "XGBoost":
        return fit_new(xgboost_maker(kind, tree_method="exact", max_depth=3), d)
    return fit(f"ensemble.GradientBoosting{kind}", library, d, random_state=0)


def boosted_serving(library: str, d: Data, rows_per_call: int, calls: int) -> Work:
    """A fitted booster's predictions, by each library's fastest method for an array."""
    model = booster_maker(library, "Regressor")().fit(d.X, d.y)
    predict = model.predict
    if library == "LightGBM":
        predict = model.booster_.predict
    elif library == "XGBoost":
        predict = model.get_booster().inplace_predict
    return repeated_calls(predict, d, rows_per_call, calls)


def predictions(d: Data, output: Any) -> np.ndarray:
    """From predictions, a model, or a function."""
    if isinstance(output, np.ndarray):
        return output
    return getattr(output, "predict", output)(d.X_test)


def accuracy(d: Data, output: Any) -> float:
    predicted = predictions(d, output)
    return np.mean(predicted == np.resize(d.y_test, len(predicted)))


def r2(d: Data, output: Any) -> float:
    predicted = predictions(d, output)
    return r2_score(np.resize(d.y_test, len(predicted)), predicted)


def inertia(d: Data, centres: np.ndarray) -> float:
    return np.sum(pairwise_distances_argmin_min(d.X.astype(float), centres.astype(float))[1] ** 2)


def total(_: Data, values: np.ndarray) -> float:
    return np.sum(values, dtype=np.float64)


def variance(d: Data, scores: np.ndarray) -> float:
    return scores.var(0, dtype=np.float64).sum() / d.X.var(0, dtype=np.float64).sum()


def objective(d: Data, model: Any) -> float:
    chosen = model.predict_proba(d.X)[np.arange(len(d.y)), d.y].astype(float)
    return (0.5 * np.sum(model.coef_.astype(float) ** 2) - np.log(chosen).sum()) / len(d.y)
