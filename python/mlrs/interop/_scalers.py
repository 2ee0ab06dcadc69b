"""The scalers as scikit-learn's, which need only the public attributes."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import preprocessing

from mlrs.interop._conversion import TOLERANCE, TRIAL_ROWS, Counterpart


def _min_max_agrees(model: Any, converted: Any) -> bool:
    """Compares rows across the range. scikit-learn multiplies before it removes the offset."""
    rows = np.linspace(model.data_min_, model.data_max_, TRIAL_ROWS)
    errors = abs(np.asarray(model.transform(rows.copy())) - np.asarray(converted.transform(rows)))
    low, high = model.feature_range
    return not (errors > TOLERANCE * (high - low)).any()


COUNTERPARTS = (
    Counterpart(preprocessing.MinMaxScaler, agrees=_min_max_agrees),
    Counterpart(preprocessing.StandardScaler),
)
