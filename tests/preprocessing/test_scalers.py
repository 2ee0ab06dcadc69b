"""The scalers, against exact arithmetic and against scikit-learn."""

import io
import statistics
from fractions import Fraction

import mlrs
import numpy as np
import pandas as pd
import pytest
import sklearn
from mlrs.preprocessing import MinMaxScaler, StandardScaler, _scaler
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import preprocessing
from sklearn.exceptions import NotFittedError

from tests.support.files import saved

SCALERS = pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler])


def table(n_rows=50, n_cols=5):
    """Mixed units, with missing values and a constant column."""
    rng = np.random.default_rng(0)
    X = rng.normal(3, 1, (n_rows, n_cols)) * 10.0 ** (np.arange(n_cols) % 5 - 2)
    X[rng.random(X.shape) < 0.1] = np.nan
    X[:, -1] = 0.1
    return X


def assert_same_attributes(ours, theirs):
    for name, value in vars(theirs).items():
        if value is None:
            assert getattr(ours, name) is None
        elif name.endswith("_"):
            assert np.shape(getattr(ours, name)) == np.shape(value)
            assert_allclose(getattr(ours, name), value, rtol=1e-12, atol=1e-14)


@pytest.mark.parametrize(
    ("name", "params"),
    [
        ("StandardScaler", {}),
        ("StandardScaler", {"with_mean": False}),
        ("StandardScaler", {"with_std": False}),
        ("StandardScaler", {"with_mean": False, "with_std": False}),
        ("MinMaxScaler", {}),
        ("MinMaxScaler", {"feature_range": (-0.3, 7), "clip": True}),
    ],
)
def test_a_scaler_agrees_with_scikit_learn(name, params):
    X = table()
    ours = getattr(mlrs, name)(**params).fit(X[:20])
    theirs = getattr(preprocessing, name)(**params).fit(X[:20])
    assert_same_attributes(ours, theirs)
    for model in ours, mlrs.load(saved(ours)), mlrs.to_sklearn(ours):
        assert_allclose(model.transform(X), theirs.transform(X), atol=1e-12)
        assert_allclose(model.inverse_transform(X), theirs.inverse_transform(X), rtol=1e-12)


@SCALERS
@pytest.mark.parametrize("shape", [(9001, 3), (301, 43), (11, 3000)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_layout_gives_the_same_bits(scaler, shape, dtype):
    X = table(*shape).astype(dtype)
    expected = scaler().fit_transform(X)
    assert expected.dtype == dtype
    assert_array_equal(np.isnan(expected), np.isnan(X))
    for other in np.asfortranarray(X), X.repeat(2, axis=1)[:, ::2], pd.DataFrame(X):
        assert_array_equal(scaler().fit_transform(other), expected)


@pytest.mark.parametrize("n_batches", [1, 7, 300])
@pytest.mark.parametrize(("offset", "spread"), [(1.7e9, 1e-5), (1e15, 3), (0, 1e-100)])
def test_the_variance_of_a_nearly_constant_column_is_exact(offset, spread, n_batches):
    column = offset + spread * np.random.default_rng(0).normal(size=9000)
    model = StandardScaler()
    for batch in np.split(column[:, None], np.arange(1, n_batches) * 29):
        model.partial_fit(batch)
    exact = list(map(Fraction, column))
    assert_allclose(model.scale_**2, float(statistics.pvariance(exact)), rtol=1e-11)
    assert abs(model.mean_[0] - statistics.mean(exact)) <= 1e-14 * spread + np.spacing(offset)


@SCALERS
@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 1e7), (np.float64, 1e14)])
def test_an_offset_or_a_unit_changes_nothing(scaler, dtype, offset):
    X = np.array([[0], [1], [2], [7]] * 500, dtype)
    expected = scaler().fit_transform(X)
    assert_array_equal(scaler().fit_transform(X + dtype(offset)), expected)
    assert_array_equal(scaler().fit_transform(X * dtype(2.0**-70)), expected)


@SCALERS
def test_rounding_noise_is_not_blown_up(scaler):
    assert abs(scaler().fit_transform([[0.1 + 0.2], [0.3]])).max() < 1e-15


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_a_weighted_constant_column_has_no_variance(container):
    weights = np.random.default_rng(0).random(999)
    X = container(np.full((999, 1), 1e9 + 0.1))
    model = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    assert (model.mean_[0], model.var_[0], model.scale_[0]) == (1e9 + 0.1, 0, 1)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("wild", "weight"), [(1e9, 1), (1e9, 1e-25), (1e100, 1e-200), (1e300, 0)])
