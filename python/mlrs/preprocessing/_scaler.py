"""What the scalers share: applying a list of operations, forwards or back, in place if asked."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, NoReturn

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from mlrs._estimator.state import Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._table import names, verbatim
from mlrs._tools.columnwise import Columns, ColumnStep, Numbers, Selection
from mlrs._tools.columnwise.columns import Operation

#: The values that are scaled at a time in place. It is a heuristic: enough for several threads, and
#: little memory beside a table for which copying matters.
_BATCH_VALUES = 2**20


class Scaler(ColumnStep):
    """A step that maps each column by a shift and a factor, and keeps NaN."""

    #: A scaler from scikit-learn computes as it did, since a tree after it may see the last digit.
    #: For float32 rows it rounds the "results" of all operations, or their "operands" as well.
    _rounding: str | None = None
    _saved: ClassVar[Declaration] = (Field("rounding", source="_rounding"),)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def fit_transform(self, X: Table, y: Any = None, **fit_params: Any) -> Table:
        """Fit to a table, and scale it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            The training samples, in which NaN is a missing value.
        y : object, default=None
            It is ignored.
        **fit_params : dict
            Further arguments of `fit`.

        Returns
        -------
        X_new : ndarray or sparse matrix of shape (n_samples, n_features)
            The scaled samples, which are float32 if X is, and else float64.
        """
        if self.copy:
            return super().fit_transform(X, y, **fit_params)
        return self.fit(X, y, **fit_params).transform(X)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """Get the names of the output's columns, which are those of the input.

        Parameters
        ----------
        input_features : array-like of str or None, default=None
            The input's names, which must be any that the fit saw. None stands for those, or else
            for "x0", "x1" and so on.

        Returns
        -------
        feature_names_out : ndarray of shape (n_features,)
            The names, as objects.
        """
        return self._input_names(input_features)

    def _reads_numbers(self) -> bool:
        return True

    def _operations(self) -> list[Operation]:
        raise NotImplementedError

    def _original_operations(self) -> list[Operation]:
        """Those of scikit-learn's class."""
        return self._operations()

    def _operations_on(self, numbers: Numbers) -> list[Operation]:
        if self._rounding is None:
            return self._operations()
        if numbers.dtype != np.float32:
            return self._original_operations()
        operations: list[Operation] = []
        for name, operand in self._original_operations():
            if self._rounding == "operands" and operand is not None:
                operand = operand.astype(np.float32).astype(np.float64)
            operations += [(name, operand), ("round", None)]
        return operations

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(self._rounding in (None, "results", "operands"), "rounding")

    def _inverse_operations(self) -> list[Operation]:
        raise NotImplementedError

    def _map_sparse(self, matrix: Table, *, is_inverse: bool, copy: bool) -> Columns:
        raise NotImplementedError

    def _map(self, columns: Columns) -> Columns:
        if columns.is_sparse:
            return self._map_sparse(columns.matrix, is_inverse=False, copy=True)
        numbers = columns.numbers()
        return numbers.then(*self._operations_on(numbers))

    def _transform(self, X: Table, copy: bool) -> Table:
        columns = self._read(X, reset=False)
        if columns.is_sparse:
            return self._map_sparse(columns.matrix, is_inverse=False, copy=copy).output()
        numbers = columns.numbers()
        return _applied(self._operations_on(numbers), numbers, None if copy else X)

    def _inverse_transform(self, X: Table, copy: bool) -> Table:
        """As in scikit-learn, names are not checked, and a scaler of one column takes any width."""
        self._check_fitted("scale_")
        # An array has no use for the names, and listing them takes as long as scaling a row.
        expected = None if isinstance(X, np.ndarray) else names.fitted(self)
        columns = Selection(verbatim.open_cells(X, expected))
        if columns.is_sparse:
            return self._map_sparse(columns.matrix, is_inverse=True, copy=copy).output()
        width = columns.shape[1]
        operations = self._inverse_operations()
        for _, operand in operations:
            if operand is not None and len(operand) not in (1, width):
                self._refuse_width(width, len(operand))
        return _applied(operations, columns.numbers(), None if copy else X)

    def _refuse_width(self, width: int, expected: int) -> NoReturn:
        raise ValueError(
            f"X has {width} features, but {type(self).__name__} is expecting {expected} features "
            "as input."
        )

    def _operand(self, attribute: str) -> Array:
        """A fitted attribute as the core borrows it. Programs often set these by hand."""
        value = getattr(self, attribute)
        if value is None:
            raise NotFittedError(f"The settings of the last fit gave no {attribute}. Fit again.")
        return np.ascontiguousarray(value, np.float64)


@contextmanager
def naming_refusals(numbers: Numbers) -> Iterator[Any]:
    """Gives `numbers` as the core takes them, and names the column of a value that it refuses."""
    (block,) = numbers.blocks()
    try:
        yield block
        return
    except ValueError as error:
        refusal = error
    numbers.explain_refusal()
    raise refusal


def _applied(operations: list[Operation], numbers: Numbers, target: Table) -> Array:
    """The numbers after the operations: in `target` if it is an array that can take them."""
    is_array = type(target) in (np.ndarray, np.memmap)
    if not (is_array and target.flags.writeable and target.dtype == numbers.dtype):
        return numbers.then(*operations).dense()
    # An error must come before any row has changed.
    numbers.explain_refusal()
    step = max(1, _BATCH_VALUES // target.shape[1])
    for start in range(0, len(target), step):
        batch = np.asarray(target[start : start + step])
        batch[...] = Numbers(batch).then(*operations).dense()
    return np.asarray(target)
