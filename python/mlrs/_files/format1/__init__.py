"""The migration from format 1, whose state is a model's attributes, private ones too.

It works on plain data, and imports no estimator. Each family has a module, whose `UPGRADES` gives a
function for each of its classes. The function moves the old attributes into the state that the
class now declares. Those that it leaves are set on the model as they are, which suits a public
attribute that is now derived. It must leave no private one.
"""

from __future__ import annotations

from typing import Any

from mlrs._estimator.saving import Saved
from mlrs._files.format1 import bayes, cluster, linear, neighbors, neural, svm, trees
from mlrs._files.format1.common import take

#: The kinds of value that only format 1 has. Each is read as the list or dict that it holds.
KINDS = ("search", "tally", "tree")

#: The classes that format 1 has. A newer class needs no migration, and is never added.
UPGRADES = {
    name: function
    for family in (bayes, cluster, linear, neighbors, neural, svm, trees)
    for name, function in family.UPGRADES.items()
}


def upgrade(name: str, params: dict[str, Any], attributes: dict[str, Any]) -> Saved:
    """What a file of the present format would hold for a model of the class of this name."""
    if name not in UPGRADES:
        raise ValueError(f"format 1 has no class {name!r}.")
    old = dict(attributes)
    state = take(
        old,
        n_features="n_features_in_",
        feature_names="feature_names_in_",
        output_config="_sklearn_output_config",
    )
    if "n_features" in state:
        # Format 1 has no record of times, which its models read as counts of their own unit.
        state["schema"] = {"kinds": {}, "counts_time": True}
    if "n_features" in state or name == "KDTree":
        UPGRADES[name](old, state, params)
    return Saved(params, state, old)
