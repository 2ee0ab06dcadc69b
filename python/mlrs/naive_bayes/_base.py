"""What all of these models share: statistics that merge, and Bayes's rule."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from mlrs import _core, _input, _table
from mlrs._checks import rules, warn
from mlrs._estimator import Estimator, fitting
from mlrs._estimator.state import (
    CLASSES,
    Declaration,
    Field,
)
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs.naive_bayes._partitioned import BayesFit, Summary

if TYPE_CHECKING:
    from mlrs._core.bayes import BatchArrays

_MIN_ALPHA = 1e-10

PRIOR_RULES = {"fit_prior": rules.BOOL, "class_prior": rules.ARRAY | rules.NONE}


class Batch(NamedTuple):
    """Training rows, with the index of each one's class."""

    X: Any
    codes: Array
    n_classes: int
    weights: Array | None

    def to_core(self, x: CoreTable) -> BatchArrays:
        """The batch as the core takes it, with `x` as its rows."""
        return {"x": x, "labels": self.codes, "n_classes": self.n_classes, "weights": self.weights}


class NaiveBayes(ClassifierMixin, Estimator):
    """A classifier whose parameters follow from `_statistics` and `class_count_`."""

    _takes_sparse: ClassVar[bool] = False
    _saved: ClassVar[Declaration] = (
        CLASSES,
        Field("class_count", "n_classes"),
        Field("statistics", source="_statistics"),
    )
    _partitioned_fit: ClassVar[type[BayesFit]] = BayesFit

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = self._takes_sparse
        return tags

    def _read(self, X: Table, *, reset: bool) -> Any:
        """Training data, in the form that `_summarize` takes. It has a `shape`."""
        return _table.samples(self, X, reset=reset, accept_sparse=self._takes_sparse)

    def _summarize(self, batch: Batch) -> Summary:
        """The statistics of some rows, and the total weight of each class."""
        raise NotImplementedError

    def _merge(self, first: Any, second: Any) -> Any:
        """The statistics of both. Those that come `second` may be overwritten."""
        raise NotImplementedError

    def _summarize_onto(self, earlier: Any, batch: Batch) -> Summary:
        """The statistics of `earlier` rows and a batch together, and the batch's class totals."""
        statistics, totals = self._summarize(batch)
        return Summary(self._merge(earlier, statistics), totals)

    def _update_parameters(self) -> None:
        """Sets the fitted attributes from the sufficient statistics."""
        raise NotImplementedError

    def _joint_log_proba(self, X: Table) -> Array:
        raise NotImplementedError

    def _class_indices(self, X: Table) -> Array:
        """The index of the most probable class of each row."""
        return _core.bayes.predict_classes(self._joint_log_proba(X), self._log_priors())

    def _log_priors(self) -> Array:
        return _input.contiguous(self.class_log_prior_, np.float64)

    @fitting
    def fit(self, X: Table, y: Any, sample_weight: Any = None) -> Self:
        """Estimate the distributions of the features in each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The training samples, in which NaN is a missing value. The multinomial, complement and
            Bernoulli models also take a sparse matrix, and the models of categories take text.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A weight
            counts as that many copies of its sample.

        Returns
        -------
        self : object
            This estimator, fitted.
        """
        X = self._read(X, reset=True)
        self.classes_, codes = _input.encode_labels(_input.targets(self, y, X.shape[0], dtype=None))
        self._statistics, self.class_count_ = self._summarize(self._batch(X, codes, sample_weight))
        if not self.class_count_.any():
            raise ValueError(_input.NO_WEIGHT)
        self._update_parameters()
        return self

    @fitting
    def partial_fit(self, X: Table, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add a batch to the samples seen so far.

        The model keeps sufficient statistics, so batches of any size give the result of one `fit`
        on them all, up to rounding. A category may first appear in any batch.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            One batch of training samples, in which NaN is a missing value. The multinomial,
            complement and Bernoulli models also take a sparse matrix, and the models of categories
            take text.
        y : array-like of shape (n_samples,)
            The class of each sample, as numbers or strings.
        classes : array-like of shape (n_classes,) or None, default=None
            Every label that any batch will have. It is required in the first call, and optional
            later.
        sample_weight : float or array-like of shape (n_samples,), default=None
            A finite, non-negative weight for each sample. None gives each a weight of 1. A weight
            counts as that many copies of its sample.

        Returns
        -------
        self : object
            This estimator, updated.

        Raises
        ------
        ValueError
            If `classes` is missing from the first call or changes later, or y has a label outside
            it.
        """
        is_first = _input.declare_classes(self, classes)
        X = self._read(X, reset=is_first)
        codes = _input.known_labels(_input.targets(self, y, X.shape[0], dtype=None), self.classes_)
        batch = self._batch(X, codes, sample_weight)
        if is_first:
            self._statistics, self.class_count_ = self._summarize(batch)
        else:
            self._statistics, totals = self._summarize_onto(self._statistics, batch)
            self.class_count_ = self.class_count_ + totals
        self._update_parameters()
        return self

    def _batch(self, X: Any, codes: Array, sample_weight: Any) -> Batch:
        weights = _input.sample_weights(sample_weight, X.shape[0])
        return Batch(X, codes, len(self.classes_), weights)

    def _priors(self, given: Any, *, from_counts: bool = True) -> Array:
        """The probability of each class: as `given`, or else from the counts, or else uniform."""
        counts = self.class_count_
        if given is None:
            weights = counts if from_counts and counts.any() else np.ones(len(counts))
            return _input.contiguous(weights / weights.sum())
        priors = np.array(given, dtype=np.float64)
        if priors.shape != counts.shape:
            raise ValueError("Number of priors must match number of classes.")
        if not (np.isfinite(priors).all() and (priors >= 0).all() and priors.any()):
            raise ValueError(f"Priors must be non-negative, finite and not all zero. Got {given}.")
        return priors

    def _update_log_priors(self) -> None:
        self.class_log_prior_ = log(self._priors(self.class_prior, from_counts=self.fit_prior))

    def _alphas(self) -> Array:
        """`alpha`, as one value for all features or one for each."""
        alphas = np.array(self.alpha, dtype=np.float64, ndmin=1)
        if np.ndim(self.alpha) and alphas.shape != (self.n_features_in_,):
            raise ValueError(
                "When alpha is an array, it should contains `n_features`. "
                f"Got {len(alphas)} elements instead of {self.n_features_in_}."
            )
        if not (np.isfinite(alphas) & (alphas >= 0)).all():
            raise ValueError("All values in alpha must be greater than 0, or 0, and finite.")
        if alphas.min() < _MIN_ALPHA and not getattr(self, "force_alpha", True):
            warn(
                f"alpha too small will result in numeric errors, setting alpha = {_MIN_ALPHA:.1e}. "
                "Use `force_alpha=True` to keep alpha unchanged.",
                UserWarning,
            )
            alphas = alphas.clip(_MIN_ALPHA)
        return alphas

    def predict_joint_log_proba(self, X: Table) -> Array:
        """Compute the log of the joint probability of each sample and each class.

        Missing values and unseen categories are left out of ``P(x | class)``. `ComplementNB`
        returns its scores, which are not probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, in which NaN is a missing value. The multinomial, complement and Bernoulli
            models also take a sparse matrix, and the models of categories take text.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            ``log P(class) + log P(x | class)``, in the order of `classes_`.
        """
        self._check_fitted("classes_")
        return self._joint_log_proba(X)

    def predict(self, X: Table) -> Array:
        """Predict the class with the highest posterior probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, in which NaN is a missing value. The multinomial, complement and Bernoulli
            models also take a sparse matrix, and the models of categories take text.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            A label from `classes_` for each sample. A tie goes to the class that comes first.
        """
        self._check_fitted("classes_")
        classes: Array = self.classes_
        return classes.take(self._class_indices(X))

    def predict_proba(self, X: Table) -> Array:
        """Compute the posterior probability of each class, ``P(class | x)``.

        A sample that is impossible in every class gets the priors, where scikit-learn gives NaN.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, in which NaN is a missing value. The multinomial, complement and Bernoulli
            models also take a sparse matrix, and the models of categories take text.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            A column for each class, in the order of `classes_`. Each row sums to 1.
        """
        joint = self.predict_joint_log_proba(X)
        return _core.bayes.posteriors(joint, self._log_priors(), runner(), logarithms=False)

    def predict_log_proba(self, X: Table) -> Array:
        """Compute the log of the posterior probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The samples, in which NaN is a missing value. The multinomial, complement and Bernoulli
            models also take a sparse matrix, and the models of categories take text.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            The natural logarithm of each probability, in the order of `classes_`.
        """
        joint = self.predict_joint_log_proba(X)
        return _core.bayes.posteriors(joint, self._log_priors(), runner(), logarithms=True)


def log(priors: Array) -> Array:
    """The logarithms of priors, where that of zero is -inf and raises no warning."""
    with np.errstate(divide="ignore"):
        log_priors: Array = np.log(priors)
    return log_priors
