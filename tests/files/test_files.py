"""Model files: old ones open, saving is safe, and bad ones are refused."""

import contextlib
import io
import json
import os
import random
import stat
import tracemalloc
import zipfile
from datetime import date

import joblib
import mlrs
import numpy as np
import pandas as pd
import pytest
import skops.io
from mlrs._files import archive, format1
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support.files import saved
from tests.support.model_files import FOLDER, NAMES, answers, fitted, rows
from tests.support.registry import problem

FORMAT_1 = FOLDER / "1"


def members(file):
    with zipfile.ZipFile(file) as source:
        return {name: source.read(name) for name in source.namelist()}


def zipped(contents, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", compression) as out:
        for name, data in contents.items():
            out.writestr(name, data)
    return file


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def files_and_rows(name):
    """A class's files, each with rows to predict: those committed, if any, and one of a new fit."""
    for path in sorted(FOLDER.glob(f"*/{name}.mlrs")):
        yield path, rows(name, json.loads(path.with_suffix(".json").read_text())["X"])
    model, X = fitted(name)
    yield saved(model), rows(name, X)


def test_every_class_of_format_1_has_a_committed_file():
    assert {path.stem for path in FORMAT_1.glob("*.mlrs")} == format1.UPGRADES.keys()


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*/*.mlrs")), ids=lambda path: path.stem)
def test_a_committed_file_gives_its_recorded_predictions(path):
    record = json.loads(path.with_suffix(".json").read_text())
    found = answers(mlrs.load(path), rows(path.stem, record["X"]))
    for ours, theirs in zip(found, record["answers"], strict=True):
        assert ours == theirs or np.allclose(ours, theirs, rtol=1e-9, atol=1e-12)


def test_odd_values_survive():
    X = pd.DataFrame({"day": [date(2020, 1, 1), date(2021, 1, 1)], "raw": [b"\xff", b""]})
    model = mlrs.CategoricalNB(class_prior=np.array([0.5, 0.5])).fit(
        X, np.array(["\ud800", "$"], "O")
    )
    assert mlrs.load(saved(model)).predict(X).tolist() == ["\ud800", "$"]
    unfitted = mlrs.SVC(C=np.inf, class_weight={1: 2.0}, random_state=np.random.RandomState(3))
    copy = mlrs.load(saved(unfitted))
    assert (copy.C, copy.class_weight) == (np.inf, {1: 2.0})
    assert copy.random_state.rand() == unfitted.random_state.rand()


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp("2020-01-01 12:00", tz="UTC"),
        np.datetime64(1, "ns"),
        np.float32("inf"),
        range(3),
        (1, ("é", None)),
        2**70,
    ],
    ids=repr,
)
def test_a_value_round_trips_as_a_dict_key(value):
    assert mlrs.load(saved(mlrs.SVC(class_weight={value: 2}))).class_weight[value] == 2


@pytest.mark.parametrize(
    "value",
    [
        pd.Timestamp(1, unit="ns"),
        np.ma.masked_equal([1, 2], 2),
        np.zeros((0, 2**27)),
        np.random.RandomState(np.random.PCG64(0)),
        sparse.csr_array(np.eye(2, dtype=int)),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_that_would_not_round_trip_is_refused(value):
    with pytest.raises(TypeError, match="cannot hold SVC's class_weight"):
        saved(mlrs.SVC(class_weight={0: value}))


def test_nested_estimators_round_trip():
    outer = mlrs.MLPClassifier(init={"inner": mlrs.Ridge().fit([[0], [1]], [0, 1])})
    assert mlrs.load(saved(outer)).init["inner"].predict([[0.5]]) == 0.5


def test_equal_models_make_equal_files_with_no_pickle():
    X, y = problem(mlrs.SVC())
    first, second = (saved(mlrs.ExtraTreesClassifier(2, random_state=0).fit(X, y)) for _ in "12")
    assert first.getvalue() == second.getvalue()
    header = json.loads((contents := members(first)).pop("model.json"))
    assert (header["format_version"], header["class"]) == (2, "ExtraTreesClassifier")
    assert all(np.load(io.BytesIO(data), allow_pickle=False).ndim < 2 for data in contents.values())


def test_an_unsavable_model_is_refused_with_an_alternative(tmp_path):
    class Own(mlrs.Ridge):
        pass

    X, y = problem(mlrs.SVC())
    for model, location in [
        (mlrs.SVC(kernel=np.inner).fit(X, y), "SVC's kernel"),
        (mlrs.KMeans(2, init=pd.DataFrame(X[:2])), "KMeans's init, a pandas"),
        (StandardScaler(), "this model, a sklearn.preprocessing"),
        (Own(), "this model"),
    ]:
        with pytest.raises(TypeError, match=f"cannot hold {location}.*joblib or skops"):
            mlrs.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("failure", [OSError("No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch, failure):
    def fail(*args, **kwargs):
        raise failure

    path = tmp_path / "model"
    mlrs.save(mlrs.Ridge(7), path)
    monkeypatch.setattr(archive.npy, "write_array", fail)
    with pytest.raises(type(failure)):
        mlrs.save(mlrs.Ridge().fit([[0], [1]], [0, 1]), path)
    assert (mlrs.load(path).alpha, list(tmp_path.iterdir())) == (7, [path])


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_saving_again_keeps_the_mode_and_any_link(tmp_path):
    path = tmp_path / "model"
    link = tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    mlrs.save(mlrs.Ridge(7), link)
    assert (mlrs.load(path).alpha, path.stat().st_mode & 0o777) == (7, 0o600)


@pytest.mark.skipif(os.name != "posix", reason="needs modes and owners")
def test_the_temporary_file_has_the_old_permissions_before_it_is_written(tmp_path, monkeypatch):
    def permissions(path):
        status = path.stat()
        return stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid

    path = tmp_path / "model"
    path.touch(0o640)
    with contextlib.suppress(PermissionError):
        os.chown(path, 1234, 1234)
    before = permissions(path)
    seen = []
    monkeypatch.setattr(
        archive, "write", lambda *_: seen.extend(map(permissions, tmp_path.iterdir()))
    )
    mlrs.save(mlrs.Ridge(), path)
    assert [*seen, permissions(path)] == [before] * 3


@pytest.mark.skipif(os.name != "posix", reason="needs named pipes")
def test_a_named_pipe_is_written_to(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        mlrs.save(mlrs.Ridge(7).fit([[0], [1]], [0, 1]), path)
        assert mlrs.load(io.BytesIO(pipe.read())).alpha == 7
    assert path.is_fifo()


def test_an_error_names_the_path_that_was_given(tmp_path):
    with pytest.raises(FileNotFoundError) as raised:
        mlrs.save(mlrs.Ridge(), path := tmp_path / "missing" / "model")
    assert raised.value.filename == str(path)


def test_a_lack_of_memory_is_not_blamed_on_the_file(monkeypatch):
    def fail(*args, **kwargs):
        raise MemoryError

    monkeypatch.setattr(archive.npy, "read_array", fail)
    with pytest.raises(MemoryError):
        mlrs.load(FORMAT_1 / "Ridge.mlrs")


@pytest.mark.parametrize("name", NAMES[:-1])
def test_a_pipeline_goes_through_joblib_and_skops(name, tmp_path):
    file, X = next(files_and_rows(name))
    model = mlrs.load(file)
    pipeline = make_pipeline(StandardScaler(), model)
    joblib.dump(pipeline, tmp_path / "model")
    dumped = skops.io.dumps(pipeline)
    trusted = skops.io.get_untrusted_types(data=dumped)
    assert all(kind.startswith("mlrs.") for kind in trusted)
    for copy in joblib.load(tmp_path / "model"), skops.io.loads(dumped, trusted=trusted):
        assert answers(copy[-1], X) == answers(model, X)


def edited(name, **changes):
    contents = members(FORMAT_1 / f"{name}.mlrs")
    header = json.loads(contents["model.json"])
    header["state"] |= changes.pop("state", {})
    return contents | {"model.json": json.dumps(header | changes)}


def test_bad_files_are_refused_with_the_reason_and_no_large_allocation():
    good = members(FORMAT_1 / "Ridge.mlrs")
    huge = npy(np.zeros(3)).replace(b"(3,), }" + b" " * 10, b"(99999999999,), }")
    cases = [
        (io.BytesIO(b"not a zip"), "not a zip"),
        (zipped({"other": b""}), "model.json is missing"),
        (zipped(edited("Ridge", format_version=3)), "format version 3.*Upgrade"),
        (zipped(edited("Ridge", **{"class": "save"})), "no class 'save'"),
        (zipped(edited("Ridge", params={"alpha": -1})), "'alpha' parameter"),
        (zipped(edited("Ridge", state={"predict": 1})), "'predict' is not a fitted attribute"),
        (zipped(edited("Ridge", state={"_rules": 1, "_scores": 1})), "is not a fitted attribute"),
        (zipped(edited("Ridge", state={"extra_": {"array": 0}})), "used twice"),
        (
            zipped(edited("SVC", state={"classes_": {"objects": [1, 2]}})),
            "n_support_ does not agree",
        ),
        (zipped(edited("C45Classifier", state={"n_features_in_": 10**10})), "up to 67108864"),
        (zipped(good | {"arrays/0.npy": huge}), "size that it claims"),
        (zipped(good | {"arrays/0.npy": npy(np.array([2**30], "u4").view("U1"))}), "not Unicode"),
        (zipped(good | {"arrays/0.npy": npy(np.array([print]))}), "holds object"),
        (zipped(good | {"arrays/0.npy": bytes(2**25)}, zipfile.ZIP_DEFLATED), "compressed"),
        (zipped({"model.json": b" " * (2**26 + 1)}), "over 64 MiB"),
        (zipped({"model.json": b"[" * 10**5}), "Recursion"),
    ]
    tracemalloc.start()
    for file, reason in cases:
        with pytest.raises(ValueError, match=f"Cannot load.*{reason}"):
            mlrs.load(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    7,
    2**31,
    2**64,
    1e300,
    "x",
    [],
    {"tuple": []},
    {"float": "nan"},
]


def json_entries(value):
    """Each container in some JSON, with each of its keys."""
    if not isinstance(value, dict | list):
        return
    keys = value if isinstance(value, dict) else range(len(value))
    for key in keys:
        yield value, key
        yield from json_entries(value[key])


def mutated(contents, rng):
    name = rng.choice(["model.json", rng.choice(sorted(contents))])
    if name == "model.json":
        header = json.loads(contents[name])
        container, key = rng.choice(list(json_entries(header["state"])))
        if rng.random() < 0.2:
            del container[key]
        else:
            container[key] = rng.choice(ODD_VALUES)
        return contents | {name: json.dumps(header)}
    array = np.load(io.BytesIO(contents[name]))
    if array.size and rng.random() < 0.6:
        raw = bytearray(array.tobytes())
        raw[rng.randrange(len(raw))] = rng.choice([0, 1, 2, 5, 127, 255])
        return contents | {name: npy(np.frombuffer(raw, array.dtype).reshape(array.shape))}
    flat = array.ravel()
    return contents | {name: npy(rng.choice([flat[1:], flat.repeat(2), flat[:0], array[None]]))}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_a_fuzzed_file_is_refused_or_predicts_without_crashing(name):
    rng = random.Random(name)
    refused = 0
    originals = [(members(file), X) for file, X in files_and_rows(name)]
    for contents, X in originals * 50:
        try:
            model = mlrs.load(zipped(mutated(contents, rng)))
        except ValueError:
            refused += 1
        else:
            with contextlib.suppress(ValueError):
                answers(model, X)
    assert refused > 5 * len(originals)


@pytest.mark.parametrize("name", ["SVC", "RandomForestClassifier", "MLPRegressor"])
def test_a_truncated_or_corrupted_file_never_gives_other_predictions(name):
    path = FORMAT_1 / f"{name}.mlrs"
    rng = random.Random(0)
    X = rows(name, json.loads(path.with_suffix(".json").read_text())["X"])
    whole = path.read_bytes()
    expected = answers(mlrs.load(path), X)
    for offset in rng.sample(range(len(whole)), 200):
        with pytest.raises(ValueError, match="Cannot load"):
            mlrs.load(io.BytesIO(whole[:offset]))
        damaged = bytearray(whole)
        damaged[offset] ^= 1 << rng.randrange(8)
        with contextlib.suppress(ValueError):
            assert answers(mlrs.load(io.BytesIO(damaged)), X) == expected
