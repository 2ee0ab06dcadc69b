"""The table reader: all containers give one result, and input is read by the fit's schema."""

import io
import pickle
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from mlrs import (
    AODE,
    C45Classifier,
    CategoricalNB,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    LinearRegression,
    MixedNB,
    RandomForestClassifier,
)
from numpy.testing import assert_allclose, assert_array_equal

from tests.support.registry import ESTIMATORS, assert_same, outputs, problem

#: The encoders read cells as they are, with no schema, and have tests of their own.
READERS = [entry for entry in ESTIMATORS if not entry.name.endswith("Encoder")]
TAKE_CATEGORIES = [entry for entry in READERS if "handle_unknown" in entry.make().get_params()]
TAKE_NUMBERS = [entry for entry in READERS if entry not in TAKE_CATEGORIES]


def records(cells):
    return [dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True)]


def encoded(table):
    return pa.table([column.dictionary_encode() for column in table.columns], table.column_names)


NAMED = {
    "pandas": pd.DataFrame,
    "pandas objects": lambda cells: pd.DataFrame(cells, dtype=object),
    "pandas nullable": lambda cells: pd.DataFrame(cells).convert_dtypes(),
    "pandas on arrow": lambda cells: pa.table(cells).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "pyarrow": pa.table,
    "pyarrow in chunks": lambda cells: pa.Table.from_batches(pa.table(cells).to_batches(7)),
    "pyarrow batch": pa.record_batch,
    "dict of columns": dict,
    "list of dicts": records,
}


@pytest.fixture
def raw(rng):
    def some(*values):
        return rng.choice(np.array([*values, None]), 120).tolist()

    days = [datetime(2024, 1, day, 6) for day in (1, 9, 20)]
    cells = {
        "city": some("Oslo", "東京", "Львів"),
        "size": some(1.5, 2.5, 4.25),
        "rooms": some(1, 2, 3),
        "open": some(True, False),
        "day": some(*days),
        "wait": some(timedelta(1), timedelta(seconds=1.5)),
    }
    y = [
        int(row["city"] == "Oslo") + int(row["day"] == days[2] and row["rooms"] != 1)
        for row in records(cells)
    ]
    return cells, y


def column(values, name="c"):
    return pd.DataFrame({name: pd.Series(values, dtype=object)})


def memorised(values, cls=DecisionTreeClassifier, **params):
    """A model of one column that predicts each value's index, and the last index for a gap."""
    X = values if isinstance(values, pd.DataFrame) else column(values)
    X = pd.concat([X.reindex(range(len(X) + 1))] * 12)
    return cls(**params).fit(X, X.index)


def saved_and_loaded(model):
    mlrs.save(model, file := io.BytesIO())
    return mlrs.load(file)


@pytest.mark.parametrize("entry", TAKE_CATEGORIES, ids=str)
def test_every_container_gives_the_same_model_and_answers(entry, raw):
    cells, y = raw
    model = entry.make().fit(pd.DataFrame(cells), y)
    expected = outputs(model, pd.DataFrame(cells))
    first = {name: values[:3] for name, values in cells.items()}
    for form in NAMED.values():
        assert_same(outputs(entry.make().fit(form(cells), y), form(cells)), expected)
        assert_same(outputs(model, form(cells)), expected)
        assert_same(outputs(model, form(first)), [output[:3] for output in expected])
    assert_same(outputs(saved_and_loaded(model), pl.DataFrame(cells)), expected)
    assert_same(outputs(pickle.loads(pickle.dumps(model)), pa.table(cells)), expected)

    rows = [list(row.values()) for row in records(cells)]
    objects = np.array(rows, dtype=object)
    is_gap = np.equal(objects, None)
    masked = np.ma.array(np.where(is_gap, "hidden", objects), mask=is_gap)
    for unnamed in rows, objects, masked, list(masked):
        assert_same(outputs(entry.make().fit(unnamed, y), unnamed), expected)


