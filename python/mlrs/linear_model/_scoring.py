"""The scorer of an estimator that chooses its own penalty, and the metadata that goes to it."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping

from mlrs._checks import rules, warn
from mlrs._input import Array, Table
from mlrs.linear_model._folds import routed_params, splitter_router

Metadata = dict[str, Any]

SCORING = rules.one_of(*get_scorer_names()) | rules.CALLABLE | rules.NONE
SPLITS = (
    rules.integer(2)
    | rules.Rule(
        lambda v: not isinstance(v, str) and (hasattr(v, "split") or isinstance(v, Iterable)),
        "a splitter or an iterable of splits",
    )
    | rules.NONE
)


def scoring_router(estimator: Any, scoring: Any, *callers: str) -> MetadataRouter:
    """A router to the estimator itself, to its `cv`, and from the `callers` to any scorer."""
    router = splitter_router(estimator)
    if scoring is None:
        return router
    mapping = MethodMapping()
    for caller in callers:
        mapping.add(caller=caller, callee="score")
    return router.add(scorer=get_scorer(scoring), method_mapping=mapping)


def fit_metadata(
    estimator: Any, scoring: Any, weights: Array | None, params: Metadata
) -> tuple[Metadata, Metadata]:
    """What a call to `fit` passes to the splitter, and what to the scorer."""
    routed = routed_params(estimator, weights, params)
    for_splitter = {} if routed is None else routed.splitter.split
    if routed is not None and scoring is not None:
        return for_splitter, routed.scorer.score
    if weights is None:
        return for_splitter, {}
    if callable(scoring) and not _takes_weights(scoring):
        warn("The scoring does not support sample_weight, so its scores ignore it.", UserWarning)
        return for_splitter, {}
    return for_splitter, {"sample_weight": weights}


def _takes_weights(scorer: Any) -> bool:
    parameters = inspect.signature(scorer).parameters.values()
    return any(one.name == "sample_weight" or one.kind is one.VAR_KEYWORD for one in parameters)


def core_splits(splits: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
    """The `splits` as the core takes them."""
    return [(train.view(np.uintp), test.view(np.uintp)) for train, test in splits]


def held_out_scores(
    scoring: Any, models: Iterable[Any], X: Table, y: Array, metadata: Metadata, test: Array
) -> list[float]:
    """The score of each of the `models` on the `test` rows."""
    scorer = get_scorer(scoring)
    metadata = {
        name: np.asarray(value)[test] if np.shape(value)[:1] == (len(y),) else value
        for name, value in metadata.items()
    }
    X, y = X[test], y[test]
    return [scorer(model, X, y, **metadata) for model in models]


def best_index(scores: Array, axis: int) -> Any:
    """The index of the highest score along an `axis`. Ties go to the first, and NaN is lowest."""
    return np.where(np.isnan(scores), -np.inf, scores).argmax(axis=axis)
