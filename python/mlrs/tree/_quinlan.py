"""ID3 and C4.5: trees with a branch for each category."""

from __future__ import annotations

from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._input import Table
from mlrs._runtime import runner
from mlrs.tree._base import SingleTree, TreeClassifier
from mlrs.tree._structure import Tree


class _Quinlan(TreeClassifier, SingleTree):
    criterion: ClassVar = "entropy"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Grow the tree of a raw table.

        A row's weight is how many cases it counts as. Weights whose mean is below 1, such as those
        that sum to 1, are scaled up to that mean.
        """
        X = self._learn_rows(X)
        targets = self._learn_targets(y, X.shape[0])
        settings = {
            "criterion": self.criterion,
            "max_depth": self.max_depth,
            "min_samples_split": 2,
            "min_weight_fraction_leaf": 0.0,
            "max_features": X.shape[1],
            "max_leaf_nodes": None,
            "min_impurity_decrease": 0.0,
            "ccp_alpha": 0.0,
            "monotonic": [],
        }
        problem = self._problem(X, targets, _input.sample_weights(sample_weight, X.shape[0]))
        self.tree_ = Tree(
            _core.tree_fit(problem, settings | self._method(), 0, runner()),
            _table.schema_of(self),
            True,
        )
        return self

    def _takes_many_outputs(self) -> bool:
        return False

    def _method(self) -> dict[str, Any]:
        """The settings that are this method's own."""
        raise NotImplementedError


class ID3Classifier(_Quinlan):
    """Quinlan's ID3: each node takes the feature of greatest information gain, and has a branch for
    each of its values.

    Every column is categorical, numbers too; for thresholds, use `C45Classifier`. A missing value
    in training is one more value. A value with no branch goes down all of them, by their weights.

    Parameters
    ----------
    max_depth : int, default=None
    min_impurity_decrease : float, default=0.0
        The least gain in bits, times the node's share of the weight, for which it is split.
    handle_unknown : {"missing", "error"}, default="missing"
        Whether a category that the fit never saw is a missing value, or a `ValueError`.

    Attributes
    ----------
    As for `DecisionTreeClassifier`, with one output and no `max_features_`.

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

    def _method(self) -> dict[str, Any]:
        own = {"min_samples_leaf": 0, "min_impurity_decrease": self.min_impurity_decrease}
        return {"method": "id3", **own}


class C45Classifier(_Quinlan):
    """Quinlan's C4.5: tests by gain ratio, and pruning by pessimistic errors.

    A categorical feature has a branch for each value, and a numeric one a threshold. A row that
    lacks the value goes down every branch in part, in training and in prediction.

    Parameters
    ----------
    confidence : float or None, default=0.25
        The level of the bound on a leaf's error rate, up to 0.5. Lower values prune more, and
        None does not prune.
    min_samples_leaf : int, default=2
        A test needs two branches of at least this many cases.
    max_depth : int, default=None
    categorical_features : "auto", "from_dtype", None or array, default="auto"
        As for `DecisionTreeClassifier`, but text that spells whole numbers is categories.
    handle_unknown : {"missing", "error"}, default="missing"
        Whether a category that the fit never saw is a missing value, or a `ValueError`.

    Attributes
    ----------
    As for `DecisionTreeClassifier`, with one output and no `max_features_`.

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

    def _method(self) -> dict[str, Any]:
        own = {"confidence": self.confidence, "min_samples_leaf": self.min_samples_leaf}
        return {"method": "c4.5", **own}