@pytest.mark.parametrize("entry", TAKE_NUMBERS, ids=str)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning", "ignore:X has values")
def test_models_of_numbers_read_every_container_and_name_a_bad_column(entry):
    X, y = problem(entry.make(), n=40, d=3)
    cells = dict(zip("abc", X.T.tolist(), strict=True))
    expected = outputs(entry.make().fit(X, y), X)
    as_text = cells | {"b": [f" {value!r}" for value in cells["b"]]}
    for table in pa.table(cells), pl.DataFrame(as_text), records(cells):
        assert_same(outputs(entry.make().fit(table, y), table), expected)

    bad_cells = ["?", np.inf] + [None] * (not entry.make().__sklearn_tags__().input_tags.allow_nan)
    for cell in bad_cells:
        with pytest.raises(ValueError, match="'b'"):
            entry.make().fit(pd.DataFrame(cells | {"b": [*cells["b"][1:], cell]}), y)


def test_one_row_is_a_dict_in_any_order(raw):
    cells, y = raw
    model = RandomForestClassifier(5, random_state=0).fit(pl.DataFrame(cells), y)
    found = [model.predict_proba(dict(reversed(row.items())))[0] for row in records(cells)]
    assert_array_equal(found, model.predict_proba(pl.DataFrame(cells)))
    row = records(cells)[0]
    row["town"] = row.pop("city")
    with pytest.raises(ValueError, match=r"unseen at fit time:\n- town\n.*missing:\n- city"):
        model.predict(row)
    with pytest.raises(ValueError, match="dict"):
        LinearRegression().fit([[0, 1], [1, 0]], [0, 1]).predict({"b": 0, "a": 1})


def test_dictionary_encoded_columns_are_categories_by_value():
    cells = {"n": [7, 9, None, 7, 9, None] * 4, "s": ["b", "a", "a", None, "b", "a"] * 4}
    frames = [
        pd.DataFrame(cells).astype({"n": pd.CategoricalDtype([9, 8, 7]), "s": "category"}),
        encoded(pa.table(cells)),
        encoded(pa.table(cells)).to_pandas(types_mapper=pd.ArrowDtype),
    ]
    for frame in frames:
        assert DecisionTreeClassifier().fit(frame, [0, 1] * 12).categories_ == [[7, 9], ["a", "b"]]
    enum = pl.DataFrame(cells).cast({"s": pl.Enum(["z", "b", "a"])})
    assert DecisionTreeClassifier().fit(enum, [0, 1] * 12).categories_ == [None, ["a", "b"]]


def test_float32_stays_so_in_every_frame(rng):
    X = rng.normal(size=(20, 2)).astype("f4")
    cells = {"a": X[:, 0], "b": X[:, 1], "c": X[:, 0] > 0}
    for name in "pandas", "pandas on arrow", "polars", "pyarrow", "dict of columns":
        assert mlrs.PCA().fit_transform(NAMED[name](cells)).dtype == np.float32


@pytest.mark.parametrize(
    "text",
    [["1", "2", "8", "9"], [" 1.0", "+2", "8e0 ", "9."], ["١", "２", "8", "\xa09"]],  # noqa: RUF001
)
def test_text_that_is_all_numbers_is_numbers_to_cart(text):
    model = DecisionTreeRegressor().fit(column([*text, "", "NaN"]), [1, 1, 9, 9, 5, 5])
    assert model.categories_ == [None]
    assert model.predict(column(["1.5", 8.5, " "])).tolist() == [1, 9, 5]
    for X, choice in (column(text).astype("category"), "auto"), (column(text), ["c"]):
        model = DecisionTreeRegressor(categorical_features=choice).fit(X, [1, 1, 9, 9])
        assert sorted(model.categories_[0]) == sorted(text)


