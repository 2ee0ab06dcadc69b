"""Trees and forests of format 1."""

from __future__ import annotations

from mlrs._estimator.state import State
from mlrs._files.format1.common import Named, Upgrade, named, take


def _targets_and_columns(old: Named, state: State) -> None:
    """Format 1 has a dict of codes for each categorical column, and None for each other."""
    state |= take(old, "n_outputs", "classes")
    codebook = old.pop("_codebook", None) or []
    state["schema"]["kinds"] = {
        index: list(codes) for index, codes in enumerate(codebook) if codes is not None
    }


_NODE_ARRAYS = {
    "levels": "categories",
    "slots": "value_columns",
    "measures": "weights_and_impurities",
}


def _nodes(old: Named) -> State:
    return {_NODE_ARRAYS.get(name, name): array for name, array in old.items()}


def _tree(old: Named, state: State, params: Named) -> None:
    _targets_and_columns(old, state)
    state |= take(old, "max_features")
    state["nodes"] = _nodes(old.pop("tree_"))


def _forest(old: Named, state: State, params: Named) -> None:
    """Format 1 has only the last fit's bags, and nothing that sets one tree apart."""
    _targets_and_columns(old, state)
    state |= take(old, "oob_score", "oob_decision_function", "oob_prediction")
    trees, seeds, max_features = old.pop("estimators_")
    state["trees"] = [
        {"nodes": _nodes(nodes), "seed": seed, "max_features": max_features}
        for nodes, seed in zip(trees, seeds, strict=True)
    ]
    state["bags"] = []
    if (bag := named(old.pop("_bag"), "n_samples", "sample_weight", "n_draws")) is not None:
        if not params["bootstrap"]:
            bag["n_draws"] = None
        state["bags"].append(bag | {"seeds": seeds})


UPGRADES: dict[str, Upgrade] = {
    "C45Classifier": _tree,
    "DecisionTreeClassifier": _tree,
    "DecisionTreeRegressor": _tree,
    "ID3Classifier": _tree,
    "ExtraTreesClassifier": _forest,
    "ExtraTreesRegressor": _forest,
    "RandomForestClassifier": _forest,
    "RandomForestRegressor": _forest,
}
