"""What both kinds of boosting share: raw input, targets, the call that boosts, and prediction."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._estimator import Estimator
from mlrs._estimator.state import CLASSES, Declaration, Derived, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.ensemble._boosting.dataset import Dataset
from mlrs.ensemble._boosting.ensemble import SAVED_ENSEMBLE, Ensemble
from mlrs.ensemble._boosting.observer import Judge, observer
from mlrs.tree import _base
from mlrs.tree._dependence import offer_recursion

if TYPE_CHECKING:
    from mlrs._core.ensemble import (
        BoostingParams,
        BoostingProblem,
        LossSpec,
        NewStages,
        WarmStart,
        _Response,
    )


class Boosting(Estimator):
    """Base scores plus a sum of trees."""

    _rules: ClassVar = {
        "subsample": rules.real(0, 1, "(]"),
        "categorical_features": _table.CHOICE,
        "handle_unknown": _table.UNKNOWN,
        "warm_start": rules.BOOL,
        "tol": rules.NON_NEGATIVE,
        "verbose": rules.VERBOSE,
        "random_state": rules.RANDOM_STATE,
    }
    #: Whether infinities in numeric columns are ordinary values.
    _allows_infinities: ClassVar[bool] = False

    _ensemble: Ensemble
    #: The seed of every draw. A warm start keeps it, and so holds out the same rows.
    _seed: int
    _saved: ClassVar[Declaration] = (
        SAVED_ENSEMBLE,
        Field("seed", source="_seed"),
        Field("train_score", "n_train_scores"),
        Derived("is_categorical_", _base._is_categorical),
    )

    def __sklearn_tags__(self) -> Tags:
        offer_recursion()
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def n_trees_per_iteration_(self) -> int:
        """The number of trees in a stage.

        Returns
        -------
        n_trees : int
            The number of classes if there are more than two, and otherwise 1.
        """
        self._check_fitted("_ensemble")
        return self._ensemble.n_scores

    @property
    def feature_importances_(self) -> Array:
        """The importance of each feature, by the gain of its splits.

        It is measured on the training data, and favours features with many distinct values.

        Returns
        -------
        importances : ndarray of shape (n_features,)
            Each feature's fraction of the gain of all the splits. They sum to 1, or are all zero if
            there is no split.
        """
        self._check_fitted("_ensemble")
        return _core.ensemble.gain_importances(self._current_ensemble().trees, runner())

    @property
    def categories_(self) -> list[list[Any] | None]:
        """The categories of each feature.

        Returns
        -------
        categories : list of length n_features
            For each feature, its categories in the order of their codes, or None if it is numeric.
        """
        self._check_fitted("_ensemble")
        columns = map(_table.schema_of(self).levels, range(self.n_features_in_))
        return [None if levels is None else list(levels) for levels in columns]

    def _earlier_ensemble(self) -> Ensemble | None:
        """The model that a warm start goes on from."""
        return self._current_ensemble() if self.warm_start and "_ensemble" in vars(self) else None

    def _learn_dataset(self, X: Table, y: Any, sample_weight: Any, *, is_warm: bool) -> Dataset:
        policy = _table.Policy(self.categorical_features, reads_digits=True)
        X = _table.learn(self, X, policy, known=_table.schema_of(self) if is_warm else None)
        self.is_categorical_ = _base._is_categorical(self)
        y = self._encode_targets(y, X.shape[0], reset=not is_warm)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        return Dataset(X, y, weights)

    def _encode_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        """y as floats. A classifier records its classes if `reset`, and else checks them."""
        raise NotImplementedError

    def _count_scores(self) -> int:
        """The number of scores that the targets of the fit call for."""
        return 1

    def _boost(
        self,
        train: Dataset,
        validation: Dataset | Array | None,
        loss: LossSpec,
        params: BoostingParams,
        earlier: Ensemble | None,
        judge: Judge | None = None,
        watched: Array | None = None,
    ) -> tuple[Ensemble, NewStages]:
        """The whole model, and what this fit adds to an `earlier` one.

        `validation` has other rows, or weights for the rows that are held out. `watched` is what
        early stopping has watched in earlier fits.
        """
        schema = _table.schema_of(self)
        columns = map(schema.levels, range(self.n_features_in_ if schema.has_categories else 0))
        problem: BoostingProblem = {
            "train": train.to_core(),
            "n_categories": [None if levels is None else len(levels) for levels in columns],
            "validation": validation.to_core() if isinstance(validation, Dataset) else validation,
        }
        start: WarmStart | None = None
        if earlier is None:
            earlier = Ensemble(loss["link"], np.empty(0), np.empty(0), [], self._allows_infinities)
        else:
            watched = np.empty(0) if watched is None else watched
            start = {"model": earlier.to_core(), "watched": watched}

        bar_title = type(self).__name__ if self.verbose else None
        with observer(earlier, judge, bar_title, params["max_iter"]) as observing:
            stages = _core.ensemble.boost(problem, loss, params, start, observing, runner())
        return earlier.extended(stages), stages

    def _current_ensemble(self) -> Ensemble:
        """The model, with any changes that the user has made to its trees."""
        return self._ensemble

    def _predict(self, X: Table, response: _Response) -> Array:
        self._check_fitted("_ensemble")
        rows = _input.to_core(_table.read(self, X))
        return self._ensemble.predictor.predict(rows, response, runner)

    def _scores_before_boosting(self, rows: Table) -> Array:
        """The scores from which the first stage starts, in a shape that broadcasts to `rows`."""
        return self._ensemble.base_scores

    def _predict_stages(self, X: Table, response: _Response) -> Iterator[Array]:
        self._check_fitted("_ensemble")
        rows = _table.read(self, X)
        ensemble = self._current_ensemble()
        scores = self._scores_before_boosting(rows)
        for increment in ensemble.increments(_input.to_core(rows)):
            scores = scores + increment
            yield ensemble.transform(scores, response)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        ensemble = self._current_ensemble()
        require(type(self._seed) is int and 0 <= self._seed < 2**32, "seed")
        require(ensemble.base_scores.shape == (self._count_scores(),), "base_scores")
        require(ensemble.link.endswith("logit") == isinstance(self, ClassifierMixin), "link")
        for tree in ensemble.trees:
            shape = tree.shape()
            require(shape["n_features"] == self.n_features_in_ and shape["widths"] == [1], "tree")


class BoostingRegressor(RegressorMixin, Boosting):
    """A boosted model whose score is a quantity, or its logarithm."""

    def predict(self, X: Table) -> Array:
        """Predict the target of each sample.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            The predicted values.
        """
        return self._predict(X, "values")

    def staged_predict(self, X: Table) -> Iterator[Array]:
        """Predict the target of each sample after each stage.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        predictions : generator of ndarray of shape (n_samples,)
            What `predict` gives with the first stage alone, with the first two, and so on.
        """
        return self._predict_stages(X, "values")

    def _encode_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        return _input.targets(self, y, n_rows, dtype=np.float64)


class BoostingClassifier(ClassifierMixin, Boosting):
    """A boosted model whose scores give the probabilities of classes."""

    classes_: Array
    _saved: ClassVar[Declaration] = (CLASSES,)

    def predict(self, X: Table) -> Array:
        """Predict the class with the highest probability.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A label from `classes_` for each sample. A tie goes to the class that comes first.
        """
        return self._labels(self._predict(X, "classes"))

    def predict_proba(self, X: Table) -> Array:
        """Estimate the probability of each class.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`.
        """
        return self._predict(X, "probabilities")

    def predict_log_proba(self, X: Table) -> Array:
        """Compute the logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The natural logarithms, which are finite even where a probability rounds to zero.
        """
        return self._predict(X, "log_probabilities")

    def decision_function(self, X: Table) -> Array:
        """Compute the scores: the base scores plus the sum of the trees.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        scores : ndarray of shape (n_samples,) or (n_samples, n_classes)
            For two classes, the log-odds of the second, or half of that under the exponential
            loss. For more, a score for each class, whose softmax gives the probabilities.
        """
        return self._squeezed(self._predict(X, "scores"))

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
        yield from map(self._labels, self._predict_stages(X, "classes"))

    def staged_predict_proba(self, X: Table) -> Iterator[Array]:
        """Estimate the probability of each class after each stage.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on. Values may be missing.

        Returns
        -------
        probabilities : generator of ndarray of shape (n_samples, n_classes)
            What `predict_proba` gives with the first stage alone, with the first two, and so on.
        """
        return self._predict_stages(X, "probabilities")

    def _labels(self, indices: Array) -> Array:
        # A model of a single class has a score all the same, for a second class that it never saw.
        return self.classes_.take(indices, mode="clip")

    @staticmethod
    def _squeezed(scores: Array) -> Array:
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def _encode_targets(self, y: Any, n_rows: int, *, reset: bool) -> Array:
        y = _input.targets(self, y, n_rows, dtype=None)
        if not reset:
            return _input.known_labels(y, self.classes_).astype(np.float64)
        self.classes_, codes = _input.encode_labels(y)
        return codes.astype(np.float64)

    def _count_scores(self) -> int:
        return len(self.classes_) if len(self.classes_) > 2 else 1
