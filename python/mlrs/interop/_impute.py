"""The imputer as scikit-learn's, and the reverse."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
from sklearn import impute

from mlrs._estimator.saving import saved_field
from mlrs._estimator.state import State
from mlrs.interop._conversion import Counterpart


def _imputer_state(model: Any, converted: Any) -> None:
    converted._fit_dtype = converted._fill_dtype = np.dtype(saved_field(model, "input_dtype"))
    if converted.strategy == "constant" and converted._fit_dtype.kind in "iu":
        # Up to version 1.7, it fills integers only with integers.
        with suppress(OverflowError, ValueError), np.errstate(invalid="ignore"):
            whole = converted.statistics_.astype(converted._fit_dtype)
            if (whole == converted.statistics_).all():
                converted.statistics_ = whole
    elif converted.strategy == "constant" and converted._fit_dtype.kind == "f":
        # Nor does it fill floats with objects.
        converted.statistics_ = converted.statistics_.astype(np.float64)
    converted.indicator_ = None
    if model.indicator_ is not None:
        _set_indicator(model, converted)


def _set_indicator(model: Any, converted: Any) -> None:
    """scikit-learn's indicator learns its columns from a mask, for which one row is enough."""
    mask = np.zeros((1, model.n_features_in_), dtype=bool)
    mask[0, model.indicator_.features_] = True
    converted._fit_indicator(mask)


def _our_imputer(original: Any) -> State:
    statistics = original.statistics_
    if statistics.dtype.kind not in "fO":
        statistics = statistics.astype(np.float64)
    dtype = original._fit_dtype
    indicator = None
    if original.indicator_ is not None:
        indicator = {
            "features": original.indicator_.features_.copy(),
            "n_features": len(statistics),
        }
    # scikit-learn fills None only where that is the marker.
    keeps_none = dtype.kind == "O" and original.missing_values is not None
    return {
        "statistics": statistics.copy(),
        "input_dtype": dtype.str,
        "indicator": indicator,
        "columns_with_none": list(range(len(statistics))) if keeps_none else [],
    }


COUNTERPARTS = (
    Counterpart(
        impute.SimpleImputer, _imputer_state, not_copied=("indicator_",), our_state=_our_imputer
    ),
)
