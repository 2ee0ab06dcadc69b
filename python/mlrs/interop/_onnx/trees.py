"""Trees, forests, isolation forests and boosters, from raw columns to their predictions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from mlrs import _table, ensemble, tree
from mlrs._estimator.saving import saved_field
from mlrs.interop._onnx import reading
from mlrs.interop._onnx.graph import Columns, Graph, Output, Outputs, RefusalError
from mlrs.interop._onnx.leaves import Nodes, sum_of_leaves

#: An isolation forest's offset is often the very score of a training row, which is an inlier. The
#: runtime's power may differ from ours in its last digits, so scores this near count as equal.
_SCORE_ROUNDING = 1e-14


def _sums(
    graph: Graph, model: Any, columns: Columns, trees: Sequence[Nodes], n_scores: int = 1
) -> str:
    matrix = reading.read(graph, model, columns)
    if type(model) not in _HISTOGRAM_BOOSTERS:
        matrix = reading.without_infinities(graph, matrix)
    features = np.concatenate([one.feature[one.is_numeric] for one in trees])
    thresholds = np.concatenate([one.threshold[one.is_numeric] for one in trees])
    order = np.argsort(features)
    used, starts = np.unique(features[order], return_index=True)
    for feature, own in zip(used.tolist(), np.split(thresholds[order], starts)[1:], strict=True):
        if (origin := columns[feature].origin) is not None:
            graph.thresholds[origin].append(own)
    return sum_of_leaves(graph, matrix, trees, n_scores)


def _members(model: Any) -> list[Nodes]:
    members = getattr(model, "estimators_", [model])
    schema = _table.schema_of(model)
    if not all(schema.extends(_table.schema_of(member)) for member in members):
        raise RefusalError("a tree in estimators_ has other categories than its forest")
    classifies = is_classifier(model)
    return [Nodes(saved_field(member, "nodes"), classifies=classifies) for member in members]


def _classes(graph: Graph, model: Any, scores: str, probabilities: str) -> Outputs:
    # A booster that has seen one class still has two columns.
    width = max(len(model.classes_), 2 if PREDICTORS[type(model)] is _booster else 1)
    tie_goes_last = type(model) is ensemble.GradientBoostingClassifier and width == 2
    indices = graph.op("ArgMax", scores, axis=1, keepdims=0, select_last_index=int(tie_goes_last))
    return {
        "label": graph.labels(model.classes_, indices),
        "probabilities": Output(probabilities, np.float64, (width,)),
    }


def _forest(graph: Graph, model: Any, columns: Columns) -> Outputs:
    """A tree is a forest of one."""
    trees = _members(model)
    sums = _sums(graph, model, columns, trees)
    means = graph.op("Div", sums, float(len(trees)))
    if is_classifier(model):
        return _classes(graph, model, means, means)
    if model.n_outputs_ > 1:
        return {"prediction": Output(means, np.float64, (model.n_outputs_,))}
    return {"prediction": Output(graph.take(means, 0), np.float64)}


def _average_path_length(n_rows: int) -> float:
    """The c(n) of Liu, Ting and Zhou (2008)."""
    if n_rows <= 2:
        return float(n_rows == 2)
    return float(2 * (np.log(n_rows - 1) + np.euler_gamma) - 2 * (n_rows - 1) / n_rows)


def _isolation_forest(graph: Graph, model: Any, columns: Columns) -> Outputs:
    """The value of a leaf is its path length."""
    trees = _members(model)
    lengths = graph.take(_sums(graph, model, columns, trees), 0)
    average = sum(_average_path_length(int(one.n_samples[0])) for one in trees)
    # Trees of a single row have paths of length zero, and every row is then average.
    ratios = graph.op("Div", lengths, average) if average else graph.op("Add", lengths, 1.0)
    scores = graph.op("Sub", -float(model.offset_), graph.op("Pow", 0.5, ratios))
    is_outlier = graph.op("Less", scores, -_SCORE_ROUNDING)
    return {
        "label": Output(graph.op("Where", is_outlier, -1, 1), np.int64),
        "scores": Output(scores, np.float64),
    }


def _booster(graph: Graph, model: Any, columns: Columns) -> Outputs:
    saved = saved_field(model, "ensemble")
    if getattr(model, "init", None) not in (None, "zero"):
        raise RefusalError("it starts from an estimator of your own. Fit it without init")
    n_scores = len(saved["base_scores"])
    rates = np.repeat(saved["learning_rates"], n_scores)
    trees = [Nodes(flat, scale=rate) for flat, rate in zip(saved["trees"], rates, strict=True)]
    scores = graph.op("Add", _sums(graph, model, columns, trees, n_scores), saved["base_scores"])

    if not is_classifier(model):
        values = graph.op("Exp", scores) if saved["link"] == "log" else scores
        return {"prediction": Output(graph.take(values, 0), np.float64)}
    if n_scores == 1:
        # The log-odds are the score of the second class, where the first has zero.
        scores = graph.op("Mul", scores, [0.0, 2.0 if saved["link"] == "half_logit" else 1.0])
    return _classes(graph, model, scores, graph.op("Softmax", scores, axis=1))


_HISTOGRAM_BOOSTERS = (
    ensemble.HistGradientBoostingClassifier,
    ensemble.HistGradientBoostingRegressor,
)

PREDICTORS: dict[type, Callable[[Graph, Any, Columns], Outputs]] = {
    tree.DecisionTreeClassifier: _forest,
    tree.DecisionTreeRegressor: _forest,
    tree.ID3Classifier: _forest,
    tree.C45Classifier: _forest,
    ensemble.RandomForestClassifier: _forest,
    ensemble.RandomForestRegressor: _forest,
    ensemble.ExtraTreesClassifier: _forest,
    ensemble.ExtraTreesRegressor: _forest,
    ensemble.IsolationForest: _isolation_forest,
    ensemble.GradientBoostingClassifier: _booster,
    ensemble.GradientBoostingRegressor: _booster,
    **dict.fromkeys(_HISTOGRAM_BOOSTERS, _booster),
}
