"""Forests that classify."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from mlrs._checks import rules
from mlrs._input import Array
from mlrs.ensemble._forest import Forest
from mlrs.tree import DecisionTreeClassifier, _settings
from mlrs.tree._base import TreeClassifier


class _ForestClassifier(TreeClassifier, Forest):
    _rules: ClassVar = Forest._rules | {
        "criterion": _settings.CLASS_CRITERIA,
        "class_weight": rules.one_of("balanced_subsample") | _settings.CLASS_WEIGHT,
    }
    _tree_class = DecisionTreeClassifier

    def _learn_cases(
        self, y: Any, sample_weight: Any, n_rows: int, *, is_warm: bool
    ) -> tuple[Any, Array | None]:
        before = self.classes_ if is_warm else None
        targets, weights = super()._learn_cases(y, sample_weight, n_rows, is_warm=is_warm)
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

    def _weigh_cases(self, targets: Any, weights: Array | None) -> tuple[Array | None, bool]:
        by_bag = self.class_weight == "balanced_subsample"
        if by_bag and self.bootstrap:
            return weights, True
        class_weight = "balanced" if by_bag else self.class_weight
        return self._weigh(targets[0], weights, class_weight), False

    def _record_out_of_bag(self, predicted: Array, targets: Any, scored: Array) -> None:
        labels, counts = targets
        shares = np.zeros((len(labels), max(counts), len(counts)))
        shares.transpose(0, 2, 1)[:, np.arange(max(counts)) < np.c_[counts]] = predicted
        self.oob_decision_function_ = shares[:, :, 0] if self.n_outputs_ == 1 else shares
        truth, found = labels[scored], shares[scored].argmax(axis=1)
        if not scored.any():
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = self.oob_score(
                *(a[:, 0] if self.n_outputs_ == 1 else a for a in (truth.astype(int), found))
            )
        else:
            self.oob_score_ = float((truth == found).all(axis=1).mean())


class RandomForestClassifier(_ForestClassifier):
    """The mean class shares of many exact trees, each grown on its own sample of the rows.

    Parameters
    ----------
    n_estimators : int, default=100
    criterion, max_depth, min_samples_split, min_samples_leaf, min_weight_fraction_leaf
        As for `mlrs.tree.DecisionTreeClassifier`.
    max_features : int, float, {"sqrt", "log2"} or None, default="sqrt"
    max_leaf_nodes, min_impurity_decrease, ccp_alpha, monotonic_cst
        As for `mlrs.tree.DecisionTreeClassifier`.
    categorical_features, handle_unknown
        As for `mlrs.tree.DecisionTreeClassifier`.
    bootstrap : bool, default=True
        Draw each tree's rows with replacement. Otherwise every tree has them all.
    oob_score : bool or callable, default=False
        Score each row by the trees that never saw it: by accuracy, or by ``f(y, predicted)``,
        which gets places among `classes_`.
    n_jobs : int, default=None
        The most threads. None is all.
    random_state : int, RandomState or None, default=None
    verbose : int, default=0
        Show a progress bar.
    warm_start : bool, default=False
        Keep the trees of the last fit, and add more. The classes and categories stay the same.
    class_weight : dict, list of dicts, "balanced" or "balanced_subsample", default=None
        The last balances each tree's own sample.
    max_samples : int or float, default=None
        The draws for each tree. A float is a share of the total weight, and None is one for each
        row that has weight.

    Attributes
    ----------
    estimators_ : list of DecisionTreeClassifier
        They predict places among `classes_`.
    estimators_samples_ : list of ndarray
    oob_score_ : float
    oob_decision_function_ : ndarray of shape (n_samples, n_classes)
        NaN for a row that is in every tree's sample.
    classes_, n_classes_, feature_importances_, categories_, is_categorical_
        As for `mlrs.tree.DecisionTreeClassifier`.
    n_outputs_, n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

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
    """A forest whose trees draw one split for each feature, and keep the best of those.

    It is as `RandomForestClassifier`, but that `bootstrap` is False by default.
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
