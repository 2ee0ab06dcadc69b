"""The classifier and the regressor of histogram boosting."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from mlrs import _input
from mlrs._checks import rules
from mlrs._input import Array, Table
from mlrs.ensemble._boosting.base import BoostingClassifier, BoostingRegressor
from mlrs.ensemble._boosting.dataset import Dataset
from mlrs.ensemble._boosting.histogram import HistogramBoosting


class HistGradientBoostingClassifier(BoostingClassifier, HistogramBoosting):
    """A classifier that sums many small trees, grown on binned features.

    Each feature is cut into bins once. Each stage then grows a tree (or one for each class)
    that takes a Newton step on the loss, splitting first the leaf with the largest gain.

    X may be sparse, or a raw table with text, dates, infinities and missing values. A categorical
    feature may have any number of categories, and is split into two subsets of them. Missing values
    go to the side of a split that did better in training, or to the larger side if there were none.

    Parameters
    ----------
    loss : "log_loss" or callable, default="log_loss"
        What is minimised. "log_loss" is the negative log-likelihood. A function is called as
        ``loss(y_true, raw_prediction)``, with the indices of the classes as floats, and with scores
        in the shape that `decision_function` gives. It returns ``(gradients, hessians)`` in that
        shape, or ``(gradients, hessians, losses)`` with a loss for each sample, all without
        weights. No Hessian may be negative. The scores are still read as log-odds, or by softmax.
        An instance of one of scikit-learn's loss classes works too.
    learning_rate : float, default=0.1
        What each tree is multiplied by. A lower rate needs more stages, and often predicts better.
    max_iter : int, default=100
        The maximum number of stages.
    max_leaf_nodes : int or None, default=31
        The maximum number of leaves in a tree, at least 2. None sets no limit.
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_samples_leaf : int, default=20
        A split must leave at least this many samples on each side, whatever their weights. Samples
        of weight zero do not count.
    l2_regularization : float, default=0.0
        What is added to a leaf's sum of Hessians, which shrinks the values of small leaves.
    max_features : float, default=1.0
        The fraction of the features that each node draws as candidates.
    max_bins : int, default=255
        The maximum number of bins of a numeric feature, from 2 to 255. Missing values have one
        more. A feature with no more distinct values than this loses nothing.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        For each feature, 1 if the score may only rise with it, -1 if it may only fall, and 0
        for no constraint. A dict gives those by the features' names. A categorical feature must
        have 0, and there may be only two classes.
    interaction_cst : "pairwise", "no_interactions", list or None, default=None
        Which features may appear together on a path from the root to a leaf: any two, only one, or
        those of one group in a list of groups of indices. The features that are in no group form
        one more. None allows all.
    warm_start : bool, default=False
        Whether `fit` keeps the stages of the last fit, and adds more up to `max_iter`.
    early_stopping : "auto" or bool, default="auto"
        Whether to stop when the score no longer improves. "auto" does so if there is an `X_val`, or
        if more than 10,000 samples have weight and there is a loss or a scorer to watch.
    scoring : str, callable or None, default="loss"
        What early stopping watches: "loss", the name of a scorer, a function
        ``scorer(estimator, X, y)``, or None for the estimator's `score`. A scorer gets X as
        numbers, and the estimator's answers for that X cost no prediction.
    validation_fraction : float, int or None, default=0.1
        The fraction or the number of samples that early stopping holds out, in proportion to the
        classes. With None, it watches the training samples.
    n_iter_no_change : int, default=10
        The fit stops when none of this many stages has improved on the one before them.
    tol : float, default=1e-07
        The change in the score that counts as an improvement.
    verbose : int or bool, default=0
        Whether to draw a progress bar. It shows the validation loss, or else the training loss.
    random_state : int, RandomState or None, default=None
        Seeds the held-out samples, the subsamples and the draws of features. An int gives the same
        result on every run, at any number of threads, and holds out the same samples as it does in
        scikit-learn.
    class_weight : dict, "balanced" or None, default=None
        A factor for the weights of each class's training samples. "balanced" gives every class the
        same total weight. It does not apply to `X_val`.
    subsample : float, default=1.0
        The fraction of the training samples that each stage draws, without replacement.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_iter_ : int
        The number of stages.
    do_early_stopping_ : bool
        Whether the fit was to stop early.
    train_score_ : ndarray of shape (n_iter_ + 1,)
        The negated loss or the scorer's score on the training samples, before the first stage and
        after each. A scorer gets about 10,000 of them at most. It is empty without early stopping.
    validation_score_ : ndarray of shape (n_iter_ + 1,)
        The same for the validation samples. It is empty if there are none.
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
    GradientBoostingClassifier : Boosting of trees whose splits are exact.
    RandomForestClassifier : An average of deep trees, which needs less tuning.

    References
    ----------
    - Friedman (2001). Greedy function approximation: a gradient boosting machine.
    - Chen and Guestrin (2016). XGBoost: a scalable tree boosting system.
    - Ke and others (2017). LightGBM: a highly efficient gradient boosting decision tree.

    Examples
    --------
    >>> from mlrs.ensemble import HistGradientBoostingClassifier
    >>> X = [["red", 1], ["red", 2], ["blue", 1], ["blue", 2]] * 20
    >>> model = HistGradientBoostingClassifier().fit(X, [0, 0, 1, 1] * 20)
    >>> model.predict([["blue", 2]])
    array([1])
    """

    _rules: ClassVar = HistogramBoosting._rules | {
        "loss": rules.one_of("log_loss") | rules.CALLABLE,
        "class_weight": rules.CLASS_WEIGHT,
    }

    def __init__(
        self,
        loss: Any = "log_loss",
        *,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        class_weight: Any = None,
        subsample: float = 1.0,
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def staged_decision_function(self, X: Table) -> Iterator[Array]:
        """Compute the scores after each stage.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        scores : generator of ndarray of shape (n_samples,) or (n_samples, n_classes)
            What `decision_function` gives with the first stage alone, with the first two, and so
            on.
        """
        yield from map(self._squeezed, self._predict_stages(X, "scores"))

    def _apply_class_weight(self, data: Dataset) -> Dataset:
        if self.class_weight is None:
            return data
        codes = data.y.astype(np.intp)
        weights = _input.with_class_weights(self.class_weight, self.classes_, codes, data.weights)
        return data._replace(weights=weights)


class HistGradientBoostingRegressor(BoostingRegressor, HistogramBoosting):
    """A regressor that sums many small trees, grown on binned features.

    Each feature is cut into bins once. Each stage then grows a tree
    that takes a Newton step on the loss, splitting first the leaf with the largest gain.

    X may be sparse, or a raw table with text, dates, infinities and missing values. A categorical
    feature may have any number of categories, and is split into two subsets of them. Missing values
    go to the side of a split that did better in training, or to the larger side if there were none.

    Parameters
    ----------
    loss : str or callable, default="squared_error"
        What is minimised: "squared_error", "absolute_error", "quantile" (the pinball loss),
        "poisson" (for targets that are not negative) or "gamma" (for positive ones). The last two
        boost the logarithm of the prediction. A function is called as
        ``loss(y_true, raw_prediction)``, and returns ``(gradients, hessians)`` or
        ``(gradients, hessians, losses)``, each with an entry for every sample and without weights.
        No Hessian may be negative. An instance of one of scikit-learn's loss classes works too.
    quantile : float or None, default=None
        The quantile that ``loss="quantile"`` predicts, between 0 and 1.
    learning_rate : float, default=0.1
        What each tree is multiplied by. A lower rate needs more stages, and often predicts better.
    max_iter : int, default=100
        The maximum number of stages.
    max_leaf_nodes : int or None, default=31
        The maximum number of leaves in a tree, at least 2. None sets no limit.
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_samples_leaf : int, default=20
        A split must leave at least this many samples on each side, whatever their weights. Samples
        of weight zero do not count.
    l2_regularization : float, default=0.0
        What is added to a leaf's sum of Hessians, which shrinks the values of small leaves.
    max_features : float, default=1.0
        The fraction of the features that each node draws as candidates.
    max_bins : int, default=255
        The maximum number of bins of a numeric feature, from 2 to 255. Missing values have one
        more. A feature with no more distinct values than this loses nothing.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    monotonic_cst : array-like of shape (n_features,), dict or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and 0
        for no constraint. A dict gives those by the features' names. A categorical feature must
        have 0.
    interaction_cst : "pairwise", "no_interactions", list or None, default=None
        Which features may appear together on a path from the root to a leaf: any two, only one, or
        those of one group in a list of groups of indices. The features that are in no group form
        one more. None allows all.
    warm_start : bool, default=False
        Whether `fit` keeps the stages of the last fit, and adds more up to `max_iter`.
    early_stopping : "auto" or bool, default="auto"
        Whether to stop when the score no longer improves. "auto" does so if there is an `X_val`, or
        if more than 10,000 samples have weight and there is a loss or a scorer to watch.
    scoring : str, callable or None, default="loss"
        What early stopping watches: "loss", the name of a scorer, a function
        ``scorer(estimator, X, y)``, or None for the estimator's `score`. A scorer gets X as
        numbers, and the estimator's answers for that X cost no prediction.
    validation_fraction : float, int or None, default=0.1
        The fraction or the number of samples that early stopping holds out. With None, it watches
        the training samples.
    n_iter_no_change : int, default=10
        The fit stops when none of this many stages has improved on the one before them.
    tol : float, default=1e-07
        The change in the score that counts as an improvement. For the loss, and for scorers
        whose names start with "neg_", it shrinks with targets
        in small units.
    verbose : int or bool, default=0
        Whether to draw a progress bar. It shows the validation loss, or else the training loss.
    random_state : int, RandomState or None, default=None
        Seeds the held-out samples, the subsamples and the draws of features. An int gives the same
        result on every run, at any number of threads, and holds out the same samples as it does in
        scikit-learn.
    subsample : float, default=1.0
        The fraction of the training samples that each stage draws, without replacement.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    n_iter_ : int
        The number of stages.
    do_early_stopping_ : bool
        Whether the fit was to stop early.
    train_score_ : ndarray of shape (n_iter_ + 1,)
        The negated loss or the scorer's score on the training samples, before the first stage and
        after each. A scorer gets about 10,000 of them at most. It is empty without early stopping.
    validation_score_ : ndarray of shape (n_iter_ + 1,)
        The same for the validation samples. It is empty if there are none.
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
    GradientBoostingRegressor : Boosting of trees whose splits are exact.
    RandomForestRegressor : An average of deep trees, which needs less tuning.

    References
    ----------
    - Friedman (2001). Greedy function approximation: a gradient boosting machine.
    - Chen and Guestrin (2016). XGBoost: a scalable tree boosting system.
    - Ke and others (2017). LightGBM: a highly efficient gradient boosting decision tree.

    Examples
    --------
    >>> from mlrs.ensemble import HistGradientBoostingRegressor
    >>> X = [["red", 1], ["red", 2], ["blue", 1], ["blue", 2]] * 20
    >>> model = HistGradientBoostingRegressor().fit(X, [1, 2, 5, 6] * 20)
    >>> model.predict([["blue", 2]]).round(2)
    array([6.])
    """

    _rules: ClassVar = HistogramBoosting._rules | {
        "loss": rules.one_of("squared_error", "absolute_error", "quantile", "poisson", "gamma")
        | rules.CALLABLE,
        "quantile": rules.real(0, 1, "[]") | rules.NONE,
    }

    def __init__(
        self,
        loss: Any = "squared_error",
        *,
        quantile: float | None = None,
        learning_rate: float = 0.1,
        max_iter: int = 100,
        max_leaf_nodes: int | None = 31,
        max_depth: int | None = None,
        min_samples_leaf: int = 20,
        l2_regularization: float = 0.0,
        max_features: float = 1.0,
        max_bins: int = 255,
        categorical_features: Any = "auto",
        monotonic_cst: Any = None,
        interaction_cst: Any = None,
        warm_start: bool = False,
        early_stopping: bool | str = "auto",
        scoring: Any = "loss",
        validation_fraction: float | None = 0.1,
        n_iter_no_change: int = 10,
        tol: float = 1e-7,
        verbose: int = 0,
        random_state: Any = None,
        subsample: float = 1.0,
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())
