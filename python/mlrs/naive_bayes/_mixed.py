"""Naive Bayes for tables of both measurements and categories."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from mlrs import _categories, _core, _input
from mlrs import _rules as rules
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.naive_bayes import _tally
from mlrs.naive_bayes._base import PRIOR_RULES, Batch
from mlrs.naive_bayes._categorical import CategoryModel
from mlrs.naive_bayes._gaussian import gaussian_joint
from mlrs.naive_bayes._tally import Encoded, Tally


class MixedNB(CategoryModel):
    """Naive Bayes for a raw table: a normal distribution for numbers, and counts for categories.

    Parameters
    ----------
    categorical_features : "auto", or a list of names, indices or booleans, default="auto"
        "auto" takes columns of strings, booleans or a categorical dtype, as the first batch has
        them. The rest are Gaussian.
    alpha : float, default=1.0
        Added to every count of a category.
    var_smoothing : float, default=1e-9
        As for `GaussianNB`.
    fit_prior, class_prior
        As for `MultinomialNB`.

    Attributes
    ----------
    is_categorical_ : ndarray of shape (n_features,)
    theta_, var_, epsilon_
        As for `GaussianNB`, over the numeric columns.
    categories_, n_categories_, category_count_, feature_log_prob_
        As for `CategoricalNB`, over the categorical columns, with only the categories seen.
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.naive_bayes import MixedNB
    >>> X = [[150, "red"], [170, "green"], [110, "yellow"], [120, None]]
    >>> MixedNB().fit(X, ["apple", "apple", "banana", "banana"]).predict([[160, "yellow"]]).tolist()
    ['apple']
    """

    _rules: ClassVar = {
        "categorical_features": _categories.CHOICE,
        "alpha": rules.NON_NEGATIVE,
        "var_smoothing": rules.NON_NEGATIVE,
        **PRIOR_RULES,
    }

    def __init__(
        self,
        *,
        categorical_features: Any = "auto",
        alpha: float = 1.0,
        var_smoothing: float = 1e-9,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = False
        return tags

    def _read(self, X: Table, *, reset: bool) -> Encoded:
        choice = self.categorical_features
        if not reset:
            choice = self.is_categorical_ if self.is_categorical_.any() else None
        table, found = _categories.learn(
            self, X, choice, reset=reset, accept_sparse=False, takes_booleans=True
        )
        codebook = found or [None] * table.shape[1]
        self.is_categorical_: Array = np.array([codes is not None for codes in codebook])
        return Encoded(table, codebook)

    def _split(self, table: Array) -> tuple[Array, Array]:
        """The numeric columns, and the categorical."""
        chosen = self.is_categorical_
        if not chosen.any():
            return table, table[:, :0]
        # So that an error names the column as the user counts it.
        _categories.refuse_infinity(table)
        return _input.contiguous(table[:, ~chosen]), _input.contiguous(table[:, chosen])

    def _summarise(self, batch: Batch) -> tuple[Any, Array]:
        numbers, codes = self._split(batch.X.table)
        cells = np.empty((batch.n_classes, 0))
        tally = Tally([], cells)
        if numbers.size:
            cells, totals = _core.gaussian_statistics(batch._replace(X=numbers), runner())
        if codes.size:
            codebook: _categories.Codebook = [c for c in batch.X.codebook if c is not None]
            tally, totals = _tally.count(batch._replace(X=Encoded(codes, codebook)))
        return (cells, tally), totals

    def _merge(self, first: Any, second: Any) -> Any:
        return _core.gaussian_merge(first[0], second[0]), _tally.merged(first[1], second[1])

    def _derive(self) -> None:
        cells, tally = self._statistics
        self.theta_, self.var_, self.epsilon_ = _core.gaussian_fit(cells, self.var_smoothing)
        self._derive_from(tally)

    def _chosen(self) -> Iterable[bool]:
        return self.is_categorical_

    def _joint(self, X: Table) -> Array:
        numbers, codes = self._split(self._encode(X))
        if not codes.size:
            return gaussian_joint(self, numbers, self._log_priors())
        joint = self._category_joint(codes)
        if numbers.size:
            joint += gaussian_joint(self, numbers, np.zeros(len(self.classes_)))
        return joint
