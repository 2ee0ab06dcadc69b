"""Comparing a vectoriser with scikit-learn's of the same name and settings."""

import warnings

import mlrs
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import text

#: Characters that tokenising, lower case or normalisation treats in some special way.
AWKWARD = (
    "aabbAB_19'-.#  \t\n\0\x1c\x1f\x85\xa0\u2003\u200b\u0301\u0307\u0345"
    "ΣΣςΔİ\u0131ẞßéÉ²½٣Ⅷǅﬁﷺ㎒한猫कि😀𐐀"
    "\udc80\ud800\ue000\U0001e4d0"
)


def noise(n, characters=AWKWARD, max_len=40, seed=0):
    """Random documents, of which some are empty."""
    rng = np.random.default_rng(seed)
    picks = (rng.integers(len(characters), size=size) for size in rng.integers(max_len, size=n))
    return ["".join(characters[i] for i in pick) for pick in picks]


def assert_same_matrix(ours, theirs):
    theirs = theirs.sorted_indices()
    assert (type(ours), ours.shape, ours.dtype) == (type(theirs), theirs.shape, theirs.dtype)
    assert_array_equal(ours.indptr, theirs.indptr)
    assert_array_equal(ours.indices, theirs.indices)
    assert_allclose(ours.data, theirs.data, rtol=1e-6 if ours.dtype == np.float32 else 1e-14)


def assert_agrees(documents, queries=None, kind="CountVectorizer", **params):
    ours = getattr(mlrs, kind)(**params)
    theirs = getattr(text, kind)(**params)
    with warnings.catch_warnings(action="ignore"):
        found = ours.fit_transform(documents)
        expected = theirs.fit_transform(documents)
    assert ours.get_feature_names_out().tolist() == sorted(
        theirs.vocabulary_, key=theirs.vocabulary_.get
    )
    assert_same_matrix(found, expected)
    if queries:
        assert_same_matrix(ours.transform(queries), theirs.transform(queries))
        assert_same_matrix(ours.transform(queries[:1]), theirs.transform(queries[:1]))
        analyzed = [list(map(model.build_analyzer(), queries)) for model in (ours, theirs)]
        assert analyzed[0] == analyzed[1]
    return ours
