"""Classification and regression by the k nearest training rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator import fitting
from mlrs._estimator.state import (
    SEQUENCE,
    Declaration,
    Derived,
    Field,
    Sizes,
    count_classes,
    require,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.distance import MetricChoice
from mlrs.neighbors._base import NeighborModel


class _Predictor(NeighborModel):
    _rules: ClassVar = NeighborModel._rules | {
        "weights": rules.one_of("uniform", "distance") | rules.CALLABLE | rules.NONE
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: str | Callable[[Array], Any] | None = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: MetricChoice = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._store(locals())

    def _ballots(self, X: Table) -> tuple[Any, ...]:
        """The neighbours of X, and how much each counts."""
        distances, indices = self.kneighbors(X)
        given = self.weights(distances) if callable(self.weights) else None
        if given is not None:
            given = np.broadcast_to(np.asarray(given, np.float64), distances.shape)
            is_infinite = given == np.inf
            given = np.where(is_infinite.any(axis=1, keepdims=True), is_infinite, given)
            given = _input.contiguous(given, np.float64)
        return distances, indices, self.weights == "distance", given


class KNeighborsClassifier(ClassifierMixin, _Predictor):
    """Predicts the class with most weight among the k nearest training rows.

    Parameters
    ----------
    n_neighbors : int, default=5
    weights : {"uniform", "distance"} or callable, default="uniform"
        "distance" is one over the distance; if any neighbours are at zero, they alone count. A
        callable takes the array of distances, and returns weights of that shape; infinite ones
        alone count.
    algorithm, leaf_size, p, metric, metric_params, n_jobs
        As for `NearestNeighbors`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,), or a list of them for several outputs
    outputs_2d_ : bool
    effective_metric_, effective_metric_params_, n_samples_fit_, n_features_in_, feature_names_in_
        As for `NearestNeighbors`.

    Examples
    --------
    >>> from mlrs.neighbors import KNeighborsClassifier
    >>> model = KNeighborsClassifier(2).fit([[0], [1], [5]], ["low", "low", "high"])
    >>> model.predict([[0.4]]).tolist(), model.predict_proba([[4]]).tolist()
    (['low'], [[0.5, 0.5]])
    """

    _saved: ClassVar[Declaration] = (
        Field("classes"),
        # For each output, the index of each training row's class.
        Field("labels", source="_codes", codec=SEQUENCE),
        Derived("outputs_2d_", lambda model: isinstance(model.classes_, list)),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: Table, y: Any) -> Self:
        """Index X, and keep y, which has shape (n_samples,) or (n_samples, n_outputs)."""
        self._index(X)
        y = _input.targets(self, y, self.n_samples_fit_, dtype=None, multi_output=True)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        columns = y.T if self.outputs_2d_ else [y if y.ndim == 1 else column_or_1d(y, warn=True)]
        classes, self._codes = zip(*map(_input.encode_labels, columns), strict=True)
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]
        return self

    def predict(self, X: Table) -> Array:
        """The class with most weight, and of equals the first. With no X, leaves each row out."""
        ballots = self._ballots(X)
        winners = [
            classes.take(_core.neighbor_winners(ballots, codes, len(classes), runner(self.n_jobs)))
            for classes, codes in self._outputs()
        ]
        return np.column_stack(winners) if self.outputs_2d_ else winners[0]

    def predict_proba(self, X: Table) -> Any:
        """Each class's share of the weight; for several outputs, a list of such arrays."""
        ballots = self._ballots(X)
        shares = [
            _core.neighbor_shares(ballots, codes, len(classes), runner(self.n_jobs))
            for classes, codes in self._outputs()
        ]
        return shares if self.outputs_2d_ else shares[0]

    def _outputs(self) -> list[tuple[Array, Array]]:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        return list(zip(classes, map(_input.contiguous, self._codes), strict=True))

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(self.outputs_2d_ is isinstance(self.classes_, list), "outputs_2d_")
        for codes, n_classes in zip(self._codes, count_classes(self), strict=True):
            sizes.bind("labels", codes.shape, "n_samples")
            require(codes.dtype == np.uint32 and codes.max() < n_classes, "labels")


class KNeighborsRegressor(RegressorMixin, _Predictor):
    """Predicts the weighted mean target of the k nearest training rows.

    Its parameters are those of `KNeighborsClassifier`, and its attributes those of
    `NearestNeighbors`.

    Examples
    --------
    >>> from mlrs.neighbors import KNeighborsRegressor
    >>> KNeighborsRegressor(2, weights="distance").fit([[0], [4], [9]], [0, 8, 1]).predict([[1]])
    array([2.])
    """

    _saved: ClassVar[Declaration] = (Field("targets", source="_y"),)

    @fitting
    def fit(self, X: Table, y: Any) -> Self:
        """Index X, and keep y, which has shape (n_samples,) or (n_samples, n_outputs)."""
        self._index(X)
        self._y = _input.targets(self, y, self.n_samples_fit_, dtype=np.float64, multi_output=True)
        return self

    def predict(self, X: Table) -> Array:
        """Predictions, shaped as y was. With no X, leaves each training row out."""
        ballots = self._ballots(X)
        targets = _input.contiguous(self._y).reshape(len(self._y), -1)
        means = _core.neighbor_means(ballots, targets, runner(self.n_jobs))
        return means[:, 0] if self._y.ndim == 1 else means

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        sizes.bind("targets", self._y.shape[:1], "n_samples")
