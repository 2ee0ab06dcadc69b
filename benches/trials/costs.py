"""Roughly how many seconds scikit-learn takes for a fit and its methods, on two cores.

Each function takes a shape and the settings. The forms are the algorithms' complexities, and the
constants are guesses at the order of magnitude. They only decide which shapes are drawn.
"""

from __future__ import annotations

from math import log2
from typing import Any

from trials.data import Shape

Settings = dict[str, Any]
UNSCALED_KINDS = ("mixed-units", "integers", "sorted")
TIED_KINDS = ("integers", "few-valued", "one-hot")


def product(s: Shape) -> float:
    """One multiply-add of a matrix product."""
    return 2e-9 if s.is_sparse else 4e-11


def passes(s: Shape, _: Settings) -> float:
    return 4e-8 * (s.cells + s.columns)


def encoding(s: Shape, _: Settings) -> float:
    return 8e-7 * s.cells + 2e-3 * s.columns


def imputing(s: Shape, _: Settings) -> float:
    return 2e-7 * s.cells + 3e-4 * s.columns


def vectorizing(s: Shape, p: Settings) -> float:
    return 4e-6 * s.cells * (8 if "analyzer" in p else 3 if "ngram_range" in p else 1)


def bayes(s: Shape, _: Settings) -> float:
    return 3e-8 * s.classes * (s.cells + s.columns + 10 * s.rows)


def categorical_bayes(s: Shape, p: Settings) -> float:
    return bayes(s, p) + 2e-4 * s.columns * s.classes


def least_squares(s: Shape, _: Settings) -> float:
    if s.is_sparse:
        return 6e-7 * (s.cells + 2 * s.columns) * s.targets
    rank = min(s.rows, s.columns)
    return s.cells * (4e-8 + 4e-10 * (rank + s.targets)) + 6e-8 * s.rows * s.targets


def ridge_classes(s: Shape, p: Settings) -> float:
    return least_squares(s, p) * (s.classes if s.is_sparse else 1) + 2e-7 * s.rows * s.classes


def decomposition(s: Shape, p: Settings) -> float:
    rank = min(s.rows, s.columns)
    components = min(p.get("n_components", rank), rank)
    if s.is_sparse:
        return 1e-7 * (components + 10) * (s.cells / 2 + 2 * s.columns)
    return s.cells * (1e-7 + 1.5e-9 * rank)


def leave_one_out(s: Shape, p: Settings) -> float:
    return least_squares(s, p) + 1e-9 * min(s.rows, s.columns) ** 3


def iterative(s: Shape, _: Settings) -> float:
    """About a hundred passes for each class."""
    outputs = s.classes if s.classes > 2 else s.targets
    return (3e-7 * s.cells + 4e-6 * (s.rows + s.columns)) * outputs


def liblinear(s: Shape, p: Settings) -> float:
    return iterative(s, p) * (20 if s.kind in UNSCALED_KINDS else 4)


def path(s: Shape, p: Settings) -> float:
    return 30 * iterative(s, p)


def kmeans(s: Shape, p: Settings) -> float:
    step = p["n_clusters"] * (s.cells * product(s) + 2e-9 * s.rows + 1e-8 * s.columns)
    return 60 * p.get("n_init", 1) * (step + 2e-9 * s.cells)


def pairs(s: Shape, p: Settings) -> float:
    """The distances of all pairs of rows, by a matrix product unless the metric forbids it."""
    rate = 1e-9 if p.get("metric") == "manhattan" else product(s)
    return s.rows**2 * (1e-8 + s.width * rate) + 2e-8 * s.cells


def neighbours(s: Shape, p: Settings) -> float:
    has_tree = s.columns <= 15 and s.kind not in TIED_KINDS and p.get("metric") != "cosine"
    return 4 * (3e-6 * s.rows * 1.5**s.columns if has_tree else pairs(s, p))


def scalar_pairs(s: Shape, _: Settings) -> float:
    """The same, one pair at a time."""
    return s.rows**2 * (4e-8 + 1e-9 * s.width)


def kernel_machine(s: Shape, p: Settings) -> float:
    unscaled = p.get("kernel") == "linear" and s.kind in UNSCALED_KINDS
    return scalar_pairs(s, p) * (1000 if unscaled else 6 if s.is_sparse else 3)


def tsne(s: Shape, p: Settings) -> float:
    return 1.5e-3 * s.rows + pairs(s, p)


def tree(s: Shape, p: Settings) -> float:
    depth = p.get("max_depth", 2 * log2(s.rows))
    searched = s.width**0.5 if p.get("max_features") == "sqrt" else s.width
    outputs = 1 + (s.classes + s.targets) / 20
    return depth * outputs * (6e-8 * s.rows * (searched + 2) + 1e-7 * s.columns)


def forest(s: Shape, p: Settings) -> float:
    return p["n_estimators"] * tree(s, p) / 2


def classifying_forest(s: Shape, p: Settings) -> float:
    return forest(s, {"max_features": "sqrt"} | p)


def isolation(s: Shape, p: Settings) -> float:
    return p["n_estimators"] * (2e-7 * s.rows + 2e-9 * s.cells + 2e-7 * s.columns)


def exact_boosting(s: Shape, p: Settings) -> float:
    trees = p["n_estimators"] * (s.classes if s.classes > 2 else 1)
    return trees * (1e-3 + tree(s, {"max_depth": 3} | p))


def histogram_boosting(s: Shape, p: Settings) -> float:
    trees = p["max_iter"] * (s.classes if s.classes > 2 else 1)
    leaves = min(31, s.rows / 20)
    growth = leaves * (6e-5 + 3e-6 * s.columns) + 3e-9 * s.cells + 2e-7 * s.rows
    return trees * growth + 1e-7 * s.cells + 4e-4 * s.columns


def boltzmann(s: Shape, p: Settings) -> float:
    """Its samples are dense, whatever X is."""
    return 1e-6 * s.rows * s.columns + 2e-3 * s.rows / p["batch_size"]


def network(s: Shape, p: Settings) -> float:
    units = sum(p.get("hidden_layer_sizes", [100]))
    batches = 1 + s.rows / 200
    products = 4 * product(s) * (s.cells + s.rows * (s.classes + s.targets + 100))
    return 8 * (units * (products + 2e-8 * batches * s.columns) + 2e-4 * batches)
