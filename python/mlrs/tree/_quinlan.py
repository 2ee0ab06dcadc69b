"""ID3 and C4.5: trees with a branch for each category."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, Self

from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs.tree._base import SingleTree, TreeClassifier
from mlrs.tree._structure import Tree

if TYPE_CHECKING:
    from mlrs._core.tree import TreeParams


class _Quinlan(TreeClassifier, SingleTree):
    """What ID3 and C4.5 share."""

    criterion: ClassVar = "entropy"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = False
        tags.classifier_tags.multi_label = False
        return tags

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree on samples and their classes.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            The training samples, which may have categories and missing values. `C45Classifier` also
            takes a sparse matrix.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A weight
            is the number of cases that its sample counts as. Weights whose mean is below 1, such as
            those that sum to 1, are scaled up to a mean of 1.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        X = self._learn_rows(X)
        targets = self._learn_targets(y, X.shape[0])
        problem = self._problem(X, targets, _input.sample_weights(sample_weight, X.shape[0]))
        # Neither method draws anything at random, so any seed will do.
        rust_tree = _core.tree.fit(problem, self._tree_params(X.shape[1]), 0, runner())
        self.tree_ = Tree._of(rust_tree, self)
        return self

    def _takes_many_outputs(self) -> bool:
        return False

    def _tree_params(self, n_features: int) -> TreeParams:
        """The parameters of plain ID3, to which each class adds its own."""
        return {
            "method": "id3",
            "confidence": None,
            "criterion": "entropy",
            "max_depth": self.max_depth,
            "min_samples_split": 2,
            "min_samples_leaf": 0,
            "min_weight_fraction_leaf": 0.0,
            "max_features": n_features,
            "max_leaf_nodes": None,
            "min_impurity_decrease": 0.0,
            "ccp_alpha": 0.0,
            "monotonic": [],
        }


class ID3Classifier(_Quinlan):
    """Quinlan's ID3: a classification tree with a branch for each value of a feature.

    Each node splits on the feature with the greatest information gain, and the tree is not pruned.
    Every feature is categorical, even a numeric one. A missing value in training has a branch of
    its own. At prediction, a value with no branch goes down all of them, in proportion to their
    training weights. scikit-learn has no such class.

    Parameters
    ----------
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    min_impurity_decrease : float, default=0.0
        A node is split only if the information gain in bits, times the node's fraction of the total
        weight, is at least this.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    tree_ : Tree
        The nodes of the tree, as read-only arrays.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
    criterion : str
        The impurity in `tree_`, which is always "entropy".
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
    C45Classifier : Its successor, with thresholds on numeric features and with pruning.

    References
    ----------
    - Quinlan (1986). Induction of decision trees.

    Examples
    --------
    >>> from mlrs.tree import ID3Classifier
    >>> ID3Classifier().fit([["sun"], ["rain"], ["fog"]], [1, 0, 0]).tree_.branches(0)
    [(1, ['fog']), (2, ['rain']), (3, ['sun'])]
    """

    _rules: ClassVar = {
        "max_depth": rules.integer(1) | rules.NONE,
        "min_impurity_decrease": rules.NON_NEGATIVE,
        "handle_unknown": _table.UNKNOWN,
    }

    def __init__(
        self,
        *,
        max_depth: int | None = None,
        min_impurity_decrease: float = 0.0,
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags

    def _policy(self) -> _table.Policy:
        return _table.Policy(_table.EVERY)

    def _tree_params(self, n_features: int) -> TreeParams:
        params = super()._tree_params(n_features)
        params["min_impurity_decrease"] = self.min_impurity_decrease
        return params


class C45Classifier(_Quinlan):
    """Quinlan's C4.5: a classification tree that splits by gain ratio and is then pruned.

    A categorical feature has a branch for each category, and a numeric one a threshold. Each node
    takes the split with the greatest gain ratio, among those of at least average gain. A sample
    that lacks the value goes down every branch with a fraction of its weight, in training and in
    prediction. Pruning replaces a subtree by a leaf if that does not raise a pessimistic estimate
    of the error. Unlike Quinlan's program, it never raises a subtree into its parent's place.
    scikit-learn has no such class.

    Parameters
    ----------
    confidence : float or None, default=0.25
        The confidence level of the upper bound on a leaf's error rate, above 0 and up to 0.5. Lower
        values prune more, and None does not prune.
    min_samples_leaf : int, default=2
        A split must have at least two branches with this much sample weight each.
    max_depth : int or None, default=None
        The maximum number of splits from the root to a leaf. None sets no limit.
    categorical_features : "auto", "from_dtype", array-like or None, default="auto"
        The features that are categorical. "auto" takes the columns that have a categorical dtype or
        hold text, even text that spells numbers, unless it has over 12 distinct values and some
        have fractions. "from_dtype" goes by the dtype alone. An array-like is a boolean mask, or a
        list of indices or names. None takes no column.
    handle_unknown : {"missing", "error"}, default="missing"
        What to do at prediction with a category that was not in the training data: treat it as a
        missing value, or raise a `ValueError`.

    Attributes
    ----------
    tree_ : Tree
        The nodes of the tree, as read-only arrays.
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    n_classes_ : int
        The number of classes.
    criterion : str
        The impurity in `tree_`, which is always "entropy".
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
    ID3Classifier : Its predecessor, for categorical features only.
    DecisionTreeClassifier : A tree with binary splits.

    References
    ----------
    - Quinlan (1993). C4.5: Programs for Machine Learning.
    - Quinlan (1996). Improved use of continuous attributes in C4.5.

    Examples
    --------
    >>> from mlrs.tree import C45Classifier
    >>> model = C45Classifier().fit([["sun"]] * 6 + [["rain"]] * 2, [1] * 6 + [0] * 2)
    >>> model.predict_proba([["rain"], [None]]).tolist()
    [[1.0, 0.0], [0.25, 0.75]]
    """

    _rules: ClassVar = {
        "confidence": rules.real(0, 0.5, "(]") | rules.NONE,
        "min_samples_leaf": rules.integer(1),
        "max_depth": rules.integer(1) | rules.NONE,
        "categorical_features": _table.CHOICE,
        "handle_unknown": _table.UNKNOWN,
    }

    def __init__(
        self,
        *,
        confidence: float | None = 0.25,
        min_samples_leaf: int = 2,
        max_depth: int | None = None,
        categorical_features: Any = "auto",
        handle_unknown: str = "missing",
    ) -> None:
        self._store(locals())

    def _policy(self) -> _table.Policy:
        return _table.Policy(self.categorical_features)

    def _tree_params(self, n_features: int) -> TreeParams:
        params = super()._tree_params(n_features)
        params["method"] = "c4.5"
        params["confidence"] = self.confidence
        params["min_samples_leaf"] = self.min_samples_leaf
        return params
