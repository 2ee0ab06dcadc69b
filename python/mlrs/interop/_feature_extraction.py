"""The text vectorisers as scikit-learn's."""

from __future__ import annotations

from typing import Any

from sklearn.feature_extraction import text

from mlrs.interop._conversion import Counterpart


def _count_state(model: Any, converted: Any) -> None:
    converted.vocabulary_ = dict(model.vocabulary_)


def _tfidf_state(model: Any, converted: Any) -> None:
    _count_state(model, converted)
    names = "norm", "use_idf", "smooth_idf", "sublinear_tf"
    converted._tfidf = text.TfidfTransformer(**{name: getattr(model, name) for name in names})
    converted._tfidf.n_features_in_ = len(converted.vocabulary_)
    if hasattr(model, "idf_"):
        converted._tfidf.idf_ = model.idf_.copy()


COUNTERPARTS = (
    Counterpart(text.CountVectorizer, _count_state),
    Counterpart(text.TfidfTransformer),
    Counterpart(text.TfidfVectorizer, _tfidf_state),
)
