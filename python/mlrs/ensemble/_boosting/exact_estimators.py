"""The classifier and the regressor of exact boosting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mlrs import _input
from mlrs._checks import rules
from mlrs._estimator.state import Declaration, Derived
from mlrs._input import Array, Table
from mlrs.ensemble._boosting import losses
from mlrs.ensemble._boosting.base import BoostingClassifier, BoostingRegressor
from mlrs.ensemble._boosting.dataset import Dataset
from mlrs.ensemble._boosting.exact import ExactBoosting, init_rule

if TYPE_CHECKING:
    from mlrs._core.ensemble import LossSpec


class GradientBoostingClassifier(BoostingClassifier, ExactBoosting):
    """A classifier that sums many small trees, whose splits are exact.

    Each stage fits a regression tree (or one for each class) to the negative gradient of the loss,
    and then sets each leaf by a line search. Nothing is binned, and the features are ranked once
    for all stages.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values, which are treated as in `mlrs.tree.DecisionTreeRegressor`.

    Parameters
    ----------
    loss : {"log_loss", "exponential"}, default="log_loss"
        What is minimised: the negative log-likelihood, or AdaBoost's loss, which is for two
        classes only.
    learning_rate : float, default=0.1
        What each tree is multiplied by. A lower rate needs more stages, and often predicts better.
    n_estimators : int, default=100
        The maximum number of stages.
    subsample : float, default=1.0
        The fraction of the training samples that each stage draws, without replacement. Below 1,
        the others give the out-of-bag scores.
    criterion : {"deprecated", "squared_error", "friedman_mse"}, default="deprecated"
        Has no effect, because these all choose the same splits.
    min_samples_split : int or float, default=2
        A node with fewer samples than this is a leaf. A float is a fraction of the training samples
        whose weight is not zero, rounded up.
    min_samples_leaf : int or float, default=1
        A split must leave at least this many samples on each side. A float is a fraction of the
        training samples whose weight is not zero, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        A split must leave at least this fraction of the total sample weight on each side, from 0 to
        0.5.
    max_depth : int or None, default=3
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the decrease in the squared error of the gradients, times the node's
        fraction of the total weight, is at least this.
    init : estimator, "zero" or None, default=None
        The model that the first stage starts from. None is the frequencies of the classes, and
        "zero" is scores of zero. An estimator needs `fit` and `predict_proba`. A copy of it is
        fitted on X as numbers, and on the indices of the classes.
    random_state : int, RandomState or None, default=None
        Seeds the held-out samples, the subsamples and the draws of features. An int gives the same
        result on every run, at any number of threads, and holds out the same samples as it does in
        scikit-learn.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number of candidate features drawn at each node: a count, a fraction of the features,
        the square root or base-2 logarithm of their number, or all of them for None.
    verbose : int or bool, default=0
        Whether to draw a progress bar. It shows the validation loss, or else the training loss.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree, which then grows best first. None sets no limit.
    warm_start : bool, default=False
        Whether `fit` keeps the stages of the last fit, and adds more up to `n_estimators`.
    validation_fraction : float, default=0.1
        The fraction of the samples that early stopping holds out, in proportion to the classes.
    n_iter_no_change : int or None, default=None
        The fit stops at a stage whose validation loss improves on none of this many before it. None
        runs every stage, and holds nothing out.
    tol : float, default=0.0001
        The fall in the loss that counts as an improvement.
    ccp_alpha : float, default=0.0
        The cost of a leaf in the minimal cost-complexity pruning of each tree. 0 does not prune.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
        The trees, whose leaves have not been multiplied by the learning rate.
    n_estimators_ : int
        The number of stages, which is `n_estimators` unless the fit stopped early.
    init_ : estimator or "zero"
        The model that the first stage starts from.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss after each stage, on the samples that it drew. The log loss of two classes is
        doubled, which gives the deviance.
    oob_scores_ : ndarray of shape (n_estimators_,)
        The same on the samples that each stage left out. It is present only if `subsample` is
        below 1, as are the next two.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        How far each of `oob_scores_` is below the one before it.
    oob_score_ : float
        The last of `oob_scores_`.
    max_features_ : int
        The number of candidate features that `max_features` came to.
    n_trees_per_iteration_ : int
        The number of trees in a stage: 1 for two classes, and otherwise one for each class.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the gain of all the splits.
    categories_ : list of length n_features
        For each feature, the list of its categories, or None if it is numeric.
    is_categorical_ : ndarray of shape (n_features,) or None
        Whether each feature is categorical. It is None if no feature is.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    HistGradientBoostingClassifier : Boosting on binned features, which is faster on large tables.

    References
    ----------
    - Friedman (2001). Greedy function approximation: a gradient boosting machine.
    - Friedman (2002). Stochastic gradient boosting.

    Examples
    --------
    >>> from mlrs.ensemble import GradientBoostingClassifier
    >>> X = [["red", 1], ["red", 2], ["blue", 1], ["blue", 2]]
    >>> model = GradientBoostingClassifier().fit(X, [0, 0, 1, 1])
    >>> model.predict([["blue", 2]])
    array([1])
    """

    _rules: ClassVar = ExactBoosting._rules | {
        "loss": rules.one_of("log_loss", "exponential"),
        "init": init_rule("predict_proba"),
    }
    _saved: ClassVar[Declaration] = (Derived("n_classes_", lambda model: len(model.classes_)),)

    def __init__(
        self,
        *,
        loss: str = "log_loss",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def apply(self, X: Table) -> Array:
        """Find the leaf that each sample reaches in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators, n_trees_per_iteration)
            The index of each leaf among the nodes of its own tree, as a float.
        """
        return self._leaves(X)

    def predict(self, X: Table) -> Array:
        """Predict the class with the highest probability.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A label from `classes_` for each sample. As in scikit-learn, a tie goes to the second of
            two classes, and to the first of more.
        """
        return self._likeliest(self._predict(X, "scores"))

    def staged_predict(self, X: Table) -> Iterator[Array]:
        """Predict the class with the highest probability after each stage.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        labels : generator of ndarray of shape (n_samples,)
            What `predict` gives with the first stage alone, with the first two, and so on.
        """
        yield from map(self._likeliest, self._predict_stages(X, "scores"))

    def _likeliest(self, scores: Array) -> Array:
        return self._labels(scores[:, 0] >= 0 if scores.shape[1] == 1 else scores.argmax(axis=1))

    def staged_decision_function(self, X: Table) -> Iterator[Array]:
        """Compute the scores after each stage.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        scores : generator of ndarray of shape (n_samples, n_trees_per_iteration)
            What `decision_function` gives with the first stage alone, with the first two, and so
            on. As in scikit-learn, the scores of two classes are a column.
        """
        return self._predict_stages(X, "scores")

    def _learn_dataset(self, X: Table, y: Any, sample_weight: Any, *, is_warm: bool) -> Dataset:
        data = super()._learn_dataset(X, y, sample_weight, is_warm=is_warm)
        self.n_classes_ = len(self.classes_)
        n_weighted = np.count_nonzero(np.bincount(data.y[data.weighted_rows()].astype(np.intp)))
        if not n_weighted:
            raise ValueError(_input.NO_WEIGHT)
        if n_weighted == 1:
            raise ValueError(
                "y contains 1 class after sample_weight trimmed classes with zero weights, while a "
                "minimum of 2 classes are required."
            )
        return data

    def _loss_spec(self) -> LossSpec:
        if self.loss == "exponential" and self.n_classes_ > 2:
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification problem, you have "
                f"n_classes={self.n_classes_}. Use loss='log_loss'."
            )
        return losses.named(self.loss, self._count_scores())


class GradientBoostingRegressor(BoostingRegressor, ExactBoosting):
    """A regressor that sums many small trees, whose splits are exact.

    Each stage fits a regression tree to the negative gradient of the loss, and then sets each leaf
    by a line search. Nothing is binned, and the features are ranked once for all stages.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values, which are treated as in `mlrs.tree.DecisionTreeRegressor`.

    Parameters
    ----------
    loss : {"squared_error", "absolute_error", "huber", "quantile"}, default="squared_error"
        What is minimised. "huber" is the squared error for small residuals and the absolute error
        for large ones. "quantile" is the pinball loss.
    learning_rate : float, default=0.1
        What each tree is multiplied by. A lower rate needs more stages, and often predicts better.
    n_estimators : int, default=100
        The maximum number of stages.
    subsample : float, default=1.0
        The fraction of the training samples that each stage draws, without replacement. Below 1,
        the others give the out-of-bag scores.
    criterion : {"deprecated", "squared_error", "friedman_mse"}, default="deprecated"
        Has no effect, because these all choose the same splits.
    min_samples_split : int or float, default=2
        A node with fewer samples than this is a leaf. A float is a fraction of the training samples
        whose weight is not zero, rounded up.
    min_samples_leaf : int or float, default=1
        A split must leave at least this many samples on each side. A float is a fraction of the
        training samples whose weight is not zero, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        A split must leave at least this fraction of the total sample weight on each side, from 0 to
        0.5.
    max_depth : int or None, default=3
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the decrease in the squared error of the gradients, times the node's
        fraction of the total weight, is at least this.
    init : estimator, "zero" or None, default=None
        The model that the first stage starts from. None is the constant that minimises the loss,
        and "zero" is scores of zero. An estimator needs `fit` and `predict`. A copy of it is fitted
        on X as numbers.
    random_state : int, RandomState or None, default=None
        Seeds the held-out samples, the subsamples and the draws of features. An int gives the same
        result on every run, at any number of threads, and holds out the same samples as it does in
        scikit-learn.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number of candidate features drawn at each node: a count, a fraction of the features,
        the square root or base-2 logarithm of their number, or all of them for None.
    alpha : float, default=0.9
        The quantile that ``loss="quantile"`` predicts. For "huber", the quantile of the absolute
        residuals at which the loss turns from squared to absolute.
    verbose : int or bool, default=0
        Whether to draw a progress bar. It shows the validation loss, or else the training loss.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree, which then grows best first. None sets no limit.
    warm_start : bool, default=False
        Whether `fit` keeps the stages of the last fit, and adds more up to `n_estimators`.
    validation_fraction : float, default=0.1
        The fraction of the samples that early stopping holds out.
    n_iter_no_change : int or None, default=None
        The fit stops at a stage whose validation loss improves on none of this many before it. None
        runs every stage, and holds nothing out.
    tol : float, default=0.0001
        The fall in the loss that counts as an improvement. It shrinks with targets in small units.
    ccp_alpha : float, default=0.0
        The cost of a leaf in the minimal cost-complexity pruning of each tree. 0 does not prune.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    estimators_ : ndarray of DecisionTreeRegressor of shape (n_estimators_, n_trees_per_iteration_)
        The trees, whose leaves have not been multiplied by the learning rate.
    n_estimators_ : int
        The number of stages, which is `n_estimators` unless the fit stopped early.
    init_ : estimator or "zero"
        The model that the first stage starts from.
    train_score_ : ndarray of shape (n_estimators_,)
        The mean loss after each stage, on the samples that it drew.
    oob_scores_ : ndarray of shape (n_estimators_,)
        The same on the samples that each stage left out. It is present only if `subsample` is
        below 1, as are the next two.
    oob_improvement_ : ndarray of shape (n_estimators_,)
        How far each of `oob_scores_` is below the one before it.
    oob_score_ : float
        The last of `oob_scores_`.
    max_features_ : int
        The number of candidate features that `max_features` came to.
    n_trees_per_iteration_ : int
        The number of trees in a stage, which is 1.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the gain of all the splits.
    categories_ : list of length n_features
        For each feature, the list of its categories, or None if it is numeric.
    is_categorical_ : ndarray of shape (n_features,) or None
        Whether each feature is categorical. It is None if no feature is.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    HistGradientBoostingRegressor : Boosting on binned features, which is faster on large tables.

    References
    ----------
    - Friedman (2001). Greedy function approximation: a gradient boosting machine.
    - Friedman (2002). Stochastic gradient boosting.

    Examples
    --------
    >>> from mlrs.ensemble import GradientBoostingRegressor
    >>> X = [["red", 1], ["red", 2], ["blue", 1], ["blue", 2]]
    >>> model = GradientBoostingRegressor().fit(X, [1, 2, 5, 6])
    >>> model.predict([["blue", 2]]).round(2)
    array([6.])
    """

    _rules: ClassVar = ExactBoosting._rules | {
        "loss": rules.one_of("squared_error", "absolute_error", "huber", "quantile"),
        "init": init_rule("predict"),
        "alpha": rules.real(0, 1),
    }

    def __init__(
        self,
        *,
        loss: str = "squared_error",
        learning_rate: float = 0.1,
        n_estimators: int = 100,
        subsample: float = 1.0,
        criterion: str = "deprecated",
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_depth: int | None = 3,
        min_impurity_decrease: float = 0.0,
        init: Any = None,
        random_state: Any = None,
        max_features: float | str | None = None,
        alpha: float = 0.9,
        verbose: int = 0,
        max_leaf_nodes: int | None = None,
        warm_start: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int | None = None,
        tol: float = 1e-4,
        ccp_alpha: float = 0.0,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def apply(self, X: Table) -> Array:
        """Find the leaf that each sample reaches in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators)
            The index of each leaf among the nodes of its own tree, as a float.
        """
        return self._leaves(X)[:, :, 0]

    def _loss_spec(self) -> LossSpec:
        return losses.named(self.loss, quantile=self.alpha)
