"""Trees through `to_sklearn`: the converted model agrees, or the fit is refused."""

import mlrs
import numpy as np
import pytest
from mlrs import to_sklearn
from sklearn.tree import plot_tree

from tests.support.conversion import (
    COLOURS,
    STEPS,
    assert_agrees_on_classes,
    assert_converts,
    assert_refused,
    tool,
)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        mlrs.DecisionTreeClassifier(max_leaf_nodes=7, class_weight="balanced", random_state=0),
        mlrs.DecisionTreeRegressor(criterion="absolute_error", random_state=0),
        mlrs.DecisionTreeRegressor(criterion="friedman_mse", min_samples_split=500),
    ],
    ids=lambda model: type(model).__name__,
)
def test_other_settings_agree(model, n_classes):
    assert_agrees_on_classes(model, n_classes)


@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (mlrs.DecisionTreeClassifier(), COLOURS, r"\['colour'\] are categorical"),
        (mlrs.DecisionTreeClassifier(), 1.7e9 + STEPS, "float32.*feature 0.*threshold 17"),
        (mlrs.DecisionTreeClassifier(max_depth=1), 1e60 * STEPS, "float32"),
        (mlrs.DecisionTreeClassifier(max_depth=1), 1e-60 * STEPS, "float32"),
    ],
)
def test_a_fit_that_cannot_be_represented_is_refused(model, X, reason):
    assert_refused(model, X, reason)


def test_a_lone_split_of_timestamps_is_exact_or_refused():
    y = [0, 0, 1, 1]
    apart = 1.7e9 + np.c_[[50, 60, 70, 80]]
    assert to_sklearn(mlrs.DecisionTreeClassifier().fit(apart, y)).predict(apart).tolist() == y
    with pytest.raises(ValueError, match="cannot keep apart"):
        to_sklearn(mlrs.DecisionTreeClassifier().fit(apart - 50, y))


def test_a_tree_with_the_midpoints_of_an_old_file_is_refused():
    model = mlrs.DecisionTreeClassifier().fit([[2], [3]], [0, 1])
    rust_tree = model.tree_._rust_tree
    midpoints = {"rounded_thresholds": None, "thresholds": np.array([2.5])}
    old = type(rust_tree)(rust_tree.to_flat() | midpoints)
    model.tree_ = type(model.tree_)(old, None, True)
    assert model.predict([[2.5], [2.5 + 1e-9]]).tolist() == [0, 1]
    with pytest.raises(ValueError, match="fitted again"):
        to_sklearn(model)


def test_neighbouring_float32_values_stay_apart():
    X = 1 + np.arange(40, dtype=np.float32)[:, None] * np.finfo(np.float32).eps
    assert_converts(mlrs.DecisionTreeClassifier().fit(X, np.arange(40) % 2), X)


def test_plot_tree_draws_our_splits():
    axes = tool("matplotlib.figure").Figure().subplots()
    tool("matplotlib.backends.backend_agg").FigureCanvasAgg(axes.figure)
    model = mlrs.DecisionTreeClassifier().fit([[1], [2], [4], [5]], ["low", "low", "high", "high"])
    boxes = plot_tree(
        to_sklearn(model), feature_names=["size"], class_names=model.classes_, ax=axes
    )
    texts = [box.get_text() for box in boxes if "samples" in box.get_text()]
    assert texts[0].startswith("size <= 3.0\ngini = 0.5\nsamples = 4\nvalue = [2, 2]")
    assert [text.split()[-1] for text in texts[1:]] == ["low", "high"]
