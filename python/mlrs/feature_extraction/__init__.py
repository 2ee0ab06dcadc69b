"""Features from data that is not a table. The estimators are in `text`, as in scikit-learn.

| module | its job |
| --- | --- |
| `_characters` | what this Python says of each character, and stripping accents |
| `_documents` | opening a collection of documents |
| `_analysis` | the steps from a document to its terms, and which of them the core takes over |
| `_terms` | a vocabulary, as a dict and as the core's table |
| `_weighting` | `TfidfTransformer` |
| `_count`, `_tfidf` | `CountVectorizer` and `TfidfVectorizer` |
"""

from mlrs import _borrowed
from mlrs.feature_extraction import text

__all__ = ["text"]

__getattr__ = _borrowed.attributes(__name__)
