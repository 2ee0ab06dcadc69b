"""How the promise suite runs the estimators of `mlrs.feature_extraction.text`."""

from tests.support.entry import Entry

ENTRIES = [Entry("TfidfVectorizer", {"ngram_range": (1, 2)})]
