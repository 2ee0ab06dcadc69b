"""Putting the outputs of the parts side by side, and naming the columns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np
from narwhals.dependencies import is_into_dataframe, is_pandas_dataframe, is_polars_dataframe
from scipy import sparse

from mlrs._input import Array, Table
from mlrs._table import casts, verbatim
from mlrs._tools.columnwise import Columns, Selection, Sparse, Stack

_IS_FRAME_OF = {"pandas": is_pandas_dataframe, "polars": is_polars_dataframe}


def check_output(name: str, output: Table, n_rows: int) -> None:
    if getattr(output, "ndim", 0) != 2 and not is_into_dataframe(output):
        raise ValueError(
            f"The output of the {name!r} transformer should be 2D: an array, a sparse matrix or a "
            "data frame."
        )
    if output.shape[0] != n_rows:
        raise ValueError(
            f"The output of the {name!r} transformer has an inconsistent number of samples: "
            f"{output.shape[0]}, for {n_rows} in X."
        )


def is_sparse_enough(outputs: list[Table], threshold: float) -> bool:
    """Whether some output is sparse, and all together have a density below the threshold."""
    if not any(sparse.issparse(o) or (isinstance(o, Columns) and o.is_sparse) for o in outputs):
        return False
    parts = list(map(_as_columns, outputs))
    n_cells = sum(part.shape[0] * part.shape[1] for part in parts)
    return sum(part.count_stored() for part in parts) / max(n_cells, 1) < threshold


def are_frames(outputs: list[Table], library: str) -> bool:
    return library in _IS_FRAME_OF and all(map(_IS_FRAME_OF[library], outputs))


def stack(outputs: list[Table], n_rows: int, is_sparse: bool, library: str) -> Table:
    """One table of all the outputs. Frames of the `library` that is asked for keep their dtypes."""
    if not outputs:
        return np.zeros((n_rows, 0))
    if not is_sparse and are_frames(outputs, library):
        return _stack_frames(outputs, n_rows, library)
    parts = list(map(_as_columns, outputs))
    try:
        return Stack(parts, is_sparse=is_sparse).output()
    except ValueError as error:
        if not is_sparse or all(part.dtype.kind in "biuf" for part in parts):
            raise
        message = "For a sparse output, all columns should be a numeric or convertible to a numeric"
        raise ValueError(f"{message}. {error}") from None


def _as_columns(output: Table) -> Columns:
    if isinstance(output, Columns):
        return output
    if sparse.issparse(output):
        return Sparse(output)
    if is_into_dataframe(output) and output.shape[1]:
        return Selection(verbatim.open_cells(output))
    return Selection(verbatim.of_array(np.asarray(output)))


def _stack_frames(frames: list[Table], n_rows: int, library: str) -> Table:
    """The columns are named afterwards, by what `set_output` wraps around the method."""
    module = import_module(library)
    if library == "polars":
        columns = (series for frame in frames for series in frame)
        return module.DataFrame([s.alias(str(index)) for index, s in enumerate(columns)])
    result = module.concat(frames, axis=1)
    if len(result) != n_rows:
        raise ValueError(
            "Concatenating DataFrames from the transformer's output lead to an inconsistent number "
            "of samples, since their indexes do not match."
        )
    return result


def names_out(names: dict[str, Any], style: bool | str | Callable[[str, str], str]) -> Array:
    """The names of all output columns, from each part's, by `verbose_feature_names_out`."""
    pairs = [(part, column) for part, columns in names.items() for column in columns]
    if callable(style):
        return casts.objects([style(part, column) for part, column in pairs])
    if isinstance(style, str):
        return casts.objects(
            [style.format(transformer_name=part, feature_name=column) for part, column in pairs]
        )
    if style:
        return casts.objects([f"{part}__{column}" for part, column in pairs])
    plain = [column for _, column in pairs]
    if repeated := sorted(name for name, count in Counter(plain).items() if count > 1):
        listing = str(repeated) if len(repeated) <= 5 else f"{str(repeated[:5])[:-1]}, ...]"
        raise ValueError(
            f"Output feature names: {listing} are not unique. Set verbose_feature_names_out=True "
            "to begin each with the name of its transformer."
        )
    return casts.objects(plain)
