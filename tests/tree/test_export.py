"""Trees as text and as DOT."""

import io
import math
import re

import numpy as np
import pandas as pd
import pytest
from mlrs import tree as ours
from mlrs.ensemble import RandomForestRegressor
from sklearn import datasets
from sklearn import tree as theirs

NASTY = 'a"] ; 9 [label=<b>&amp;\\N\n猫'


def fit_ours_and_scikit_learns(name):
    X, y = datasets.load_wine(return_X_y=True)
    return [
        getattr(m, name)(max_depth=2, random_state=0).fit(X[:, :3].round(), y)
        for m in (ours, theirs)
    ]


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize(
    "params", [{}, {"max_depth": 0}, {"show_weights": True, "spacing": 1, "decimals": 1}]
)
def test_text_is_scikit_learns(name, params):
    a, b = fit_ours_and_scikit_learns(name)
    assert ours.export_text(a, **params) == theirs.export_text(b, **params)


@pytest.mark.parametrize("name", ["DecisionTreeClassifier", "DecisionTreeRegressor"])
@pytest.mark.parametrize(
    "params",
    [
        {},
        {"max_depth": 1, "node_ids": True, "label": "root", "rotate": True},
        {
            "proportion": True,
            "leaves_parallel": True,
            "impurity": False,
            "class_names": list("abc"),
        },
    ],
)
def test_dot_is_scikit_learns(name, params):
    a, b = fit_ours_and_scikit_learns(name)
    # scikit-learn's counts are fractions times totals, so rounding can make it print 59.0.
    drawn = ours.export_graphviz(a, **params), theirs.export_graphviz(b, **params)
    assert re.sub(r"\.0\b", "", drawn[0]) == re.sub(r"\.0\b", "", drawn[1])


def test_graphviz_fills_nodes_with_colours_and_writes_files(tmp_path):
    model = ours.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    file = io.StringIO()
    for out in file, tmp_path / "tree.dot":
        ours.export_graphviz(model, out, filled=True, fill_colors=["#ff0000", "#0000ff"])
    assert file.getvalue() == (tmp_path / "tree.dot").read_text("utf-8")
    assert re.findall('fillcolor="(.*?)"', file.getvalue()) == ["#ffffff", "#ff0000", "#0000ff"]


def test_categories_are_named():
    X = pd.DataFrame({"colour": ["red", "blue", "green", "grey", "grey"]})
    text = ours.export_text(ours.DecisionTreeClassifier().fit(X, [1, 1, 0, 0, 0]))
    assert "colour in {blue, red}\n|   |--- class: 1" in text
    assert "colour not in {blue, red}\n|   |--- class: 0" in text


@pytest.mark.parametrize(
    "Model", [ours.DecisionTreeClassifier, ours.ID3Classifier, ours.C45Classifier]
)
def test_names_stay_text(Model):
    model = Model().fit(pd.DataFrame({NASTY: [NASTY] * 4 + ["z"] * 5}), [NASTY] * 4 + ["z"] * 5)
    assert len(ours.export_text(model).splitlines()) == 4
    quoted = ours.export_graphviz(model, class_names=True, fontname=NASTY)
    assert "猫" in quoted
    assert "9 [" not in re.sub(r'"(\\.|[^"\\])*"', "", quoted)
    marked_up = ours.export_graphviz(model, class_names=True, special_characters=True)
    assert "<b>" not in marked_up
    assert "&lt;b&gt;&amp;amp;" in marked_up


@pytest.mark.parametrize("cls", [ours.DecisionTreeClassifier, ours.ID3Classifier])
def test_scikit_learns_function_cannot_draw_categories_as_a_threshold(cls):
    model = cls().fit([["sun"], ["rain"], ["fog"]], [0, 1, 2])
    with pytest.raises(ValueError, match=r"mlrs\.tree\.export_graphviz"):
        theirs.export_graphviz(model)
    thresholds = model.tree_.threshold
    assert math.isnan(thresholds[0])
    assert type(np.isnan(thresholds)) is np.ndarray


def test_a_forest_is_refused_as_such_and_not_as_unfitted():
    forest = RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match=r"one tree, such as forest\.estimators_\[0\]"):
        ours.export_text(forest)
