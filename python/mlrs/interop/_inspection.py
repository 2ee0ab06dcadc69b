"""Importing this lets `sklearn.inspection.partial_dependence` walk our trees.

That function chooses its recursion method by `isinstance`, and then calls a private method of the
model. Two of the classes that it looks for are abstract bases, so ours are registered as their
virtual subclasses, which inherit nothing.

The tree and the forest are registered with a booster's base too, and not with scikit-learn's
classes of their own names. Tools such as SHAP and treelite look for those, and would then read a
categorical split as a threshold.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.inspection import partial_dependence

from mlrs import _table, ensemble, tree
from mlrs._input import Array
from mlrs._table import names
from mlrs.ensemble._boosting.dependence import of_scores
from mlrs.tree._dependence import of_mean

_Walk = Callable[[Any, Array, Array], Array]

_CALLER = inspect.unwrap(partial_dependence).__code__


def _checking_columns(walk: _Walk) -> _Walk:
    """The `walk`, after the check of X's columns that `predict` would make.

    scikit-learn passes only the positions of the features in X, so with columns in another order
    it would get the curve of another feature. X is therefore read from its frame on the stack.
    """

    def checked(model: Any, grid: Array, features: Array) -> Array:
        frame = inspect.currentframe()
        while frame is not None and frame.f_code is not _CALLER:
            frame = frame.f_back
        if frame is not None:
            names.check(model, _table.open_table(frame.f_locals["X"]), names.fitted(model))
        return walk(model, grid, features)

    return checked


for ours, base, method in (
    (tree.DecisionTreeRegressor, BaseHistGradientBoosting, of_mean),
    (ensemble.RandomForestRegressor, BaseHistGradientBoosting, of_mean),
    (ensemble.HistGradientBoostingClassifier, BaseHistGradientBoosting, of_scores),
    (ensemble.HistGradientBoostingRegressor, BaseHistGradientBoosting, of_scores),
    # With this base, a model that has an `init` gets the brute method by default.
    (ensemble.GradientBoostingClassifier, BaseGradientBoosting, of_scores),
    (ensemble.GradientBoostingRegressor, BaseGradientBoosting, of_scores),
):
    hook = "_compute_partial_dependence_recursion"
    setattr(ours, hook, _checking_columns(method))
    base.register(ours)
