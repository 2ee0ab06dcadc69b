"""The scalers as scikit-learn's, which need only the public attributes, and the reverse."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import preprocessing

from mlrs._estimator.state import State
from mlrs._input import Array
from mlrs.interop._conversion import TOLERANCE, TRIAL_ROWS, Counterpart, announce


def _agrees_across(model: Any, converted: Any, low: Array, high: Array) -> bool:
    """Compares rows across a range, in both types. scikit-learn scales float32 in float32."""
    rows = np.linspace(low, high, TRIAL_ROWS)
    allowed = TOLERANCE * np.ptp(np.asarray(model.transform(rows.copy())), axis=0)

    def agrees_in(dtype: type) -> bool:
        ours, theirs = (np.asarray(one.transform(rows.astype(dtype))) for one in (model, converted))
        return not (abs(ours - theirs) > np.maximum(allowed, TOLERANCE)).any()

    if not agrees_in(np.float64):
        return False
    if (abs(rows) <= np.finfo(np.float32).max).all() and not agrees_in(np.float32):
        announce(model, "float32 rows lose digits to its offset there, so give it float64")
    return True


def _min_max_agrees(model: Any, converted: Any) -> bool:
    """scikit-learn multiplies before it removes the offset."""
    return _agrees_across(model, converted, model.data_min_, model.data_max_)


def _standard_agrees(model: Any, converted: Any) -> bool:
    if not model.with_mean or model.mean_ is None:
        return True
    spread = 0 if model.var_ is None else np.sqrt(model.var_)
    return _agrees_across(model, converted, model.mean_ - spread, model.mean_ + spread)


def rounding_of(original: Any) -> str:
    """What a scaler rounds for float32 rows. Later versions round the mean and the scale too."""
    if isinstance(original, preprocessing.MinMaxScaler):
        return "results"
    probe = preprocessing.StandardScaler(with_std=False).set_output(transform="default")
    probe.fit([[1 + 2.0**-30]])
    return "results" if probe.transform(np.ones((1, 1), np.float32)).any() else "operands"


def _our_min_max(original: Any) -> State:
    return {"rounding": rounding_of(original)}


def _our_standard(original: Any) -> State:
    """The moments, for `partial_fit`: a column's weight, mean, mean's error, scatter and unit."""
    moments = np.zeros((original.n_features_in_, 5))
    moments[:, 0] = original.n_samples_seen_
    if original.mean_ is not None:
        moments[:, 1] = np.nan_to_num(original.mean_)
    if original.var_ is not None:
        moments[:, 3] = np.nan_to_num(original.var_) * moments[:, 0]
    moments[:, 4] = 1
    return {"moments": moments, "rounding": rounding_of(original)}


COUNTERPARTS = (
    Counterpart(preprocessing.MinMaxScaler, agrees=_min_max_agrees, our_state=_our_min_max),
    Counterpart(preprocessing.StandardScaler, agrees=_standard_agrees, our_state=_our_standard),
)
