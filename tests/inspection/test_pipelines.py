"""`TreeExplainer` gives a value to each raw column of a pipeline."""

import pickle
import warnings

import mlrs
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from mlrs import plot
from mlrs.inspection import TreeExplainer
from numpy.testing import assert_allclose
from sklearn import compose, decomposition, ensemble, feature_selection, impute, preprocessing
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from tests.inspection import subsets


@pytest.fixture
def problem(rng):
    X = pd.DataFrame(
        {
            "price": np.where(rng.random(80) < 0.2, np.nan, rng.normal(size=80)),
            "unused": rng.random(80),
            "town": rng.choice(list("pqrs"), 80),
            "rooms": rng.integers(1, 4, 80).astype(float),
        }
    )
    return X, X.price.fillna(2) * (X.town > "q") + X.rooms * (X.town == "p")


def ours():
    numbers = make_pipeline(mlrs.SimpleImputer(add_indicator=True), mlrs.StandardScaler())
    columns = mlrs.compose.make_column_transformer(
        (mlrs.OneHotEncoder(drop="first"), ["town"]), (numbers, ["rooms", "price"])
    )
    return make_pipeline(columns, mlrs.RandomForestRegressor(3, random_state=0))


def theirs():
    columns = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(), ["rooms", "town"]),
        (impute.SimpleImputer(add_indicator=True), ["price"]),
        ("passthrough", ["rooms"]),
    )
    best = feature_selection.SelectKBest(feature_selection.f_regression, k=8)
    booster = ensemble.GradientBoostingRegressor(n_estimators=3, random_state=0)
    return GridSearchCV(make_pipeline(columns, best, booster), {}, cv=2)


@pytest.mark.parametrize("make", [ours, theirs])
def test_values_are_the_sums_over_all_subsets_of_the_raw_columns(problem, make):
    X, y = problem
    model = make().fit(X, y)
    explainer = pickle.loads(pickle.dumps(TreeExplainer(model, X[:15])))
    assert explainer.feature_names == list(X)
    for index in 20, 21:
        row = X.iloc[index]
        worths = subsets.interventional_worths(model.predict, row, X[:15])
        assert_allclose(explainer.shap_values(row), subsets.values(worths), atol=1e-12)
        found = explainer.shap_interaction_values(row)
        assert_allclose(found, subsets.interactions(worths), atol=1e-12)


def test_path_dependent_values_leave_out_all_the_features_of_a_column_together(problem):
    X, y = problem
    model = make_pipeline(ours()[0], mlrs.DecisionTreeRegressor(random_state=0)).fit(X, y)
    nodes = model[-1].tree_
    origins = [2, 2, 2, 3, 0, 0]
    features = model[0].transform(X)[0]

    def worth(is_known, node=0):
        children = [child for child, _ in nodes.branches(node)]
        if not children:
            return nodes.value[node, 0, 0]
        feature = nodes.feature[node]
        if is_known[origins[feature]]:
            return worth(is_known, children[int(features[feature] > nodes.threshold[node])])
        weights = nodes.weighted_n_node_samples[children]
        return np.average([worth(is_known, child) for child in children], weights=weights)

    worths = np.array(list(map(worth, subsets.coalitions(4))))
    found = TreeExplainer(model).shap_interaction_values(X[:1])[0]
    assert_allclose(found, subsets.interactions(worths), atol=1e-12)


def test_a_row_of_a_frame_is_drawn_with_its_raw_cells(problem):
    X, y = problem
    ax = plot.shap_breakdown(TreeExplainer(theirs().fit(X, y)), X.iloc[0], ax=Figure().subplots())
    assert f"town = {X.town[0]}" in [label.get_text() for label in ax.get_yticklabels()]


def test_an_explanation_has_the_raw_cells(problem):
    with warnings.catch_warnings(action="ignore"):
        pytest.importorskip("shap")
    X, y = problem
    explanation = TreeExplainer(ours().fit(X, y))(X)
    assert explanation.values.shape == explanation.data.shape == X.shape
    assert explanation.display_data[:, 2].tolist() == X.town.tolist()
    assert_allclose(explanation.data[:, 0], X.price)


@pytest.mark.parametrize(
    "step", [decomposition.PCA(), preprocessing.Normalizer(), impute.KNNImputer()]
)
def test_a_step_that_mixes_columns_is_refused(rng, step):
    X = rng.normal(size=(20, 3))
    model = make_pipeline(step, mlrs.DecisionTreeRegressor()).fit(X, X[:, 0])
    with pytest.raises(TypeError, match=rf"{type(step).__name__} may mix .* pipeline\[-1\]"):
        TreeExplainer(model)
