"""The isolation forest."""

from __future__ import annotations

from collections.abc import Callable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field, Sizes, each, record, require
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs.ensemble._base import BaseForest
from mlrs.tree import DecisionTreeRegressor, _params
from mlrs.tree._base import empty_predictor_cache

if TYPE_CHECKING:
    from mlrs._core import Runner
    from mlrs._core.ensemble import SubsamplesSpec

#: The size of a subsample that the paper found to be enough.
_AUTO_SAMPLES = 256


class _Subsamples(NamedTuple):
    """How one fit drew its trees' rows and features, which follow from each tree's seed."""

    n_rows: int
    weights: Array | None
    n_draws: int
    n_drawn_features: int
    bootstrap: bool
    seeds: list[int]

    def to_core(self, n_features: int) -> SubsamplesSpec:
        return {
            "n_rows": self.n_rows,
            "n_features": n_features,
            "weights": self.weights,
            "n_draws": self.n_draws,
            "n_drawn_features": self.n_drawn_features,
            "bootstrap": self.bootstrap,
            "seeds": self.seeds,
        }


_SUBSAMPLES = record(
    "n_samples",
    "sample_weight",
    "n_draws",
    "n_drawn_features",
    "bootstrap",
    "seeds",
    build=_Subsamples._make,
)


