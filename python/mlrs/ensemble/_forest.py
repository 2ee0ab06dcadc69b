"""What every forest shares: growing, its bags, and its trees as estimators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import MetaEstimatorMixin, is_classifier
from sklearn.utils import Bunch, check_random_state, column_or_1d

from mlrs import _categories, _core, _input
from mlrs import _rules as rules
from mlrs._base import fitting, warn
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.tree import _settings
from mlrs.tree._base import TreeModel
from mlrs.tree._cart import Cart
from mlrs.tree._structure import Tree

_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")


class Forest(MetaEstimatorMixin, TreeModel):
    """The mean of many trees."""

    _rules: ClassVar = _settings.RULES | {
        "n_estimators": rules.integer(1),
        "bootstrap": rules.BOOL,
        "oob_score": rules.BOOL | rules.CALLABLE,
        "n_jobs": rules.N_JOBS,
        "verbose": rules.VERBOSE,
        "warm_start": rules.BOOL,
        "max_samples": rules.integer(1) | _settings.fraction(math.inf, "()") | rules.NONE,
    }
    _tree_class: ClassVar[type[Cart]]
    _splitter: ClassVar[str]

    estimators_: list[Any]
    #: The rows, weights and draws of a bag; None if the trees grew on different rows.
    _bag: tuple[int, Array | None, int] | None

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees. X may be sparse, or a raw table with categories and missing cells.

        With `bootstrap`, rows are drawn in proportion to their weights.
        """
        self._check_sampling()
        kept = list(getattr(self, "estimators_", [])) if self.warm_start else []
        if self.n_estimators < len(kept):
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={len(kept)} when warm_start==True"
            )
        if self.n_estimators == len(kept):
            warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                UserWarning,
            )
        X = (
            _categories.apply(self, X, self._codebook)
            if kept
            else self._learn_rows(X, self.categorical_features)
        )
        targets, weights = self._learn_cases(y, sample_weight, X.shape[0], is_warm=bool(kept))
        weights, balances = self._weigh_cases(targets, weights)
        seeds = self._seeds()[len(kept) :]
        cores, max_features = self._grow(X, targets, weights, balances, seeds)
        self.estimators_ = kept + self._as_estimators(cores, seeds, max_features)
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(X, targets, weights)
        return self

    def _check_sampling(self) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError("`max_sample` cannot be set if `bootstrap=False`.")
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def _grow(
        self, X: Table, targets: Any, weights: Array | None, balances: bool, seeds: list[int]
    ) -> tuple[list[_core.Tree], int]:
        """A tree for each seed, and the features that each split drew."""
        self._bag = X.shape[0], weights, self._n_draws(X.shape[0], weights)
        settings = _settings.for_core(self, self._splitter, X.shape)
        bootstrap = (self._bag[2], balances) if self.bootstrap else None
        with self._progress() as run:
            problem = self._problem(X, targets, weights)
            return _core.forest_fit(problem, settings, bootstrap, seeds, run), settings[
                "max_features"
            ]

    @property
    def feature_importances_(self) -> Array:
        """The mean over the trees of each feature's share of the fall in weighted impurity."""
        self._check_fitted("estimators_")
        total: Array = np.sum([core.importances() for core in self._cores()], axis=0)
        return _input.contiguous(total / (total.sum() or 1))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The rows drawn for each tree, repeats and all."""
        self._check_fitted("estimators_")
        if self.bootstrap:
            return _core.forest_bags(self._bags())
        return [np.arange(self._bags()[0], dtype=np.int32) for _ in self.estimators_]

    def apply(self, X: Table) -> Array:
        """The leaf that each row reaches in each tree, of shape (n_samples, n_estimators)."""
        return self._ask("leaves", X)

    def decision_path(self, X: Table) -> tuple[Table, Array]:
        """Every tree's `decision_path` side by side, and the column at which each starts."""
        paths = self._paths(X)
        return sparse.hstack(paths, "csr"), np.cumsum([0, *(path.shape[1] for path in paths)])

    def oob_permutation_importance(self, X: Table, y: Any, *, random_state: Any = None) -> Bunch:
        """How far each tree's error on its out-of-bag rows rises when a feature is permuted.

        The error is the rate of wrong classes, or the mean squared error. Unlike
        `feature_importances_`, this does not favour features with many values.

        Parameters
        ----------
        X, y
            The training data, in the same order.
        random_state : int, RandomState or None, default=None
            Seeds the permutations.

        Returns
        -------
        Bunch
            `importances`, of shape (n_features, n_trees), and their `importances_mean` and
            `importances_std` over the trees. Trees with under two out-of-bag rows are left out.
        """
        queries = self._queries(X)
        if not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        seed = int(check_random_state(random_state).randint(2**32, dtype=np.int64))
        rises = _core.forest_importances(
            self._predictor(),
            self._bags(),
            queries,
            self._known_targets(y),
            seed,
            runner(self.n_jobs),
        )
        rises = rises[~np.isnan(rises[:, 0])].T
        if not rises.size:
            raise ValueError("No tree has two out-of-bag rows. Lower max_samples.")
        return Bunch(
            importances=rises,
            importances_mean=rises.mean(axis=1),
            importances_std=rises.std(axis=1),
        )

    def _learn_cases(
        self, y: Any, sample_weight: Any, n_rows: int, *, is_warm: bool
    ) -> tuple[Any, Array | None]:
        """The targets and the rows' weights."""
        if getattr(y, "shape", np.shape(y) if isinstance(y, list) else ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        before = getattr(self, "n_outputs_", None)
        targets = self._learn_targets(y, n_rows)
        if is_warm and before != self.n_outputs_:
            raise ValueError(f"warm_start needs the {before} output(s) of the first fit.")
        weights = _input.sample_weights(sample_weight, n_rows)
        # A copy, since the bags are drawn from it again later.
        return targets, None if weights is None else weights.copy()

    def _weigh_cases(self, targets: Any, weights: Array | None) -> tuple[Array | None, bool]:
        """The weights times the classes', and whether each bag's classes are to be balanced."""
        return weights, False

    def _known_targets(self, y: Any) -> Any:
        """The training targets as the core takes them, with no change to the estimator."""
        twin = object.__new__(type(self))
        return twin._learn_targets(y, self._bags()[0])

    def _record_out_of_bag(self, predicted: Array, targets: Any, scored: Array) -> None:
        """Sets the out-of-bag attributes, scoring the rows that are marked."""
        raise NotImplementedError

    def _score_out_of_bag(self, X: Table, targets: Any, weights: Array | None) -> None:
        predicted = _core.forest_out_of_bag(
            self._predictor(), self._bags(), _input.to_core(X), runner(self.n_jobs)
        )
        is_known = ~np.isnan(predicted[:, 0])
        if not is_known.all():
            warn(
                "Some inputs do not have OOB scores: they are in every tree's sample, so they are "
                "NaN and left out of oob_score_. Use more trees.",
                UserWarning,
            )
        self._record_out_of_bag(
            predicted, targets, is_known if weights is None else is_known & (weights > 0)
        )

    def _n_draws(self, n_rows: int, weights: Array | None) -> int:
        if self.max_samples is None or isinstance(self.max_samples, Integral):
            return int(self.max_samples or n_rows)
        total = n_rows if weights is None else weights.sum()
        n_draws = max(int(self.max_samples * total), 1)
        if n_draws < max(10, n_rows ** (1 / 3)):
            warn(
                f"Using the fractional value max_samples={self.max_samples} of a total weight of "
                f"{total} results in a low number ({n_draws}) of bootstrap samples.",
                UserWarning,
            )
        return n_draws

    def _seeds(self) -> list[int]:
        """One for each tree. More trees keep the first ones, so a warm start equals one fit."""
        rng = check_random_state(self.random_state)
        seeds: list[int] = rng.randint(2**31 - 1, size=self.n_estimators).tolist()
        return seeds

    def _bags(self) -> tuple[Any, ...]:
        if self._bag is None:
            raise AttributeError("A forest from mlrs.dask.fit does not know its trees' rows.")
        return *self._bag, [tree.random_state for tree in self.estimators_]

    def _as_estimators(
        self, cores: list[_core.Tree], seeds: list[int], max_features: int
    ) -> list[Any]:
        shared = {name: getattr(self, name) for name in (*_settings.RULES, "criterion")}
        self.estimator_ = self._tree_class(
            **shared | {"splitter": self._splitter, "random_state": None}
        )
        names = "n_features_in_", "n_outputs_", "n_classes_", "is_categorical_", "_codebook"
        state = self.estimator_.__dict__ | {
            name: self.__dict__[name] for name in names if name in self.__dict__
        }
        classifies = is_classifier(self)
        if classifies:
            # As in scikit-learn, a forest's trees predict places among its classes.
            places = [np.arange(count, dtype=float) for count in np.atleast_1d(self.n_classes_)]
            state["classes_"] = places[0] if self.n_outputs_ == 1 else places
        trees = [object.__new__(self._tree_class) for _ in cores]
        for tree, core, seed in zip(trees, cores, seeds, strict=True):
            own = {"tree_": Tree(core, self._codebook, classifies), "_layout": [None, None]}
            tree.__dict__ = state | own | {"random_state": seed, "max_features_": max_features}
        return trees

    def _parts(self) -> list[Any]:
        return self.estimators_

    def _cores(self) -> list[_core.Tree]:
        return [tree.tree_._core for tree in self.estimators_]
