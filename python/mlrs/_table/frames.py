"""The columns of a data frame of any library, through narwhals."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from mlrs._table import columns
from mlrs._table.columns import Column, Dictionary, Typed


def column(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    native = series.to_native()
    if isinstance(getattr(native, "dtype", None), np.dtype):
        return columns.of_array(native.to_numpy())
    if dtype in (nw.String, nw.Categorical, nw.Enum):
        return Dictionary(*dictionary_encode(series), is_categorical=dtype != nw.String)
    if dtype in (nw.Int128, nw.UInt128, nw.Decimal):
        return columns.of_cells(series.to_list())
    if dtype.is_numeric() or dtype == nw.Boolean:
        if not series.null_count():
            return Typed(series.to_numpy())
        filler = False if dtype == nw.Boolean else 0
        return Typed(series.fill_null(filler).to_numpy(), series.is_null().to_numpy())
    if isinstance(dtype, nw.Datetime) and dtype.time_zone is not None:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return columns.of_array(series.to_numpy())
    return columns.of_cells(series.to_list())


def dictionary_encode(series: nw.Series[Any]) -> tuple[Any, list[Any]]:
    """Codes into the values that occur, by the frame's own library, as narwhals gives no codes."""
    native = series.to_native()
    if series.implementation.is_polars():
        text = series.cast(nw.String)
        values = text.drop_nulls().unique().to_list()
        codes = text.cast(nw.Enum(values)).to_native().to_physical()
        return codes.cast(int).fill_null(-1).to_numpy(), values
    if series.implementation.is_pyarrow():
        plain = native.cast(getattr(native.type, "value_type", native.type))
        encoded = plain.dictionary_encode().combine_chunks()
        return encoded.indices.fill_null(-1).to_numpy(), encoded.dictionary.to_pylist()
    codes, values = native.factorize()
    return codes, values.tolist()
