"""Linear models and perceptrons."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workloads.datasets import Data
from workloads.jobs.common import Work, fit


def least_squares(library: str, d: Data) -> Work:
    if library == "scikit-learn Ridge":
        return fit("linear_model.Ridge", "scikit-learn", d, alpha=1e-9)
    return fit("linear_model.LinearRegression", library, d)


def logistic(library: str, d: Data, **params: Any) -> Work:
    return fit("linear_model.LogisticRegression", library, d, max_iter=5000, **params)


def logistic_cv(library: str, d: Data) -> Work:
    params = {"scoring": "neg_log_loss", "max_iter": 5000}
    return fit("linear_model.LogisticRegressionCV", library, d, **params)


def perceptron(library: str, d: Data, hidden: int, epochs: int) -> Work:
    if library != "PyTorch":
        params = {"hidden_layer_sizes": (hidden,), "batch_size": 200, "max_iter": epochs}
        return fit("neural_network.MLPClassifier", library, d, random_state=0, **params)
    import torch
    from torch import nn

    torch.optim.Adam(nn.Linear(1, 1).parameters())  # The first optimiser makes slow imports.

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