@pytest.mark.parametrize("cls", [C45Classifier, MixedNB])
def test_other_models_keep_digits_as_categories_but_not_measurements(cls):
    X = pd.DataFrame({"zip": [f"{n:05}" for n in range(20)], "kg": [f"{n}.5" for n in range(20)]})
    assert cls().fit(X, [0, 1] * 10).is_categorical_.tolist() == [True, False]


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, C45Classifier, MixedNB])
@pytest.mark.parametrize("strays", [["?"], ["#DIV/0!", "n/a"], ["1,234.5"] * 9, ["$12", "3,5"]])
@pytest.mark.parametrize("as_text", [False, True])
def test_a_few_words_among_many_numbers_are_an_error(cls, strays, as_text):
    values = [*(map(str, range(30)) if as_text else range(30)), *strays]
    y = np.arange(len(values)) % 2
    with pytest.raises(ValueError, match=r"'spend'.*categorical_features") as caught:
        cls().fit(column(values, "spend"), y)
    assert all(word in str(caught.value) for word in strays)
    assert cls(categorical_features=["spend"]).fit(column(values, "spend"), y).is_categorical_


def test_few_numbers_or_many_words_are_categories():
    tickets = [*map(str, range(30)), *(f"PC {n}" for n in range(10))]
    for values in ["0", "1", "2", "3+"], tickets, [f"10.0.0.{n}" for n in range(30)]:
        model = DecisionTreeClassifier().fit(column(values), np.arange(len(values)) % 2)
        assert sorted(model.categories_[0]) == sorted(values)


RETYPED = [
    (["1", "2", "3+"], [1, 2.0, "3+"]),
    ([1, 2, 30], ["1", " 2.0", "3e1"]),
    (["00501", "10001"], [501, 10001]),
    ([2**53 + 1, 2**53 + 2], [str(2**53 + 1), Decimal(2**53 + 2)]),
    ([0.1, 0.7], list(np.float32([0.1, 0.7]))),
    ([True, False, "n/a"], ["TRUE", " false", "N/A"]),
    (["True", "False"], [True, False]),
    (["Basic", "Pro "], [" BASIC\t", b"pro"]),
    (["Straße", "ΟΔΟΣ", "café", "Львів"], ["STRASSE", "οδος", "CAFE\u0301\xa0", "ЛЬВІВ"]),
    (["a", "A"], [" a", "A "]),
    (["2024-01-05", "2024-05-01"], [pd.Timestamp(2024, 1, 5), "1 May 2024"]),
    ([date(2024, 1, 5), date(2024, 5, 1)], ["Jan 5, 2024", "2024/5/1 0:00"]),
    (["01/05/2024", "05/01/2024"], ["1/5/2024", "5.1.2024"]),
    (["2024-02-06 13:00", "2024-02-06"], ["2024/2/6 1:00 PM", "2024-02-06 00:00:00 UTC"]),
    (["09:30", "Nan"], ["9:30:00", "Nan "]),
]


@pytest.mark.parametrize(("known", "retyped"), RETYPED)
@pytest.mark.parametrize("cls", [DecisionTreeClassifier, ID3Classifier, CategoricalNB, MixedNB])
@pytest.mark.parametrize("copies", [1, 20])
def test_a_level_typed_another_way_is_that_level(cls, known, retyped, copies):
    listed = {"categorical_features": ["c"]} if "categorical_features" in cls._rules else {}
    model = memorised(known, cls, handle_unknown="error", **listed)
    assert model.predict(column(retyped * copies)).tolist() == list(range(len(known))) * copies


@pytest.mark.parametrize(
    ("known", "other"),
    [
        (["red", "blue"], 0),
        (["red", "blue"], date(2024, 1, 1)),
        ([1, 2], "red"),
        (["1", "01"], 1),
        (["500", "1000"], "1,000"),
        (["01/15/2024", "02/26/2024"], "15/01/2024"),
        (["01/15/2024", "02/26/2024"], "01/15/24"),
        (["2024-01-05", "2024-05-01"], "01/05/2024"),
        (["01/05/2024", "05/01/2024"], "2024-01-05"),
    ],
)
@pytest.mark.parametrize("cls", [ID3Classifier, CategoricalNB])
def test_an_ambiguous_change_of_type_is_an_error(cls, known, other):
    with pytest.raises(ValueError, match="Column 'c' of X had levels such as"):
        memorised(known, cls).predict(column([other]))


