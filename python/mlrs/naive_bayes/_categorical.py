"""Naive and semi-naive Bayes for categories."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
    Sizes,
    record,
    require,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._table import names
from mlrs._table.levels import Codes
from mlrs.naive_bayes import _category_counts
from mlrs.naive_bayes._base import PRIOR_RULES, Batch, NaiveBayes
from mlrs.naive_bayes._category_counts import Categories, CategoryCounts, EncodedTable
from mlrs.naive_bayes._partitioned import CategoryFit, Summary

if TYPE_CHECKING:
    from mlrs._core.bayes import CategoryArrays

#: A column with a larger number holds identifiers, and not codes counted from zero.
_MAX_CODE = 2**20


def _levels(model: CategoryModel) -> list[_table.Levels]:
    """The levels of each categorical column, from the schema."""
    schema = _table.schema_of(model)
    columns = map(schema.levels, sorted(schema.kinds))
    return [levels for levels in columns if levels is not None]


def _n_categories(model: CategoryModel) -> Array:
    return np.array(list(map(len, _levels(model))), dtype=np.int64)


def _as_levels(categories: Sequence[Any]) -> _table.Levels:
    return Codes(len(categories)) if isinstance(categories, range) else _table.Levels(categories)


def category_counts(model: CategoryModel, counts: CategoryCounts) -> list[Array]:
    """`category_count_` from saved counts, which need not have every one of the categories."""
    # This comes first, so that a small file cannot ask for a large table of zeros.
    shapes = [(len(counts.counts), len(levels)) for levels in _levels(model)]
    is_sized = [log_probs.shape for log_probs in model.feature_log_prob_] == shapes
    require(is_sized and counts.counts.ndim == 2, "feature_log_prob_")
    return counts.reindexed([levels.values for levels in _levels(model)]).by_column()


class CategoryModel(NaiveBayes):
    """A model that reads raw tables, and counts their categories."""

    _saved: ClassVar[Declaration] = (
        Field(
            "statistics",
            source="_statistics",
            codec=record("categories", "counts", build=CategoryCounts._make),
        ),
        Field("class_log_prior", "n_classes"),
        Derived("n_categories_", _n_categories, "n_categorical"),
    )
    _partitioned_fit = CategoryFit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = True
        return tags

    @property
    def categories_(self) -> list[Array]:
        """The categories of each categorical feature.

        Returns
        -------
        categories : list of ndarray
            For each such feature, its categories in order.
        """
        self._check_fitted("n_categories_")
        return [np.fromiter(levels, object, len(levels)) for levels in _levels(self)]

    def _policy(self) -> _table.Policy:
        return _table.Policy(_table.EVERY)

    def _open(self, X: Table, *, is_fitted: bool) -> tuple[Table, bool]:
        """X, and whether the core can match its numbers with the categories by itself."""
        source = _table.open_table(X, names.fitted(self) if is_fitted else None)
        known = _table.schema_of(self).kinds.values() if is_fitted else ()
        are_whole = all(isinstance(kind, _table.Levels) and kind.are_whole for kind in known)
        return source, are_whole and source.holds_exact_floats()

    def _read(self, X: Table, *, reset: bool) -> EncodedTable:
        X, is_plain = self._open(X, is_fitted=not reset)
        if not is_plain:
            return self._read_levels(X, reset=reset)
        table = _table.learn(
            self, X, _table.Policy(), known=None if reset else _table.NUMBERS, accept_sparse=False
        )
        return EncodedTable(table, [None] * table.shape[1])

    def _read_levels(self, X: Table, *, reset: bool) -> EncodedTable:
        known = None if reset else _table.schema_of(self)
        table = _table.learn(self, X, self._policy(), known=known, accept_sparse=False)
        return EncodedTable(table, list(map(_table.schema_of(self).levels, range(table.shape[1]))))

    def _summarize(self, batch: Batch) -> Summary:
        return _category_counts.count(batch)

    def _merge(self, first: Any, second: Any) -> Any:
        return _category_counts.merged(first, second)

    def _set_categories(self, categories: Categories) -> None:
        levels = map(_as_levels, categories)
        schema = _table.schema_of(self)
        kinds = schema.kinds | dict(zip(self._categorical_columns(), levels, strict=True))
        _table.set_schema(self, replace(schema, kinds=kinds))
        self.n_categories_ = np.array([len(column) for column in categories], dtype=np.int64)
        self._update_log_priors()

    def _update_from_counts(self, counts: CategoryCounts, categories: Categories) -> None:
        self._set_categories(categories)
        counts = counts.reindexed(categories)
        self.category_count_ = counts.by_column()
        self.feature_log_prob_ = _core.bayes.categorical_log_probabilities(
            _input.contiguous(counts.counts),
            self._category_codes(),
            self._alphas().item(),
            runner(),
        )

    def _mark_categorical(self) -> None:
        """Records which columns the schema has as categories, in a model that takes others too."""

    def _categorical_columns(self) -> list[int]:
        return list(range(self.n_features_in_))

    def _category_codes(self) -> CategoryArrays:
        """The categories as their codes."""
        return {"values": None, "n_categories": self.n_categories_.tolist()}

    def _encode(self, X: Table) -> tuple[Array, CategoryArrays]:
        """X as numbers, and the numbers that its categories are."""
        X, is_plain = self._open(X, is_fitted=True)
        if not is_plain or self.handle_unknown == "error":
            return _table.read(self, X, accept_sparse=False), self._category_codes()
        table = _table.read(self, X, schema=_table.NUMBERS, accept_sparse=False)
        known = _levels(self)
        if all(isinstance(levels, Codes) for levels in known):
            return table, self._category_codes()
        return table, _category_counts.to_core([levels.as_floats for levels in known])

    def _categorical_joint_log_proba(self, table: Array, levels: CategoryArrays) -> Array:
        log_probs = [_input.contiguous(table, np.float64) for table in self.feature_log_prob_]
        return _core.bayes.categorical_joint_log_proba(
            table, levels, log_probs, self._log_priors(), runner()
        )

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        levels = map(_table.schema_of(self).levels, self._categorical_columns())
        require(list(levels) == _levels(self), "categories_")
        require(self.n_categories_.tolist() == list(map(len, _levels(self))), "n_categories_")


class CategoricalNB(CategoryModel):
    """Naive Bayes for categorical features.

    Unlike in scikit-learn, the categories need no encoding: they may be strings, numbers or the
    columns of a data frame. A missing value or an unseen category is left out of the likelihood.

    A column of whole numbers from 0 to 2**20 is taken to hold codes, as in scikit-learn, and every
    code up to its greatest is a category. In any other column, each distinct value is one.

    Parameters
    ----------
    alpha : float, default=1.0
        The pseudo-count that is added to every count of a category. 1 is Laplace smoothing, and 0
        is no smoothing.
    force_alpha : bool, default=True
        Whether to use `alpha` as it is. If False, a value below 1e-10 is raised to 1e-10, with a
        warning.
    fit_prior : bool, default=True
        Whether the class priors are the weighted class frequencies. If False, they are equal.
    class_prior : array-like of shape (n_classes,) or None, default=None
        The prior probability of each class, in the order of `classes_`. It overrides `fit_prior`.
    min_categories : int, array-like of shape (n_features,) or None, default=None
        The least number of categories in a column of codes, for all features or for each. It has no
        effect on other columns.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior probability of each class.
    categories_ : list of ndarray
        For each feature, its categories in order.
    n_categories_ : ndarray of int
        For each feature, its number of categories.
    category_count_ : list of ndarray of shape (n_classes, n_categories)
        For each feature, the weighted count of each category in each class.
    feature_log_prob_ : list of ndarray of shape (n_classes, n_categories)
        For each feature, the smoothed ``log P(category | class)``.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MixedNB : The same model, together with continuous features.
    AODE : A model in which features may depend on each other.

    Examples
    --------
    >>> from mlrs.naive_bayes import CategoricalNB
    >>> model = CategoricalNB().fit([["red", "round"], ["yellow", "long"]], ["apple", "banana"])
    >>> model.predict([["green", "long"]]).tolist()
    ['banana']
    """

    _rules: ClassVar = {
        "alpha": rules.NON_NEGATIVE,
        "force_alpha": rules.BOOL,
        **PRIOR_RULES,
        "min_categories": rules.integer(1, _MAX_CODE) | rules.ARRAY | rules.NONE,
        "handle_unknown": _table.UNKNOWN,
    }
    _saved: ClassVar[Declaration] = (
        Field("feature_log_prob"),
        Derived("category_count_", lambda model: category_counts(model, model._statistics)),
    )

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def _min_categories(self) -> list[int]:
        minimum = np.asarray(0 if self.min_categories is None else self.min_categories)
        if minimum.dtype.kind not in "iu" or (minimum > _MAX_CODE).any():
            raise ValueError(
                f"'min_categories' should have integral type, and be at most {_MAX_CODE}. "
                f"Got {self.min_categories!r} instead."
            )
        if minimum.shape not in ((), (self.n_features_in_,)):
            raise ValueError(
                f"'min_categories' should have shape ({self.n_features_in_},) when an array-like "
                f"is provided. Got {minimum.shape} instead."
            )
        counts: list[int] = np.full(self.n_features_in_, minimum).tolist()
        return counts

    def _update_parameters(self) -> None:
        columns = zip(self._statistics.categories, self._min_categories(), strict=True)
        filled: Categories = [
            range(max(int(column[-1]) + 1, minimum)) if _are_codes(column) else column
            for column, minimum in columns
        ]
        self._update_from_counts(self._statistics, filled)

    def _joint_log_proba(self, X: Table) -> Array:
        if _table.schema_of(self).is_literal and self.handle_unknown == "missing":
            # A model from scikit-learn cuts a fraction to a whole code, as the original does.
            numbers = _table.read(self, X, schema=_table.NUMBERS, accept_sparse=False)
            return self._categorical_joint_log_proba(np.trunc(numbers), self._category_codes())
        return self._categorical_joint_log_proba(*self._encode(X))


def _are_codes(column: Sequence[Any]) -> bool:
    """Whether some categories, which are in order, are all small whole numbers."""
    types = set(map(type, column))
    if not (types and types <= {int, bool, float} and column[0] >= 0 and column[-1] <= _MAX_CODE):
        return False
    return float not in types or not any(value % 1 for value in column)


class AODE(CategoryModel):
    """Averaged one-dependence estimators: a Bayes classifier for dependent categorical features.

    Each feature in turn is the parent on which all the others may depend, and the joint
    probabilities of these models are averaged. Every distinct value of a column is a category. A
    missing value or an unseen category is left out. A prediction costs about
    ``n_classes * n_features**2`` operations. scikit-learn has no such class.

    Parameters
    ----------
    alpha : float, default=1.0
        The pseudo-count that is added to every count of a category. 1 is Laplace smoothing, and 0
        is no smoothing.
    fit_prior : bool, default=True
        Whether the class priors are the weighted class frequencies. If False, they are equal.
    class_prior : array-like of shape (n_classes,) or None, default=None
        The prior probability of each class, in the order of `classes_`. It overrides `fit_prior`.
    min_parent_count : float, default=1
        The total sample weight that a category needs in order to be a parent. A sample with no such
        category is classified by naive Bayes.
    max_memory : float, default=1024
        The most memory for the model, in MiB. It takes ``16 * n_classes * L**2`` bytes for L
        categories over all features. A fit that needs more raises `MemoryError` before it counts.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior probability of each class.
    categories_ : list of ndarray
        For each feature, its categories in order.
    n_categories_ : ndarray of int
        For each feature, its number of categories.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    CategoricalNB : The naive model, which is far smaller.

    References
    ----------
    - Webb, Boughton and Wang (2005). Not so naive Bayes: aggregating one-dependence estimators.

    Examples
    --------
    Exclusive or, which no naive model can learn:

    >>> from mlrs.naive_bayes import AODE
    >>> X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    >>> AODE().fit(X, [0, 1, 1, 0]).predict(X)
    array([0, 1, 1, 0])
    """

    _rules: ClassVar = {
        "alpha": rules.NON_NEGATIVE,
        **PRIOR_RULES,
        "min_parent_count": rules.NON_NEGATIVE,
        "max_memory": rules.POSITIVE,
        "handle_unknown": _table.UNKNOWN,
    }
    _saved: ClassVar[Declaration] = (
        Field("pair_log_prob", source="_pair_log_prob"),
        Field("is_parent", source="_is_parent"),
    )

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_parent_count: float = 1,
        max_memory: float = 1024,
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def _check_memory(self, categories: Categories) -> None:
        sizes = [len(column) for column in categories]
        needed = 16 * len(self.classes_) * sum(sizes) ** 2 / 2**20
        if needed > self.max_memory:
            raise MemoryError(
                f"AODE needs {needed:,.1f} MiB for the pairs of {sum(sizes):,} categories, of "
                f"which column {sizes.index(max(sizes))} has {max(sizes):,}; max_memory is "
                f"{self.max_memory:,}. Bin or drop such columns, or use CategoricalNB or MixedNB."
            )

    def _summarize(self, batch: Batch) -> Summary:
        return _category_counts.count_pairs(batch, self._check_memory)

    def _merge(self, first: Any, second: Any) -> Any:
        self._check_memory(_category_counts.union(first, second))
        return super()._merge(first, second)

    def _update_parameters(self) -> None:
        categories, pairs = self._statistics
        self._set_categories(categories)
        n_categories, _, n_classes = pairs.shape
        conditionals = _core.bayes.aode_conditionals(
            pairs.reshape(n_categories, n_categories * n_classes),
            self._category_codes(),
            n_classes,
            self.alpha,
            self.min_parent_count,
            runner(),
        )
        self._pair_log_prob = conditionals["log_probs"]
        self._is_parent = conditionals["is_parent"]

    def _joint_log_proba(self, X: Table) -> Array:
        table, levels = self._encode(X)
        return _core.bayes.aode_joint_log_proba(
            table, levels, self._pair_log_prob, self._is_parent, self._log_priors(), runner()
        )
