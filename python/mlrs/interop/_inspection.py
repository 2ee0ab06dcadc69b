"""Importing this lets `sklearn.inspection.partial_dependence` walk our trees.

That function chooses its recursion method by `isinstance`, and then calls a private method of the
model. Two of the classes that it looks for are abstract bases, so ours are registered as their
virtual subclasses, which inherit nothing.

The tree and the forest are registered with a booster's base too, and not with scikit-learn's
classes of their own names. Tools such as SHAP and treelite look for those, and would then read a
categorical split as a threshold.
"""

from __future__ import annotations

from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting

from mlrs import ensemble, tree
from mlrs.ensemble._boosting.dependence import of_scores
from mlrs.tree._dependence import of_mean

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
    setattr(ours, hook, method)
    base.register(ours)