@pytest.mark.parametrize("entry", TAKE_CATEGORIES, ids=str)
@pytest.mark.parametrize(
    ("known", "unseen"), [(["ab", "AB"], "Ab"), (["a", "b"], "c"), ([0, 1], 5)]
)
def test_any_other_unseen_level_is_missing_or_is_refused(entry, known, unseen):
    X = pd.DataFrame({"c": pd.Categorical([*known, None] * 10)})
    model = entry.make().fit(X, [0, 1, 2] * 10)
    assert_same(outputs(model, pd.DataFrame({"c": [unseen]})), outputs(model, column([None])))
    model.set_params(handle_unknown="error").predict(X)
    with pytest.raises(ValueError, match=rf"'c'.*unknown categories.*{unseen}"):
        model.predict(pd.DataFrame({"c": [unseen]}))


def test_times_are_on_one_scale_in_any_unit_or_zone():
    stamps = pd.Series(pd.date_range("2021-03-27", periods=40, freq="1111111ms", unit="ms"))
    seconds = stamps.astype(int) / 1000
    model = LinearRegression().fit(stamps.to_frame("t"), seconds - seconds[0])
    assert_allclose(model.coef_, [1])
    zoned = stamps.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
    forms = [stamps.dt.as_unit("ns"), stamps.dt.as_unit("us"), zoned, zoned.astype(object)]
    frames = [form.to_frame("t") for form in forms]
    frames += [pl.from_pandas(frames[2]), pa.Table.from_pandas(frames[2]), frames[2].astype(str)]
    for frame in frames:
        assert_array_equal(model.predict(frame), model.predict(stamps.to_frame("t")))
        assert_array_equal(model.predict(frame[:2]), model.predict(stamps.to_frame("t"))[:2])

    waits = np.arange(5)[:, None].astype("m8[h]")
    model = LinearRegression().fit(waits, np.arange(5))
    assert_allclose(model.predict(waits.astype("m8[ns]")), np.arange(5), atol=1e-12)


@pytest.mark.parametrize(
    ("fitted", "given"),
    [
        (np.arange(3).astype("M8[D]"), [1.0]),
        (np.arange(3).astype("M8[D]"), [timedelta(1)]),
        (np.arange(3).astype("M8[D]"), ["01/02/1970"]),
        (np.arange(3), np.arange(3).astype("M8[D]")),
        (np.arange(3).astype("m8[D]"), np.array([1, "NaT"], "m8[D]")),
    ],
)
def test_a_value_that_is_not_the_columns_kind_of_time_is_an_error(fitted, given):
    model = LinearRegression().fit(pd.DataFrame({"t": fitted}), [0, 1, 2])
    with pytest.raises(ValueError, match="'t'"):
        model.predict(pd.DataFrame({"t": given}))


def test_a_tree_orders_dates_and_shows_them():
    X = pd.DataFrame({"day": [*pd.date_range("2024-01-01", periods=8, freq="2D"), pd.NaT]})
    model = DecisionTreeClassifier().fit(X, [0] * 4 + [1] * 4 + [2])
    assert model.predict(column([date(2024, 1, 4), "2024-01-12", None], "day")).tolist() == [
        0,
        1,
        2,
    ]
    assert "day <= 2024-01-08" in mlrs.tree.export_text(model)
    with pytest.raises(ValueError, match="times"):
        mlrs.to_sklearn(model)


def test_masked_cells_are_missing():
    X = np.ma.masked_equal([[0], [1], [-9999], [3]], -9999)
    model = DecisionTreeClassifier().fit(X, [0, 0, 1, 0])
    assert model.predict([[np.nan], [-9999]]).tolist() == [1, 0]
    with pytest.raises(ValueError, match="NaN"):
        LinearRegression().fit(X, [0, 1, 2, 3])
    with pytest.raises(ValueError, match="y contains masked"):
        LinearRegression().fit(X.data, X[:, 0])


