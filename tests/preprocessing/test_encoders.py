"""The encoders where scikit-learn is no oracle: its faults, its refusals, and our own forms."""

import pickle
from datetime import date, datetime

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from mlrs.preprocessing import OneHotEncoder, OrdinalEncoder
from scipy import sparse

RARE = "infrequent_sklearn"
IGNORING = {"handle_unknown": "use_encoded_value", "unknown_value": -1}


def column(cells, dtype=object):
    return np.array(cells, dtype)[:, None]


def codes(encoder, X):
    return encoder.transform(X).ravel().tolist()


@pytest.mark.parametrize("dtype", ["?", "i1", ">u2", "f4", "i8", "U1", "U7", "S3", "m8[s]"])
@pytest.mark.parametrize("order", "CF")
def test_large_arrays_get_the_codes_of_a_sort(dtype, order, rng):
    X = rng.integers(100, size=(3000, 11)).astype(dtype, order=order)[::-1]
    encoder = OrdinalEncoder()
    encoded = encoder.fit_transform(X)
    for j in range(X.shape[1]):
        categories, inverse = np.unique(X[:, j], return_inverse=True)
        np.testing.assert_array_equal(encoder.categories_[j], categories)
        np.testing.assert_array_equal(encoded[:, j], inverse)
    np.testing.assert_array_equal(encoder.inverse_transform(encoded), X)


@pytest.mark.parametrize("repeats", [1, 500])
def test_equal_floats_with_other_bits_are_one_category(repeats):
    X = column([0.0, -0.0, np.nan, -np.nan, 1.0] * repeats, float)
    encoder = OneHotEncoder(min_frequency=2 * repeats).fit(X)
    np.testing.assert_array_equal(encoder.categories_[0], [0, 1, np.nan])
    assert encoder.infrequent_categories_[0].tolist() == [1]


@pytest.mark.parametrize("dtype", [np.int64, np.uint64, np.float32, np.float64])
@pytest.mark.parametrize("fit_has_nan", [False, True])
def test_many_numbers_are_found_as_objects_are(dtype, fit_has_nan, rng):
    seen, later = rng.integers(4000, size=(2, 5000, 1)).astype(dtype)
    later[:2, 0] = 0, 5000
    if seen.dtype.kind == "f":
        later[2] = np.nan
        seen[: int(fit_has_nan)] = np.nan
    else:
        seen += 2**60
        later += 2**60
    encoder = OrdinalEncoder(min_frequency=2, encoded_missing_value=-5, **IGNORING)
    expected = codes(encoder.fit(seen.astype(object)), later.astype(object))
    assert codes(encoder.fit(seen), later) == expected


@pytest.mark.skipif(np.__version__.startswith("1."), reason="NumPy has no StringDType")
def test_text_of_variable_width_is_as_objects():
    X = column(["a text too long to be stored in its cell", "", "b"] * 2, "T")
    encoder = OrdinalEncoder().fit(X)
    assert (encoder.categories_[0].dtype, codes(encoder, X)) == (object, [1, 0, 2] * 2)


def test_an_integer_is_not_the_float_nearest_to_it():
    encoder = OrdinalEncoder(**IGNORING).fit(column([2**53, 2**53 + 1, 2**53 + 3], np.int64))
    assert codes(encoder, column([2**53, 2**53 + 4], float)) == [0, -1]
    assert codes(encoder, column([2**53 + 1, 2**53 + 2], np.uint64)) == [1, -1]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"id": pd.Series([2**53 + 1, 2**53, None], dtype="Int64"), "x": 0.5}),
        pl.DataFrame({"id": [2**53 + 1, 2**53, None], "x": 0.5}),
        pd.DataFrame({"id": [2**53 + 1, 2**53, 2**60], "x": 0.5}),
        [[2**53 + 1, 0.5], [2**53, 0.5], [2**60, 0.5]],
    ],
    ids=["nullable", "polars", "beside floats", "rows"],
)
def test_large_integers_stay_apart(X):
    encoder = OneHotEncoder()
    encoded = encoder.fit_transform(X)
    assert encoded.shape == (3, 4)
    assert encoder.inverse_transform(encoded)[:2, 0].tolist() == [2**53 + 1, 2**53]


