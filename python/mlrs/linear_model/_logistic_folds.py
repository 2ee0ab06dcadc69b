"""Folds of `LogisticRegressionCV` whose training rows or test rows lack some of the classes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.metrics import get_scorer

from mlrs import _input
from mlrs._input import Array, Table

if TYPE_CHECKING:
    from mlrs._core.linear import LabeledRows

#: Parts of the names of the scorers whose results depend on which classes there are.
_NEEDS_LABELS = ("brier", "log_loss", "top_k", "_ovr", "_ovo", "_macro")


def core_problem(
    X: Table,
    labels: Array,
    weights: Array | None,
    test_weights: Array | None,
    splits: list[tuple[Array, Array]],
) -> tuple[LabeledRows, list[tuple[Array, Array]]]:
    """The rows as the core takes them, and splits that each train on two classes or more.

    On one class, a free intercept has no finite optimum. Such a fold gains a row of zeros for each
    class, with a weight at the level of rounding, and so predicts its class with a probability
    within rounding of 1. Without an intercept these rows have a constant loss, and change nothing.
    """
    has_one_class = [_has_one_class(labels, weights, train) for train, _ in splits]
    if any(has_one_class):
        n_rows = len(labels)
        classes = np.unique(labels)
        zeros = np.zeros((len(classes), X.shape[1]), X.dtype)
        X = sparse.vstack([X, zeros], format="csr") if sparse.issparse(X) else np.vstack([X, zeros])
        labels = np.append(labels, classes)
        weights = np.ones(n_rows) if weights is None else weights
        negligible = np.finfo(np.float64).eps * weights[weights > 0].min()
        weights = np.pad(weights, (0, len(classes)), constant_values=negligible)
        if test_weights is not None:
            test_weights = np.pad(test_weights, (0, len(classes)))
        added = np.arange(n_rows, len(labels))
        splits = [
            (np.append(train, added) if is_padded else train, test)
            for (train, test), is_padded in zip(splits, has_one_class, strict=True)
        ]
    rows: LabeledRows = {
        "x": _input.to_core(X),
        "labels": labels,
        "training_weights": weights,
        "test_weights": test_weights,
    }
    return rows, splits


def _has_one_class(labels: Array, weights: Array | None, rows: Array) -> bool:
    totals = np.bincount(labels[rows], None if weights is None else weights[rows])
    return bool(np.count_nonzero(totals) == 1)


def scorer_of_classes(scoring: Any, classes: Array) -> Any:
    """`scoring`, told of all the `classes` if it is the name of a scorer that needs them."""
    if not (isinstance(scoring, str) and any(part in scoring for part in _NEEDS_LABELS)):
        return scoring
    # Two classes are 0 and 1 to a Brier score, which takes no labels in scikit-learn 1.6.
    if "brier" in scoring and len(classes) == 2:
        return scoring
    scorer = get_scorer(scoring)

    def score(model: Any, X: Table, y: Array, **metadata: Any) -> Any:
        # A scorer passes further arguments to its metric only while routing is enabled.
        with config_context(enable_metadata_routing=True):
            return scorer(model, X, y, labels=classes, **metadata)

    return score
