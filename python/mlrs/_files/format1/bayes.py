"""Naive Bayes of format 1."""

from __future__ import annotations

import numpy as np

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take
from mlrs._input import Array


def _shared(old: Named, state: State) -> None:
    state |= take(old, "classes", "class_count", "class_prior", "class_log_prior")
    state |= take(old, "feature_log_prob", "epsilon", means="theta_", variances="var_")


def _numeric(old: Named, state: State, params: Named) -> None:
    _shared(old, state)
    state |= take(old, statistics="_statistics")


def _gaussian(old: Named, state: State, params: Named) -> None:
    _numeric(old, state, params)
    state["statistics"] = _with_mean_errors(state["statistics"])


def _with_mean_errors(moments: Array) -> Array:
    """Format 1 has a weight, a mean and squared deviations, but not the mean's rounding error."""
    return np.insert(moments, np.arange(2, moments.shape[1], 3), 0, axis=1)


def _categories(old: Named, state: State) -> None:
    """The levels are those of `categories_`. Format 1 has them twice more, in other forms."""
    codebook = old.pop("_codebook", None) or []
    del old["_levels"]
    columns = np.flatnonzero(old.get("is_categorical_", [True] * len(codebook))).tolist()
    levels = map(list, old.pop("categories_"))
    state["schema"]["kinds"] = dict(zip(columns, levels, strict=True))


def _categorical(old: Named, state: State, params: Named) -> None:
    _shared(old, state)
    _categories(old, state)
    state["statistics"] = named(old.pop("_statistics"), "categories", "counts")


def _aode(old: Named, state: State, params: Named) -> None:
    _categorical(old, state, params)
    state |= take(old, pair_log_prob="_logs", is_parent="_parents")


def _mixed(old: Named, state: State, params: Named) -> None:
    _shared(old, state)
    _categories(old, state)
    moments, (categories, counts) = old.pop("_statistics")
    moments = _with_mean_errors(moments)
    state["statistics"] = {"moments": moments, "categories": categories, "counts": counts}


UPGRADES: dict[str, Upgrade] = {
    "AODE": _aode,
    "BernoulliNB": _numeric,
    "CategoricalNB": _categorical,
    "ComplementNB": _numeric,
    "GaussianNB": _gaussian,
    "MixedNB": _mixed,
    "MultinomialNB": _numeric,
}
