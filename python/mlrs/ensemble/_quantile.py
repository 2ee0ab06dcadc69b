"""The quantile regression forest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator.state import Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.ensemble._regressors import ForestRegressor
from mlrs.tree._base import Targets


def _are_levels(value: Any) -> bool:
    try:
        levels = np.asarray(value)
    except ValueError:
        return False
    is_list = levels.dtype.kind in "iuf" and levels.ndim <= 1 and levels.size > 0
    return is_list and bool(((levels >= 0) & (levels <= 1)).all())


_LEVELS = rules.Rule(_are_levels, "a number from 0 to 1, a list of such numbers")
_QUANTILES = _LEVELS | rules.one_of("mean")


class RandomForestQuantileRegressor(ForestRegressor):
    """A random forest that predicts quantiles of the target, and so gives prediction intervals.

    The trees are those of `RandomForestRegressor`, and each leaf remembers all the training samples
    that reach it. A new sample's quantiles are those of the targets that share its leaves, weighted
    as in Meinshausen's paper. Any quantile can be asked for after one fit, and quantiles never
    cross. X may be a raw table with text, dates and missing values.

    scikit-learn has no such class.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    default_quantiles : float, array-like or "mean", default=0.5
        What `predict` gives when it is not told, as in `score` or a grid search.
    criterion : str, default="squared_error"
        The loss that splits reduce: "squared_error", "absolute_error" or "poisson" (the Poisson
        deviance, for targets that are not negative). "friedman_mse" is taken as "squared_error",
        which chooses the same splits.
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        A node with fewer samples than this is a leaf. A float is a fraction of the training samples
        whose weight is not zero, rounded up.
    min_samples_leaf : int or float, default=5
        A split must leave at least this many samples on each side. A float is a fraction of the
        training samples whose weight is not zero, rounded up. The default is Breiman's for
        regression. Smaller leaves can leave too few targets to show the tails of a distribution.
    min_weight_fraction_leaf : float, default=0.0
        A split must leave at least this fraction of the total sample weight on each side, from 0 to
        0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default=1.0
        The number of candidate features drawn at each node: a count, a fraction of the features,
        the square root or base-2 logarithm of their number, or all of them for None. More are drawn
        while all the candidates are constant in the node.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree, which then grows best first: the leaf with the
        greatest gain is split next. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the decrease in impurity, times the node's fraction of the total
        weight, is at least this.
    bootstrap : bool, default=True
        Whether each tree grows on a bootstrap sample, drawn with replacement in proportion to the
        sample weights. Otherwise every tree grows on all the samples.
    oob_score : bool or callable, default=False
        Whether to score each training sample by the trees that did not see it, which needs
        `bootstrap`. True measures R², and a callable ``f(y_true, y_pred)`` is used instead.
        What is scored is the mean, and not a quantile.
    n_jobs : int or None, default=None
        The maximum number of threads for fitting and predicting. None and -1 use every available
        core, and -2 all but one. In scikit-learn, None means one. The result does not depend on it.
    random_state : int, RandomState or None, default=None
        Seeds the bootstrap samples, and the random draws at each node. An int gives the same result
        on every run, at any number of threads.
    verbose : int, default=0
        Any value above 0 shows a progress bar during the fit.
    warm_start : bool, default=False
        Whether `fit` keeps the trees that it has, and adds more until there are `n_estimators`. The
        number of outputs must be that of the first fit. The leaves of all the trees are filled with
        the samples of the last fit.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. A subtree is pruned unless it lowers
        the weighted impurity by more than this for each leaf that it adds. 0 does not prune.
    max_samples : int, float or None, default=None
        The size of each bootstrap sample, which needs `bootstrap`. A float is a fraction of the
        total sample weight, and may exceed 1. None is the number of samples whose weight is not
        zero.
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
        The fitted trees. Indexing the forest, or iterating over it, gives them too.
    estimator : DecisionTreeRegressor
        An unfitted tree of the kind that the forest grows.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : DecisionTreeRegressor
        An unfitted tree with the parameters that the trees share.
    estimators_samples_ : list of ndarray
        The indices of the samples drawn for each tree, with repeats.
    oob_score_ : float
        The out-of-bag score, present only with `oob_score`.
    oob_prediction_ : ndarray of shape (n_samples,) or (n_samples, n_outputs)
        The out-of-bag means, present only with `oob_score`. A sample that no tree left out has
        NaN, and does not count in the score.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total decrease in weighted impurity, averaged over the trees.
    categories_ : list of length n_features
        For each feature, the list of its categories, or None if it is numeric.
    is_categorical_ : ndarray of shape (n_features,) or None
        Whether each feature is categorical. It is None if no feature is.
    n_outputs_ : int
        The number of columns of y.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    RandomForestRegressor : The same forest, which predicts only the mean.

    References
    ----------
    - Meinshausen (2006). Quantile regression forests.

    Examples
    --------
    >>> from mlrs.ensemble import RandomForestQuantileRegressor
    >>> X, y = [[0]] * 20 + [[1]] * 20, [*range(1, 21), *range(101, 121)]
    >>> model = RandomForestQuantileRegressor(random_state=0).fit(X, y)
    >>> model.predict([[1]], quantiles=[0.05, 0.5, 0.95])
    array([[101., 110., 119.]])
    """

    # A monotonic constraint on the leaves' means would not bind their quantiles.
    _rules: ClassVar = {
        name: rule for name, rule in ForestRegressor._rules.items() if name != "monotonic_cst"
    } | {"default_quantiles": _QUANTILES}
    _splitter = "best"
    # Every tree needs all the rows, which no partition has.
    _partitioned_fit = None

    _saved: ClassVar[Declaration] = (
        Field("targets", "n_samples n_outputs", source="_targets"),
        Field("sample_weight", source="_weights"),
        Field("tree_seeds", source="_tree_seeds"),
        Field("first_nodes", "n_trees", source="_first_nodes"),
        Field("leaf_indptr", "n_bounds", source="_leaf_indptr"),
        Field("leaf_rows", "n_entries", source="_leaf_rows"),
    )

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        default_quantiles: Any = 0.5,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 5,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def predict(self, X: Table, quantiles: Any = None) -> Array:
        """Predict quantiles of the target of each sample.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.
        quantiles : float, array-like of shape (n_quantiles,), "mean" or None, default=None
            The levels, from 0 to 1: ``[0.05, 0.95]`` gives a 90% interval. "mean" gives what
            `RandomForestRegressor` predicts, and None stands for `default_quantiles`.

        Returns
        -------
        predictions : ndarray of shape (n_samples, n_outputs, n_quantiles)
            For each level, the least training target whose cumulative weight reaches it. The second
            axis is absent if there is one output, and the last unless `quantiles` is a list.

        Raises
        ------
        ValueError
            If a level is not from 0 to 1, or `estimators_` has been changed since the fit.
        """
        quantiles = self.default_quantiles if quantiles is None else quantiles
        _QUANTILES.check("quantiles", quantiles, f"{type(self).__name__}.predict")
        if isinstance(quantiles, str):
            return super().predict(X)

        queries = self._queries(X)
        if [tree.random_state for tree in self.estimators_] != self._tree_seeds:
            raise ValueError(
                "estimators_ has changed since its leaves were filled. Fit again, with "
                "warm_start=True to keep the trees."
            )
        levels = np.asarray(quantiles, dtype=np.float64)
        predicted = _core.ensemble.predict_quantiles(
            self._predictor(),
            {
                "first_nodes": self._first_nodes,
                "indptr": self._leaf_indptr,
                "rows": self._leaf_rows,
                "targets": self._targets,
                "weights": self._weights,
            },
            queries,
            levels.ravel().tolist(),
            runner(self.n_jobs),
        )
        outputs = () if self.n_outputs_ == 1 else (self.n_outputs_,)
        return predicted.reshape(len(predicted), *outputs, *levels.shape)

    def _fill_leaves(self, X: Table, targets: Targets, weights: Array | None) -> None:
        assert isinstance(targets, np.ndarray)
        leaves = _core.ensemble.leaf_rows(
            self._rust_trees(), self._predictor(), _input.to_core(X), weights, runner(self.n_jobs)
        )
        self._first_nodes = leaves["first_nodes"]
        self._leaf_indptr = leaves["indptr"]
        self._leaf_rows = leaves["rows"]
        self._targets = targets.copy()
        self._weights = weights
        self._tree_seeds = [tree.random_state for tree in self.estimators_]

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(sizes["n_outputs"] == self.n_outputs_, "targets")
        require(np.isfinite(self._targets).all(), "targets")
        require(self._leaf_rows.max(initial=0) < sizes["n_samples"], "leaf_rows")
        if self._weights is not None:
            sizes.bind("sample_weight", np.shape(self._weights), "n_samples")
