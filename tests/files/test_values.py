"""The values that parameters, categories and vocabularies hold, in a model file."""

import json
import zipfile
from datetime import time
from decimal import Decimal

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs._estimator.saving import are_same
from mlrs._files import packing
from sklearn.compose import make_column_selector

from tests.support.files import saved

WORDS = ["", "a\0", "é", "😀", "\ud83d", "\ude00", "\ud83d\ude00", "x" * 300]
TERMS = [f"{i}{word}" for i in range(20) for word in WORDS] + WORDS

VALUES = {
    "types": [float, int, bool, str, object, np.float32, np.bool_, np.str_, np.number],
    "dtypes": list(map(np.dtype, ["f4", ">i2", "O", "U3", "M8[ns]", "?"])),
    "slices": [slice(None), slice("a", "c"), slice(1, None, np.int64(2))],
    "sets": [set(), {1, "a", None}, frozenset({"the", (1, 2)}), frozenset(TERMS)],
    "missing": np.array(["a", None, np.nan, pd.NA, pd.NaT], object),
    "levels": [Decimal("1.10"), time(9, 30), pd.Interval(0.5, 2.0, "left")],
    "few words": WORDS,
    "many words": TERMS,
    "categories": np.array([1, *TERMS, None, np.nan, *range(100)], object),
    "integers": [list(range(-1, 99)), [2**63 - 1] * 99, [2**63] * 99, [True] * 99],
    "floats": (np.nan, np.inf, *np.linspace(0, 1, 99).tolist()),
    "vocabulary": {term: index for index, term in enumerate(TERMS)},
    "NumPy indices": dict(zip(TERMS, np.arange(len(TERMS), dtype=np.int32), strict=True)),
}


def holding(value):
    model = mlrs.Ridge().fit([[0], [1]], [0, 1])
    model.value_ = value
    return model


def round_trip(value):
    return mlrs.load(saved(holding(value))).value_


@pytest.mark.parametrize("name", VALUES)
def test_a_value_keeps_its_contents_and_types(name):
    assert are_same(round_trip(VALUES[name]), VALUES[name])


def test_nan_is_numpys_own_and_is_the_same_only_as_nan():
    assert round_trip(float("nan")) is np.nan
    assert not are_same(np.nan, 1.0)
    assert not are_same(np.array([None, np.nan]), np.array([np.nan, None]))


def test_selections_of_columns_select_the_same():
    X = pd.DataFrame({"a1": [1.0], "a2": [True], "b": [2], "a3": [3]})
    selector = make_column_selector("^a", dtype_include=[np.number, "bool"], dtype_exclude=float)
    assert round_trip(selector)(X) == ["a2", "a3"]
    assert round_trip(X.columns[1:3]) == ["a2", "b"]
    assert round_trip(X.dtypes == "bool") == [False, True, False, False]


@pytest.mark.parametrize("value", [dict, np.dtype("i4,f4"), pd.Series([1.0])], ids=str)
def test_other_types_and_objects_are_refused(value):
    with pytest.raises(TypeError, match="cannot hold Ridge's value_"):
        saved(holding(value))


def test_a_vocabulary_takes_little_more_than_its_text():
    vocabulary = {f"{index:06}": index for index in range(50_000)} | {"x" * 200: 50_000}
    file = saved(holding(vocabulary))
    assert len(file.getvalue()) < 10 * len(vocabulary)
    with zipfile.ZipFile(file) as archive:
        assert len(json.dumps(json.loads(archive.read("model.json"))["attributes"])) < 200
    assert list(mlrs.load(file).value_.items()) == list(vocabulary.items())


@pytest.mark.parametrize("lengths", [np.uint8([1, 1]), np.int8([4, -1]), np.uint8([[3]]), [3]])
def test_strings_whose_lengths_are_wrong_are_refused(lengths):
    with pytest.raises(ValueError, match="its strings are"):
        packing.unpack("strings", [np.frombuffer(b"abc", np.uint8), lengths])
