"""Fitted models as scikit-learn's own objects, and its fitted models as ours.

This is the only package that builds scikit-learn's estimators, or uses its private names. The
classes of `mlrs.svm` have their `COUNTERPARTS` in `_svm`, and so for each family. They read our
models through public attributes and the declared state, and build them from that state.
"""

from __future__ import annotations

from typing import Any

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from mlrs._estimator import Estimator
from mlrs._estimator.saving import Persistent
from mlrs.interop._nested import HOLDERS, converted_copy, counterpart_of_theirs, imported_copy
from mlrs.interop._onnx import to_onnx
from mlrs.interop._origins import MixingStepError as MixingStepError
from mlrs.interop._origins import origins_after as origins_after

__all__ = ["from_sklearn", "to_onnx", "to_sklearn"]


def to_sklearn(model: Any) -> Any:
    """Convert a fitted model to the scikit-learn object that makes the same predictions.

    Tools such as SHAP and skl2onnx check for scikit-learn's exact classes, and need this. The
    fitted state is copied, with no new training. Parameters that only mlrs has are dropped.

    Parameters
    ----------
    model : estimator or KDTree
        A fitted mlrs model, or a scikit-learn object that holds some at any depth, such as a
        `Pipeline` or a `GridSearchCV`. It is not changed.

    Returns
    -------
    converted : estimator or KDTree
        A scikit-learn object that shares no data with `model`, and loads where mlrs is not
        installed.

    Raises
    ------
    TypeError
        If scikit-learn has no such class, or the model is of your own subclass.
    ValueError
        If the model is not fitted, or the installed scikit-learn cannot represent the fit, as with
        a tree that has categorical features. The message gives the reason.

    Examples
    --------
    >>> import mlrs
    >>> converted = mlrs.to_sklearn(mlrs.SVC().fit([[0], [1]], ["no", "yes"]))
    >>> type(converted).__module__.split(".")[0], converted.predict([[0.9]]).tolist()
    ('sklearn', ['yes'])
    """
    if not isinstance(model, BaseEstimator | Persistent):
        raise TypeError(f"to_sklearn takes a fitted estimator or a KDTree. Got {model!r}.")
    if isinstance(model, Estimator | Pipeline):
        check_is_fitted(model)
    return converted_copy(model)


def from_sklearn(model: Any) -> Any:
    """Convert a fitted scikit-learn model to the mlrs model that makes the same predictions.

    The fitted state is copied, with no new training. The result can be saved with `mlrs.save`,
    explained, and converted back with `mlrs.to_sklearn`.

    Parameters
    ----------
    model : estimator or KDTree
        A fitted model of a class that mlrs has too, or a `Pipeline`, a `FeatureUnion` or a search
        such as `GridSearchCV`. Of their parts, those of other classes are copied as they are. It is
        not changed.

    Returns
    -------
    converted : estimator or KDTree
        A model that shares no data with `model`.

    Raises
    ------
    TypeError
        If mlrs has no such class, or the model is of your own subclass.
    ValueError
        If the model is not fitted, or mlrs could not predict as it does. The message gives the
        reason.

    Examples
    --------
    >>> import mlrs
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> converted = mlrs.from_sklearn(DecisionTreeClassifier().fit([[0], [1]], ["no", "yes"]))
    >>> type(converted) is mlrs.DecisionTreeClassifier, converted.predict([[0.9]]).tolist()
    (True, ['yes'])
    """
    if isinstance(model, type):
        raise TypeError(f"from_sklearn takes a fitted estimator or a KDTree. Got {model!r}.")
    if not isinstance(model, HOLDERS) and counterpart_of_theirs(type(model)) is None:
        kind = f"{type(model).__module__}.{type(model).__name__}"
        raise TypeError(f"{kind} is not a class of scikit-learn that has a counterpart in mlrs.")
    if isinstance(model, BaseEstimator):
        check_is_fitted(model)
    return imported_copy(model)