def test_a_wild_first_row_counts_as_its_weight_says(container, wild, weight):
    column = [wild, *np.random.default_rng(0).normal(5, 1, 99), 0]
    weights = [weight] + [1] * 100
    pairs = list(zip(map(Fraction, column), map(Fraction, weights), strict=True))
    total = sum(w for _, w in pairs)
    mean = sum(w * x for x, w in pairs) / total
    variance = sum(w * (x - mean) ** 2 for x, w in pairs) / total
    X = container(np.array(column)[:, None])
    model = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    assert_allclose([model.mean_[0], model.var_[0]], [float(mean), float(variance)], rtol=1e-12)


@SCALERS
def test_batches_give_the_whole_fit_even_if_one_lacks_a_column(scaler):
    X = table()
    X[:10, 0] = np.nan
    model = scaler().partial_fit(X[:10])
    assert np.isnan(model.scale_[0])
    model = mlrs.load(saved(model)).partial_fit(X[10:])
    assert_allclose(model.transform(X), scaler().fit_transform(X), atol=1e-13)
    assert_array_equal(model.n_samples_seen_, scaler().fit(X).n_samples_seen_)


def test_samples_are_counted_or_weighed():
    model = StandardScaler().fit([[1], [3]])
    assert isinstance(model.n_samples_seen_, np.integer)
    model.partial_fit([[9]], sample_weight=[0])
    assert (model.n_samples_seen_, model.mean_[0]) == (2, 2)
    assert model.partial_fit([[2]], sample_weight=[0.5]).partial_fit([[2]]).n_samples_seen_ == 3.5
    with pytest.raises(ValueError, match="at least one non-zero"):
        model.fit([[1]], sample_weight=[0])


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sparse_input_is_scaled_as_dense_input_is(container, dtype):
    X = table().astype(dtype)
    X[::3] = 0
    weights = np.arange(len(X)) % 4
    dense = StandardScaler(with_mean=False).fit(X, sample_weight=weights)
    model = StandardScaler(with_mean=False).fit(matrix := container(X), sample_weight=weights)
    assert_allclose(model.var_, dense.var_, rtol=1e-13)
    assert_array_equal(model.n_samples_seen_, dense.n_samples_seen_)
    scaled = model.transform(matrix)
    assert (scaled.format, scaled.dtype) == ("csr", dtype)
    assert_allclose(scaled.toarray(), dense.transform(X), rtol=1e-6)
    assert_allclose(model.inverse_transform(scaled).toarray(), X, rtol=1e-6)
    scaled.indices[:] = 0
    assert_array_equal(matrix.toarray(), X)


@SCALERS
@pytest.mark.parametrize("order", "CF")
def test_without_copy_an_array_is_scaled_in_place(scaler, order, monkeypatch):
    monkeypatch.setattr(_scaler, "_BATCH_VALUES", 64)
    X = table().copy(order)
    expected = scaler().fit_transform(X)
    model = scaler(copy=False)
    assert model.fit_transform(X) is X
    assert_array_equal(X, expected)
    assert model.inverse_transform(X) is X
    assert_allclose(X, table())

    X[-1, 0] = np.inf
    with pytest.raises(ValueError, match="infinity"):
        model.transform(X)
    X.flags.writeable = False
    assert_allclose(model.transform(X[:-1]), expected[:-1], atol=1e-13)
    assert_allclose(X[:-1], table()[:-1])


def test_without_copy_a_csr_matrix_is_scaled_in_place():
    X = sparse.csr_array([[0.0], [4.0]])
    assert StandardScaler(with_mean=False).fit(X).transform(X, copy=False) is X
    assert X.data.tolist() == [2]


@SCALERS
def test_names_survive_and_dicts_are_read(scaler):
    X = pd.DataFrame({"a": [0, 2], "b": [1.0, 5.0]}, index=[7, 8])
    model = scaler().set_output(transform="pandas")
    scaled = model.fit_transform(X)
    assert (list(scaled), list(scaled.index)) == (["a", "b"], [7, 8])
    assert model.transform({"b": 5, "a": 2}).to_numpy().tolist() == [[1, 1]]
    assert_array_equal(model.inverse_transform(scaled), X)


def test_a_target_is_unscaled_by_the_usual_idioms():
    whole = MinMaxScaler().fit([[10, 0], [30, 1]])
    one = MinMaxScaler()
    one.min_, one.scale_ = whole.min_[0], whole.scale_[0]
    assert_allclose(one.inverse_transform([[0.5, 1]]), [[20, 30]])
    whole.min_ += 1
    assert_allclose(whole.transform([[10, 1]]), [[1, 2]])


@SCALERS
def test_bad_input_is_refused_with_its_cause(scaler):
    with pytest.raises(ValueError, match=r"infinity.*row 1, column 1 \('b'\)"):
        scaler().fit(pd.DataFrame({"a": [0.0, 1.0], "b": [0, np.inf]}))
    with pytest.raises(ValueError, match="is not finite"):
        scaler().fit([[-1e308], [1e308]])
    with pytest.raises((TypeError, ValueError), match=r"sparse.*with_mean=False"):
        scaler().fit(sparse.eye_array(2))
    with pytest.raises(ValueError, match="X has 3 features"):
        scaler().fit(np.eye(2)).inverse_transform(np.eye(3))
    with pytest.raises(NotFittedError):
        scaler().inverse_transform(np.eye(3))


