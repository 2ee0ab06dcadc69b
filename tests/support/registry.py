"""Every registered estimator, for the tests that hold all of them to the same promises."""

import inspect
from importlib import import_module

import numpy as np
from mlrs import _registry
from scipy import sparse
from sklearn.base import is_regressor
from sklearn.utils import get_tags

from tests.support.entry import Entry

_SETTINGS = {
    entry.name: entry
    for family in _registry.FAMILIES
    for entry in import_module(f"tests.{family}.promise_settings").ENTRIES
}
#: An estimator that its family's `promise_settings.py` does not mention runs with its defaults.
ALL_ESTIMATORS = [
    _SETTINGS.get(cls.__name__, Entry(cls.__name__))
    for cls in _registry.classes()
    if hasattr(cls, "fit")
]


def _check_rules(cls):
    """A parameter with no rule is never stored, which would break collection with no hint why."""
    unmatched = inspect.signature(cls).parameters.keys() ^ cls._rules.keys()
    if unmatched:
        raise TypeError(
            f"{cls.__name__}._rules must have a rule for each parameter of the constructor, and no "
            f"others. They differ in {sorted(unmatched)}."
        )


for _entry in ALL_ESTIMATORS:
    _check_rules(_registry.find(_entry.name))


def reads_text(model):
    """Whether a model's X is a list of documents, and not a table."""
    return not get_tags(model).input_tags.two_d_array


TEXT_ESTIMATORS = [entry for entry in ALL_ESTIMATORS if reads_text(entry.make())]
#: Those that read tables.
ESTIMATORS = [entry for entry in ALL_ESTIMATORS if entry not in TEXT_ESTIMATORS]


METHODS = ("predict", "predict_proba", "decision_function", "transform")


def problem(model, n=120, d=10, dtype=np.float64):
    """Three overlapping clusters of small whole numbers, which every dtype holds exactly.

    For a model that reads text, each row is a document, with a word for each number.
    """
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=n)
    X = rng.integers(5, size=(n, d)) + 2 * rng.integers(2, size=(3, d))[y]
    if reads_text(model):
        words = np.array(["a", "to", "Zoë", "кот", "猫猫", "ΟΔΟΣ", "incomprehensible"], object)
        return list(map(" ".join, words[X].tolist())), y
    return X.astype(dtype), (y + X[:, 0] / 4 if is_regressor(model) else y)


def blurred(model, X):
    """Data with noise that exposes rounding differences, if the model accepts such values."""
    if reads_text(model):
        return X
    tags = get_tags(model).input_tags
    noisy = X + np.random.default_rng(0).normal(size=X.shape)
    noisy = noisy.round() if tags.categorical else noisy
    return (abs(noisy) if tags.positive_only else noisy).astype(X.dtype)


def clustering(model):
    """What stands for the outputs of a clustering or an embedding that cannot take new rows."""
    names = "labels_", "distances_", "core_sample_indices_", "embedding_"
    return [getattr(model, name) for name in names if hasattr(model, name)]


def raw_outputs(model, X):
    """The output of each of a fitted model's prediction methods on X."""
    found = [getattr(model, method)(X) for method in METHODS if hasattr(model, method)]
    found += model.kneighbors(X) if hasattr(model, "kneighbors") else []
    return found or clustering(model)


def outputs(model, X):
    """The `raw_outputs` as dense arrays."""
    found = raw_outputs(model, X)
    return [output.toarray() if sparse.issparse(output) else np.asarray(output) for output in found]


def assert_same(ours, theirs, tolerance=0):
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance, equal_nan=False)
