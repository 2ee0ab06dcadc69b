"""Naive Bayes for counts and occurrences, such as those of words."""

from __future__ import annotations

from typing import Any, ClassVar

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
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs.naive_bayes._base import PRIOR_RULES, Batch, NaiveBayes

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
        tags.input_tags.positive_only = self._event() == "count"
        return tags

    def _event(self) -> str | float | None:
        return "count"

    def _feature_log_prob(self, alphas: Array) -> Array:
        return _core.bayes_log_shares(self.feature_count_, alphas)

    def _summarise(self, batch: Batch) -> tuple[Any, Array]:
        # CountVectorizer leaves its rows unsorted, and sorting takes ten times as long as counting.
        batch = batch._replace(X=_input.to_core(batch.X, ordered=self._event() != "count"))
        return _core.count_statistics(batch, self._event(), runner())

    def _derive(self) -> None:
        self.feature_count_ = self._statistics[: len(self.classes_)]
        self.feature_log_prob_ = self._feature_log_prob(self._alphas())
        self._derive_log_priors()

    def _joint(self, X: Table) -> Array:
        X = _input.to_core(self._read(X, reset=False))
        logs = _input.contiguous(self.feature_log_prob_, np.float64)
        return _core.count_joint(X, self._event(), logs, self._log_priors(), runner())


class MultinomialNB(_CountModel):
    """Naive Bayes for counts, dense or sparse.

    Parameters
    ----------
    alpha : float or array of shape (n_features,), default=1.0
        Added to every count.
    force_alpha : bool, default=True
        If False, an `alpha` below 1e-10 is raised to that.
    fit_prior : bool, default=True
        If False, the classes are equally probable.
    class_prior : array of shape (n_classes,), default=None
        The probability of each class, whatever the data.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features,), if X had string column names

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
    """Naive Bayes for counts that scores a class by how unlike all the others a row is.

    It suits classes of very different sizes (Rennie, Shih, Teevan and Karger, 2003). Its scores are
    not probabilities of the row, and leave out the priors.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As for `MultinomialNB`.
    norm : bool, default=False
        Scale each class's weights to add up to 1.

    Attributes
    ----------
    feature_all_ : ndarray of shape (n_features,)
        The counts over all classes. The other attributes are as for `MultinomialNB`.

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
        return _core.complement_weights(self.feature_count_, alphas, self.norm)

    def _log_priors(self) -> Array:
        return np.zeros(len(self.classes_))


class BernoulliNB(_CountModel):
    """Naive Bayes for features that occur or do not, dense or sparse. An absence is evidence too.

    Parameters
    ----------
    alpha, force_alpha, fit_prior, class_prior
        As for `MultinomialNB`, whose attributes it has.
    binarize : float or None, default=0.0
        A feature occurs where its value is above this. With None, values must be from 0 to 1.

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

    def _event(self) -> str | float | None:
        threshold: float | None = self.binarize
        return threshold

    def _feature_log_prob(self, alphas: Array) -> Array:
        return _core.bernoulli_log_probabilities(self._statistics, self.class_count_, alphas)
