"""The targets that a neighbour classifier or regressor keeps, however it finds the neighbours."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, column_or_1d

from mlrs import _input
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
from mlrs.neighbors._base import NeighborModel

WEIGHTS = rules.one_of("uniform", "distance") | rules.CALLABLE | rules.NONE


class NeighborClassifier(ClassifierMixin, NeighborModel):
    """A model that keeps the class of each training row, for each output."""

    _saved: ClassVar[Declaration] = (
        Field("classes"),
        # For each output, the index of each training row's class.
        Field("labels", source="_labels", codec=SEQUENCE),
        Derived("outputs_2d_", lambda model: isinstance(model.classes_, list)),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    @fitting
    def fit(self, X: Table, y: Any) -> Self:
        """Build the index of the training samples, and keep their classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples, or with a precomputed metric their square matrix of distances. It
            is kept without a copy where possible, so do not change it afterwards. A `KDTree` or a
            fitted neighbour estimator stands for its samples, and brings its own metric.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class of each sample, as numbers or strings. It must be dense.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        self._index(X)
        self._keep_classes(y)
        return self

    def _keep_classes(self, y: Any) -> None:
        y = _input.targets(self, y, self.n_samples_fit_, dtype=None, multi_output=True)
        self.outputs_2d_ = y.ndim == 2 and y.shape[1] > 1
        columns = y.T if self.outputs_2d_ else [y if y.ndim == 1 else column_or_1d(y, warn=True)]
        classes, self._labels = zip(*map(_input.encode_labels, columns), strict=True)
        self.classes_: Any = list(classes) if self.outputs_2d_ else classes[0]

    def _outputs(self) -> list[tuple[Array, Array]]:
        classes = self.classes_ if self.outputs_2d_ else [self.classes_]
        return list(zip(classes, map(_input.contiguous, self._labels), strict=True))

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        require(self.outputs_2d_ is isinstance(self.classes_, list), "outputs_2d_")
        for labels, n_classes in zip(self._labels, count_classes(self), strict=True):
            sizes.bind("labels", labels.shape, "n_samples")
            require(labels.dtype == np.uint32 and labels.max() < n_classes, "labels")


class NeighborRegressor(RegressorMixin, NeighborModel):
    """A model that keeps the targets of each training row."""

    _saved: ClassVar[Declaration] = (Field("targets", source="_y"),)

    @fitting
    def fit(self, X: Table, y: Any) -> Self:
        """Build the index of the training samples, and keep their targets.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The training samples, or with a precomputed metric their square matrix of distances. It
            is kept without a copy where possible, so do not change it afterwards. A `KDTree` or a
            fitted neighbour estimator stands for its samples, and brings its own metric.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The target values.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        self._index(X)
        self._y = _input.targets(self, y, self.n_samples_fit_, dtype=np.float64, multi_output=True)
        return self

    def _target_columns(self) -> Array:
        return _input.contiguous(self._y).reshape(len(self._y), -1)

    def _check_state(self, sizes: Sizes) -> None:
        super()._check_state(sizes)
        sizes.bind("targets", self._y.shape[:1], "n_samples")
