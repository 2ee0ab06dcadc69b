"""CART: trees of two-way splits."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs.tree import _params
from mlrs.tree._base import SingleTree, TreeClassifier, TreeRegressor
from mlrs.tree._structure import Tree


class Cart(SingleTree):
    """What the classifier and the regressor share."""

    _rules: ClassVar = _params.RULES | {"splitter": rules.one_of("best", "random")}
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    _saved: ClassVar[Declaration] = (Field("max_features"),)

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree on samples and their targets.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, which may have categories, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels for a classifier, or the target values for a regressor.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A sample
            of weight zero changes nothing.
        check_input : bool, default=True
            Has no effect, because the input is always checked.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        X = self._learn_rows(X)
        targets = self._learn_targets(y, X.shape[0])
        weights = _input.sample_weights(sample_weight, X.shape[0])
        if isinstance(self, TreeClassifier):
            weights = self._times_class_weights(targets, weights, self.class_weight)
        params = _params.tree_params(self, self.splitter, X.shape, weights)
        problem = self._problem(X, targets, weights)
        rust_tree = _core.tree.fit(problem, params, self._draw_seed(), runner())
        self.max_features_ = params["max_features"]
        self.tree_ = Tree._of(rust_tree, self)
        return self

    def cost_complexity_pruning_path(self, X: Table, y: Any, sample_weight: Any = None) -> Bunch:
        """Find the values of `ccp_alpha` at which pruning removes a subtree.

        A copy of this estimator is fitted with no pruning, and this one is left as it is.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, which may have categories, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels for a classifier, or the target values for a regressor.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1.

        Returns
        -------
        path : Bunch
            `ccp_alphas` is an array of those values in increasing order, from 0. `impurities` has
            the total weighted impurity of the leaves of the tree that is pruned at each.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        path = unpruned.tree_._rust_tree.pruning_path(runner())
        return Bunch(ccp_alphas=path["ccp_alphas"], impurities=path["impurities"])


class DecisionTreeClassifier(TreeClassifier, Cart):
    """A classification tree with binary splits (CART).

    Each node takes the split that reduces the impurity most, and each leaf predicts the weighted
    class frequencies of its training samples. Numeric splits are exact: nothing is binned.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values. A categorical feature is split into two subsets of its categories, with no
    encoding, and one with many categories is split only on evidence that they matter. Missing
    values go to the side of a split that did better in training, or to the larger side if the node
    saw none.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity that splits reduce: the Gini index, or the entropy in bits. "log_loss" is
        another name for "entropy".
    splitter : {"best", "random"}, default="best"
        "best" searches every split of each candidate feature. "random" draws one split for each
        candidate feature, and keeps the best of those.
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
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number of candidate features drawn at each node: a count, a fraction of the features,
        the square root or base-2 logarithm of their number, or all of them for None. More are drawn
        while all the candidates are constant in the node.
    random_state : int, RandomState or None, default=None
        Seeds the order in which each node tries the features, which also settles ties between
        equally good splits, and the draws of ``splitter="random"``. An int gives the same result on
        every run, at any number of threads.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree, which then grows best first: the leaf with the
        greatest gain is split next. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the decrease in impurity, times the node's fraction of the total
        weight, is at least this.
    class_weight : dict, list of dict, "balanced" or None, default=None
        A factor on the sample weights of each class, as ``{label: factor}``. Several outputs take a
        list with a dict for each, and their factors multiply. "balanced" gives every class the same
        total weight. None gives each class a factor of 1.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. A subtree is pruned unless it lowers
        the weighted impurity by more than this for each leaf that it adds. 0 does not prune.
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
    tree_ : Tree
        The nodes of the tree, as read-only arrays.
    classes_ : ndarray of shape (n_classes,), or list of ndarray
        The class labels, sorted. With several outputs, a list with those of each.
    n_classes_ : int or ndarray of shape (n_outputs,)
        The number of classes, or with several outputs, that of each.
    max_features_ : int
        The number of candidate features that `max_features` came to.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total decrease in weighted impurity.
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
    C45Classifier : A tree with a branch for each category.
    mlrs.ensemble.RandomForestClassifier : An average of many trees, which is usually more accurate.

    References
    ----------
    - Breiman, Friedman, Olshen and Stone (1984). Classification and Regression Trees.

    Examples
    --------
    >>> from mlrs.tree import DecisionTreeClassifier
    >>> X = [["red", 1.5], ["blue", 2.5], ["green", None], ["red", 3.0]]
    >>> DecisionTreeClassifier().fit(X, [1, 0, 0, 1]).predict([["red", 2.0]])
    array([1])
    """

    _rules: ClassVar = Cart._rules | {
        "criterion": _params.CLASS_CRITERIA,
        "class_weight": _params.CLASS_WEIGHT,
    }

    def __init__(
        self,
        *,
        criterion: str = "gini",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        class_weight: Any = None,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())


