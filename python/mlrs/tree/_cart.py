"""CART: trees of two-way splits."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.base import clone, is_classifier
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import UNUSED

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    Declaration,
    Field,
)
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs.tree import _settings
from mlrs.tree._base import SingleTree, TreeClassifier, TreeRegressor
from mlrs.tree._structure import Tree


class Cart(SingleTree):
    """What the classifier and the regressor share."""

    _rules: ClassVar = _settings.RULES | {"splitter": rules.one_of("best", "random")}
    __metadata_request__fit: ClassVar = {"check_input": UNUSED}
    _saved: ClassVar[Declaration] = (Field("max_features"),)

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None, check_input: bool = True) -> Self:
        """Grow the tree. X may be sparse, or a raw table with categories and missing cells.

        y has shape (n_samples,) or (n_samples, n_outputs). The input is always checked.
        """
        X = self._learn_rows(X)
        targets = self._learn_targets(y, X.shape[0])
        weights = _input.sample_weights(sample_weight, X.shape[0])
        if isinstance(self, TreeClassifier):
            weights = self._weigh(targets[0], weights, self.class_weight)
        settings = _settings.for_core(self, self.splitter, X.shape, weights)
        core = _core.tree_fit(
            self._problem(X, targets, weights), settings, self._draw_seed(), runner()
        )
        self.max_features_ = settings["max_features"]
        self.tree_ = Tree(core, _table.schema_of(self), is_classifier(self))
        return self

    def cost_complexity_pruning_path(self, X: Table, y: Any, sample_weight: Any = None) -> Bunch:
        """The `ccp_alphas` at which the full tree loses a subtree, and its `impurities` there."""
        whole = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight=sample_weight)
        alphas, impurities = whole.tree_._core.pruning_path(runner())
        return Bunch(ccp_alphas=alphas, impurities=impurities)


class DecisionTreeClassifier(TreeClassifier, Cart):
    """A classification tree with exact splits.

    Parameters
    ----------
    criterion : {"gini", "entropy", "log_loss"}, default="gini"
        The impurity. The last two are the same.
    splitter : {"best", "random"}, default="best"
        Whether to find each feature's best split, or to draw one.
    max_depth : int, default=None
    min_samples_split : int or float, default=2
        A node with fewer rows is a leaf. A float is a share of the rows that have weight.
    min_samples_leaf : int or float, default=1
        The fewest rows in a leaf.
    min_weight_fraction_leaf : float, default=0.0
        The least share of the weight in a leaf.
    max_features : int, float, {"sqrt", "log2"} or None, default=None
        The features drawn at each node. More are drawn while all those drawn are constant there.
    random_state : int, RandomState or None, default=None
        Orders the features at each node. Of equally good splits, the first wins.
    max_leaf_nodes : int, default=None
        Split the best leaf first, up to this many.
    min_impurity_decrease : float, default=0.0
        The least fall in impurity, times the node's share of the weight, for which it is split.
    class_weight : dict, list of dicts or "balanced", default=None
        The last evens out the classes' totals of `sample_weight`.
    ccp_alpha : float, default=0.0
        The price of a leaf in cost-complexity pruning.
    monotonic_cst : array of shape (n_features,), default=None
        1 where the second of two classes may only grow likelier with a feature, -1 where only
        less likely, and else 0.
    categorical_features : "auto", "from_dtype", None or array, default="auto"
        "auto" takes the columns that have a categorical dtype or hold text, unless all of that
        spells numbers. "from_dtype" takes only the former. An array is a mask, or lists indices or
        names.
    handle_unknown : {"missing", "error"}, default="missing"
        Whether a category that the fit never saw is a missing value, or a `ValueError`.

    Attributes
    ----------
    tree_ : Tree
        The nodes, as read-only arrays.
    classes_, n_classes_ : ndarray and int, or for several outputs a list and an array
    feature_importances_ : ndarray of shape (n_features,)
    categories_ : list
    is_categorical_ : ndarray of shape (n_features,), or None if no feature is
    max_features_, n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.tree import DecisionTreeClassifier
    >>> X = [["red", 1.5], ["blue", 2.5], ["green", None], ["red", 3.0]]
    >>> DecisionTreeClassifier().fit(X, [1, 0, 0, 1]).predict([["red", 2.0]])
    array([1])
    """

    _rules: ClassVar = Cart._rules | {
        "criterion": _settings.CLASS_CRITERIA,
        "class_weight": _settings.CLASS_WEIGHT,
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
    """A regression tree with exact splits.

    Parameters
    ----------
    criterion : {"squared_error", "absolute_error", "poisson"}, default="squared_error"
        The loss. A leaf predicts the median under "absolute_error", and else the mean.
        "friedman_mse" is "squared_error".
    monotonic_cst : array of shape (n_features,), default=None
        1 where the prediction may only rise with a feature, -1 where only fall, and else 0.

    Notes
    -----
    The other parameters and the attributes are those of `DecisionTreeClassifier`, but for classes.

    Examples
    --------
    >>> from mlrs.tree import DecisionTreeRegressor
    >>> DecisionTreeRegressor(max_depth=1).fit([[0], [1], [5]], [1, 2, 9]).predict([[0.5]])
    array([1.5])
    """

    _rules: ClassVar = Cart._rules | {"criterion": _settings.VALUE_CRITERIA}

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
