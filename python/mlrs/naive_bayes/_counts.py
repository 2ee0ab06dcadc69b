"""Naive Bayes for counts and occurrences, such as those of words."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from sklearn.utils import Tags

from mlrs import _core, _input
from mlrs._checks import rules
from mlrs._estimator.state import (
    Declaration,
    Derived,
    Field,
    require,
)
from mlrs._input import Array, CoreTable, Table
from mlrs._runtime import runner
from mlrs.naive_bayes._base import PRIOR_RULES, Batch, NaiveBayes
from mlrs.naive_bayes._partitioned import Summary

if TYPE_CHECKING:
    from mlrs._core.bayes import EventModel

_RULES = {"alpha": rules.NON_NEGATIVE | rules.ARRAY, "force_alpha": rules.BOOL, **PRIOR_RULES}


class _CountModel(NaiveBayes):
    _takes_sparse: ClassVar = True
    _saved: ClassVar[Declaration] = (
        Field("class_log_prior", "n_classes"),
        Field("feature_log_prob", "n_classes n_features"),
        Derived(
            "feature_count_",
            lambda model: model._statistics[: len(model.classes_)],
            "n_classes n_features",
        ),
    )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True
        tags.input_tags.positive_only = self._event()["kind"] == "count"
        return tags

    def _event(self) -> EventModel:
        return {"kind": "count", "threshold": None}

    def _feature_log_prob(self, alphas: Array) -> Array:
        return _core.bayes.log_probabilities(self.feature_count_, alphas, runner())

    def _summarize(self, batch: Batch) -> Summary:
        event = self._event()
        # CountVectorizer leaves its rows unsorted, and sorting takes ten times as long as counting.
        rows = _input.to_core(batch.X, ordered=event["kind"] != "count")
        result = _core.bayes.count_statistics(batch.to_core(rows), event, runner())
        return Summary(result["statistics"], result["class_totals"])

    def _merge(self, first: Any, second: Any) -> Any:
        # Bernoulli's statistics are longer if they have counts of missing values.
        shorter, total = (first, second) if len(first) <= len(second) else (second, first.copy())
        # An overflow is refused when the parameters are computed.
        with np.errstate(over="ignore"):
            total[: len(shorter)] += shorter
        return total

    def _update_parameters(self) -> None:
        self.feature_count_ = self._statistics[: len(self.classes_)]
        self.feature_log_prob_ = self._feature_log_prob(self._alphas())
        self._update_log_priors()

    def _prediction_inputs(self, X: Table) -> tuple[CoreTable, EventModel, Array, Array]:
        """Some rows and the model, as the core's predictions take them."""
        rows = _input.to_core(self._read(X, reset=False))
        log_probs = _input.contiguous(self.feature_log_prob_, np.float64)
        return rows, self._event(), log_probs, self._log_priors()

    def _joint_log_proba(self, X: Table) -> Array:
        return _core.bayes.count_joint_log_proba(*self._prediction_inputs(X), runner())

    def _class_indices(self, X: Table) -> Array:
        return _core.bayes.count_predict(*self._prediction_inputs(X), runner())


class MultinomialNB(_CountModel):
    """Naive Bayes for counts, such as those of the words in a document.

    Each class is a multinomial distribution over the features, whose probabilities are the smoothed
    fractions of the class's total count. X may be sparse or have fractions, but must not be
    negative. Unlike in scikit-learn, NaN is a missing value, and counts for nothing.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The pseudo-count that is added to every count, for all features or for each. 1 is Laplace
        smoothing, and 0 is no smoothing.
    force_alpha : bool, default=True
        Whether to use `alpha` as it is. If False, a value below 1e-10 is raised to 1e-10, with a
        warning.
    fit_prior : bool, default=True
        Whether the class priors are the weighted class frequencies. If False, they are equal.
    class_prior : array-like of shape (n_classes,) or None, default=None
        The prior probability of each class, in the order of `classes_`. It overrides `fit_prior`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior probability of each class.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted sum of each feature in each class, before smoothing.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The smoothed ``log P(feature | class)``.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    ComplementNB : A variant for classes of very different sizes.
    BernoulliNB : A model of whether each feature occurs at all.

    References
    ----------
    - McCallum and Nigam (1998). A comparison of event models for naive Bayes text classification.

    Examples
    --------
    >>> from mlrs.naive_bayes import MultinomialNB
    >>> MultinomialNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict_proba([[1, 0]])
    array([[0.8, 0.2]])
    """

    _rules: ClassVar = _RULES

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self._store(locals())


def _feature_all(model: ComplementNB) -> Array:
    # With no rows, a small file could ask for a large sum.
    require(len(model.feature_count_), "feature_count_")
    totals: Array = model.feature_count_.sum(axis=0)
    return totals


