"""The imputer as scikit-learn's."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn import impute

from mlrs._estimator.saving import saved_field
from mlrs.interop._conversion import Counterpart


def _imputer_state(model: Any, converted: Any) -> None:
    converted._fit_dtype = converted._fill_dtype = np.dtype(saved_field(model, "input_dtype"))
    converted.indicator_ = None
    if model.indicator_ is not None:
        _set_indicator(model, converted)


def _set_indicator(model: Any, converted: Any) -> None:
    """scikit-learn's indicator learns its columns from a mask, for which one row is enough."""
    mask = np.zeros((1, model.n_features_in_), dtype=bool)
    mask[0, model.indicator_.features_] = True
    converted._fit_indicator(mask)


COUNTERPARTS = (Counterpart(impute.SimpleImputer, _imputer_state, not_copied=("indicator_",)),)
