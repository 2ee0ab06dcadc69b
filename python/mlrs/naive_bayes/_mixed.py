"""Naive Bayes for tables of both measurements and categories."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator.state import (
    Codec,
    Declaration,
    Derived,
    Field,
    State,
    record,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.naive_bayes import _category_counts
from mlrs.naive_bayes._base import PRIOR_RULES, Batch
from mlrs.naive_bayes._categorical import CategoryModel, category_counts
from mlrs.naive_bayes._category_counts import CategoryCounts, EncodedTable
from mlrs.naive_bayes._gaussian import gaussian_joint_log_proba
from mlrs.naive_bayes._partitioned import Summary

_STATISTICS = record("moments", "categories", "counts")


def _save_statistics(statistics: tuple[Array, CategoryCounts]) -> Any:
    moments, counts = statistics
    return _STATISTICS.encode((moments, *counts))


def _load_statistics(saved: State) -> tuple[Array, CategoryCounts]:
    moments, categories, counts = _STATISTICS.decode(saved)
    return moments, CategoryCounts(categories, counts)


def _is_categorical(model: MixedNB) -> Array:
    return _table.schema_of(model).is_categorical(model.n_features_in_)


class MixedNB(CategoryModel):
    """Naive Bayes for a table that has both continuous and categorical features.

    Within each class, a numeric feature has a normal distribution, and a categorical feature has
    the smoothed frequencies of its categories. A missing value or an unseen category is left out of
    the likelihood. scikit-learn has no such class.

    Parameters
    ----------
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold booleans or text, even text that spells numbers, unless it has over 12 distinct values
        and some have fractions. "from_dtype" goes by a categorical dtype alone. An array-like is a
        boolean mask, or a list of indices or names. None takes no column. In `partial_fit`, the
        first batch that has a value in a column decides its kind.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.
    alpha : float, default=1.0
        The pseudo-count that is added to every count of a category. 1 is Laplace smoothing, and 0
        is no smoothing.
    var_smoothing : float, default=1e-9
        Each variance is raised by this fraction of the largest variance of any feature, or of 1e6
        times the feature's own variance if that is less. The cap keeps a feature in large units
        from drowning the others.
    fit_prior : bool, default=True
        Whether the class priors are the weighted class frequencies. If False, they are equal.
    class_prior : array-like of shape (n_classes,) or None, default=None
        The prior probability of each class, in the order of `classes_`. It overrides `fit_prior`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior probability of each class.
    is_categorical_ : ndarray of shape (n_features,)
        Whether each feature is categorical.
    theta_ : ndarray of shape (n_classes, n_numeric_features)
        The mean of each numeric feature in each class.
    var_ : ndarray of shape (n_classes, n_numeric_features)
        The smoothed variance of each numeric feature in each class. It is zero for a constant
        feature, which is left out of the likelihood.
    epsilon_ : float
        The largest amount that smoothing added to any variance.
    categories_ : list of ndarray
        For each categorical feature, its categories in order.
    n_categories_ : ndarray of int
        For each categorical feature, its number of categories.
    category_count_ : list of ndarray of shape (n_classes, n_categories)
        For each categorical feature, the weighted count of each category in each class.
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each categorical feature, the smoothed ``log P(category | class)``.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    GaussianNB : The model for continuous features alone.
    CategoricalNB : The model for categorical features alone.

    Examples
    --------
    >>> from mlrs.naive_bayes import MixedNB
    >>> X = [[150, "red"], [170, "green"], [110, "yellow"], [120, None]]
    >>> MixedNB().fit(X, ["apple", "apple", "banana", "banana"]).predict([[160, "yellow"]]).tolist()
    ['apple']
    """

    is_categorical_: Array

    _rules: ClassVar = {
        "categorical_features": _table.CHOICE,
        "handle_unknown": _table.UNKNOWN,
        "alpha": rules.NON_NEGATIVE,
        "var_smoothing": rules.NON_NEGATIVE,
        **PRIOR_RULES,
    }
    _saved: ClassVar[Declaration] = (
        Field("statistics", source="_statistics", codec=Codec(_save_statistics, _load_statistics)),
        Field("means", "n_classes n_numeric", source="theta_"),
        Field("variances", "n_classes n_numeric", source="var_"),
        Field("epsilon"),
        Field("feature_log_prob"),
        Derived("is_categorical_", _is_categorical, "n_features"),
        Derived("category_count_", lambda model: category_counts(model, model._statistics[1])),
    )

    def __init__(
        self,
        *,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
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

    def _policy(self) -> _table.Policy:
        return _table.Policy(self.categorical_features, takes_booleans=True)

    def _read(self, X: Table, *, reset: bool) -> EncodedTable:
        was_categorical = None if reset else self.is_categorical_
        batch = self._read_levels(X, reset=reset)
        self._mark_categorical()
        if was_categorical is not None and (was_categorical != self.is_categorical_).any():
            self._statistics = self._rearranged(was_categorical)
        return batch

    def _mark_categorical(self) -> None:
        self.is_categorical_ = _is_categorical(self)

    def _rearranged(self, was_categorical: Array) -> tuple[Array, CategoryCounts]:
        """The statistics, after columns that had no values so far have turned out categorical."""
        moments, (categories, counts) = self._statistics
        is_categorical = self.is_categorical_
        stays_numeric = ~is_categorical[~was_categorical]
        moments = moments[:, stays_numeric.repeat(moments.shape[1] // max(1, len(stays_numeric)))]
        listed = iter(categories)
        categories = [next(listed) if was else [] for was in was_categorical[is_categorical]]
        return _input.contiguous(moments), CategoryCounts(categories, counts)

    def _split(self, table: Array) -> tuple[Array, Array]:
        """The numeric columns, and the categorical."""
        chosen = self.is_categorical_
        if not chosen.any():
            return table, table[:, :0]
        # Checking before the split lets an error give the column's index in the user's table.
        _core.check_rows(table, None)
        return _input.contiguous(table[:, ~chosen]), _input.contiguous(table[:, chosen])

    def _summarize(self, batch: Batch) -> Summary:
        numbers, codes = self._split(batch.X.table)
        moments = np.empty((batch.n_classes, 0))
        counts = CategoryCounts([], moments)
        if numbers.size:
            result = _core.bayes.gaussian_statistics(batch.to_core(numbers), runner())
            moments = result["statistics"]
            totals = result["class_totals"]
        if codes.size:
            levels = [column for column in batch.X.levels if column is not None]
            counts, totals = _category_counts.count(batch._replace(X=EncodedTable(codes, levels)))
        return Summary((moments, counts), totals)

    def _merge(self, first: Any, second: Any) -> Any:
        first_moments, first_counts = first
        second_moments, second_counts = second
        _core.bayes.gaussian_merge(second_moments, first_moments, runner())
        return second_moments, _category_counts.merged(first_counts, second_counts)

    def _update_parameters(self) -> None:
        moments, counts = self._statistics
        normals = _core.bayes.gaussian_normals(moments, self.var_smoothing, runner())
        self.theta_ = normals["means"]
        self.var_ = normals["variances"]
        self.epsilon_ = normals["epsilon"]
        self._update_from_counts(counts, counts.categories)

    def _categorical_columns(self) -> list[int]:
        return np.flatnonzero(self.is_categorical_).tolist()

    def _joint_log_proba(self, X: Table) -> Array:
        numbers, codes = self._split(_table.read(self, X, accept_sparse=False))
        if not codes.size:
            return gaussian_joint_log_proba(self, numbers, self._log_priors())
        joint = self._categorical_joint_log_proba(codes, self._category_codes())
        if numbers.size:
            joint += gaussian_joint_log_proba(self, numbers, np.zeros(len(self.classes_)))
        return joint
