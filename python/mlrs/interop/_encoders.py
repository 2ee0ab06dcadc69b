"""The encoders of categories as scikit-learn's, and the reverse."""

from __future__ import annotations

import warnings
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn import preprocessing

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs._input import Array
from mlrs.interop._conversion import Counterpart, refuse
from mlrs.interop._importing import refuse_import

_WARN_DIFFERS = "its handle_unknown='warn' does not count unknown values as infrequent"


def _groups(n_categories: int, infrequent: Array | None) -> Array:
    """The group of each category. The infrequent ones are the last group."""
    is_frequent = np.ones(n_categories, bool)
    is_frequent[[] if infrequent is None else infrequent] = False
    groups: Array = np.where(is_frequent, is_frequent.cumsum() - 1, is_frequent.sum())
    return groups


def _add_groups(model: Any, converted: Any, sizes: list[int]) -> list[Array]:
    """Sets and returns the groups of the leading categories, of which features have `sizes`."""
    infrequent = deepcopy(saved_field(model, "infrequent_indices"))
    groups = list(map(_groups, sizes, infrequent or [None] * len(sizes)))
    converted._infrequent_enabled = infrequent is not None
    if infrequent is not None:
        converted._infrequent_indices = infrequent
        converted._default_to_infrequent_mappings = [
            None if indices is None else mapping
            for indices, mapping in zip(infrequent, groups, strict=True)
        ]
    return groups


def _warn_means_infrequent() -> bool:
    """Whether scikit-learn's "warn" does as it is documented to. In 1.6 it gives zeros."""
    encoder = preprocessing.OneHotEncoder(handle_unknown="warn", max_categories=1)
    with warnings.catch_warnings(action="ignore"):
        return bool(encoder.set_output(transform="default").fit([[0]]).transform([[1]]).nnz)


def _warn_differs(model: Any) -> bool:
    """Whether the two libraries would encode an unknown value differently with this model."""
    has_groups = any(group is not None for group in getattr(model, "infrequent_categories_", []))
    return model.handle_unknown == "warn" and has_groups and not _warn_means_infrequent()


def _one_hot_state(model: Any, converted: Any) -> None:
    if _warn_differs(model):
        refuse(model, _WARN_DIFFERS)
    groups = _add_groups(model, converted, list(map(len, model.categories_)))
    indices = [None] * len(groups) if model.drop_idx_ is None else model.drop_idx_
    dropped = [None if i is None else group[i] for group, i in zip(groups, indices, strict=True)]
    has_drop = model.drop_idx_ is not None
    converted._drop_idx_after_grouping = np.array(dropped, object) if has_drop else None
    converted._n_features_outs = [
        int(group.max()) + (index is None) for group, index in zip(groups, indices, strict=True)
    ]


def _ordinal_state(model: Any, converted: Any) -> None:
    sizes = [len(values) - int(values[-1] != values[-1]) for values in model.categories_]
    _add_groups(model, converted, sizes)
    converted._missing_indices = {
        index: size for index, size in enumerate(sizes) if size < len(model.categories_[index])
    }


def _our_encoder(original: Any) -> State:
    infrequent = deepcopy(original._infrequent_indices) if original._infrequent_enabled else None
    return {"infrequent_indices": infrequent}


def _our_one_hot(original: Any) -> State:
    if _warn_differs(original):
        refuse_import(original, _WARN_DIFFERS)
    return _our_encoder(original)


COUNTERPARTS = (
    Counterpart(preprocessing.OneHotEncoder, _one_hot_state, our_state=_our_one_hot),
    Counterpart(preprocessing.OrdinalEncoder, _ordinal_state, our_state=_our_encoder),
)
