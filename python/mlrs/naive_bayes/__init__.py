"""Naive Bayes, and averaged one-dependence estimators."""

from mlrs import _borrowed
from mlrs.naive_bayes._categorical import AODE, CategoricalNB
from mlrs.naive_bayes._counts import BernoulliNB, ComplementNB, MultinomialNB
from mlrs.naive_bayes._gaussian import GaussianNB
from mlrs.naive_bayes._mixed import MixedNB

__all__ = [
    "AODE",
    "BernoulliNB",
    "CategoricalNB",
    "ComplementNB",
    "GaussianNB",
    "MixedNB",
    "MultinomialNB",
]

__getattr__ = _borrowed.attributes(__name__)
