"""The names and number of the columns: recorded by a fit, and checked after it.

The messages have scikit-learn's key phrases.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from mlrs._checks import warn
from mlrs._table.sources import Header

_MAX_LISTED = 5


def of(source: Header) -> list[str] | None:
    """The labels of the columns, if they are all text."""
    if source.labels is None:
        return None
    are_text = {issubclass(kind, str) for kind in set(map(type, source.labels))}
    if len(are_text) > 1:
        kinds = sorted({type(label).__name__ for label in source.labels})
        raise TypeError(
            "Feature names are only supported if all input features have string names, but your "
            f"input has {kinds} as feature name / column name types. Convert them all to strings, "
            "for example by X.columns = X.columns.astype(str)."
        )
    return source.labels if True in are_text else None


def fitted(estimator: Any) -> list[str] | None:
    """The names that a fit recorded."""
    names = estimator.__dict__.get("feature_names_in_")
    return None if names is None else names.tolist()


def record(estimator: Any, source: Header) -> None:
    names = of(source)
    estimator.n_features_in_ = source.shape[1]
    if names is None:
        estimator.__dict__.pop("feature_names_in_", None)
    else:
        estimator.feature_names_in_ = np.array(names, dtype=object)


def check(estimator: Any, source: Header, expected: list[str] | None) -> None:
    """Fails unless the columns are those of the fit, whose names are `expected`."""
    model = type(estimator).__name__
    if source.labels != expected:
        names = of(source)
        if names is not None and expected is not None:
            raise ValueError(difference(names, expected))
        if names is not None and source.is_unordered:
            raise ValueError(f"X is a dict, but {model} was fitted without feature names.")
        if names is not None:
            warn(f"X has feature names, but {model} was fitted without feature names", UserWarning)
        elif expected is not None:
            warn(
                f"X does not have valid feature names, but {model} was fitted with feature names",
                UserWarning,
            )
    width = estimator.__dict__.get("n_features_in_", source.shape[1])
    if source.shape[1] != width:
        raise ValueError(
            f"X has {source.shape[1]} features, but {model} is expecting {width} features as input."
        )


def difference(names: list[str], expected: list[str]) -> str:
    """The message for columns whose names are not those `expected`."""

    def listing(title: str, some: set[str]) -> str:
        shown = sorted(some)[:_MAX_LISTED] + ["..."] * (len(some) > _MAX_LISTED)
        return title + "".join(f"- {name}\n" for name in shown) if some else ""

    unseen = listing("Feature names unseen at fit time:\n", set(names) - set(expected))
    absent = listing(
        "Feature names seen at fit time, yet now missing:\n", set(expected) - set(names)
    )
    details = unseen + absent or "Feature names must be in the same order as they were in fit.\n"
    return f"The feature names should match those that were passed during fit.\n{details}"
