"""Decision trees."""

from mlrs import _borrowed
from mlrs.tree._cart import DecisionTreeClassifier, DecisionTreeRegressor
from mlrs.tree._export import export_graphviz, export_text
from mlrs.tree._plot import plot_tree
from mlrs.tree._quinlan import C45Classifier, ID3Classifier

__all__ = [
    "C45Classifier",
    "DecisionTreeClassifier",
    "DecisionTreeRegressor",
    "ID3Classifier",
    "export_graphviz",
    "export_text",
    "plot_tree",
]

__getattr__ = _borrowed.attributes(__name__)
