"""The steps of a pipeline that come before its trees."""

from __future__ import annotations

from copy import deepcopy
from typing import Any

from sklearn.pipeline import Pipeline

from mlrs import interop
from mlrs._input import Table
from mlrs._tools import cells


def unwrapped(model: Any) -> tuple[list[Any], Any]:
    """The transformers of any pipelines and searches around a model, and that model."""
    steps = []
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        if isinstance(model, Pipeline):
            *before, model = (step for _, step in model.steps)
            steps += [step for step in before if step not in (None, "passthrough")]
        else:
            model = model.best_estimator_
    return steps, model


class Steps:
    """A copy of some fitted transformers, each of whose outputs is made of one raw column."""

    def __init__(self, steps: list[Any]) -> None:
        first = steps[0]
        if not hasattr(first, "n_features_in_"):
            raise _refusal(f"{type(first).__name__} does not take a table of columns")
        self.width: int = first.n_features_in_
        self.names = getattr(first, "feature_names_in_", None)
        #: The raw column of each feature that reaches the trees.
        self.origins = list(range(self.width))
        try:
            for step in steps:
                self.origins = interop.origins_after(step, self.origins)
        except interop.MixingStepError as error:
            raise _refusal(f"{error} may mix several columns into one feature") from None
        self._steps = deepcopy(steps)

    def transform(self, X: Table) -> Table:
        """The features of a table, or of one bare row."""
        X = cells.as_table(X)
        if isinstance(X, list) and len(X) == 1 and hasattr(X[0], "iloc"):
            # scikit-learn's steps find the names of a pandas row only in a frame.
            X = X[0].to_frame().T.infer_objects()
        for step in self._steps:
            X = step.transform(X)
        return X


def _refusal(reason: str) -> TypeError:
    return TypeError(
        f"TreeExplainer cannot give a value to each column of this pipeline, since {reason}. Pass "
        "its last step, as pipeline[-1], and explain pipeline[:-1].transform(X)."
    )
