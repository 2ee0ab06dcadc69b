"""What outlives the twin of a forest: the rows that its trees drew.

scikit-learn draws a tree's rows again from its seed, and would get other rows than ours did. So a
forest that has handed over keeps its *former twin*, which answers for `estimators_samples_` and
goes on with a warm start. `own` is always the forest's own dict.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

if TYPE_CHECKING:
    from mlrs.interop._twin import Twin

former_twins: WeakKeyDictionary[Any, Twin] = WeakKeyDictionary()


def remember(estimator: Any, twin: Twin) -> None:
    """Keeps the twin of an estimator that has handed over, if it is a forest."""
    if hasattr(type(estimator), "estimators_samples_"):
        former_twins[estimator] = twin


def _adds_bagged_trees(own: dict[str, Any]) -> bool:
    return bool("oob_score" in own and own.get("bootstrap") and own.get("warm_start"))


def twin_to_resume(estimator: Any, own: dict[str, Any]) -> Twin | None:
    """The former twin of a warm-started forest, if the forest still has the trees that it grew."""
    twin = former_twins.get(estimator) if _adds_bagged_trees(own) else None
    if twin is None:
        return None
    seeds = [tree.random_state for tree in own.get("estimators_", ())]
    return twin if seeds == [tree.random_state for tree in twin.model.estimators_] else None


def keep_earlier_trees(state: dict[str, Any], own: dict[str, Any]) -> None:
    """Puts in a resumed twin's `state` the trees that the program holds, and may have edited."""
    earlier = own["estimators_"]
    state["estimators_"][: len(earlier)] = earlier


@contextmanager
def fitting_by_theirs(estimator: Any, own: dict[str, Any]) -> Iterator[None]:
    """Surrounds a fit by scikit-learn, which may add its trees to ours."""
    former_twins.pop(estimator, None)
    keeps_our_trees = _adds_bagged_trees(own) and own.get("estimators_") and "_n_samples" not in own
    yield
    if keeps_our_trees:
        # With this, scikit-learn would claim to know the rows that our trees drew.
        own.pop("_n_samples", None)