class IsolationForest(OutlierMixin, BaseForest):
    """Finds outliers as the samples that random splits soon separate from the others.

    Each tree splits a small subsample at random. The fewer splits a sample passes on its way to a
    leaf, on average, the lower its score. The features need no scaling.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values. A categorical feature is split into two random subsets of its categories, so
    rare categories, and those never seen, tend to lower a score.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    max_samples : "auto", int or float, default="auto"
        The number of samples drawn for each tree, which is at most the number whose weight is not
        zero. A float is a fraction of those, and "auto" is 256.
    contamination : "auto" or float, default="auto"
        The fraction of the training samples to call outliers, above 0 and at most 0.5. With "auto",
        an outlier is a sample that scores below -0.5.
    max_features : int or float, default=1.0
        The number of features drawn for each tree. A float is a fraction of the features.
    bootstrap : bool, default=False
        Whether samples are drawn with replacement. A sample then counts as often as it is drawn.
    n_jobs : int or None, default=None
        The maximum number of threads for fitting and scoring. None and -1 use every available core,
        and -2 all but one. In scikit-learn, None means one. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the subsamples and the splits. An int gives the same result on every run, at any
        number of threads.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds more until there are `n_estimators`.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    estimators_ : list of DecisionTreeRegressor
        The fitted trees. Each takes all the columns of X, and predicts a sample's path length.
    estimator_ : DecisionTreeRegressor
        An unfitted tree with the parameters that the trees share.
    estimators_samples_ : list of ndarray
        The indices of the samples drawn for each tree.
    estimators_features_ : list of ndarray
        The indices of the features drawn for each tree.
    max_samples_ : int
        The number of samples drawn for each tree of the last fit.
    offset_ : float
        The score below which a sample is an outlier.
    categories_ : list of length n_features
        For each feature, the list of its categories, or None if it is numeric.
    is_categorical_ : ndarray of shape (n_features,) or None
        Whether each feature is categorical. It is None if no feature is.
    n_outputs_ : int
        The number of values that a tree predicts, which is 1.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    References
    ----------
    - Liu, Ting and Zhou (2008). Isolation forest.

    Examples
    --------
    >>> from mlrs.ensemble import IsolationForest
    >>> X = [[20.1], [20.2], [20.2], [20.3], [20.4], [35.0]]
    >>> IsolationForest(random_state=0).fit(X).predict([[20.2], [40.0]])
    array([ 1, -1])
    """

    _rules: ClassVar = BaseForest._rules | {
        "max_samples": rules.one_of("auto") | rules.integer(1) | _params.fraction(),
        "contamination": rules.one_of("auto") | rules.real(0, 0.5, "(]"),
        "max_features": rules.integer(1) | _params.fraction(),
        "categorical_features": _table.CHOICE,
        "handle_unknown": _table.UNKNOWN,
    }
    _tree_class = DecisionTreeRegressor

    #: An entry for each fit that added trees.
    _subsamples: list[_Subsamples]
    _saved: ClassVar[Declaration] = (
        Field("subsamples", source="_subsamples", codec=each(_SUBSAMPLES)),
        Field("max_samples"),
        Field("offset"),
    )

    def __init__(
        self,
        *,
        n_estimators: int = 100,
        max_samples: str | float = "auto",
        contamination: str | float = "auto",
        max_features: float = 1.0,
        bootstrap: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        return tags

    @fitting
    def fit(self, X: Table, y: Any = None, sample_weight: Any = None) -> Self:
        """Grow the trees, and set the score that divides outliers from inliers.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, which may have categories, dates and missing values.
        y : None, default=None
            Ignored.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. Samples
            are drawn in proportion to their weights. A sample of weight zero changes nothing.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If `max_features` exceeds the number of features, or a warm start has fewer trees than
            the last fit.

        Warns
        -----
        UserWarning
            If `max_samples` exceeds the number of samples, or a warm start adds no tree.
        """
        kept = self._kept_trees()
        X = self._learn_rows(X, is_warm=bool(kept))
        n_rows, n_features = X.shape
        weights = _input.sample_weights(sample_weight, n_rows)
        self.n_outputs_ = 1
        self.max_samples_ = self._n_draws(_params.n_weighted(n_rows, weights))
        subsamples = _Subsamples(
            n_rows,
            # The weights are copied, since the subsamples are drawn from them again later.
            None if weights is None else weights.copy(),
            self.max_samples_,
            _params.n_drawn_features(self.max_features, n_features),
            bool(self.bootstrap),
            self._seeds()[len(kept) :],
        )

        rows = _input.to_core(X)
        with self._progress() as run:
            rust_trees = _core.ensemble.grow_isolation_trees(
                rows, self._count_categories(), subsamples.to_core(n_features), run
            )
        self._predictor_cache = empty_predictor_cache()
        self._subsamples = [*(self._subsamples if kept else []), subsamples]
        self.estimators_ = kept + self._as_estimators(rust_trees, subsamples.seeds, 1)
        self.offset_ = self._offset(rows, weights)
        return self

    def score_samples(self, X: Table) -> Array:
        """Score how ordinary each sample is.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            The negative of the paper's anomaly score, from -1 to 0. Outliers score lowest.
        """
        return self._scores(self._queries(X))

    def decision_function(self, X: Table) -> Array:
        """Compute how far each sample's score is above `offset_`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            The differences, which are negative for outliers.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Table) -> Array:
        """Tell outliers from inliers.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for an inlier.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    @property
    def estimators_samples_(self) -> list[Array]:
        """The samples that each tree grew on, drawn again from its seed at each use.

        Returns
        -------
        indices : list of ndarray
            For each tree, the indices of its samples in increasing order, with any repeats.
        """
        return self._draw_again(_core.ensemble.subsample_rows)

    @property
    def estimators_features_(self) -> list[Array]:
        """The features that each tree could split on, drawn again from its seed at each use.

        Returns
        -------
        indices : list of ndarray
            For each tree, the indices of its features in increasing order.
        """
        return self._draw_again(_core.ensemble.subsample_features)

    def _draw_again(self, draw: Callable[[SubsamplesSpec, Runner], list[Array]]) -> list[Array]:
        self._check_fitted("estimators_")
        drawn: dict[int, Array] = {}
        for subsamples in self._subsamples:
            indices = draw(subsamples.to_core(self.n_features_in_), runner())
            drawn.update(zip(subsamples.seeds, indices, strict=True))
        if any(tree.random_state not in drawn for tree in self.estimators_):
            raise AttributeError("A tree in estimators_ was grown by another forest.")
        return [drawn[tree.random_state] for tree in self.estimators_]

    def _n_draws(self, n_rows: int) -> int:
        if isinstance(self.max_samples, str):
            return min(_AUTO_SAMPLES, n_rows)
        if not isinstance(self.max_samples, Integral):
            return max(1, int(self.max_samples * n_rows))
        if int(self.max_samples) > n_rows:
            warn(
                f"There are only {n_rows} samples, so max_samples will be set to n_samples for "
                f"estimation, and not to {self.max_samples}.",
                UserWarning,
            )
        return min(int(self.max_samples), n_rows)

    def _offset(self, rows: CoreTable, weights: Array | None) -> float:
        if isinstance(self.contamination, str):
            return -0.5
        scores = self._scores(rows)
        counted = scores if weights is None else scores[weights > 0]
        return float(np.percentile(counted, 100 * self.contamination))

    def _scores(self, rows: CoreTable) -> Array:
        scorer: _core.ensemble.IsolationScorer = self._packed_trees()
        return scorer.score_samples(rows, runner(self.n_jobs))

    def _pack(self, rust_trees: list[_core.tree.Tree]) -> Any:
        return _core.ensemble.IsolationScorer(rust_trees, runner(self.n_jobs))

    def _member_params(self) -> dict[str, Any]:
        return {
            "splitter": "random",
            "max_features": 1,
            "max_depth": max(1, int(self.max_samples_ - 1).bit_length()),
            "categorical_features": self.categorical_features,
            "handle_unknown": self.handle_unknown,
        }

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(isinstance(self._subsamples, list), "subsamples")
        require(isinstance(self.offset_, Real), "offset_")
