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
from mlrs.naive_bayes._partitioned import Summary


def gaussian_joint_log_proba(model: NaiveBayes, X: Array, log_priors: Array) -> Array:
    """log P(x, class) under the normal distributions of a model's `theta_` and `var_`."""
    means = _input.contiguous(model.theta_, np.float64)
    variances = _input.contiguous(model.var_, np.float64)
    return _core.bayes.gaussian_joint_log_proba(X, means, variances, log_priors, runner())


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

    def _summarize(self, batch: Batch) -> Summary:
        return self._summarize_onto(None, batch)

    def _summarize_onto(self, earlier: Any, batch: Batch) -> Summary:
        result = _core.bayes.gaussian_statistics(batch.to_core(batch.X), runner(), earlier)
        return Summary(result["statistics"], result["class_totals"])

    def _merge(self, first: Any, second: Any) -> Any:
        _core.bayes.gaussian_merge(second, first, runner())
        return second

    def _update_parameters(self) -> None:
        self.class_prior_ = self._priors(self.priors)
        if self.priors is not None and not np.isclose(self.class_prior_.sum(), 1):
            raise ValueError("The sum of the priors should be 1.")
        normals = _core.bayes.gaussian_normals(self._statistics, self.var_smoothing, runner())
        self.theta_ = normals["means"]
        self.var_ = normals["variances"]
        self.epsilon_ = normals["epsilon"]

    def _log_priors(self) -> Array:
        return log(_input.contiguous(self.class_prior_, np.float64))

    def _joint_log_proba(self, X: Table) -> Array:
        return gaussian_joint_log_proba(self, self._read(X, reset=False), self._log_priors())
