"""How the promise suite runs the estimators of `mlrs.naive_bayes`."""

from tests.support.entry import Entry

ENTRIES = [
    *(
        Entry(name, threaded_rows=60_000)
        for name in ("GaussianNB", "MultinomialNB", "ComplementNB", "BernoulliNB", "MixedNB")
    ),
    *(Entry(name, encodes_numbers=True) for name in ("CategoricalNB", "AODE")),
]
