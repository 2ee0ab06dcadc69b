"""The fit of exact boosting: its initial model, its monitor, and its trees as estimators."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, is_classifier

from mlrs import _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Cache, Declaration, Field, Sizes, require
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.ensemble._boosting import init, members
from mlrs.ensemble._boosting.base import Boosting
from mlrs.ensemble._boosting.dataset import Dataset, hold_out
from mlrs.ensemble._boosting.ensemble import Ensemble
from mlrs.tree import DecisionTreeRegressor, _params
from mlrs.tree._base import read_unconverted
from mlrs.tree._structure import renumbered

if TYPE_CHECKING:
    from mlrs._core.ensemble import (
        BoostingParams,
        LossSpec,
        NewStages,
        StageReport,
        VerdictSpec,
        _Response,
    )


def init_rule(method: str) -> rules.Rule:
    """The rule for `init`, where an estimator must have this `method`."""
    estimator = rules.Rule(
        lambda value: hasattr(value, "fit") and hasattr(value, method),
        f"an object implementing 'fit' and {method!r}",
    )
    return rules.one_of("zero") | rules.NONE | estimator


class ExactBoosting(MetaEstimatorMixin, Boosting):
    """Boosting of CART's regression trees."""

    _rules: ClassVar = {
        **Boosting._rules,
        **members.TREE_RULES,
        "learning_rate": rules.NON_NEGATIVE,
        "n_estimators": rules.integer(1),
        "criterion": rules.one_of("deprecated", "squared_error", "friedman_mse"),
        "validation_fraction": rules.real(0, 1),
        "n_iter_no_change": rules.integer(1) | rules.NONE,
    }
    _tree_class = DecisionTreeRegressor

    #: "zero", a fitted estimator, or None if the model starts from its base scores.
    _init: Any
    #: It holds the `Members` once `estimators_` has been asked for, and until then is empty.
    _members_cache: list[members.Members]
    _saved: ClassVar[Declaration] = (
        Field("init", source="_init"),
        Field("n_estimators"),
        Field("max_features"),
        Field("oob_improvement", "n_train_scores", optional=True),
        Field("oob_scores", "n_train_scores", optional=True),
        Field("oob_score"),
        Cache("_members_cache", list),
    )

    def __len__(self) -> int:
        self._check_fitted("_ensemble")
        return self._current_ensemble().n_stages

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __copy__(self) -> Self:
        copy = super().__copy__()
        if "_ensemble" in vars(self):
            copy._ensemble = self._current_ensemble()
        return copy

    @property
    def estimators_(self) -> Array:
        """The trees as estimators, which are made at the first use.

        Predictions follow this array if it is edited or replaced, as by a slice of itself.

        Returns
        -------
        trees : ndarray of DecisionTreeRegressor of shape (n_estimators, n_trees_per_iteration)
            A row for each stage. The leaves have not been multiplied by the learning rate.
        """
        self._check_fitted("_ensemble")
        if not self._members_cache:
            array = members.as_estimators(self, self._ensemble)
            # The list is filled in place, since reading must not seem to change the estimator.
            self._members_cache.append(members.Members(array, self._ensemble))
        return self._members_cache[0].array

    @estimators_.setter
    def estimators_(self, trees: Any) -> None:
        self._check_fitted("_ensemble")
        array = np.asarray(trees, dtype=object)
        n_scores = self._ensemble.n_scores
        if array.shape[1:] != (n_scores,) or not len(array):
            raise ValueError(
                f"estimators_ must have at least one row, and {n_scores} column(s). "
                f"Got the shape {array.shape}."
            )
        self._members_cache = [members.Members(array, self._ensemble)]

    @property
    def init_(self) -> Any:
        """The model whose predictions the first stage starts from.

        Returns
        -------
        init : estimator or "zero"
            A fitted copy of `init`. If that is None, an object whose `predict` gives the best
            constant, or whose `predict_proba` gives the frequencies of the classes.
        """
        self._check_fitted("_ensemble")
        if self._init is not None:
            return self._init
        scores = np.array([self._ensemble.base_scores])
        if is_classifier(self):
            return init.PriorClassifier(self._ensemble.transform(scores, "probabilities")[0])
        return init.ConstantRegressor(scores)

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None, monitor: Any = None) -> Self:
        """Rank the features, and boost.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, which may have categories, dates and missing values.
        y : array-like of shape (n_samples,)
            The class labels for a classifier, or the target values for a regressor.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A sample
            of weight zero changes nothing.
        monitor : callable, default=None
            Called after each stage as ``monitor(i, estimator, variables)``, and the fit stops if it
            returns True. The estimator then has the stages from 0 to i. `variables` is a dict of
            "i", "self", "X" (as numbers), "y", "sample_weight" and "raw_predictions", in which
            held-out samples have a weight of zero.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If a classifier has fewer than two classes of positive weight, or if a warm start has
            new classes or fewer stages than the last fit.
        """
        if monitor is not None and not callable(monitor):
            raise TypeError(f"monitor must be a callable or None. Got {monitor!r} instead.")
        earlier = self._earlier_ensemble()
        if earlier is not None and self.n_estimators < earlier.n_stages:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"estimators_.shape[0]={earlier.n_stages} when warm_start==True"
            )
        data = self._learn_dataset(X, y, sample_weight, is_warm=earlier is not None)
        loss = self._loss_spec()
        if earlier is None:
            self._seed = self._draw_seed()
        train = data
        held_out = None
        if self.n_iter_no_change is not None:
            size = float(self.validation_fraction)
            train, held_out = hold_out(data, size, self._seed, stratified=is_classifier(self))

        if earlier is None:
            self._init = self._fit_init(data, held_out)
        if self._init is not None:
            scores = init.initial_scores(self._init, train.X, loss["link"], loss["n_scores"])
            train = train._replace(initial_scores=scores)

        params = self._core_params(train, loss)
        history = _History(self, 0 if earlier is None else earlier.n_stages, _loss_factor(loss))
        judge = None if monitor is None else _MonitorJudge(monitor, self, train, history)
        self._set_stages(*self._boost(train, held_out, loss, params, earlier, judge), history)
        return self

    def _loss_spec(self) -> LossSpec:
        raise NotImplementedError

    def _fit_init(self, data: Dataset, held_out: Array | None) -> Any:
        if self.init is None or isinstance(self.init, str):
            return self.init
        if held_out is None:
            return init.fit_init(self.init, data.X, data.y, data.weights)
        rows = np.flatnonzero(held_out == 0)
        weights = None if data.weights is None else data.weights[rows]
        return init.fit_init(self.init, data.X[rows], data.y[rows], weights)

    def _core_params(self, train: Dataset, loss: LossSpec) -> BoostingParams:
        grower = _params.tree_params(members.template(self), "best", train.X.shape, train.weights)
        self.max_features_ = grower["max_features"]
        return {
            "grower": grower,
            "learning_rate": self.learning_rate,
            "max_iter": self.n_estimators,
            "subsample": self.subsample,
            "n_iter_no_change": self.n_iter_no_change,
            "tol": self.tol / _loss_factor(loss),
            "records_losses": True,
            "seed": self._seed,
        }

    def _set_stages(self, ensemble: Ensemble, stages: NewStages, history: _History) -> None:
        self._ensemble = ensemble
        self._members_cache = []
        self.n_estimators_ = ensemble.n_stages
        self._set_present(**history.attributes(stages))

    def _current_ensemble(self) -> Ensemble:
        return self._members_cache[0].ensemble(self) if self._members_cache else self._ensemble

    def _predict(self, X: Table, response: _Response) -> Array:
        self._check_fitted("_ensemble")
        rows = _table.read(self, X)
        ensemble = self._current_ensemble()
        if self._init is None:
            return ensemble.predictor.predict(_input.to_core(rows), response, runner)
        scores = ensemble.predictor.predict(_input.to_core(rows), "scores", runner)
        return ensemble.transform(scores + self._scores_before_boosting(rows), response)

    def _scores_before_boosting(self, rows: Table) -> Array:
        ensemble = self._ensemble
        if self._init is None:
            return ensemble.base_scores
        return init.initial_scores(self._init, rows, ensemble.link, ensemble.n_scores)

    def _leaves(self, X: Table) -> Array:
        """The leaf of each row, stage and score, as floats, which is how scikit-learn has them."""
        self._check_fitted("_ensemble")
        ensemble = self._current_ensemble()
        leaves = ensemble.predictor.apply(read_unconverted(self, X), runner)
        leaves = renumbered(leaves, ensemble.trees)
        return leaves.reshape(-1, ensemble.n_stages, ensemble.n_scores).astype(np.float64)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(self._rules["init"].allows(self._init), "init")