@pytest.mark.parametrize(
    ("categories", "X", "expected"),
    [
        ([0.5, 1, 2], column([1, 0], int), [1, -1]),
        ([1, 300], column([44, 1], np.int8), [-1, 0]),
        ([1, 2, np.nan], column([2, 1], int), [1, 0]),
        ([b"abc", b"b"], column([b"a", b"b"], "S1"), [-1, 1]),
        ([0.1, 0.2], column([0.2, 0.1], np.float32), [1, 0]),
    ],
)
def test_given_categories_are_not_cut_to_fit_the_column(categories, X, expected):
    assert codes(OrdinalEncoder(categories=[categories], **IGNORING).fit(X), X) == expected


def test_a_null_is_the_missing_category_but_the_object_none_is_not():
    encoder = OrdinalEncoder(encoded_missing_value=9, **IGNORING)
    encoder.fit(pd.DataFrame({"a": ["x", np.nan]}))
    for rows in {"a": None}, pl.DataFrame({"a": pl.Series([None], dtype=pl.String)}):
        assert codes(encoder, rows) == [9]
    assert codes(encoder, pd.DataFrame({"a": pd.Series([None], dtype="string")})) == [9]
    assert codes(encoder, pd.DataFrame({"a": [None]}, dtype=object)) == [-1]


def test_times_match_in_any_unit_and_container():
    X = pd.DataFrame({"day": pd.to_datetime(["2020-01-02", "2020-01-01", None]).as_unit("ns")})
    encoder = OrdinalEncoder(encoded_missing_value=9).fit(X)
    assert codes(encoder, X) == [1, 0, 9]
    assert codes(encoder, X[:1]) == [1]
    assert codes(encoder, X.astype("M8[s]")) == [1, 0, 9]
    assert codes(encoder, {"day": datetime(2020, 1, 2)}) == [1]
    assert codes(encoder, pl.DataFrame({"day": [date(2020, 1, 2), None]})) == [1, 9]


def test_missing_and_infrequent_codes_decode_and_the_input_is_left_alone():
    X = column(["a", "b", "b", "c", np.nan])
    encoder = OrdinalEncoder(min_frequency=2, **IGNORING).fit(X)
    encoded = column([0, 1, np.nan, -1], float)
    assert encoder.inverse_transform(encoded).ravel().tolist() == ["b", RARE, np.nan, None]
    assert np.isnan(encoded[2, 0])


@pytest.mark.parametrize("code", [-1, 2, np.nan, np.inf])
def test_a_code_of_no_category_is_refused(code):
    with pytest.raises(ValueError, match=r"Column 0 .* stands for no category"):
        OrdinalEncoder().fit([["a"], ["b"]]).inverse_transform([[code]])


@pytest.mark.parametrize(
    "settings",
    [
        {"dtype": np.int8},
        {"dtype": np.float16},
        {"dtype": np.uint16, **IGNORING},
        {"dtype": int, "encoded_missing_value": -0.5},
    ],
)
def test_a_dtype_that_would_change_a_code_is_refused(settings):
    X = column([*range(2051), np.nan], float)
    with pytest.raises(ValueError, match="cannot hold"):
        OrdinalEncoder(**{"encoded_missing_value": 4096} | settings).fit(X)


def test_a_code_past_the_precision_of_floats_is_exact():
    encoder = OrdinalEncoder(dtype=np.int64, **IGNORING | {"unknown_value": 2**63 - 1})
    assert codes(encoder.fit([["a"]]), [["b"], ["a"]]) == [2**63 - 1, 0]


@pytest.mark.parametrize(("min_frequency", "expected"), [(2, "b"), (9, RARE)])
def test_zeros_decode_as_the_dropped_group(min_frequency, expected):
    X = column(["a", "b", "b", "c", "c"])
    encoder = OneHotEncoder(drop="first", min_frequency=min_frequency, handle_unknown="ignore")
    assert encoder.inverse_transform(encoder.fit_transform(X))[1, 0] == expected


