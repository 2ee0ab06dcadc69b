"""Bags of words: documents as sparse rows of counts or TF-IDF weights."""

from mlrs import _borrowed
from mlrs.feature_extraction._characters import strip_accents_ascii as strip_accents_ascii
from mlrs.feature_extraction._characters import strip_accents_unicode as strip_accents_unicode
from mlrs.feature_extraction._count import CountVectorizer
from mlrs.feature_extraction._tfidf import TfidfVectorizer
from mlrs.feature_extraction._weighting import TfidfTransformer

__all__ = ["CountVectorizer", "TfidfTransformer", "TfidfVectorizer"]

__getattr__ = _borrowed.attributes(__name__)
