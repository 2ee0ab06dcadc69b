"""Turns ordinal codes back into labels, by one look-up in a vector of all features' labels."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from mlrs import _core, _input
from mlrs._input import Array
from mlrs._runtime import runner
from mlrs.preprocessing._categories import is_nan
from mlrs.preprocessing._encoder import in_one_dtype

#: A code that is no category's index. For each feature, it has a vector of one label, or None.
SpecialCode: TypeAlias = tuple[Any, list[Array | None]]

_NOT_FOUND = -1


class OrdinalDecoder:
    """Decodes by each feature's `labels`, or else by the first of the `special` codes that fits."""

    def __init__(self, labels: list[Array], special: list[SpecialCode]) -> None:
        self._starts = np.cumsum([0, *map(len, labels)], dtype=np.int64)
        #: Each special code, and the index of its label in each feature.
        self._special: list[tuple[Any, Array]] = []
        vectors = labels.copy()
        n_labels = self._starts[-1]
        for code, own_labels in special:
            has_label = np.array([label is not None for label in own_labels])
            indices = np.where(has_label, n_labels + has_label.cumsum() - 1, _NOT_FOUND)
            self._special.append((code, indices))
            vectors += [label for label in own_labels if label is not None]
            n_labels += has_label.sum()
        self._labels = np.concatenate(in_one_dtype(vectors))

    def decode(self, X: Array) -> Array:
        """The label of each code. Fails if one has none."""
        codes = _input.contiguous(X, np.float32 if X.dtype == np.float32 else np.float64)
        found = _core.preprocessing.label_indices(codes, self._starts, runner())
        indices = found["indices"]
        if not found["are_all_found"]:
            self._find_special(X, indices)
        for code, own_indices in self._special:
            # The core drops fractions, so it may have taken such a code for a category's.
            if float(code) % 1 > 0:
                is_code = (float(code) == X) & (own_indices != _NOT_FOUND)
                np.copyto(indices, own_indices, where=is_code)
        dtype = self._labels.dtype
        if dtype.hasobject or dtype.itemsize != indices.itemsize:
            return self._labels.take(indices)
        # Each label replaces its index, since fresh memory costs more than the look-up.
        return self._labels.take(indices, out=indices.view(dtype), mode="clip")

    def _find_special(self, X: Array, indices: Array) -> None:
        """Fills in the `indices` that were not found."""
        rows, columns = np.divmod(np.flatnonzero(indices == _NOT_FOUND), X.shape[1])
        codes = X[rows, columns]
        found = np.full(len(codes), _NOT_FOUND)
        for code, own_indices in self._special:
            is_code = np.isnan(codes) if is_nan(code) else code == codes
            found = np.where(is_code & (found == _NOT_FOUND), own_indices[columns], found)
        if len(invalid := np.flatnonzero(found == _NOT_FOUND)):
            first = invalid[columns[invalid].argmin()]
            raise ValueError(
                f"Column {columns[first]} of X has the code {codes[first]}, which stands for no "
                "category."
            )
        indices[rows, columns] = found
