"""How good an answer is. Each measure turns the data and a job's output into one number."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.neighbors import kneighbors_graph

from workloads.datasets import Data
from workloads.jobs.common import Predicted
from workloads.jobs.forests import QUANTILES

Measure = Callable[[Data, Any], float]


def predictions(d: Data, output: Any) -> np.ndarray:
    """From predictions, a model, or a function."""
    if isinstance(output, Predicted):
        return output.predictions
    if isinstance(output, np.ndarray):
        return output
    return getattr(output, "predict", output)(d.X_test)


def accuracy(d: Data, output: Any) -> float:
    predicted = predictions(d, output)
    return np.mean(predicted == np.resize(d.y_test, len(predicted)))


def r2(d: Data, output: Any) -> float:
    predicted = predictions(d, output)
    return metrics.r2_score(np.resize(d.y_test, len(predicted)), predicted)


def log_loss(d: Data, model: Any) -> float:
    return metrics.log_loss(d.y_test, model.predict_proba(d.X_test))


def pinball_loss(d: Data, predicted: np.ndarray) -> float:
    pairs = zip(predicted.T, QUANTILES, strict=True)
    return np.mean([metrics.mean_pinball_loss(d.y_test, column, alpha=q) for column, q in pairs])


def dual_sum(_: Data, output: Predicted) -> float:
    """An SVM that stopped early can predict as well as one that did not, but differs in this."""
    return np.abs(output.model.dual_coef_).sum(dtype=np.float64)


def training_loss(d: Data, model: Any) -> float:
    return -np.log(model.predict_proba(d.X)[np.arange(len(d.y)), d.y].astype(float)).sum()


def logistic_objective(d: Data, model: Any) -> float:
    return model.C * training_loss(d, model) + 0.5 * np.sum(model.coef_.astype(float) ** 2)


def l1_logistic_objective(d: Data, model: Any) -> float:
    """liblinear penalises the intercept too."""
    return model.C * training_loss(d, model) + np.abs([*model.coef_[0], *model.intercept_]).sum()


def ridge_objective(d: Data, model: Any) -> float:
    squares = np.sum((d.y - model.predict(d.X).astype(float)) ** 2)
    return squares + model.alpha * np.sum(model.coef_.astype(float) ** 2)


def cv_error(_: Data, model: Any) -> float:
    return model.mse_path_.mean(axis=1).min()


def inertia(d: Data, centres: np.ndarray) -> float:
    distances = metrics.pairwise_distances_argmin_min(d.X.astype(float), centres.astype(float))[1]
    return np.sum(distances**2)


def clustered_fraction(_: Data, labels: np.ndarray) -> float:
    return np.mean(labels >= 0)


def rare_class_auc(d: Data, scores: np.ndarray) -> float:
    """Takes the classes that have under a tenth of the rows for the true outliers."""
    is_common = np.bincount(d.y) >= len(d.y) / 10
    return metrics.roc_auc_score(is_common[d.y], scores)


def kept_variance(d: Data, scores: np.ndarray) -> float:
    return scores.var(0, dtype=np.float64).sum() / d.X.var(0, dtype=np.float64).sum()


def kept_squares(_: Data, scores: np.ndarray) -> float:
    return np.square(scores, dtype=np.float64).sum()


def kept_neighbours(d: Data, embedding: np.ndarray) -> float:
    """The fraction of the edges to ten nearest neighbours that the embedding has too."""
    before, after = (kneighbors_graph(points, 10) for points in (d.X, embedding))
    return before.multiply(after).sum() / before.sum()


def total(_: Data, values: np.ndarray) -> float:
    return np.abs(values).sum(dtype=np.float64)


def checksum(_: Data, table: Any) -> float:
    """Weights each column by its position, so that their order matters too."""
    return np.dot(np.ravel(abs(table).sum(axis=0)), np.arange(table.shape[1]) + 1)


def score(_: Data, printed: float) -> float:
    return printed


HIGHER_IS_BETTER = {accuracy, r2, rare_class_auc, kept_squares, kept_neighbours, score}
LOWER_IS_BETTER = {
    *(log_loss, pinball_loss, cv_error, inertia),
    *(logistic_objective, l1_logistic_objective, ridge_objective),
}


def shortfall(measure: Measure, value: float, reference: float) -> float:
    """The fraction by which a value is worse. For a measure with no better side, any gap is."""
    gap = (value - reference) / (abs(reference) or 1)
    if measure in HIGHER_IS_BETTER:
        return -gap
    return gap if measure in LOWER_IS_BETTER else abs(gap)
