"""Forests that classify."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs.ensemble._forest import Forest
from mlrs.tree import DecisionTreeClassifier, _params
from mlrs.tree._base import Targets, TreeClassifier


class _ForestClassifier(TreeClassifier, Forest):
    _rules: ClassVar = Forest._rules | {
        "criterion": _params.CLASS_CRITERIA,
        "class_weight": rules.one_of("balanced_subsample") | _params.CLASS_WEIGHT,
    }
    _tree_class = DecisionTreeClassifier

    def _learn_targets_and_weights(
        self, y: Any, sample_weight: Any, n_rows: int, *, is_warm: bool
    ) -> tuple[Targets, Array | None]:
        before = self.classes_ if is_warm else None
        targets, weights = super()._learn_targets_and_weights(
            y, sample_weight, n_rows, is_warm=is_warm
        )
        if before is not None:
            pairs = (
                zip(before, self.classes_, strict=True)
                if self.n_outputs_ > 1
                else [(before, self.classes_)]
            )
            if not all(np.array_equal(old, new) for old, new in pairs):
                raise ValueError(
                    f"warm_start needs the classes of the first fit, {before}. Got {self.classes_}."
                )
        return targets, weights

    def _apply_class_weight(
        self, targets: Targets, weights: Array | None
    ) -> tuple[Array | None, bool]:
        by_bag = self.class_weight == "balanced_subsample"
        if by_bag and self.bootstrap:
            return weights, True
        class_weight = "balanced" if by_bag else self.class_weight
        return self._times_class_weights(targets, weights, class_weight), False

    def _record_out_of_bag(self, predicted: Array, targets: Targets, scored: Array) -> None:
        assert not isinstance(targets, np.ndarray)
        labels = targets["labels"]
        counts = targets["n_classes"]

        # scikit-learn's shape is (rows, classes, outputs), padded with zeros to the most classes.
        probabilities = np.zeros((len(labels), max(counts), len(counts)))
        is_class = np.arange(max(counts)) < np.c_[counts]
        probabilities.transpose(0, 2, 1)[:, is_class] = predicted
        has_one_output = self.n_outputs_ == 1
        self.oob_decision_function_ = probabilities[:, :, 0] if has_one_output else probabilities

        y_true = labels[scored].astype(int)
        y_pred = probabilities[scored].argmax(axis=1)
        if not scored.any():
            self.oob_score_ = np.nan
        elif not callable(self.oob_score):
            self.oob_score_ = float((y_true == y_pred).all(axis=1).mean())
        elif has_one_output:
            self.oob_score_ = self.oob_score(y_true[:, 0], y_pred[:, 0])
        else:
            self.oob_score_ = self.oob_score(y_true, y_pred)


class RandomForestClassifier(_ForestClassifier):
    """A random forest, which averages the class probabilities of many decision trees.

    Each tree grows on its own bootstrap sample, and takes the best split among `max_features`
    features drawn at each node. Numeric splits are exact: nothing is binned.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values. A categorical feature is split into two subsets of its categories, with no
    encoding, and one with many categories is split only on evidence that they matter. Missing
    values go to the side of a split that did better in training, or to the larger side if the node
    saw none.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce: the Gini index, or the entropy in bits. "log_loss" is
        another name for "entropy".
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        A node with fewer samples than this is a leaf. A float is a fraction of the training samples
        whose weight is not zero, rounded up.
    min_samples_leaf : int or float, default=1
        A split must leave at least this many samples on each side. A float is a fraction of the
        training samples whose weight is not zero, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        A split must leave at least this fraction of the total sample weight on each side, from 0 to
        0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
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
        `bootstrap`. True measures accuracy. A callable ``f(y_true, y_pred)`` is used instead, and
        gets indices into `classes_`.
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
        classes must be those of the first fit.
    class_weight : dict, list of dict, "balanced", "balanced_subsample" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``, or a list with a dict
        for each output. "balanced" gives every class the same total weight, and
        "balanced_subsample" does so within each tree's bootstrap sample. None gives each class a
        factor of 1.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. A subtree is pruned unless it lowers
        the weighted impurity by more than this for each leaf that it adds. 0 does not prune.
    max_samples : int, float or None, default=None
        The size of each bootstrap sample, which needs `bootstrap`. A float is a fraction of the
        total sample weight, and may exceed 1. None is the number of samples whose weight is not
        zero.
    monotonic_cst : array-like of shape (n_features,) or None, default=None
        For each feature, 1 if the probability of ``classes_[1]`` may only rise with it, -1 if it
        may only fall, and 0 for no constraint. It needs two classes and one output, and a
        categorical feature must have 0.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The fitted trees, which predict indices into `classes_`. Indexing the forest, or iterating
        over it, gives them too.
    estimator : DecisionTreeClassifier
        An unfitted tree of the kind that the forest grows.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the parameters that the trees share.
    estimators_samples_ : list of ndarray
        The indices of the samples drawn for each tree, with repeats.
    oob_score_ : float
        The out-of-bag score, present only with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag class probabilities, present only with `oob_score`. Several outputs add a
        third axis. A sample that no tree left out has NaN, and does not count in the score.
    classes_ : ndarray of shape (n_classes,), or list of ndarray
        The class labels, sorted. With several outputs, a list with those of each.
    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes, or with several outputs, that of each.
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
    ExtraTreesClassifier : A forest whose splits are drawn at random.
    mlrs.tree.DecisionTreeClassifier : A single tree.

    References
    ----------
    - Breiman (2001). Random forests.

    Examples
    --------
    >>> from mlrs.ensemble import RandomForestClassifier
    >>> X, y = [["red", 1], ["blue", 2]] * 10, ["stop", "go"] * 10
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([["red", 1]]).tolist()
    ['stop']
    """

    _splitter = "best"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = True,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())


class ExtraTreesClassifier(_ForestClassifier):
    """Extremely randomised trees: a forest of classification trees with random splits.

    Each node draws one random split for each of `max_features` candidate features, and keeps the
    best of those. By default there is no bootstrap, so every tree sees all the samples.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values. A categorical feature is split into two subsets of its categories, with no
    encoding, and one with many categories is split only on evidence that they matter. Missing
    values go to the side of a split that did better in training, or to the larger side if the node
    saw none.

    Parameters
    ----------
    n_estimators : int, default=100
        The number of trees.
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce: the Gini index, or the entropy in bits. "log_loss" is
        another name for "entropy".
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_samples_split : int or float, default=2
        A node with fewer samples than this is a leaf. A float is a fraction of the training samples
        whose weight is not zero, rounded up.
    min_samples_leaf : int or float, default=1
        A split must leave at least this many samples on each side. A float is a fraction of the
        training samples whose weight is not zero, rounded up.
    min_weight_fraction_leaf : float, default=0.0
        A split must leave at least this fraction of the total sample weight on each side, from 0 to
        0.5.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
        The number of candidate features drawn at each node: a count, a fraction of the features,
        the square root or base-2 logarithm of their number, or all of them for None. More are drawn
        while all the candidates are constant in the node.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree, which then grows best first: the leaf with the
        greatest gain is split next. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the decrease in impurity, times the node's fraction of the total
        weight, is at least this.
    bootstrap : bool, default=False
        Whether each tree grows on a bootstrap sample, drawn with replacement in proportion to the
        sample weights. Otherwise every tree grows on all the samples.
    oob_score : bool or callable, default=False
        Whether to score each training sample by the trees that did not see it, which needs
        `bootstrap`. True measures accuracy. A callable ``f(y_true, y_pred)`` is used instead, and
        gets indices into `classes_`.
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
        classes must be those of the first fit.
    class_weight : dict, list of dict, "balanced", "balanced_subsample" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``, or a list with a dict
        for each output. "balanced" gives every class the same total weight, and
        "balanced_subsample" does so within each tree's bootstrap sample. None gives each class a
        factor of 1.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. A subtree is pruned unless it lowers
        the weighted impurity by more than this for each leaf that it adds. 0 does not prune.
    max_samples : int, float or None, default=None
        The size of each bootstrap sample, which needs `bootstrap`. A float is a fraction of the
        total sample weight, and may exceed 1. None is the number of samples whose weight is not
        zero.
    monotonic_cst : array-like of shape (n_features,) or None, default=None
        For each feature, 1 if the probability of ``classes_[1]`` may only rise with it, -1 if it
        may only fall, and 0 for no constraint. It needs two classes and one output, and a
        categorical feature must have 0.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        The fitted trees, which predict indices into `classes_`. Indexing the forest, or iterating
        over it, gives them too.
    estimator : DecisionTreeClassifier
        An unfitted tree of the kind that the forest grows.
    estimator_params : tuple of str
        The names of the parameters that the forest passes on to its trees.
    estimator_ : DecisionTreeClassifier
        An unfitted tree with the parameters that the trees share.
    estimators_samples_ : list of ndarray
        The indices of the samples drawn for each tree, with repeats.
    oob_score_ : float
        The out-of-bag score, present only with `oob_score`.
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        The out-of-bag class probabilities, present only with `oob_score`. Several outputs add a
        third axis. A sample that no tree left out has NaN, and does not count in the score.
    classes_ : ndarray of shape (n_classes,), or list of ndarray
        The class labels, sorted. With several outputs, a list with those of each.
    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes, or with several outputs, that of each.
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
    RandomForestClassifier : A forest that searches for the best split of each candidate feature.

    References
    ----------
    - Geurts, Ernst and Wehenkel (2006). Extremely randomized trees.

    Examples
    --------
    >>> from mlrs.ensemble import ExtraTreesClassifier
    >>> model = ExtraTreesClassifier(random_state=0).fit([[0], [1], [8], [9]], [0, 0, 1, 1])
    >>> model.predict([[0.5], [8.5]])
    array([0, 1])
    """

    _splitter = "random"

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        bootstrap: bool = False,
        oob_score: bool | Callable[[Array, Array], float] = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        max_samples: float | None = None,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())
