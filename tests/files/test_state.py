"""The declared state: it is complete and plain, and what lies outside it is not lost."""

import copy
import io
import json
import pickle
import zipfile
from datetime import date

import mlrs
import numpy as np
import pytest
from mlrs._estimator.saving import Persistent, are_same, describe
from scipy import sparse
from sklearn.base import clone

from tests.support.files import saved
from tests.support.model_files import NAMES, answers, fitted, rows

COPIES = {
    "file": lambda model: mlrs.load(saved(model)),
    "pickle": lambda model: pickle.loads(pickle.dumps(model)),
    "deepcopy": copy.deepcopy,
    "copy": copy.copy,
}


def assert_plain(value):
    if type(value) is dict:
        assert not any(isinstance(key, str) and key.startswith("_") for key in value)
        value = list(value.values())
    if type(value) is list:
        for item in value:
            assert_plain(item)
    elif not (value is None or sparse.issparse(value) or isinstance(value, Persistent | slice)):
        assert isinstance(value, int | float | str | date | np.generic | np.ndarray)


@pytest.mark.parametrize("name", NAMES)
def test_a_fit_sets_only_what_its_class_declares(name):
    model, X = fitted(name)
    answers(model, rows(name, X))
    found = describe(model)
    assert list(found.attributes) == [], "Declare these in `_saved`, or mend how they are derived."
    assert not any(key.endswith("_") for key in found.state)
    assert_plain(found.state)


@pytest.mark.parametrize("route", COPIES)
@pytest.mark.parametrize("name", NAMES)
def test_a_copy_has_the_same_attributes(name, route):
    model = fitted(name)[0]
    restored = COPIES[route](model)
    assert vars(restored).keys() == vars(model).keys()
    assert are_same(describe(restored), describe(model))


@pytest.mark.parametrize("route", COPIES)
def test_further_attributes_and_edits_survive(route):
    model = mlrs.PCA(2).set_output(transform="pandas").fit(np.eye(3))
    model.threshold_ = 0.5
    model.n_samples_seen_ = 7
    restored = COPIES[route](model)
    assert (restored.threshold_, restored.n_samples_seen_) == (0.5, 7)
    assert list(restored.transform(np.eye(3))) == ["pca0", "pca1"]


@pytest.mark.parametrize("route", COPIES)
def test_a_parameter_set_since_the_fit_changes_nothing_that_was_fitted(route):
    model = mlrs.MultinomialNB().fit([[3, 0], [0, 3]], [0, 1]).set_params(alpha=50)
    assert COPIES[route](model).predict_proba([[1, 0]])[0] == pytest.approx([0.8, 0.2])


@pytest.mark.parametrize("route", COPIES)
def test_a_model_that_was_put_together_by_hand_survives(route):
    model = mlrs.LinearRegression()
    vars(model).update(coef_=np.array([2.0]), intercept_=1.0, n_features_in_=1)
    assert COPIES[route](model).predict([[3]]) == 7


class Annotated(mlrs.RandomForestRegressor):
    def __init__(self, note="none"):
        super().__init__(2, random_state=0)
        self.note = note

    def fit(self, X, y):
        self._saved = self.history = [len(X)]
        return super().fit(X, y)


class Unusual(mlrs.PCA):
    def fit(self, X, y=None):
        self.n_components_ = 5
        return self


@pytest.mark.parametrize("route", ["pickle", "deepcopy", "copy"])
def test_a_subclass_is_copied_whole(route):
    model = Annotated("mine").fit(np.eye(3), [0, 1, 2])
    restored = COPIES[route](model)
    assert (restored.note, restored.history, restored._saved) == ("mine", [3], [3])
    assert restored.predict(np.eye(3)).tolist() == model.predict(np.eye(3)).tolist()
    assert not hasattr(clone(restored), "estimators_")
    assert vars(COPIES[route](Unusual().fit(None))) == vars(Unusual().fit(None))


def edited(model, **groups):
    """A file of a model, with some entries of its header's groups replaced."""
    with zipfile.ZipFile(saved(model)) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as out:
        header = json.loads(source.read("model.json"))
        for group, entries in groups.items():
            header[group] |= entries
        for name in source.namelist():
            out.writestr(name, json.dumps(header) if name == "model.json" else source.read(name))
    return file


@pytest.mark.parametrize(
    ("name", "groups", "reason"),
    [
        ("Ridge", {"state": {"predict": 1}}, "'predict' is not in the state of Ridge"),
        ("Ridge", {"attributes": {"predict": 1}}, "'predict' is not a fitted attribute"),
        ("Ridge", {"attributes": {"_saved": []}}, "'_saved' is not a fitted attribute"),
        ("Ridge", {"attributes": {"coef_": 1}}, "'coef_' is not a fitted attribute"),
        ("Ridge", {"state": {"statistics": {"dict": [["a", 1]]}}}, "record whose fields"),
        ("Ridge", {"state": {"statistics": {"tally": []}}}, "unknown or malformed kind 'tally'"),
        (
            "C45Classifier",
            {"attributes": {"_predictor_cache": []}},
            "'_predictor_cache' is not a fitted attribute",
        ),
        ("C45Classifier", {"attributes": {"n_classes_": 9}}, "n_classes_ does not agree"),
        ("C45Classifier", {"state": {"n_features": 10**10}}, "up to 67108864"),
        ("SVC", {"state": {"classes": {"objects": [1, 2]}}}, "n_support_ does not agree"),
        ("MixedNB", {"state": {"feature_log_prob": []}}, "feature_log_prob_ does not agree"),
    ],
)
def test_a_bad_state_is_refused_with_the_reason(name, groups, reason):
    with pytest.raises(ValueError, match=f"Cannot load.*{reason}"):
        mlrs.load(edited(fitted(name)[0], **groups))
