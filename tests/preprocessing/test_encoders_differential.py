"""The encoders against scikit-learn's, over random settings and kinds of column."""

import warnings

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from scipy import sparse
from sklearn import preprocessing

#: An older scikit-learn takes "warn" to mean that unknown values are zeros, and never infrequent.
WARN = "warn" if tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 9) else "ignore"

WORDS = ["b", "a", "A", " a", "", "1", "1.0", "nan", "é", "a long word, past eight bytes", "猫"]
SMALL = [3, -1, 0, 7, 100, -128, 1, 2]
HUGE = [2**53 + 1, 2**53, 2**53 + 2, -(2**63), 2**63 - 1, 0, 5]
FLOATS = [0.1, -2.5, 0.0, 1.0, 1e30, 2.0**-140, 3.0]
DAYS = list(np.arange("2020-01-01", "2020-01-07", dtype="M8[D]").astype("M8[ns]"))

#: For each container, the kinds of column that it can hold: their values and their dtype.
KINDS = {
    "numpy": [
        (WORDS, "U"),
        (["b", "a", "", "ab"], "U2"),
        (WORDS, object),
        ([*WORDS[:4], None, np.nan], object),
        ([*HUGE, 2**70, None], object),
        ([*FLOATS[:3], 7, np.nan], object),
        (SMALL, np.int8),
        (SMALL, ">i4"),
        (HUGE, np.int64),
        ([2**64 - 1, 2**64 - 2, 0, 9], np.uint64),
        ([*FLOATS, np.nan], np.float64),
        ([*FLOATS, np.nan], np.float32),
        ([True, False], bool),
    ],
    "list": [(WORDS, None), ([*WORDS[:3], None, np.nan], None), (HUGE, None), (FLOATS, None)],
    "pandas": [
        ([*WORDS[:5], None, np.nan], object),
        ([*WORDS, np.nan], "str"),
        (WORDS, "string"),
        ([*WORDS[:5], np.nan], "category"),
        (SMALL, "category"),
        (SMALL, object),
        ([*SMALL[:4], None], "Int64"),
        ([*FLOATS[:4], None], "Float64"),
        ([True, False, None], "boolean"),
        ([True, False], bool),
        (HUGE, np.int64),
        ([*FLOATS, np.nan], np.float64),
        (DAYS, "M8[ns]"),
    ],
    "polars": [
        ([*WORDS, None], pl.String),
        ([*WORDS[:5], None], pl.Categorical),
        (HUGE, pl.Int64),
        ([*FLOATS, np.nan, None], pl.Float64),
        ([True, False], pl.Boolean),
    ],
    "pyarrow": [([*WORDS, None], pa.string()), (HUGE, pa.int64()), ([*FLOATS, None], pa.float64())],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw(rng, values, n_rows):
    """Cells with skewed and often tied counts, which may lack some of the `values`."""
    weights = rng.permutation(0.6 ** np.arange(len(values)))
    return [values[i] for i in rng.choice(len(values), n_rows, p=weights / weights.sum())]


def table(container, kinds, columns):
    named = {f"c{j}": pair for j, pair in enumerate(zip(columns, kinds, strict=True))}
    if container == "pandas":
        return pd.DataFrame({name: pd.Series(c, dtype=k[1]) for name, (c, k) in named.items()})
    if container == "polars":
        return pl.DataFrame({name: pl.Series(c, dtype=k[1]) for name, (c, k) in named.items()})
    if container == "pyarrow":
        return pa.table({name: pa.array(c, k[1]) for name, (c, k) in named.items()})
    rows = list(map(list, zip(*columns, strict=True)))
    return rows if container == "list" else np.array(rows, kinds[0][1])


def random_tables(rng, container):
    """A table to fit, and two to transform, of which the second has one row."""
    width = rng.integers(1, 4)
    kinds = [pick(rng, KINDS[container]) for _ in range(width)]
    if container != "pandas":
        # scikit-learn gives all the columns of any other container one dtype.
        kinds = kinds[:1] * width
    sizes = pick(rng, [1, 6, 40, 200]), 30, 1
    return [table(container, kinds, [draw(rng, k[0], n) for k in kinds]) for n in sizes]


def random_settings(rng, name, X, other):
    settings = {
        "min_frequency": pick(rng, [None, None, None, 2, 5, 0.1]),
        "max_categories": pick(rng, [None, None, None, 1, 2, 4]),
        "dtype": pick(rng, [np.float64, np.float64, np.float32, np.int64, np.int8]),
    }
    found = preprocessing.OneHotEncoder().fit(pick(rng, [X, other])).categories_
    if rng.random() < 0.3:
        is_text = [all(isinstance(value, str) for value in values) for values in found]
        pairs = zip(found, is_text, strict=True)
        settings["categories"] = [list(v[::-1] if reverse else v) for v, reverse in pairs]
    if name == "OneHotEncoder":
        listed = [pick(rng, values) for values in found]
        return settings | {
            "drop": pick(rng, [None, None, "first", "if_binary", listed]),
            "handle_unknown": pick(rng, ["error", "ignore", "infrequent_if_exist", WARN]),
            "sparse_output": pick(rng, [True, False]),
        }
    if rng.random() < 0.7:
        unknown = pick(rng, [-1, -1, 99, 1, np.nan])
        settings |= {"handle_unknown": "use_encoded_value", "unknown_value": unknown}
    return settings | {"encoded_missing_value": pick(rng, [np.nan, np.nan, -2, 50, 1])}


def outcome(method, *arguments):
    """The result or the error of a call, and its warnings of unknown categories."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            result = method(*arguments)
        except (ValueError, TypeError, AttributeError) as error:
            result = error
    # The rest of the message differs between versions of scikit-learn.
    return result, [str(w.message).split(".")[0] for w in caught if "unknown" in str(w.message)]


def assert_same(ours, theirs):
    if isinstance(theirs, AttributeError):
        # scikit-learn fails to word its refusal to drop an infrequent object.
        assert "Unable to drop category" in str(ours)
        return
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, Exception):
        assert str(ours).split()[:3] == str(theirs).split()[:3]
    elif isinstance(theirs, list | tuple):
        for pair in zip(ours, theirs, strict=True):
            assert_same(*pair)
    elif sparse.issparse(theirs):
        assert_same([ours.toarray(), ours.nnz], [theirs.toarray(), theirs.nnz])
        assert ours.indices.dtype == np.int32
    elif isinstance(theirs, np.ndarray):
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        assert ours.itemsize == theirs.itemsize
        assert list(map(str, ours.flat)) == list(map(str, theirs.flat))
    else:
        assert ours == theirs


def has_groups(encoder):
    return any(group is not None for group in getattr(encoder, "infrequent_categories_", []))


def can_decode(theirs):
    """Whether scikit-learn's `inverse_transform` is right. test_encoders.py has the other cases."""
    groups = has_groups(theirs)
    kinds = {values.dtype.kind for values in theirs.categories_}
    if "M" in kinds or len(kinds) > 1:
        return False
    if isinstance(theirs, preprocessing.OneHotEncoder):
        return theirs.drop is None or not groups
    has_nan = any(values[-1] != values[-1] for values in theirs.categories_)
    return not has_nan or not (groups or theirs.unknown_value is not None)


def compare(name, container, seed):
    rng = np.random.default_rng(seed)
    X, *others = random_tables(rng, container)
    settings = random_settings(rng, name, X, others[0])
    ours = getattr(mlrs, name)(**settings)
    theirs = getattr(preprocessing, name)(**settings)
    expected = outcome(theirs.fit_transform, X)
    assert_same(outcome(ours.fit_transform, X), expected)
    if isinstance(expected[0], Exception):
        return False

    for attribute in "categories_", "infrequent_categories_", "drop_idx_":
        assert hasattr(ours, attribute) == hasattr(theirs, attribute)
        assert_same(getattr(ours, attribute, None), getattr(theirs, attribute, None))
    features = [f"c{j}" for j in range(ours.n_features_in_)]
    names = theirs.get_feature_names_out(features)
    # Beside an infrequent group, scikit-learn names a date by its count of nanoseconds.
    if not (has_groups(theirs) and any(v.dtype.kind == "M" for v in theirs.categories_)):
        assert_same(ours.get_feature_names_out(features), names)
    converted = mlrs.to_sklearn(ours)
    assert_same(converted.get_feature_names_out(features), names)
    for rows in others:
        expected = outcome(theirs.transform, rows)
        if isinstance(expected[0], TypeError):
            # scikit-learn cannot look for an array of numbers among objects.
            assert "isnan" in str(expected[0])
            continue
        assert_same(outcome(ours.transform, rows), expected)
        assert_same(outcome(converted.transform, rows), expected)
        encoded = expected[0]
        if not isinstance(encoded, Exception) and encoded.shape[1] and can_decode(theirs):
            assert_same(ours.inverse_transform(encoded), theirs.inverse_transform(encoded.copy()))
    return True


@pytest.mark.parametrize("container", KINDS)
@pytest.mark.parametrize("name", ["OneHotEncoder", "OrdinalEncoder"])
def test_agrees_with_scikit_learn(name, container):
    seeds = range(8 * len(KINDS[container]))
    n_fitted = sum(compare(name, container, seed) for seed in seeds)
    assert n_fitted > len(seeds) / 3
