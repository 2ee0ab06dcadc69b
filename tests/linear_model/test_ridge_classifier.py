"""`RidgeClassifier` against the normal equation, and scikit-learn's shapes."""

import mlrs
import numpy as np
import pytest
from mlrs.linear_model import RidgeClassifier
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model


def test_it_solves_the_weighted_normal_equation(rng):
    X = rng.integers(3, size=(40, 3)).astype(float)[:, [0, 0, 1, 2]]
    y = rng.choice(["a", "b", "c"], 40)
    weights = rng.integers(3, size=40)
    model = RidgeClassifier(2.0, class_weight={"b": 4}).fit(X, y, weights)

    A = np.column_stack([X, np.ones(40)])
    weighted = A.T * weights * np.where(y == "b", 4, 1)
    targets = np.where(y[:, None] == model.classes_, 1, -1)
    solution = np.linalg.solve(weighted @ A + np.diag([2, 2, 2, 2, 0]), weighted @ targets)
    assert_allclose(model.decision_function(X), A @ solution, atol=1e-12)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize(("n_values", "shape"), [(2, 50), (4, 50), (2, (50, 2)), (2, (50, 3))])
def test_classes_and_labels_match_scikit_learn(rng, tmp_path, n_values, shape, class_weight):
    X = rng.normal(size=(50, 4))
    y = rng.integers(n_values, size=shape)
    ours = RidgeClassifier(class_weight=class_weight).fit(X, y)
    theirs = linear_model.RidgeClassifier(class_weight=class_weight).fit(X, y)
    for name in "coef_", "intercept_", "classes_":
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-12, strict=True)

    mlrs.save(ours, tmp_path / "model")
    for model in ours, mlrs.load(tmp_path / "model"), mlrs.to_sklearn(ours):
        assert_array_equal(model.predict(X), theirs.predict(X))


def test_several_columns_of_classes_are_refused():
    with pytest.raises(ValueError, match="Multioutput target data is not supported"):
        RidgeClassifier().fit([[0], [1]], [[0, 1], [2, 3]])