class ComplementNB(_CountModel):
    """Naive Bayes for counts, which scores a class by how unlike all the other classes a sample is.

    The weights of a class are estimated from the samples outside it, which are many even when the
    class is rare. So it suits classes of very different sizes. Its scores are not likelihoods, and
    leave out the priors. X may be sparse, but must not be negative. Unlike in scikit-learn, NaN is
    a missing value, and counts for nothing.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The pseudo-count that is added to every count, for all features or for each. 1 is Laplace
        smoothing, and 0 is no smoothing.
    force_alpha : bool, default=True
        Whether to use `alpha` as it is. If False, a value below 1e-10 is raised to 1e-10, with a
        warning.
    fit_prior : bool, default=True
        Whether `class_log_prior_` has the weighted class frequencies, or equal priors. It has no
        effect on predictions.
    class_prior : array-like of shape (n_classes,) or None, default=None
        The priors for `class_log_prior_`, which override `fit_prior`. They have no effect on
        predictions.
    norm : bool, default=False
        Whether to scale the weights of each class so that they sum to 1.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior probability of each class.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted sum of each feature in each class, before smoothing.
    feature_all_ : ndarray of shape (n_features,)
        The weighted sum of each feature over all classes.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weights: minus the smoothed log probability of each feature in all the other classes,
        scaled if `norm` is set.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MultinomialNB : The standard model of counts.

    References
    ----------
    - Rennie, Shih, Teevan and Karger (2003). Tackling the poor assumptions of naive Bayes text
      classifiers.

    Examples
    --------
    >>> from mlrs.naive_bayes import ComplementNB
    >>> ComplementNB().fit([[3, 0], [0, 3]], ["ham", "spam"]).predict([[0, 1]]).tolist()
    ['spam']
    """

    _rules: ClassVar = {**_RULES, "norm": rules.BOOL}
    _saved: ClassVar[Declaration] = (Derived("feature_all_", _feature_all),)

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        norm: bool = False,
    ) -> None:
        self._store(locals())

    def _feature_log_prob(self, alphas: Array) -> Array:
        self.feature_all_ = _feature_all(self)
        return _core.bayes.complement_weights(self.feature_count_, alphas, runner(), norm=self.norm)

    def _log_priors(self) -> Array:
        return np.zeros(len(self.classes_))


class BernoulliNB(_CountModel):
    """Naive Bayes for binary features, each of which occurs in a sample or does not.

    The absence of a feature is evidence too, which it is not to `MultinomialNB`. X may be sparse.
    Unlike in scikit-learn, NaN is a missing value, and is neither an occurrence nor an absence.

    Parameters
    ----------
    alpha : float or array-like of shape (n_features,), default=1.0
        The pseudo-count that is added to every count, for all features or for each. 1 is Laplace
        smoothing, and 0 is no smoothing.
    force_alpha : bool, default=True
        Whether to use `alpha` as it is. If False, a value below 1e-10 is raised to 1e-10, with a
        warning.
    binarize : float or None, default=0.0
        A feature occurs where its value is above this threshold, which must not be negative. With
        None, each value is the probability of an occurrence, and must be from 0 to 1.
    fit_prior : bool, default=True
        Whether the class priors are the weighted class frequencies. If False, they are equal.
    class_prior : array-like of shape (n_classes,) or None, default=None
        The prior probability of each class, in the order of `classes_`. It overrides `fit_prior`.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The class labels, sorted.
    class_count_ : ndarray of shape (n_classes,)
        The total sample weight of each class.
    class_log_prior_ : ndarray of shape (n_classes,)
        The log prior probability of each class.
    feature_count_ : ndarray of shape (n_classes, n_features)
        The weighted number of occurrences of each feature in each class, before smoothing.
    feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The smoothed log probability that each feature occurs in each class.
    n_features_in_ : int
        The number of features in the training data.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of those features. It is present only if all the columns of X had string names.

    See Also
    --------
    MultinomialNB : A model of how often each feature occurs.

    References
    ----------
    - McCallum and Nigam (1998). A comparison of event models for naive Bayes text classification.

    Examples
    --------
    >>> from mlrs.naive_bayes import BernoulliNB
    >>> BernoulliNB().fit([[1, 0], [0, 1]], ["ham", "spam"]).predict_proba([[7, 0]])
    array([[0.8, 0.2]])
    """

    _rules: ClassVar = {**_RULES, "binarize": rules.NON_NEGATIVE | rules.NONE}

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
    ) -> None:
        self._store(locals())

    def _event(self) -> EventModel:
        return {"kind": "binary", "threshold": self.binarize}

    def _feature_log_prob(self, alphas: Array) -> Array:
        return _core.bayes.bernoulli_log_probabilities(
            self._statistics, self.class_count_, alphas, runner()
        )
