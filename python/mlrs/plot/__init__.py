"""Pictures of fitted models. They need matplotlib, which the `plot` extra installs.

Each function draws on the axes given as `ax`, or else on a new figure, and returns the axes.
Feature names, labels and categories are shown as they are, and never read as mathematics.

Examples
--------
>>> from matplotlib.figure import Figure
>>> from mlrs import KMeans, plot
>>> X = [[0, 0], [0, 1], [5, 5], [5, 6]]
>>> ax = plot.clusters(KMeans(2).fit(X), X, feature_names=["$", "_y"], ax=Figure().subplots())
>>> ax.get_xlabel(), ax.get_ylabel()
('$', '_y')
"""

from mlrs.plot._boundary import decision_boundary
from mlrs.plot._charts import explained_variance, feature_importances, loss_curve
from mlrs.plot._clusters import clusters, dendrogram
from mlrs.plot._condensed_tree import condensed_tree
from mlrs.plot._images import filters, samples
from mlrs.plot._paths import cv_curve, regularization_path
from mlrs.plot._shap import shap_breakdown, shap_importances
from mlrs.plot._tree import tree

__all__ = [
    "clusters",
    "condensed_tree",
    "cv_curve",
    "decision_boundary",
    "dendrogram",
    "explained_variance",
    "feature_importances",
    "filters",
    "loss_curve",
    "regularization_path",
    "samples",
    "shap_breakdown",
    "shap_importances",
    "tree",
]
