"""What supervised forests share: growing, their bags, and out-of-bag scores."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import compress
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch, check_random_state, column_or_1d

from mlrs import _core, _input
from mlrs._checks import rules, warn
from mlrs._estimator import fitting
from mlrs._estimator.partitioned import PartitionedFit
from mlrs._estimator.state import Declaration, Field, Sizes, each, record, require
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs.ensemble._bags import Bags
from mlrs.ensemble._base import BaseForest
from mlrs.ensemble._partitioned import ForestFit
from mlrs.tree import _params
from mlrs.tree._base import Targets

if TYPE_CHECKING:
    from mlrs._core.ensemble import BootstrapSpec

_OUT_OF_BAG = ("oob_score_", "oob_decision_function_", "oob_prediction_")

_UNKNOWN_ROWS = (
    "This forest does not know its trees' rows: mlrs.dask.fit or another forest grew them."
)

#: A row that a bag draws this often on average is out of only one bag in twenty.
_HEAVY_DRAWS = 3
#: Heavy rows are held out in this many folds, as in ordinary cross-validation.
_FOLDS = 5


class Forest(BaseForest):
    """The mean of many trees."""

    _rules: ClassVar = {
        **BaseForest._rules,
        **_params.RULES,
        "oob_score": rules.BOOL | rules.CALLABLE,
        "max_samples": rules.integer(1) | _params.fraction(math.inf, "()") | rules.NONE,
    }
    _splitter: ClassVar[Literal["best", "random"]]

    #: How the trees' rows were drawn. A warm start that draws them otherwise adds an entry.
    _bags: list[Bags]
    _saved: ClassVar[Declaration] = (
        Field(
            "bags",
            source="_bags",
            codec=each(record("n_samples", "sample_weight", "n_draws", "seeds", build=Bags._make)),
        ),
        Field("oob_score"),
        Field("oob_decision_function"),
        Field("oob_prediction"),
    )
    _partitioned_fit: ClassVar[type[PartitionedFit[Any]] | None] = ForestFit

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on samples and their targets.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, which may have categories, dates and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels for a classifier, or the target values for a regressor.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. With
            `bootstrap`, samples are drawn in proportion to their weights. A sample of weight zero
            changes nothing.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If `oob_score` or `max_samples` is set without `bootstrap`, or if a warm start has fewer
            trees, other classes or another number of outputs than the last fit.

        Warns
        -----
        UserWarning
            If some samples have no out-of-bag prediction, a warm start adds no tree, or a
            fractional `max_samples` comes to very few samples.

        Notes
        -----
        With `oob_score`, a sample may be so heavy that every bootstrap sample has it. Such samples
        are scored by further trees, grown without them, which doubles the time of the fit.
        """
        self._check_sampling()
        kept = self._kept_trees()
        X = self._learn_rows(X, is_warm=bool(kept))
        targets, weights = self._learn_targets_and_weights(
            y, sample_weight, X.shape[0], is_warm=bool(kept)
        )
        weights, balances_classes = self._apply_class_weight(targets, weights)
        seeds = self._seeds()[len(kept) :]
        bags = self._plan_bags(X.shape[0], weights, seeds)
        rust_trees, max_features = self._grow(X, targets, bags, balances_classes)
        self._bags = bags.appended_to(self._bags if kept else [])
        self.estimators_ = kept + self._as_estimators(rust_trees, seeds, max_features)
        self._fill_leaves(X, targets, weights)
        for name in _OUT_OF_BAG:
            self.__dict__.pop(name, None)
        if self.oob_score:
            self._score_out_of_bag(X, targets, bags, balances_classes)
        return self

    def _check_sampling(self) -> None:
        if not self.bootstrap and self.max_samples is not None:
            raise ValueError(
                "`max_sample` cannot be set if `bootstrap=False`. Either switch to "
                "`bootstrap=True` or set `max_sample=None`."
            )
        if not self.bootstrap and self.oob_score:
            raise ValueError("Out of bag estimation only available if bootstrap=True")

    def _plan_bags(self, n_rows: int, weights: Array | None, seeds: list[int]) -> Bags:
        n_draws = self._n_draws(n_rows, weights) if self.bootstrap else None
        return Bags(n_rows, weights, n_draws, seeds)

    def _grow(
        self, X: Table, targets: Targets, bags: Bags, balances_classes: bool
    ) -> tuple[list[_core.tree.Tree], int]:
        """A tree for each bag, and the number of features that each split drew."""
        params = _params.tree_params(self, self._splitter, X.shape, bags.weights)
        bootstrap: BootstrapSpec | None = None
        if bags.n_draws is not None:
            bootstrap = {"n_draws": bags.n_draws, "balances_classes": balances_classes}
        with self._progress() as run:
            problem = self._problem(X, targets, bags.weights)
            rust_trees = _core.ensemble.grow_trees(problem, params, bootstrap, bags.seeds, run)
        return rust_trees, params["max_features"]

    @property
    def estimator(self) -> Any:
        """The kind of tree that the forest grows.

        Returns
        -------
        tree : DecisionTreeClassifier or DecisionTreeRegressor
            An unfitted tree, which lacks the forest's values of `estimator_params`.
        """
        return self._tree_class(splitter=self._splitter)

    @property
    def estimator_params(self) -> tuple[str, ...]:
        """The parameters that the forest passes on to its trees.

        Returns
        -------
        names : tuple of str
            Their names.
        """
        return tuple(name for name in self._member_params() if name != "splitter")

    @property
    def feature_importances_(self) -> Array:
        """The impurity-based importance of each feature.

        It favours features with many distinct values, which `oob_permutation_importance` does not.

        Returns
        -------
        importances : ndarray of shape (n_features,)
            The mean over the trees of each feature's fraction of the decrease in weighted impurity.
            They sum to 1, or are all zero if there is no decrease.
        """
        self._check_fitted("estimators_")
        return _core.tree.mean_importances(self._rust_trees(), runner(self.n_jobs))

    @property
    def estimators_samples_(self) -> list[Array]:
        """The samples that each tree grew on, drawn again from its seed at each use.

        Returns
        -------
        indices : list of ndarray
            For each tree, the indices of its samples, with repeats. Without `bootstrap`, every
            index appears once.

        Raises
        ------
        AttributeError
            If a tree was grown by `mlrs.dask.fit`, or by another forest.
        """
        self._check_fitted("estimators_")
        rows = {
            seed: drawn
            for bags in self._bags
            for seed, drawn in zip(bags.seeds, bags.rows(), strict=True)
        }
        if any(tree.random_state not in rows for tree in self.estimators_):
            raise AttributeError(_UNKNOWN_ROWS)
        return [rows[tree.random_state] for tree in self.estimators_]

    def apply(self, X: Table) -> Array:
        """Find the leaf that each sample reaches in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        leaves : ndarray of shape (n_samples, n_estimators)
            The index of each leaf among the nodes of its own tree.
        """
        return self._leaves(X)

    def decision_path(self, X: Table) -> tuple[Table, Array]:
        """Find the nodes that each sample passes through in each tree.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
            A CSR matrix with a column for each node of each tree, and a 1 where a sample passes.
        offsets : ndarray of shape (n_estimators + 1,)
            The columns of tree i run from ``offsets[i]`` up to ``offsets[i + 1]``.
        """
        return self._paths(X)

    def oob_permutation_importance(self, X: Table, y: Any, *, random_state: Any = None) -> Bunch:
        """Measure how much each tree's out-of-bag error rises when a feature is permuted.

        The error is the misclassification rate, or the mean squared error. Unlike
        `feature_importances_`, this does not favour features with many distinct values. It needs
        `bootstrap`, but not `oob_score`. scikit-learn has no such method.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, in the order of the fit.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels for a classifier, or the target values for a regressor.
        random_state : int, RandomState or None, default=None
            Seeds the permutations. An int gives the same result on every run, at any number of
            threads.

        Returns
        -------
        result : Bunch
            `importances` has the increases in error, with shape (n_features, n_trees).
            `importances_mean` and `importances_std` are their mean and standard deviation over the
            trees. A tree is left out if it has fewer than two out-of-bag samples, or a warm start
            kept it from other data. `feature_names` is `feature_names_in_`, or None without that.

        Raises
        ------
        ValueError
            If `bootstrap` is False, no tree grew on this X, or no tree has two out-of-bag samples.
        AttributeError
            If the forest was grown by `mlrs.dask.fit`.
        """
        queries = self._queries(X)
        if not self.bootstrap:
            raise ValueError("Out of bag estimation only available if bootstrap=True")
        if not self._bags:
            raise AttributeError(_UNKNOWN_ROWS)
        run = runner(self.n_jobs)
        n_rows = len(queries) if isinstance(queries, np.ndarray) else len(queries["indptr"]) - 1
        groups = self._grown_on(queries, n_rows, self.estimators_)
        if not groups:
            raise ValueError(
                "No tree grew on these training rows. Pass the X of fit, in its order."
            )
        targets = self._known_targets(y, n_rows)
        rng = check_random_state(random_state)
        by_group = []
        for bags, rust_trees in groups:
            seed = int(rng.randint(2**32, dtype=np.int64))
            predictor = _core.tree.Predictor(rust_trees, run)
            by_group.append(
                _core.ensemble.oob_permutation_importances(
                    predictor, bags.to_core(), queries, targets, seed, run
                )
            )
        importances = np.vstack(by_group)
        importances = importances[~np.isnan(importances[:, 0])].T
        if not importances.size:
            raise ValueError("No tree has two out-of-bag rows. Lower max_samples.")
        return Bunch(
            importances=importances,
            importances_mean=importances.mean(axis=1),
            importances_std=importances.std(axis=1),
            feature_names=getattr(self, "feature_names_in_", None),
        )

    def _learn_targets_and_weights(
        self, y: Any, sample_weight: Any, n_rows: int, *, is_warm: bool
    ) -> tuple[Targets, Array | None]:
        """The targets and the rows' weights."""
        if sparse.issparse(y):
            raise ValueError("sparse multilabel-indicator for y is not supported. Use y.toarray().")
        if getattr(y, "shape", np.shape(y) if isinstance(y, list) else ())[1:] == (1,):
            y = column_or_1d(y, warn=True)
        before = getattr(self, "n_outputs_", None)
        targets = self._learn_targets(y, n_rows)
        if is_warm and before != self.n_outputs_:
            raise ValueError(f"warm_start needs the {before} output(s) of the first fit.")
        weights = _input.sample_weights(sample_weight, n_rows)
        # The weights are copied, since the bags are drawn from them again later.
        return targets, None if weights is None else weights.copy()

    def _apply_class_weight(
        self, targets: Targets, weights: Array | None
    ) -> tuple[Array | None, bool]:
        """The weights times the classes', and whether each bag's classes are to be balanced."""
        return weights, False

    def _fill_leaves(self, X: Table, targets: Targets, weights: Array | None) -> None:
        """Records the training rows in the trees' leaves, if predictions need them."""

    def _known_targets(self, y: Any, n_rows: int) -> Targets:
        """The training targets as the core takes them, with no change to the estimator."""
        blank = object.__new__(type(self))
        return blank._learn_targets(y, n_rows)

    def _record_out_of_bag(self, predicted: Array, targets: Targets, scored: Array) -> None:
        """Sets the out-of-bag attributes, scoring the rows that are marked."""
        raise NotImplementedError

    def _grown_on(
        self, rows: CoreTable, n_rows: int, trees: list[Any]
    ) -> list[tuple[Bags, list[_core.tree.Tree]]]:
        """Those of `trees` that grew on a bootstrap sample of these rows, grouped by their bags.

        Any other may have seen any of the rows, so none is known to be out of its bag.
        """
        groups = []
        unmatched = {tree.random_state: tree.tree_._rust_tree for tree in trees}
        for bags in self._bags:
            if bags.n_draws is None or bags.n_rows != n_rows:
                continue
            seeds = [seed for seed in dict.fromkeys(bags.seeds) if seed in unmatched]
            rust_trees = [unmatched[seed] for seed in seeds]
            candidates = bags._replace(seeds=seeds).to_core()
            grew = _core.ensemble.grew_on_bags(rust_trees, candidates, rows, runner(self.n_jobs))
            if matched := list(compress(seeds, grew)):
                matched_trees = [unmatched.pop(seed) for seed in matched]
                groups.append((bags._replace(seeds=matched), matched_trees))
        return groups

    def _predict_out_of_bag(self, X: Table, latest: Bags) -> Array:
        """Each row's mean over the trees that never saw it. `latest` has the last trees' bags."""
        rows = _input.to_core(X)
        run = runner(self.n_jobs)
        n_kept = len(self.estimators_) - len(latest.seeds)
        if not n_kept:
            return _core.ensemble.oob_predictions(self._predictor(), [latest.to_core()], rows, run)
        groups = self._grown_on(rows, latest.n_rows, self.estimators_[:n_kept])
        groups.append((latest, self._rust_trees()[n_kept:]))
        rust_trees = [rust_tree for _, own in groups for rust_tree in own]
        if not rust_trees:
            raise ValueError("oob_score needs trees that grew on these rows. Raise n_estimators.")
        if len(rust_trees) < len(self.estimators_):
            warn(
                f"The OOB scores are of {len(rust_trees)} of the {len(self.estimators_)} trees. "
                "The rest grew on other rows or with no bootstrap, and may have seen any of these.",
                UserWarning,
            )
        bags = [bags.to_core() for bags, _ in groups]
        return _core.ensemble.oob_predictions(
            _core.tree.Predictor(rust_trees, run), bags, rows, run
        )

    def _predict_held_out(
        self, X: Table, targets: Targets, bags: Bags, balances_classes: bool, heavy: Array
    ) -> Iterator[tuple[Array, Array]]:
        """Folds of the `heavy` rows, each as predicted by further trees grown without it."""
        assert bags.weights is not None
        # Rows of one weight, such as those of a rare class, are spread evenly over the folds.
        heavy = heavy[np.argsort(bags.weights[heavy], kind="stable")]
        seeds = self._seeds()[: math.ceil(self.n_estimators / _FOLDS)]
        for start in range(min(_FOLDS, len(heavy))):
            fold = heavy[start::_FOLDS]
            weights = bags.weights.copy()
            weights[fold] = 0
            # The other heavy rows make up the weight that the fold has lost.
            if remaining := weights[heavy].sum():
                weights[heavy] *= bags.weights[heavy].sum() / remaining
            if weights.any():
                without = bags._replace(weights=weights, seeds=seeds)
                rust_trees, _ = self._grow(X, targets, without, balances_classes)
                predictor = _core.tree.Predictor(rust_trees, self._runner())
                yield fold, predictor.predict(_input.to_core(X[fold]), self._runner)

    def _score_out_of_bag(
        self, X: Table, targets: Targets, bags: Bags, balances_classes: bool
    ) -> None:
        predicted = self._predict_out_of_bag(X, bags)
        weights = bags.weights
        if weights is not None:
            # No number of trees would leave these out, and a score without them would flatter.
            is_heavy = bags.n_draws * (weights / weights.sum()) >= _HEAVY_DRAWS
            is_heavy &= weights > weights[weights > 0].min()
            heavy = np.flatnonzero(is_heavy & np.isnan(predicted[:, 0]))
            for fold, found in self._predict_held_out(X, targets, bags, balances_classes, heavy):
                predicted[fold] = found
        is_known = ~np.isnan(predicted[:, 0])
        if not is_known.all():
            warn(
                "Some inputs do not have OOB scores: they are in every tree's sample, so they are "
                "NaN and left out of oob_score_. Use more trees.",
                UserWarning,
            )
        scored = is_known if weights is None else is_known & (weights > 0)
        self._record_out_of_bag(predicted, targets, scored)

    def _n_draws(self, n_rows: int, weights: Array | None) -> int:
        n_rows = _params.n_weighted(n_rows, weights)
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

    def _member_params(self) -> dict[str, Any]:
        names = (*_params.RULES, "criterion")
        params = {name: getattr(self, name) for name in names if name in self._rules}
        return params | {"splitter": self._splitter}

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(isinstance(self._bags, list), "bags")
