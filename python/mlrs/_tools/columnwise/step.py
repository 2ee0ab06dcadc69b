"""The base class of a step that maps columns lazily."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.base import TransformerMixin

from mlrs._estimator import Estimator
from mlrs._estimator.callbacks import has_callbacks
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs._table import names, verbatim
from mlrs._tools.columnwise.columns import Columns, Selection


class ColumnStep(TransformerMixin, Estimator):
    """A transformer that writes `fit` and `_map`, and begins the first with `_read`."""

    _saved: ClassVar[Declaration] = (Field("time_columns", source="_time_columns"),)

    def _reads_numbers(self) -> bool:
        """Whether the step computes with its cells, and so takes times in seconds."""
        return False

    def _read(self, X: Table, *, reset: bool) -> Columns:
        """X as columns, whose number and names are recorded if `reset` and else checked."""
        expected = None
        if not reset:
            self._check_fitted("n_features_in_")
            expected = names.fitted(self)
        columns = X if isinstance(X, Columns) else Selection(verbatim.open_cells(X, expected))
        if not columns.shape[1]:
            raise ValueError(
                f"Found array with 0 feature(s) (shape={columns.shape}) while a minimum of 1 is "
                f"required by {type(self).__name__}."
            )
        if reset:
            names.record(self, columns)
        else:
            names.check(self, columns, expected)
        if self._reads_numbers():
            self._match_times(columns.time_columns(), reset=reset)
        return columns

    def _match_times(self, time_columns: list[int], *, reset: bool) -> None:
        """Records the columns of times, or refuses times where the fit had numbers."""
        if reset:
            self._set_present(_time_columns=time_columns or None)
            return
        for column in time_columns:
            if column not in vars(self).get("_time_columns", ()):
                raise ValueError(
                    f"Column {column} of X holds times, but {type(self).__name__} was fitted on "
                    "numbers there, whose unit it does not know. Convert the times to that unit."
                )

    def _map(self, columns: Columns) -> Columns:
        """What the fitted step makes of some columns, whose number and names have been checked."""
        raise NotImplementedError

    def transform(self, X: Table) -> Table:
        """Transform a table as the fit has learnt to.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a data frame, a dict or a list of dicts, with the columns of the fit.

        Returns
        -------
        X_new : ndarray or sparse matrix of shape (n_samples, n_features_out)
            The transformed table, whose columns `get_feature_names_out` names.
        """
        return lazy_transform(self, X).output()

    def fit_transform(self, X: Table, y: Any = None, **fit_params: Any) -> Table:
        """Fit to a table, and transform it.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            An array, a data frame, a dict or a list of dicts.
        y : object, default=None
            It is ignored.
        **fit_params : dict
            Further arguments of `fit`.

        Returns
        -------
        X_new : ndarray or sparse matrix of shape (n_samples, n_features_out)
            The transformed table, whose columns `get_feature_names_out` names.
        """
        # X is read once for both calls, unless a subclass or a callback expects X itself.
        if type(self).__module__.startswith("mlrs.") and not has_callbacks(self):
            columns = Selection(verbatim.open_cells(X))
            return lazy_transform(self.fit(columns, y, **fit_params), columns).output()
        return self.fit(X, y, **fit_params).transform(X)

    def _input_names(self, input_features: Any) -> Array:
        self._check_fitted("n_features_in_")
        return input_names(self, input_features)


def lazy_transform(step: ColumnStep, X: Table) -> Columns:
    """The result of `step.transform(X)`, not computed yet. X may be `Columns`."""
    return step._map(step._read(X, reset=False))


def input_names(model: Estimator, input_features: Any) -> Array:
    """The names of a fitted model's columns, checked against the argument of a request for them."""
    recorded: Array | None = getattr(model, "feature_names_in_", None)
    width = model.n_features_in_
    if input_features is None:
        if recorded is not None:
            return recorded.copy()
        return np.array([f"x{index}" for index in range(width)], dtype=object)
    given = np.asarray(input_features, dtype=object)
    if recorded is not None and not np.array_equal(given, recorded):
        raise ValueError("input_features is not equal to feature_names_in_")
    if len(given) != width:
        raise ValueError(
            f"input_features should have length equal to number of features ({width}), "
            f"got {len(given)}"
        )
    return given
