"""Bags of words: documents as sparse rows of counts or TF-IDF weights."""

from mlrs.feature_extraction._analysis import english_stop_words
from mlrs.feature_extraction._characters import strip_accents_ascii as strip_accents_ascii
from mlrs.feature_extraction._characters import strip_accents_unicode as strip_accents_unicode
from mlrs.feature_extraction._count import CountVectorizer
from mlrs.feature_extraction._tfidf import TfidfVectorizer
from mlrs.feature_extraction._weighting import TfidfTransformer

__all__ = ["CountVectorizer", "TfidfTransformer", "TfidfVectorizer"]


def __getattr__(name: str) -> frozenset[str]:
    if name == "ENGLISH_STOP_WORDS":
        return english_stop_words()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