def test_bad_settings_are_refused():
    with pytest.raises(ValueError, match="Minimum of desired feature range"):
        MinMaxScaler((1, 1)).fit([[0]])
    with pytest.raises(NotFittedError, match="gave no scale_"):
        StandardScaler(with_std=False).fit([[0]]).set_params(with_std=True).transform([[0]])
    with pytest.raises(ValueError, match="loses too many digits"):
        mlrs.to_sklearn(MinMaxScaler().fit([[1e15], [1e15 + 1.375]]))


@pytest.mark.parametrize("kind", [MinMaxScaler, StandardScaler])
def test_a_conversion_that_loses_digits_warns(kind):
    if kind is StandardScaler and sklearn.__version__.startswith(("1.6.", "1.7.")):
        pytest.skip("scikit-learn subtracts the mean in float64")
    with pytest.warns(UserWarning, match="float32 rows lose digits"):
        mlrs.to_sklearn(kind().fit(np.float32([[1e6], [1e6 + 1], [1e6 + 3]])))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("unit", [2.0**-440, 2.0**-530, 2.0**-1000])
def test_a_column_whose_squares_vanish_is_scaled(container, unit):
    X = np.array([[0, 0, 0, 1], [0, 0, 0, 2], [1, -1, 0, 3], [7, 1, 0, 5]], float)
    units = [unit, unit, 1, 1]
    expected = np.where(X.any(axis=0), X.std(axis=0) * units, 1)
    whole = StandardScaler(with_mean=False).fit(container(X * units))
    batches = StandardScaler(with_mean=False)
    for row in X * units:
        batches = mlrs.load(saved(batches.partial_fit(container(row[None]))))
    for scaler in whole, batches:
        assert_allclose(scaler.scale_, expected)
        assert_allclose(scaler.mean_, X.mean(axis=0) * units, atol=unit * 1e-15)
    assert_allclose(whole.partial_fit(container([[5.0, 5, 5, 5]])).scale_[:3], 2)


@SCALERS
def test_times_are_seconds_in_any_zone_and_container(scaler):
    X = pd.DataFrame({"at": pd.to_datetime(["2024-01-01", None, "2024-03-09"])})
    expected = scaler().fit_transform(X)
    zoned = X.assign(at=X["at"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for table in zoned, zoned.to_dict("records"), X.to_dict("list"):
        assert_array_equal(scaler().fit(X).transform(table), expected)


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "SimpleImputer"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_seconds_are_never_taken_for_counts_of_another_unit(name, zone):
    X = pd.DataFrame({"n": [1.0, 2.0], "at": pd.date_range("2024", periods=2, tz=zone)})
    file = io.BytesIO()
    mlrs.save(getattr(mlrs, name)().fit(X), file)
    of_times = mlrs.load(file)
    assert_array_equal(of_times.transform(X), getattr(mlrs, name)().fit_transform(X))
    with pytest.raises(ValueError, match="reads times as seconds"):
        mlrs.to_sklearn(of_times)

    of_counts = of_times.fit(X.assign(at=[19723, 19724]))
    with pytest.raises(ValueError, match="Column 1 of X holds times"):
        mlrs.from_sklearn(mlrs.to_sklearn(of_counts)).transform(X)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(9001, 1), (9001, 2), (1501, 3), (1501, 4), (1501, 7), (19, 1030)]
)
def test_narrow_and_wide_tables_follow_the_formulas(rng, shape, order):
    X = np.asarray(rng.normal(size=shape) + 10 * np.arange(shape[1]), order=order)
    X[rng.random(shape) < 0.1] = np.nan
    expected = (X - np.nanmean(X, axis=0)) / np.nanstd(X, axis=0)
    assert_allclose(StandardScaler().fit_transform(X), expected, atol=1e-9)
    expected = (X - np.nanmin(X, axis=0)) / (np.nanmax(X, axis=0) - np.nanmin(X, axis=0))
    scaler = MinMaxScaler(clip=True)
    assert_allclose(scaler.fit_transform(X), expected, atol=1e-12)
    assert_allclose(scaler.inverse_transform(np.asarray(expected, order=order)), X, atol=1e-9)


def test_unsorted_and_repeated_entries_are_scaled_into_arrays_of_their_own():
    X = sparse.csr_array(([1.0, 2, 3, 4], [1, 0, 1, 0], [0, 3, 4]), shape=(2, 2))
    scaler = StandardScaler(with_mean=False).fit(X)
    scaled = scaler.transform(X)
    scaled.sum_duplicates()
    assert_array_equal(scaled.toarray(), [[2, 2], [4, 0]])
    assert X.indices.tolist() == [1, 0, 1, 0]
