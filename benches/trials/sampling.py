"""Draws trials at random, each from its own generator, so that one can be repeated alone."""

from __future__ import annotations

import numpy as np
from numpy.random import Generator

from trials.catalogue import CATALOGUE
from trials.costs import UNSCALED_KINDS, Settings
from trials.data import Shape
from trials.trial import Trial, is_classifier, is_regressor

#: The most that a draw may cost by `costs`, and the most values that it may hold. They are set
#: so that 300 draws take about four minutes on two cores.
MOST_SECONDS = 6
MOST_CELLS = 10_000_000
ROWS = 20, 1_000_000
COLUMNS = 1, 250_000
COLUMNS_OF_KIND = {
    "sparse-text": (300, 100_000),
    "documents": (300, 100_000),
    "hashed": (2**16, 2**20),
    "embeddings": (32, 1536),
    "table": (2, 1000),
}
#: The methods that change the model come last.
METHODS = (
    *("predict", "predict_proba", "predict_log_proba", "decision_function", "score"),
    *("score_samples", "transform", "inverse_transform", "apply", "decision_path", "gibbs"),
    *("kneighbors", "kneighbors_graph", "radius_neighbors", "radius_neighbors_graph"),
    *("fit_transform", "partial_fit"),
)


def log_uniform(rng: Generator, least: int, most: int) -> int:
    return round(least * (most / least) ** rng.random())


def draw_shape(rng: Generator, estimator: str, kind: str) -> Shape:
    rows = log_uniform(rng, *ROWS)
    columns = log_uniform(rng, *COLUMNS_OF_KIND.get(kind, COLUMNS))
    classes = int(rng.choice([2, 2, 3, 5])) if is_classifier(estimator) else 2
    if kind == "many-classes":
        classes = log_uniform(rng, 10, 500)
    targets = log_uniform(rng, 2, 1000) if kind == "many-targets" else 1
    return Shape(rows, columns, kind, classes, targets, seed=int(rng.integers(2**32)))


def is_valid(estimator: str, shape: Shape, settings: Settings) -> bool:
    """Whether these settings make sense on this shape."""
    counts = ("n_clusters", "n_neighbors", "perplexity", "min_cluster_size")
    least_rows = max(5 * shape.classes, *(2 * settings.get(key, 0) for key in counts))
    components = 2 if estimator == "TSNE" else settings.get("n_components", 0)
    needs_dense = estimator in ("PCA", "StandardScaler") and not settings
    diverges = settings.get("solver") == "sgd" and shape.kind in UNSCALED_KINDS
    return (
        shape.rows >= least_rows
        and components < min(shape.rows, shape.columns)
        and not (needs_dense and shape.is_sparse)
        and not diverges
    )


def methods(estimator: str, shape: Shape, settings: Settings) -> tuple[str, ...]:
    """All but those that time nothing of the estimator's, or would dwarf its fit."""
    left_out = []
    if is_classifier(estimator) or is_regressor(estimator):
        left_out += ["score"]  # It is `predict`, and then a metric that both libraries share.
    if estimator == "PCA" and shape.columns > 500:
        left_out += ["score", "score_samples"]  # They invert the covariance matrix.
    if "n_components" in settings and shape.rows * shape.columns > 2 * MOST_CELLS:
        left_out += ["inverse_transform", "gibbs"]  # Their output is dense.
    if "radius" not in settings:
        left_out += ["radius_neighbors", "radius_neighbors_graph"]  # All pairs may be within 1.
    return tuple(method for method in METHODS if method not in left_out)


def draw(seed: int, number: int) -> Trial:
    """The estimators take turns, in an order set by the seed, so that all are met early."""
    order = np.random.default_rng(seed).permutation(list(CATALOGUE))
    estimator = str(order[number % len(order)])
    entry = CATALOGUE[estimator]
    rng = np.random.default_rng([seed, number])
    while True:
        settings = entry.variants[rng.integers(len(entry.variants))]
        kind = str(rng.choice(entry.kinds))
        # The kind is kept for many shapes, or the cheap kinds would crowd out the others.
        for _ in range(100):
            shape = draw_shape(rng, estimator, kind)
            if (
                shape.cells + shape.rows * shape.targets <= MOST_CELLS
                and is_valid(estimator, shape, settings)
                and entry.cost(shape, settings) <= MOST_SECONDS
            ):
                return Trial(estimator, shape, settings, methods(estimator, shape, settings))