def _loss_factor(loss: LossSpec) -> float:
    """What the core's losses are multiplied by, to give the squared error and binomial deviance."""
    return 2.0 if loss["name"] in ("squared_error", "log_loss") and loss["n_scores"] == 1 else 1.0


class _History:
    """Joins the losses of a fit to those of the stages that a warm start keeps."""

    def __init__(self, model: ExactBoosting, n_kept: int, factor: float) -> None:
        self._factor = factor
        self._n_kept = n_kept
        self._kept = {
            name: getattr(model, name)[:n_kept]
            for name in ("train_score_", "oob_scores_", "oob_improvement_")
            if n_kept and hasattr(model, name)
        }

    def attributes(self, stages: NewStages) -> dict[str, Any]:
        """The attributes that hold losses, with None for those that the model is not to have."""
        train = self._factor * stages["train_losses"][1:]
        out_of_bag = self._factor * stages["out_of_bag_losses"]
        found: dict[str, Any] = dict.fromkeys(["oob_scores_", "oob_improvement_", "oob_score_"])
        found["train_score_"] = self._joined("train_score_", train)
        if not len(out_of_bag):
            if "oob_scores_" not in self._kept:
                return found
            out_of_bag = np.full(len(train) + 1, np.nan)
        elif "oob_scores_" in self._kept:
            out_of_bag[0] = self._kept["oob_scores_"][-1]

        # The losses of huge targets are infinite.
        with np.errstate(invalid="ignore"):
            found["oob_improvement_"] = self._joined("oob_improvement_", -np.diff(out_of_bag))
        found["oob_scores_"] = self._joined("oob_scores_", out_of_bag[1:])
        found["oob_score_"] = found["oob_scores_"][-1]
        return found

    def _joined(self, name: str, new: Array) -> Array:
        """An entry for every stage, which is NaN where none was recorded."""
        kept = self._kept.get(name, np.empty(0))
        return np.concatenate([kept, np.full(self._n_kept - len(kept), np.nan), new])


class _MonitorJudge:
    """Shows the model to the user's `monitor` after each stage."""

    def __init__(
        self, monitor: Callable[..., Any], model: ExactBoosting, train: Dataset, history: _History
    ) -> None:
        self.rows = np.arange(len(train.y))
        self._monitor = monitor
        self._model = model
        self._train = train
        self._history = history

    def __call__(self, ensemble: Ensemble, report: StageReport) -> VerdictSpec:
        if not report["stages"]["trees"]:
            return {"stop": False, "watch": None}
        self._model._set_stages(ensemble, report["stages"], self._history)
        stage = ensemble.n_stages - 1
        X, y, weights, _ = self._train
        variables = {
            "i": stage,
            "self": self._model,
            "X": X,
            "y": y,
            "sample_weight": np.ones(len(y)) if weights is None else weights,
            "raw_predictions": report["train_scores"],
        }
        return {"stop": bool(self._monitor(stage, self._model, variables)), "watch": None}
