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
    return _core.bayes.gaussian_joint(X, means, variances, log_priors, runner())


class GaussianNB(NaiveBayes):
    """Naive Bayes for continuous features, each normally distributed within a class.

    Unlike in scikit-learn, NaN is a missing value that is left out of the likelihood, a constant
    feature is left out too, and the fitted arrays are always float64.

    Parameters
    ----------
    priors : array-like of shape (n_classes,) or None, default=None
        The prior probability of each class, in the order of `classes_`. They must sum to 1. None
        uses the weighted class frequencies.
    var_smoothing : float, default=1e-9
        Each variance is raised by this fraction of the largest variance of any feature, or of 1e6
        times the feature's own variance if that is less. The cap keeps a feature in large units
        from drowning the others.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_prior_ : ndarray of shape (n_classes,)
        The prior probability of each class.
    theta_ : ndarray of shape (n_classes, n_features)
        The mean of each feature in each class. A class that has no value of a feature takes the
        mean and variance of all classes together.
    var_ : ndarray of shape (n_classes, n_features)
        The smoothed variance of each feature in each class. It is zero for a constant feature.
    epsilon_ : float
        The largest amount that smoothing added to any variance.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MixedNB : The same model, together with categorical features.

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
        return _core.bayes.gaussian_statistics(batch, runner())

    def _merge(self, first: Any, second: Any) -> Any:
        return _core.bayes.gaussian_merge(first, second)

    def _derive(self) -> None:
        self.class_prior_ = self._priors(self.priors)
        if not np.isclose(self.class_prior_.sum(), 1):
            raise ValueError("The sum of the priors should be 1.")
        self.theta_, self.var_, self.epsilon_ = _core.bayes.gaussian_fit(
            self._statistics, self.var_smoothing
        )

    def _log_priors(self) -> Array:
        return log(_input.contiguous(self.class_prior_, np.float64))

    def _joint(self, X: Table) -> Array:
        return gaussian_joint(self, self._read(X, reset=False), self._log_priors())
