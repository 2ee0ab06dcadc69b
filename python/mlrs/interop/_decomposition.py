"""PCA and the truncated SVD as scikit-learn's, and the reverse."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import decomposition

from mlrs._estimator.state import State
from mlrs.interop._conversion import TOLERANCE, Counterpart, refuse, some_rows
from mlrs.interop._importing import refuse_import


def _pca_state(model: Any, converted: Any) -> None:
    vars(converted).pop("var_", None)
    if isinstance(model.n_components, str | float):
        # A count that scikit-learn chooses is NumPy's integer, and programs can tell.
        converted.n_components_ = np.intp(model.n_components_)
    _prepare_whitening(model, converted)


def _incremental_state(model: Any, converted: Any) -> None:
    # scikit-learn transforms sparse rows in batches, whose size only its `fit` sets.
    vars(converted).setdefault("batch_size_", model.batch_size or 5 * model.n_features_in_)
    _prepare_whitening(model, converted)


def _prepare_whitening(model: Any, converted: Any) -> None:
    if converted.whiten:
        # scikit-learn divides by no less than epsilon, so only a zero row gives zero.
        spreads = np.sqrt(converted.explained_variance_)
        converted.components_[spreads == 0] = 0
        if ((spreads > 0) & (spreads < np.finfo(spreads.dtype).eps)).any():
            refuse(model, "it cannot whiten a spread below machine epsilon. Scale X up")


def _pca_agrees(model: Any, converted: Any) -> bool:
    """Compares coordinates. scikit-learn loses digits by projecting rows before centring them."""
    if not len(model.components_):
        return True
    steps = np.sqrt(model.explained_variance_)[:, None] * model.components_
    rows = (model.mean_ + some_rows(steps)).astype(model.components_.dtype)
    ours = np.asarray(model.transform(rows))
    theirs = np.asarray(converted.transform(rows))
    return bool(abs(ours - theirs).max() <= TOLERANCE * abs(ours).max())


def _our_pca(original: Any) -> State:
    spreads = np.sqrt(original.explained_variance_)
    if original.whiten and (spreads < np.finfo(spreads.dtype).eps).any():
        refuse_import(
            original,
            "it whitens a component that has no variance, and so magnifies rounding errors. Fit "
            "fewer components",
        )
    return {"statistics": None}


def _our_incremental(original: Any) -> State:
    return _our_pca(original) | {"n_samples": int(original.n_samples_seen_)}


COUNTERPARTS = (
    Counterpart(
        decomposition.PCA,
        _pca_state,
        agrees=_pca_agrees,
        not_copied=("n_samples_seen_",),
        our_state=_our_pca,
    ),
    Counterpart(
        decomposition.IncrementalPCA,
        _incremental_state,
        agrees=_pca_agrees,
        not_copied=("n_samples_",),
        our_state=_our_incremental,
    ),
    Counterpart(decomposition.TruncatedSVD),
)
