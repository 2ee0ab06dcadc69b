"""Comparing a scikit-learn model with the one that `from_sklearn` makes of it."""

import io
import pickle
import warnings

import mlrs
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

METHODS = (
    "predict",
    "predict_proba",
    "decision_function",
    "score_samples",
    "transform",
    "kneighbors",
)


def fitted(model, X, y):
    """Fits in spite of warnings, which depend on scikit-learn's version."""
    with warnings.catch_warnings(action="ignore"):
        return model.fit(X, y)


def assert_agree(ours, theirs, tolerance):
    if isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_agree(*pair, tolerance)
        return
    assert sparse.issparse(ours) == sparse.issparse(theirs)
    ours, theirs = (a.toarray() if sparse.issparse(a) else np.asarray(a) for a in (ours, theirs))
    assert ours.shape == theirs.shape
    if theirs.dtype.kind == "f":
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    else:
        assert_array_equal(ours, theirs)


def assert_imports(original, X, tolerance=1e-9, *, converts_back=True):
    """The imported model answers as the original does, also from a file and converted back."""
    before = pickle.dumps(original)
    imported = mlrs.from_sklearn(original)
    assert pickle.dumps(original) == before

    file = io.BytesIO()
    mlrs.save(imported, file)
    file.seek(0)
    loaded = mlrs.load(file)
    returned = mlrs.to_sklearn(imported) if converts_back else original
    for method in METHODS:
        if hasattr(original, method):
            expected = getattr(original, method)(X)
            found = getattr(imported, method)(X)
            assert_agree(found, expected, tolerance)
            assert_agree(getattr(loaded, method)(X), found, 0)
            assert_agree(getattr(returned, method)(X), expected, tolerance)
    return imported
