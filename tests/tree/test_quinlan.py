"""ID3 and C4.5 on cases worked by hand. The weather table is Quinlan's (1986)."""

import numpy as np
import pandas as pd
import pytest
from mlrs.tree import C45Classifier, ID3Classifier, export_text

from tests.support.registry import assert_same

WEATHER = pd.DataFrame(
    {
        "outlook": [{"s": "sunny", "o": "overcast", "r": "rain"}[c] for c in "ssorrrossrsoor"],
        "temperature": list("hhhmcccmcmmmhm"),
        "humidity": [{"h": "high", "n": "normal"}[c] for c in "hhhhnnnhnnnhnh"],
        "windy": [c == "t" for c in "ftfffttfffttft"],
    }
)
PLAY = list("NNPPPNPNPPPPPN")


def gain_at_root(model):
    tree = model.tree_
    children = [child for child, _ in model.tree_.branches(0)]
    weights = tree.weighted_n_node_samples
    return tree.impurity[0] - tree.impurity[children] @ weights[children] / weights[0]


def test_information_gains_are_those_of_quinlans_paper():
    gains = [gain_at_root(ID3Classifier().fit(WEATHER[[name]], PLAY)) for name in WEATHER]
    assert gains == pytest.approx([0.2467, 0.0292, 0.1518, 0.0481], abs=1e-4)


def test_id3_grows_the_tree_of_quinlans_paper():
    assert export_text(ID3Classifier().fit(WEATHER, PLAY)).splitlines() == [
        "|--- outlook = overcast",
        "|   |--- class: P",
        "|--- outlook = rain",
        "|   |--- windy = False",
        "|   |   |--- class: P",
        "|   |--- windy = True",
        "|   |   |--- class: N",
        "|--- outlook = sunny",
        "|   |--- humidity = high",
        "|   |   |--- class: N",
        "|   |--- humidity = normal",
        "|   |   |--- class: P",
    ]


def test_c45_puts_a_threshold_on_a_number():
    humidity = [85, 90, 78, 96, 80, 70, 65, 95, 70, 80, 70, 90, 75, 80]
    text = export_text(C45Classifier().fit(WEATHER.assign(humidity=humidity), PLAY))
    assert text.splitlines()[7:10] == [
        "|--- outlook = sunny",
        "|   |--- humidity <= 77.50",
        "|   |   |--- class: P",
    ]


def test_the_gain_ratio_resists_many_values():
    """Gains: 1 for pairs, 0.72 for halves, 0.05 for noise. Ratios: 1/3, and 0.72 / 0.99."""
    X = {
        "pairs": list("aabbccddeeffgghh"),
        "halves": list("lllllllllrrrrrrr"),
        "noise": list("xxxxxyyyxxxyyyyy"),
    }
    X = pd.DataFrame(X)
    y = [0] * 8 + [1] * 8
    assert ID3Classifier().fit(X, y).tree_.feature[0] == 0
    assert C45Classifier(confidence=None).fit(X, y).tree_.feature[0] == 1


def test_a_missing_value_goes_down_every_branch_in_part():
    X = WEATHER.copy()
    X.loc[11, "outlook"] = None
    model = C45Classifier(confidence=None, max_depth=1).fit(X[["outlook"]], PLAY)
    assert model.tree_.weighted_n_node_samples == pytest.approx(
        [14, 3 + 3 / 13, 5 + 5 / 13, 5 + 5 / 13]
    )
    queries = pd.DataFrame({"outlook": ["sunny", None, "snow"]})
    assert model.predict_proba(queries)[:, 1] == pytest.approx(
        [(2 + 5 / 13) / (5 + 5 / 13), 9 / 14, 9 / 14]
    )
    assert model.apply(queries).tolist() == [3, 2, 2]


def test_a_missing_number_is_shared_too():
    X = [[1], [2], [3], [7], [8], [9], [10], [11], [12], [None]]
    y = [0] * 3 + [1] * 7
    model = C45Classifier().fit(X, y)
    assert model.tree_.weighted_n_node_samples == pytest.approx([10, 10 / 3, 20 / 3])
    assert_same([model.predict_proba([[np.nan], [0]])], [[[0.3, 0.7], [0.9, 0.1]]], 1e-12)


def test_id3_has_a_branch_for_missing_values_that_it_saw():
    model = ID3Classifier().fit([["a"], ["b"], [None]], [0, 1, 2])
    assert model.tree_.branches(0) == [(1, ["a"]), (2, ["b"]), (3, [None])]
    assert model.predict([[np.nan], ["new"]]).tolist() == [2, 2]


def test_id3_learns_parity():
    X = np.indices((2, 2, 2)).reshape(3, -1).T
    assert ID3Classifier().fit(X, X.sum(axis=1) % 2).score(X, X.sum(axis=1) % 2) == 1


def test_pruning_by_predicted_errors():
    """Leaves of 6, 9 and 1 predict 6 (0.206) + 9 (0.143) + 0.75 = 3.27 errors, and one leaf 2.5."""
    X = np.repeat([["n"], ["y"], ["u"]], [6, 9, 1], axis=0)
    y = [0] * 15 + [1]
    assert [C45Classifier(confidence=c).fit(X, y).get_n_leaves() for c in (None, 0.25)] == [3, 1]
    assert C45Classifier().fit(X, y, sample_weight=10).get_n_leaves() == 3


def test_weights_that_sum_to_one_are_as_many_cases_as_rows(rng):
    X = rng.normal(size=(300, 3))
    y = X[:, 0] + X[:, 1] + rng.normal(size=300) / 2 > 0
    weights = rng.permutation(np.repeat([0.5, 1.5], 150))
    cases, fractions = (C45Classifier().fit(X, y, w).tree_ for w in (weights, weights / 300))
    assert cases.n_leaves > 3
    assert_same([fractions.threshold], [cases.threshold])
    assert fractions.weighted_n_node_samples[0] == pytest.approx(1)


@pytest.mark.parametrize("classes", [2, 40])
def test_a_threshold_has_the_largest_gain(rng, classes):
    x = rng.integers(60, size=400)
    y = (x + rng.integers(20, size=400)) * classes // 80
    weights = rng.uniform(1, 3, 400)

    def information(rows):
        totals = np.bincount(y[rows], weights[rows])
        return -totals[totals > 0] @ np.log2(totals[totals > 0] / totals.sum())

    best = min(np.unique(x)[:-1], key=lambda t: information(x <= t) + information(x > t))
    model = C45Classifier(confidence=None, max_depth=1).fit(x[:, None], y, weights)
    assert model.tree_.n_node_samples[1] == (x <= best).sum()
