"""`plot_tree` and the methods of `tree_`, against scikit-learn's."""

import inspect
from itertools import combinations

import mlrs
import numpy as np
import pandas as pd
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from mlrs.tree import export_text, plot_tree
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import tree as peer

CART = [mlrs.DecisionTreeClassifier, mlrs.DecisionTreeRegressor]


@pytest.fixture
def ax():
    return FigureCanvasAgg(Figure()).figure.subplots()


@pytest.fixture
def problem(rng):
    X = rng.integers(20, size=(80, 3)).astype(np.float32)
    return X, (X[:, 0] > 9) + (X[:, 1] + X[:, 2] > 19).astype(int)


def test_plot_tree_has_scikit_learns_parameters():
    ours = inspect.signature(plot_tree).parameters
    for name, parameter in inspect.signature(peer.plot_tree).parameters.items():
        assert (ours[name].default, ours[name].kind) == (parameter.default, parameter.kind)


@pytest.mark.parametrize("cls", CART)
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"label": "root", "node_ids": True, "precision": 1, "max_depth": 1},
        {"proportion": True, "impurity": False, "class_names": list("pqr"), "filled": True},
    ],
)
def test_boxes_say_what_scikit_learns_do(problem, ax, cls, settings):
    model = cls(max_depth=3).fit(*problem)
    theirs = peer.plot_tree(mlrs.to_sklearn(model), ax=ax, fontsize=8, **settings)
    expected = [box.get_text().strip() for box in theirs if box.get_bbox_patch()]
    assert [box.get_text() for box in plot_tree(model, ax=ax, **settings)] == expected
    assert len(ax.texts) == len(expected) + 2


def test_multiway_splits_and_users_text(ax):
    skies = [r"$\fog$", "a\nb", "sun", None]
    model = mlrs.ID3Classifier().fit(pd.DataFrame({"$x^$": skies}), [r"$\no$", "b", "c", "d"])
    boxes = plot_tree(model, class_names=True, filled=True, fill_colors=list("rgbk"), ax=ax)
    ax.figure.canvas.draw()
    assert boxes[0].get_text().startswith("$x^$\n")
    assert to_hex(boxes[1].get_bbox_patch().get_facecolor()) == "#ff0000"
    branches = {text.get_text() for text in ax.texts if text not in boxes}
    assert branches == {r"$\fog$", r"a\nb", "sun", "missing"}
    extents = [text.get_window_extent() for text in ax.texts]
    assert not any(a.overlaps(b) for a, b in combinations(extents, 2))


def test_rows_that_meet_a_subset_condition_go_left(ax):
    model = mlrs.DecisionTreeRegressor().fit([["a"], ["b"], ["b"]], [1, 5, 5])
    root, left, _ = (box.get_text() for box in plot_tree(model, ax=ax))
    takes_a = root.startswith(("x[0] in {a}", "x[0] not in {b}"))
    assert left.endswith("1.0" if takes_a else "5.0")


@pytest.mark.parametrize("name", ["max_depth", "label", "precision", "fontsize"])
def test_bad_settings_are_named(problem, ax, name):
    with pytest.raises(ValueError, match=name):
        plot_tree(mlrs.DecisionTreeRegressor().fit(*problem), ax=ax, **{name: -1})


@pytest.mark.parametrize("cls", CART)
def test_scikit_learns_exports_are_right(problem, cls):
    model = cls(max_depth=3).fit(*problem)
    converted = mlrs.to_sklearn(model)
    assert peer.export_text(converted) == export_text(model)
    assert peer.export_graphviz(model) == peer.export_graphviz(converted)


@pytest.mark.parametrize("cls", CART)
@pytest.mark.parametrize("n_outputs", [1, 2])
def test_the_methods_of_the_nodes(problem, rng, cls, n_outputs):
    X, y = problem
    X[::9, 0] = np.nan
    model = cls(max_depth=4).fit(X, np.c_[y, y % 2][:, :n_outputs].squeeze(), 9 * rng.random(80))
    ours = model.tree_
    theirs = mlrs.to_sklearn(model).tree_
    assert_array_equal(ours.apply(X), theirs.apply(X))
    assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
    assert_array_equal(ours.decision_path(X).toarray()[1:9], theirs.decision_path(X[1:9]).toarray())
    for normalize in True, False:
        expected = theirs.compute_feature_importances(normalize)
        assert_allclose(ours.compute_feature_importances(normalize), expected)


def test_the_nodes_read_raw_columns():
    X = pd.DataFrame({"code": [30, 10, 20, 10], "sky": ["sun", "rain", None, "fog"]})
    model = mlrs.DecisionTreeRegressor(categorical_features=["code", "sky"]).fit(X, [1, 2, 3, 4])
    assert model.tree_.predict(X)[:, 0].tolist() == [1, 2, 3, 4]
    with pytest.raises(ValueError, match="X has 1 features"):
        model.tree_.apply([[1.0]])
