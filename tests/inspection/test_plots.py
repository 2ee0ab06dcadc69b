"""The charts of SHAP values, and the names in the chart of out-of-bag importances."""

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs import plot
from mlrs.inspection import TreeExplainer
from numpy.testing import assert_allclose

Figure = pytest.importorskip("matplotlib.figure").Figure

#: These would fail if they were read as mathematics.
NAMES = [r"$\bad{$", "_town", "noise"]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=200), rng.choice([r"$\a{$", "b"], 200), rng.normal(size=200)
    X = pd.DataFrame(dict(zip(NAMES, columns, strict=True)))
    return X, 10 * (columns[1] == "b") + 2 * columns[0]


def labels(ax):
    ax.figure.draw_without_rendering()
    return [text.get_text() for text in ax.get_yticklabels()]


def test_mean_sizes_are_drawn_in_order_under_the_columns_names(table):
    X, y = table
    explainer = TreeExplainer(mlrs.DecisionTreeRegressor().fit(X, y))
    ax = plot.shap_importances(explainer, X, max_features=2, ax=Figure().subplots())
    assert labels(ax) == [NAMES[1], NAMES[0]]
    sizes = np.abs(explainer.shap_values(X)).mean(axis=0)
    assert_allclose([bar.get_width() for bar in ax.patches], sizes[[1, 0]])


def test_classes_are_stacked_or_chosen(table):
    X, y = table
    model = mlrs.DecisionTreeClassifier().fit(X, np.digitize(y, [0, 5]))
    explainer = TreeExplainer(model)
    ax = plot.shap_importances(explainer, X, ax=Figure().subplots())
    total = np.abs(explainer.shap_values(X)).mean(axis=0).sum(axis=1).max()
    assert_allclose(max(bar.get_x() + bar.get_width() for bar in ax.patches), total)
    assert len(plot.shap_importances(explainer, X, output=2, ax=Figure().subplots()).patches) == 3
    ax = plot.shap_breakdown(explainer, X[:1], ax=Figure().subplots())
    assert ax.get_xlabel() == f"class {model.predict(X[:1])[0]}"


def test_a_breakdown_leads_from_the_expected_value_to_the_prediction(table):
    X, y = table
    model = mlrs.DecisionTreeRegressor().fit(X, y)
    explainer = TreeExplainer(model)
    row = {NAMES[0]: 1.5, NAMES[1]: r"$\a{$", NAMES[2]: None}
    ax = plot.shap_breakdown(explainer, row, max_features=2, ax=Figure().subplots())
    assert labels(ax) == [r"_town = $\a{$", r"$\bad{$ = 1.5", "1 other feature"]
    starts = [bar.get_x() for bar in ax.patches]
    ends = [bar.get_x() + bar.get_width() for bar in ax.patches]
    assert_allclose([*starts, model.predict([row])[0]], [explainer.expected_value, *ends])
    assert "noise = missing" in labels(plot.shap_breakdown(explainer, row, ax=Figure().subplots()))


def test_bad_arguments_are_named(table):
    X, y = table
    model = mlrs.DecisionTreeRegressor().fit(X, y)
    with pytest.raises(TypeError, match="TreeExplainer"):
        plot.shap_importances(model, X)
    with pytest.raises(ValueError, match="one row"):
        plot.shap_breakdown(TreeExplainer(model), X)
    with pytest.raises(ValueError, match="output"):
        plot.shap_importances(TreeExplainer(model), X, output=1)


def test_out_of_bag_importances_keep_the_columns_names(table):
    X, y = table
    result = (
        mlrs.RandomForestRegressor(5, random_state=0).fit(X, y).oob_permutation_importance(X, y)
    )
    ax = plot.feature_importances(result, ax=Figure().subplots())
    assert labels(ax) == [NAMES[1], NAMES[0], NAMES[2]]