def test_zeros_do_not_decode_where_nothing_was_dropped():
    encoder = OneHotEncoder(drop="if_binary").fit([["a", 0], ["b", 1], ["c", 1]])
    with pytest.raises(ValueError, match=r"Samples \[1\] can not be inverted"):
        encoder.inverse_transform([[1, 0, 0, 0], [0, 0, 0, 1]])


@pytest.mark.parametrize("form", [np.float32, sparse.csr_array, sparse.csc_matrix])
def test_scores_decode_as_their_greatest(form, rng):
    encoder = OneHotEncoder(handle_unknown="ignore").fit(np.arange(4)[:, None] % [4, 1, 3])
    scores = rng.integers(-2, 3, size=(500, 8))
    expected = [
        np.where(block.sum(axis=1) == 0, None, block.argmax(axis=1))
        for block in np.split(scores, [4, 5], axis=1)
    ]
    np.testing.assert_array_equal(encoder.inverse_transform(form(scores)).T, expected)


def test_settings_and_categories_that_change_after_the_fit_are_followed():
    encoder = OrdinalEncoder().fit([["a"], ["b"]])
    assert codes(encoder, [["b"]]) == [1]
    encoder.set_params(**IGNORING).categories_[0] = np.array(["b", "c"], object)
    assert codes(encoder, [["a"], ["b"]]) == [-1, 0]


def test_warn_counts_unknown_values_as_infrequent():
    encoder = OneHotEncoder(handle_unknown="warn", min_frequency=2, sparse_output=False)
    encoder.fit([["a", 1], ["a", 1], ["b", 1]])
    with pytest.warns(UserWarning, match=r"unknown categories in columns \[0, 1\]"):
        assert codes(encoder, [["z", 2]]) == [0, 1, 0]


def test_names_and_frames():
    X = pd.DataFrame({"a": ["x", "y"]}, index=[5, 7])
    encoder = OneHotEncoder(feature_name_combiner="{}={}".format).set_output(transform="pandas")
    with pytest.raises(ValueError, match="Pandas output does not support sparse data"):
        encoder.fit_transform(X)
    expected = pd.DataFrame(np.eye(2), index=[5, 7], columns=["a=x", "a=y"])
    pd.testing.assert_frame_equal(encoder.set_params(sparse_output=False).transform(X), expected)
    with pytest.raises(TypeError, match="should return a Python string"):
        encoder.set_params(feature_name_combiner=lambda *_: 1).get_feature_names_out()


@pytest.mark.parametrize(
    ("settings", "X", "error", "phrase"),
    [
        ({}, column(["a", 1]), TypeError, "uniformly strings or numbers"),
        ({"categories": [[1], [2]]}, [[1]], ValueError, "Shape mismatch"),
        ({"categories": ["ab"]}, [["a"]], ValueError, "must be a list"),
        ({"categories": [{"a", "b"}]}, [["a"]], ValueError, "must be a list"),
        ({"categories": [[]]}, [["a"]], ValueError, "at least one value"),
        ({"categories": [[2, 1]]}, [[1]], ValueError, "Unsorted categories"),
        ({"categories": [["a", "a"]]}, [["a"]], ValueError, "duplicate elements"),
        ({"categories": [[np.nan, "a"]]}, [["a"]], ValueError, "Nan should be the last"),
        ({"categories": [[b"a"]]}, [["a"]], ValueError, "type 'bytes'"),
        ({"categories": [["a"]]}, {"x": ["b"]}, ValueError, r"\['b'\] in column 0 during fit.*'x'"),
        ({"drop": ["a", "b"]}, [["a"]], ValueError, "should have length equal"),
    ],
)
def test_bad_input_is_named(settings, X, error, phrase):
    with pytest.raises(error, match=phrase):
        OneHotEncoder(**settings).fit(X)