class DecisionTreeRegressor(TreeRegressor, Cart):
    """A regression tree with binary splits (CART).

    Each node takes the split that reduces the loss most, and each leaf predicts the weighted mean
    or median of its training targets. Numeric splits are exact: nothing is binned.

    Unlike in scikit-learn, X is not rounded to float32, and it may be a raw table with text, dates
    and missing values. A categorical feature is split into two subsets of its categories, with no
    encoding, and one with many categories is split only on evidence that they matter. Missing
    values go to the side of a split that did better in training, or to the larger side if the node
    saw none.

    Parameters
    ----------
    criterion : str, default="squared_error"
        The loss that splits reduce: "squared_error", "absolute_error" or "poisson" (the Poisson
        deviance, for targets that are not negative). A leaf predicts its median under
        "absolute_error", and otherwise its mean. "friedman_mse" is taken as "squared_error", which
        chooses the same splits.
    splitter : {"best", "random"}, default="best"
        "best" searches every split of each candidate feature. "random" draws one split for each
        candidate feature, and keeps the best of those.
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
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The number of candidate features drawn at each node: a count, a fraction of the features,
        the square root or base-2 logarithm of their number, or all of them for None. More are drawn
        while all the candidates are constant in the node.
    random_state : int, RandomState or None, default=None
        Seeds the order in which each node tries the features, which also settles ties between
        equally good splits, and the draws of ``splitter="random"``. An int gives the same result on
        every run, at any number of threads.
    max_leaf_nodes : int or None, default=None
        The maximum number of leaves in a tree, which then grows best first: the leaf with the
        greatest gain is split next. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the decrease in impurity, times the node's fraction of the total
        weight, is at least this.
    ccp_alpha : float, default=0.0
        The cost of a leaf in minimal cost-complexity pruning. A subtree is pruned unless it lowers
        the weighted impurity by more than this for each leaf that it adds. 0 does not prune.
    monotonic_cst : array-like of shape (n_features,) or None, default=None
        For each feature, 1 if the prediction may only rise with it, -1 if it may only fall, and 0
        for no constraint. It needs one output, and a categorical feature must have 0.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, unless all of that text spells numbers. "from_dtype" goes by the dtype alone. An
        array-like is a boolean mask, or a list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    tree_ : Tree
        The nodes of the tree, as read-only arrays.
    max_features_ : int
        The number of candidate features that `max_features` came to.
    feature_importances_ : ndarray of shape (n_features,)
        Each feature's fraction of the total decrease in weighted impurity.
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
    mlrs.ensemble.RandomForestRegressor : An average of many trees, which is usually more accurate.

    References
    ----------
    - Breiman, Friedman, Olshen and Stone (1984). Classification and Regression Trees.

    Examples
    --------
    >>> from mlrs.tree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[0], [1], [5]], [1, 2, 9]).predict([[0.5]])
    array([1.5])
    """

    _rules: ClassVar = Cart._rules | {"criterion": _params.VALUE_CRITERIA}

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        splitter: str = "best",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        random_state: Any = None,
        max_leaf_nodes: int | None = None,
        min_impurity_decrease: float = 0.0,
        ccp_alpha: float = 0.0,
        monotonic_cst: Any = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())
