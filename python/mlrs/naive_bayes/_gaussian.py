"""Naive Bayes for measurements."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator.state import (
    Declaration,
    Field,
)
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.naive_bayes._base import Batch, NaiveBayes, log


def gaussian_joint(model: NaiveBayes, X: Array, log_priors: Array) -> Array:
    """By a model's `theta_` and `var_`."""
    means, variances = (_input.contiguous(a, np.float64) for a in (model.theta_, model.var_))
    return _core.gaussian_joint(X, means, variances, log_priors, runner())


class GaussianNB(NaiveBayes):
    """Naive Bayes with a normal distribution for each class and feature.

    Parameters
    ----------
    priors : array of shape (n_classes,), default=None
        The probability of each class. None takes it from the data.
    var_smoothing : float, default=1e-9
        Each variance grows by this times the greatest variance of any feature, or times 1e6 of the
        feature's own if that is less.

    Attributes
    ----------
    theta_ : ndarray of shape (n_classes, n_features)
        The means.
    var_ : ndarray of shape (n_classes, n_features)
        The smoothed variances. Those of a constant feature are zero, and it is left out.
    epsilon_ : float
        The most that smoothing added.
    classes_, class_count_, class_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

    Examples
    --------
    >>> from mlrs.naive_bayes import GaussianNB
    >>> model = GaussianNB().fit([[1, 5], [2, 6], [8, 1], [9, 2]], [0, 0, 1, 1])
    >>> model.predict([[7, float("nan")]])
    array([1])
    """

    _rules: ClassVar = {"priors": rules.ARRAY | rules.NONE, "var_smoothing": rules.NON_NEGATIVE}
    _saved: ClassVar[Declaration] = (
        Field("class_prior", "n_classes"),
        Field("means", "n_classes n_features", source="theta_"),
        Field("variances", "n_classes n_features", source="var_"),
        Field("epsilon"),
    )

    def __init__(self, *, priors: Any = None, var_smoothing: float = 1e-9) -> None:
        self._store(locals())

    def _summarise(self, batch: Batch) -> tuple[Any, Array]:
        return _core.gaussian_statistics(batch, runner())

    def _merge(self, first: Any, second: Any) -> Any:
        return _core.gaussian_merge(first, second)

    def _derive(self) -> None:
        self.class_prior_ = self._priors(self.priors)
        if not np.isclose(self.class_prior_.sum(), 1):
            raise ValueError("The sum of the priors should be 1.")
        self.theta_, self.var_, self.epsilon_ = _core.gaussian_fit(
            self._statistics, self.var_smoothing
        )

    def _log_priors(self) -> Array:
        return log(_input.contiguous(self.class_prior_, np.float64))

    def _joint(self, X: Table) -> Array:
        return gaussian_joint(self, self._read(X, reset=False), self._log_priors())
