"""The scalers as scikit-learn's, which need only the public attributes."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import preprocessing

from mlrs.interop._conversion import TOLERANCE, Counterpart


def _min_max_agrees(model: Any, converted: Any) -> bool:
    """Compares the ends of each column. scikit-learn multiplies before it removes the offset."""
    ends = np.array([model.data_min_, model.data_max_])
    errors = abs(np.asarray(model.transform(ends.copy())) - np.asarray(converted.transform(ends)))
    low, high = model.feature_range
    return not (errors > TOLERANCE * (high - low)).any()


COUNTERPARTS = (
    Counterpart(preprocessing.MinMaxScaler, agrees=_min_max_agrees),
    Counterpart(preprocessing.StandardScaler),
)
