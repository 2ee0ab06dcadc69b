"""The fit of histogram boosting: its constraints, its validation rows and its early stopping."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_random_state

from mlrs import _input, _table
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import Declaration, Field
from mlrs._input import Array, Table
from mlrs.ensemble._boosting import losses
from mlrs.ensemble._boosting.base import Boosting
from mlrs.ensemble._boosting.dataset import Dataset, hold_out
from mlrs.ensemble._boosting.partitioned import HistogramFit
from mlrs.ensemble._boosting.scoring import ScorerJudge
from mlrs.tree import _params

if TYPE_CHECKING:
    from mlrs._core.ensemble import BoostingParams, LossSpec

#: `early_stopping="auto"` is on above this many rows, as in scikit-learn.
_MAX_ROWS_WITHOUT_STOPPING = 10_000

#: The most features on a path that each name for `interaction_cst` allows.
_INTERACTION_ORDERS = {"no_interactions": 1, "pairwise": 2}


class HistogramBoosting(Boosting):
    """Boosting of Newton trees on binned features."""

    _rules: ClassVar = Boosting._rules | {
        "learning_rate": rules.POSITIVE,
        "max_iter": rules.integer(1),
        "max_leaf_nodes": rules.integer(2) | rules.NONE,
        "max_depth": rules.integer(1) | rules.NONE,
        "min_samples_leaf": rules.integer(1),
        "l2_regularization": rules.NON_NEGATIVE,
        "max_features": _params.fraction(),
        "max_bins": rules.integer(2, 255),
        "monotonic_cst": rules.ARRAY | rules.instance(Mapping, "a dict") | rules.NONE,
        "interaction_cst": rules.one_of(*_INTERACTION_ORDERS)
        | rules.instance((list, tuple), "a list or a tuple")
        | rules.NONE,
        "early_stopping": rules.one_of("auto") | rules.BOOL,
        "scoring": rules.instance(str, "a str") | rules.CALLABLE | rules.NONE,
        "validation_fraction": _params.fraction(ends="()") | rules.integer(1) | rules.NONE,
        "n_iter_no_change": rules.integer(1),
    }
    _allows_infinities = True
    _partitioned_fit = HistogramFit

    train_score_: Array
    validation_score_: Array
    _saved: ClassVar[Declaration] = (
        Field("do_early_stopping"),
        Field("validation_score", "n_validation_scores"),
    )

    @property
    def n_iter_(self) -> int:
        """The number of stages.

        Returns
        -------
        n_iter : int
            It is `max_iter`, unless the fit stopped early.
        """
        self._check_fitted("_ensemble")
        return self._ensemble.n_stages

    @fitting
    def fit(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Table = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Bin the features, and boost.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The training samples, which may have categories, dates, infinities and missing values.
        y : array-like of shape (n_samples,)
            The class labels for a classifier, or the target values for a regressor.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A sample
            of weight zero changes nothing.
        X_val : array-like, data frame or sparse matrix of shape (n_val, n_features), default=None
            Samples to stop early on. If they are given, none of X is held out.
        y_val : array-like of shape (n_val,), default=None
            The labels or target values of `X_val`.
        sample_weight_val : float or array-like of shape (n_val,), default=None
            The weights of `X_val`.

        Returns
        -------
        self : object
            This estimator, fitted.

        Raises
        ------
        ValueError
            If y is outside the domain of the loss, if `X_val` is given but early stopping is off,
            or if a warm start has new classes or a `max_iter` below `n_iter_`.
        """
        earlier = self._earlier_ensemble()
        if earlier is not None and self.max_iter < earlier.n_stages:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to "
                f"n_iter_={earlier.n_stages} when warm_start==True"
            )
        data = self._learn_dataset(X, y, sample_weight, is_warm=earlier is not None)
        data = self._apply_class_weight(data)
        given = self._read_validation(X_val, y_val, sample_weight_val)
        loss = self._loss_spec()
        if earlier is None:
            self._start_afresh()

        self.do_early_stopping_ = self._stops_early(data, loss, has_validation=given is not None)
        train = data
        validation: Dataset | Array | None = given
        if self.do_early_stopping_ and given is None and self.validation_fraction is not None:
            size = self.validation_fraction
            train, validation = hold_out(data, size, self._seed, stratified=is_classifier(self))
        watched = self._watched(has_validation=validation is not None)
        judge = None
        if self.do_early_stopping_ and self.scoring != "loss":
            is_weighted = data.weights is not None
            judge = ScorerJudge(self, train, validation, watched, is_weighted=is_weighted)
            watched = judge.watched

        params = self._core_params(loss)
        self._ensemble, stages = self._boost(
            train, validation, loss, params, earlier, judge, watched
        )
        if judge is not None:
            self._record_scores(np.array(judge.train_scores), np.array(judge.validation_scores))
        elif self.do_early_stopping_:
            self._record_scores(-stages["train_losses"], -stages["validation_losses"])
        return self

    def get_metadata_routing(self) -> Any:
        """Say which metadata each method asks for.

        Returns
        -------
        routing : MetadataRequest
            The requests. Where scikit-learn has automatic requests, as it does from version 1.10,
            `fit` makes them for `X_val`, `y_val` and `sample_weight_val`.
        """
        routing = super().get_metadata_routing()
        if hasattr(routing.fit, "add_auto_request"):
            routing.fit.add_auto_request("X_val", "y_val", "sample_weight_val")
        return routing

    def _start_afresh(self) -> None:
        # This is scikit-learn's draw, so that the same rows are held out.
        rng = check_random_state(self.random_state)
        self._seed = int(rng.randint(2**32 - 1, dtype=np.uint64))
        self.train_score_ = self.validation_score_ = np.empty(0)

    def _apply_class_weight(self, data: Dataset) -> Dataset:
        return data

    def _loss_spec(self) -> LossSpec:
        if isinstance(self.loss, str):
            return losses.named(self.loss, self._count_scores(), getattr(self, "quantile", None))
        return losses.custom(self.loss, self._count_scores(), classifies=is_classifier(self))

    def _read_validation(self, X: Table, y: Any, sample_weight: Any) -> Dataset | None:
        if X is None and y is None:
            return None
        if y is None:
            raise ValueError("X_val is provided, but y_val was not provided.")
        if X is None:
            raise ValueError("y_val is provided, but X_val was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. "
                "Set it to 'auto' or True."
            )
        X = _table.read(self, X)
        y = self._encode_targets(y, X.shape[0], reset=False)
        return Dataset(X, y, _input.sample_weights(sample_weight, X.shape[0]))

    def _wants_early_stopping(self, n_weighted: int) -> bool:
        if isinstance(self.early_stopping, str):
            return n_weighted > _MAX_ROWS_WITHOUT_STOPPING
        return bool(self.early_stopping)

    def _stops_early(self, data: Dataset, loss: LossSpec, *, has_validation: bool) -> bool:
        is_auto = isinstance(self.early_stopping, str)
        n_weighted = _params.n_weighted(len(data.y), data.weights)
        if not (self._wants_early_stopping(n_weighted) or (is_auto and has_validation)):
            return False
        if self.scoring != "loss" or losses.has_values(loss, data.y):
            return True
        if is_auto and not has_validation:
            return False
        raise ValueError(
            "To stop early on a custom loss, its function must return (gradients, hessians, "
            "losses). Otherwise set scoring to a scorer."
        )

    def _core_params(self, loss: LossSpec) -> BoostingParams:
        watches_loss = self.do_early_stopping_ and self.scoring == "loss"
        shows_loss = bool(self.verbose) and loss["function"] is None
        return {
            "grower": {
                "max_leaf_nodes": self.max_leaf_nodes,
                "max_depth": self.max_depth,
                "min_samples_leaf": self.min_samples_leaf,
                "l2_regularization": self.l2_regularization,
                "max_features": self.max_features,
                "max_bins": self.max_bins,
                "monotonic": self._monotonic_signs(),
                "interactions": self._interactions(),
            },
            "learning_rate": self.learning_rate,
            "max_iter": self.max_iter,
            "subsample": self.subsample,
            "n_iter_no_change": self.n_iter_no_change if self.do_early_stopping_ else None,
            "tol": self.tol,
            "records_losses": watches_loss or shows_loss,
            "seed": self._seed,
        }

    def _monotonic_signs(self) -> list[int]:
        signs = self.monotonic_cst
        if isinstance(signs, Mapping):
            if not hasattr(self, "feature_names_in_"):
                raise ValueError(
                    f"{type(self).__name__} was not fitted on data with feature names. Pass "
                    "monotonic_cst as an integer array instead."
                )
            if unknown := sorted(signs.keys() - set(self.feature_names_in_), key=str):
                raise ValueError(
                    f"monotonic_cst contains {len(unknown)} unexpected feature names: {unknown}."
                )
            for name, sign in signs.items():
                if sign not in (-1, 0, 1):
                    raise ValueError(
                        f"monotonic_cst[{name!r}] must be either -1, 0 or 1. Got {sign!r}."
                    )
            signs = [signs.get(name, 0) for name in self.feature_names_in_]
        return _params._monotonic_signs(signs, self.n_features_in_)

    def _interactions(self) -> int | list[list[int]] | None:
        if self.interaction_cst is None:
            return None
        if isinstance(self.interaction_cst, str):
            return _INTERACTION_ORDERS[self.interaction_cst]
        try:
            groups = [list(group) for group in self.interaction_cst]
        except TypeError:
            raise ValueError(
                "Interaction constraints must be a sequence of tuples or lists, got: "
                f"{self.interaction_cst!r}."
            ) from None
        last = self.n_features_in_ - 1
        for group in groups:
            if not all(isinstance(index, Integral) and 0 <= int(index) <= last for index in group):
                raise ValueError(
                    "Interaction constraints must consist of integer indices in "
                    f"[0, n_features - 1] = [0, {last}], got {group!r}."
                )
        return groups

    def _watched(self, *, has_validation: bool) -> Array | None:
        """What early stopping has watched in earlier fits, where lower is better."""
        watched = -(self.validation_score_ if has_validation else self.train_score_)
        # The losses of huge or tiny targets are beyond the range of a float, and say nothing.
        return watched if watched.any() and np.isfinite(watched[1:]).all() else None

    def _record_scores(self, train: Array, validation: Array) -> None:
        """Adds a fit's scores, of which the first repeats the last of an earlier fit."""
        for name, new in ("train_score_", train), ("validation_score_", validation):
            old = getattr(self, name)
            setattr(self, name, np.concatenate([old, new[1:]]) if len(old) else new)