@pytest.mark.parametrize("gap", [None, np.nan])
def test_a_warm_start_learns_new_levels_and_columns_that_were_empty(gap):
    before = pd.DataFrame({"kind": ["m", "n", None] * 20, "late": gap})
    after = pd.DataFrame({"kind": ["a", "z", "a"] * 20, "late": ["p", "p", "q"] * 20})
    y = [0, 1, 2] * 20
    model = RandomForestClassifier(3, warm_start=True, random_state=0).fit(before, y)
    old_trees = model.estimators_[:]
    as_missing = [tree.tree_.value[tree.apply([[None, None]])] for tree in old_trees]
    model.set_params(n_estimators=40).fit(after, y)
    assert model.categories_ == [["m", "n", "a", "z"], ["p", "q"]]
    for forest in model, saved_and_loaded(model):
        assert forest.score(after, y) == 1
        leaves = forest.apply(after[:2])
        for index, (tree, expected) in enumerate(zip(old_trees, as_missing, strict=True)):
            assert_array_equal(tree.tree_.value[leaves[:, index]], expected.repeat(2, axis=0))
            assert mlrs.tree.export_text(forest[index]) == mlrs.tree.export_text(tree)


@pytest.mark.parametrize("cls", [MixedNB, CategoricalNB, AODE])
@pytest.mark.parametrize("gap", [None, np.nan])
def test_later_batches_learn_new_levels_and_columns_that_were_empty(cls, gap):
    first = [[1.0, gap, 5, gap], [2.0, gap, 6, gap], [2.0, gap, 6, gap]]
    second = [[1.5, "b", 5, date(2020, 1, 1)], [2.5, "c", 6, date(2021, 1, 1)]]
    third = [[1.0, "a", 7, date(2020, 5, 1)], [2.0, "b", 5, date(2021, 5, 1)]]
    model = cls()
    for batch in first, second, third:
        model.partial_fit(batch, [0, 1, 1][: len(batch)], classes=[0, 1])
    X = first + second + third
    whole = cls().fit(X, [0, 1, 1, 0, 1, 0, 1])
    assert [list(own) for own in model.categories_] == [list(own) for own in whole.categories_]
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-12)


@pytest.mark.parametrize("cls", [CategoricalNB, AODE, MixedNB])
def test_training_data_typed_another_way_adds_no_level(cls):
    model = cls().partial_fit([["red"], [" red "], ["blue"], ["1"]], [0, 0, 1, 1], classes=[0, 1])
    model.partial_fit([["Red"], ["1.0"], ["green"]], [0, 1, 1])
    assert model.categories_[0].tolist() == ["1", "blue", "green", "red"]
    model.partial_fit([["blue"], ["Blue"]], [0, 1])
    assert "Blue" in model.categories_[0]


@pytest.mark.parametrize("cls", [CategoricalNB, AODE, ID3Classifier])
@pytest.mark.parametrize("dtypes", [("f8", "f4"), ("f4", "f8")])
def test_levels_match_in_either_type_of_float(cls, dtypes):
    fitted, given = (np.array([[0.1], [0.2], [0.3]], dtype) for dtype in dtypes)
    assert cls().fit(fitted, [0, 1, 2]).predict(given).tolist() == [0, 1, 2]


def test_labelled_rows_are_not_read_by_position():
    X = pd.DataFrame({"a": [0, 1, 0], "b": [1, 0, 0]})
    model = LinearRegression().fit(X, [1, 2, 0])
    assert_allclose(model.predict([row[::-1] for _, row in X.iterrows()]), [1, 2, 0], atol=1e-12)
    unnamed = LinearRegression().fit(X.to_numpy(), [1, 2, 0])
    assert_allclose(unnamed.predict({1: 1, 0: 0}), [1])


def test_a_model_of_times_takes_its_own_numbers_back():
    X = np.array([[0], [1], [50], [51]], "M8[D]")
    model = mlrs.KMeans(2, random_state=0).fit(X)
    assert model.predict(model.cluster_centers_).tolist() == [0, 1]


@pytest.mark.parametrize("cell", ["?", [1], 1j])
def test_a_cell_that_is_no_time_or_level_is_refused_with_its_column(cell):
    with pytest.raises((TypeError, ValueError), match="'c'"):
        DecisionTreeClassifier().fit(column([date(2024, 1, 1), cell]), [0, 1])


