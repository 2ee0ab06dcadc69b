"""The text vectorisers as scikit-learn's, and the reverse."""

from __future__ import annotations

from typing import Any

from sklearn.feature_extraction import text

from mlrs._estimator.state import State
from mlrs.feature_extraction._terms import Terms
from mlrs.interop._conversion import Counterpart, Params


def _count_state(model: Any, converted: Any) -> None:
    converted.vocabulary_ = dict(model.vocabulary_)


def _tfidf_state(model: Any, converted: Any) -> None:
    _count_state(model, converted)
    names = "norm", "use_idf", "smooth_idf", "sublinear_tf"
    converted._tfidf = text.TfidfTransformer(**{name: getattr(model, name) for name in names})
    converted._tfidf.n_features_in_ = len(converted.vocabulary_)
    if hasattr(model, "idf_"):
        converted._tfidf.idf_ = model.idf_.copy()


def _our_counts(original: Any) -> State:
    return {"terms": Terms.of(original.vocabulary_).to_plain()}


def _our_tfidf(original: Any) -> State:
    idf = getattr(original._tfidf, "idf_", None)
    return _our_counts(original) | {"idf": None if idf is None else idf.copy()}


def _our_tfidf_params(original: Any) -> Params:
    """scikit-learn weighs terms by the settings of its fit, and not by any set since."""
    return dict(original._tfidf.get_params()) if hasattr(original, "_tfidf") else {}


COUNTERPARTS = (
    Counterpart(text.CountVectorizer, _count_state, our_state=_our_counts),
    Counterpart(text.TfidfTransformer),
    Counterpart(
        text.TfidfVectorizer, _tfidf_state, our_state=_our_tfidf, our_params=_our_tfidf_params
    ),
)