@pytest.mark.parametrize(
    "encoder",
    [OneHotEncoder(drop="if_binary", sparse_output=False), OrdinalEncoder(dtype=np.float32)],
    ids=["one-hot", "ordinal"],
)
def test_every_kind_of_category_is_saved(encoder, tmp_path):
    X = pd.DataFrame(
        {
            "objects": pd.Series(["a", "a", None, np.nan, "b"], dtype=object),
            "huge": [2**70, 2**70, 1, 1, 1],
            "bins": pd.cut([1, 1, 5, 5, 9], 3),
            "days": pd.to_datetime(["2020-01-01"] * 4 + [None]),
        }
    )
    expected = encoder.set_params(max_categories=3).fit_transform(X)
    mlrs.save(encoder, tmp_path / "model")
    for copy in mlrs.load(tmp_path / "model"), pickle.loads(pickle.dumps(encoder)):
        np.testing.assert_array_equal(copy.transform(X), expected)
        np.testing.assert_array_equal(copy.get_feature_names_out(), encoder.get_feature_names_out())


@pytest.mark.parametrize(
    "damage",
    [
        {"categories_": [np.array([])]},
        {"_infrequent_indices": [np.array([2])]},
        {"drop_idx_": np.array([2], object)},
    ],
)
def test_an_inconsistent_model_is_not_saved(damage, tmp_path):
    encoder = OneHotEncoder().fit([["a"], ["b"]])
    vars(encoder).update(damage)
    with pytest.raises(ValueError, match="does not agree"):
        mlrs.save(encoder, tmp_path / "model")


@pytest.mark.parametrize("dtype", [bool, int, float])
@pytest.mark.parametrize("encoder", [OneHotEncoder(sparse_output=False), OrdinalEncoder()])
def test_a_frame_of_sparse_columns_is_encoded_as_a_dense_one(encoder, dtype):
    dense = pd.DataFrame({"a": [0, 1, 0], "b": [2, 0, 3]}).astype(dtype)
    expected = encoder.fit_transform(dense)
    names = encoder.get_feature_names_out()
    X = dense.astype(pd.SparseDtype(dtype, dtype(0)))
    np.testing.assert_array_equal(encoder.fit_transform(X), expected)
    np.testing.assert_array_equal(encoder.get_feature_names_out(), names)


def test_decoding_follows_replaced_categories_and_special_codes():
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    assert encoder.fit([["a"], ["b"]]).inverse_transform([[1], [-1]]).tolist() == [["b"], [None]]
    encoder.categories_ = [np.array(["c", "d"], object)]
    assert encoder.inverse_transform([[1]]).tolist() == [["d"]]
    assert encoder.set_params(unknown_value=-2).inverse_transform([[-2]]).tolist() == [[None]]
    with pytest.raises(ValueError, match="has the code -1"):
        encoder.inverse_transform([[-1]])


@pytest.mark.parametrize("dtype", [np.int64, np.float64, np.float32, "M8[s]"])
def test_a_long_table_is_decoded_to_itself(rng, dtype):
    X = rng.integers([3, 100, 400], size=(20_001, 3)).astype(dtype)
    encoder = OrdinalEncoder()
    decoded = encoder.inverse_transform(encoder.fit_transform(X))
    assert decoded.dtype == X.dtype
    assert (decoded == X).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("code", [-0.1, 2.5])
def test_a_missing_code_with_a_fraction_is_not_taken_for_its_whole_part(code, dtype):
    encoder = OrdinalEncoder(encoded_missing_value=code, max_categories=3, dtype=dtype)
    codes = encoder.fit_transform(column(["a", "a", "b", "b", "c", "d", np.nan]))
    *labels, missing = encoder.inverse_transform(codes)[:, 0]
    assert labels == ["a", "a", "b", "b", RARE, RARE]
    assert missing != missing


@pytest.mark.parametrize("dtype", [object, str])
def test_a_category_that_is_renamed_in_place_is_decoded_by_its_new_name(dtype):
    encoder = OrdinalEncoder().fit(np.array([["a"], ["b"]], dtype))
    assert encoder.inverse_transform([[1]]).tolist() == [["b"]]
    encoder.categories_[0][1] = "c"
    assert encoder.inverse_transform([[1]]).tolist() == [["c"]]