@pytest.mark.parametrize("y", [["a", np.nan], pd.Series(["a", None], dtype="string")])
def test_a_missing_label_is_refused(y):
    with pytest.raises(ValueError, match="y contains NaN"):
        DecisionTreeClassifier().fit([[0], [1]], y)


LEVELS = {
    "bins": pd.cut([5, 45], [0, 30, 100]),
    "bins of dates": pd.cut(pd.to_datetime([1, 99], unit="D"), 2),
    "nanoseconds": pd.to_datetime([1, 2], unit="ns"),
    "zoned": [datetime(2024, 1, 1, tzinfo=timezone(timedelta(hours=h))) for h in (2, 1)],
    "periods": pd.period_range("2024-01", periods=2, freq="M"),
    "durations": pd.to_timedelta([1, 1000], unit="ns"),
    "times of day": [time(9), time(17, tzinfo=UTC)],
    "decimals": [Decimal("0.1"), Decimal(2)],
    "huge": [10**30, 10**400],
    "bytes": [b"\xff", b"a"],
    "surrogates": ["\ud800", "a"],
    "tuples": [(1, "a"), (1, "b")],
    "uuids": [uuid.UUID(int=1), uuid.UUID(int=2)],
}


@pytest.mark.parametrize("name", LEVELS)
@pytest.mark.parametrize("cls", [ID3Classifier, CategoricalNB])
def test_whatever_can_be_a_level_can_be_saved(cls, name):
    values = LEVELS[name]
    X = column(values) if isinstance(values, list) else pd.DataFrame({"c": values})
    model = memorised(X, cls, handle_unknown="error")
    for fitted in model, saved_and_loaded(model):
        assert fitted.predict(X).tolist() == [0, 1]
        assert fitted.predict(pd.concat([X] * 10)).tolist() == [0, 1] * 10


def test_interval_levels_are_sorted_and_equal_pandas_intervals():
    bins = pd.cut([5, 150, 45], [0, 9, 100, 1000])
    assert memorised(pd.DataFrame({"c": bins})).categories_ == [list(bins.categories)]


@pytest.mark.parametrize("entry", TAKE_CATEGORIES, ids=str)
def test_a_nearly_unique_column_is_named_in_a_warning(entry):
    X = pd.DataFrame({"kind": ["a", "b"] * 30, "id": [f"c{n}" for n in range(60)]})
    with pytest.warns(UserWarning, match="'id' of X is nearly unique"):
        entry.make().fit(X, [0, 1] * 30)


def test_a_csv_retyped_by_hand_gives_the_same_predictions(rng):
    table = pd.DataFrame(
        {
            "plan": rng.choice(["Basic", "pro", "Team", "école"], 200),
            "spend": rng.integers(4000, size=200) / 4,
            "active": rng.random(200) < 0.5,
            "since": rng.choice(pd.date_range("2024-01-01", periods=6, freq="9D"), 200),
        }
    )
    y = (table.plan == "pro") ^ table.active ^ (table.spend > 700) ^ (table.since > "2024-01-20")
    retyped = pd.DataFrame(
        {
            "plan": " " + table.plan.str.upper(),
            "spend": table.spend.map("{:+e} ".format),
            "active": table.active.map({True: "TRUE ", False: "FALSE "}),
            "since": table.since.dt.strftime("%d %b %Y"),
        }
    )
    for read in pd.read_csv, pl.read_csv:
        clean, typed = (read(io.StringIO(rows.to_csv(index=False))) for rows in (table, retyped))
        model = RandomForestClassifier(10, random_state=0).fit(clean, y)
        assert_array_equal(model.predict_proba(typed), model.predict_proba(clean))


def test_a_pickle_of_the_old_codebook_is_refused():
    with pytest.raises(ValueError, match=r"mlrs\.save"):
        DecisionTreeClassifier().__setstate__({"_codebook": [{"1": 0, "2": 1}]})
