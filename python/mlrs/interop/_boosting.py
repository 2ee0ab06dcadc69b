"""What the conversions of both kinds of boosting share: the trees, the loss and the trial."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn._loss import link
from sklearn._loss.loss import BaseLoss
from sklearn.base import is_classifier

from mlrs import _core
from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.interop._conversion import TRIAL_ROWS, are_close, refuse
from mlrs.interop._importing import our_seed, refuse_import

#: The classes of scikit-learn's links, by the names that a model saves.
_LINKS = {
    "identity": (link.IdentityLink,),
    "log": (link.LogLink,),
    "logit": (link.LogitLink, link.MultinomialLogit),
    "half_logit": (link.HalfLogitLink,),
}

#: The trial rows are dense, so a very wide model gets fewer of them: at most 32 MiB, or one row.
_MAX_TRIAL_CELLS = 2**22


def trees_of(ensemble: dict[str, Any]) -> list[_core.tree.Tree]:
    """The trees of the saved field "ensemble": stage by stage, and within one score by score."""
    return [_core.tree.Tree(flat) for flat in ensemble["trees"]]


def set_loss(model: Any, converted: Any, ensemble: dict[str, Any]) -> None:
    """Sets the loss, whose link turns scores into predictions."""
    converted.n_trees_per_iteration_ = model.n_trees_per_iteration_
    loss = converted.loss
    converted._loss = loss if isinstance(loss, BaseLoss) else converted._get_loss(None)
    if not isinstance(converted._loss.link, _LINKS[ensemble["link"]]):
        refuse(model, f"it was fitted with another link than that of loss={loss!r}")


def our_fields(
    original: Any, base_scores: Array, learning_rate: float, trees: list[_core.tree.Tree]
) -> State:
    """The fields that both kinds of boosting have."""
    link_class = type(original._loss.link)
    name = next((name for name, classes in _LINKS.items() if link_class in classes), None)
    if name is None or name.endswith("logit") != is_classifier(original):
        refuse_import(original, f"its class here has no {link_class.__name__}")
    ensemble = {
        "link": name,
        "base_scores": np.array(base_scores, np.float64).ravel(),
        "learning_rates": np.full(len(trees) // base_scores.size, float(learning_rate)),
        "trees": trees,
    }
    return {"ensemble": ensemble, "seed": our_seed(original)}


def agrees(model: Any, converted: Any, *, with_missing: bool) -> bool:
    rows = _trial_rows(model, with_missing=with_missing)
    method = "decision_function" if is_classifier(model) else "predict"
    return are_close(getattr(model, method)(rows), getattr(converted, method)(rows))


def _trial_rows(model: Any, *, with_missing: bool) -> Array:
    """Rows of the model's categories, and of the numbers on both sides of its thresholds."""
    nodes = [tree.node_arrays(runner()) for tree in trees_of(saved_field(model, "ensemble"))]
    features = np.concatenate([own["feature"] for own in nodes])
    thresholds = np.concatenate([own["threshold"] for own in nodes])
    is_numeric_split = (features >= 0) & np.isfinite(thresholds)

    choices = {index: levels for index, levels in enumerate(model.categories_) if levels}
    dtype = object if choices else np.float64
    for feature in np.unique(features[is_numeric_split]):
        own = thresholds[is_numeric_split & (features == feature)]
        choices[feature] = [*own, *np.nextafter(own, np.inf)]

    rng = np.random.default_rng(0)
    n_rows = min(TRIAL_ROWS, max(_MAX_TRIAL_CELLS // model.n_features_in_, 1))
    rows = np.zeros((n_rows, model.n_features_in_), dtype)
    for feature, values in choices.items():
        rows[:, feature] = [values[index] for index in rng.integers(len(values), size=n_rows)]
    if with_missing:
        rows[rng.random(rows.shape) < 0.1] = np.nan
    return rows
