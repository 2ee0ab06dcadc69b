"""Wide rows that repeat, which a logistic regression merges into weights."""

import numpy as np
import pytest
from mlrs.linear_model import LogisticRegression, LogisticRegressionCV
from numpy.testing import assert_allclose
from scipy import sparse


@pytest.mark.parametrize("n_classes", [2, 3])
def test_dense_repeats_give_the_fit_of_sparse_rows_which_are_not_merged(n_classes):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(12, 200))[rng.integers(12, size=90)]
    y = rng.integers(n_classes, size=90)
    weights = rng.integers(4, size=90)
    for estimator in LogisticRegression, LogisticRegressionCV:
        settings = {"Cs": [0.001, 0.01], "cv": 3} if estimator is LogisticRegressionCV else {}
        found, expected = (
            estimator(tol=1e-8, **settings).fit(rows, y, sample_weight=weights)
            for rows in (X, sparse.csr_array(X))
        )
        assert_allclose(found.coef_, expected.coef_, atol=1e-7)
        if settings:
            for label, paths in expected.coefs_paths_.items():
                assert_allclose(found.coefs_paths_[label], paths, atol=1e-6)
