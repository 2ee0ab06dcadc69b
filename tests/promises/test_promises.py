"""What every estimator promises, checked for each one in the registry."""

import inspect
import pickle
import signal
import threading
import time
import tracemalloc
from importlib import import_module

import joblib
import mlrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from mlrs import _registry
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks, get_tags
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from tests.support.memory import linux_only, resident
from tests.support.registry import (
    ALL_ESTIMATORS,
    ESTIMATORS,
    assert_same,
    outputs,
    problem,
    raw_outputs,
)

pytestmark = pytest.mark.filterwarnings("ignore:X has values outside")

BY_NAME = {entry.name: entry for entry in ALL_ESTIMATORS}


@pytest.fixture(params=ESTIMATORS, ids=str)
def entry(request):
    return request.param


def fit_and_answer(model, X, y):
    return outputs(model.fit(X, y), X)


def counterpart(entry):
    module = _registry.public_module(_registry.family_of(type(entry.make())))
    found = getattr(import_module(f"sklearn.{module}"), entry.name, None)
    return found or pytest.skip("scikit-learn has no such class")


def test_every_public_estimator_is_listed():
    public = {name for name in mlrs.__all__ if hasattr(getattr(mlrs, name), "fit")}
    assert public == set(BY_NAME)


# Compatibility with scikit-learn


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@estimator_checks.parametrize_with_checks(
    [entry.make() for entry in ESTIMATORS],
    expected_failed_checks=lambda model: BY_NAME[type(model).__name__].expected_failures,
)
def test_scikit_learns_estimator_checks(estimator, check):
    check(estimator)


def test_takes_scikit_learns_parameters_and_defaults(entry):
    ours = inspect.signature(type(entry.make())).parameters
    theirs = inspect.signature(counterpart(entry)).parameters
    for name, parameter in theirs.items():
        if parameter.default != "deprecated" and name not in entry.other_defaults:
            assert name in ours, f"Add {name!r}, which scikit-learn's {entry.name} takes."
            assert (ours[name].default, ours[name].kind) == (parameter.default, parameter.kind), (
                f"Declare {name!r} as scikit-learn does, or list it in `other_defaults`."
            )


@pytest.mark.filterwarnings("ignore")
def test_has_scikit_learns_methods_and_attributes(entry):
    ours = entry.make()
    theirs = counterpart(entry)(**entry.params)
    X, y = problem(ours)
    ours.fit(X, y), theirs.fit(X, y)
    names = [n for n in dir(theirs) if n[0] != "_" and hasattr(theirs, n)]
    wanted = [n for n in names if n.endswith("_") or inspect.ismethod(getattr(theirs, n))]
    missing = [name for name in wanted if not hasattr(ours, name)]
    assert missing == [], f"Add these, which scikit-learn's {entry.name} has."


def test_column_names_are_checked(entry):
    if entry.has_parts:
        pytest.skip("takes its columns in any order")
    estimator_checks.check_dataframe_column_names_consistency(entry.name, entry.make())


@pytest.mark.skipif(
    sklearn.__version__.startswith("1.6."), reason="its Pipeline.score cannot route"
)
def test_works_in_a_routed_grid_search(entry):
    model = entry.make()
    if not (has_fit_parameter(model, "sample_weight") and hasattr(model, "score")):
        pytest.skip("takes no weights, or has no score")
    X, y = problem(model)
    weights = np.arange(len(X)) % 3
    with sklearn.config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        grid = {"standardscaler__with_mean": [False]}
        search = GridSearchCV(make_pipeline(scaler, model), grid, cv=2, error_score="raise")
        search.fit(X, y, sample_weight=weights)
    scaled = StandardScaler(with_mean=False).fit_transform(X)
    direct = entry.make().fit(scaled, y, sample_weight=weights)
    assert_same(outputs(search.best_estimator_[-1], scaled), outputs(direct, scaled))


def test_set_output(entry):
    model = entry.make()
    if not hasattr(model, "transform"):
        pytest.skip("not a transformer")
    if entry.name == "TfidfTransformer":
        pytest.skip("its output is always sparse")
    X, y = problem(model)
    frame = model.set_output(transform="pandas").fit_transform(X, y)
    assert list(frame.columns) == list(model.get_feature_names_out())


# Input layouts, dtypes and containers


def misaligned(X):
    return np.frombuffer(b"." + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def read_only(X):
    return np.frombuffer(X.tobytes(), X.dtype).reshape(X.shape)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "stepped": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "big-endian": lambda X: X.astype(X.dtype.newbyteorder(">")),
    "misaligned": misaligned,
    "read-only": read_only,
    "subclass": lambda X: X.view(np.memmap),
    "pandas": lambda X: pd.DataFrame(X).add_prefix("列"),
    "polars": pl.DataFrame,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_bits(entry, layout, dtype):
    X, y = problem(entry.make(), dtype=dtype)
    X /= 3
    odd = LAYOUTS[layout](X)
    assert_same(fit_and_answer(entry.make(), odd, y), fit_and_answer(entry.make(), X, y))


@pytest.mark.parametrize(
    "convert", [np.ndarray.tolist, np.int8, np.uint64, lambda X: X.astype("O")]
)
def test_other_types_count_as_float64(entry, convert):
    X, y = problem(entry.make())
    assert_same(
        fit_and_answer(entry.make(), convert(X), list(y)), fit_and_answer(entry.make(), X, y)
    )


def test_broadcast_rows(entry):
    X, y = problem(entry.make())
    model = entry.make().fit(X, y)
    same = np.broadcast_to(X[0], X.shape)
    assert_same(outputs(model, same), outputs(model, same.copy()))


def test_every_sparse_form_gives_the_same_bits(entry):
    if not get_tags(entry.make()).input_tags.sparse:
        pytest.skip("takes no sparse input")
    X, y = problem(entry.make())
    clean = sparse.csr_array(X)
    # Each value is split into two duplicates, with descending 64-bit column indices.
    flipped = sparse.csr_array(X[:, ::-1])
    parts = (
        flipped.data.repeat(2) / 2,
        X.shape[1] - 1 - flipped.indices.repeat(2),
        2 * flipped.indptr,
    )
    untidy = sparse.csr_array(parts, shape=X.shape)
    untidy.indices = untidy.indices.astype(np.int64)
    untidy.indptr = untidy.indptr.astype(np.int64)
    expected = fit_and_answer(entry.make(), clean, y)
    for form in (untidy, sparse.csc_matrix(X), sparse.coo_array(X)):
        assert_same(fit_and_answer(entry.make(), form, y), expected)
    assert untidy.nnz == 2 * clean.nnz


@pytest.mark.parametrize("container", [np.array, list, pd.Series, pd.Categorical, pl.Series])
def test_string_labels_in_any_script(entry, container):
    if not is_classifier(entry.make()):
        pytest.skip("not a classifier")
    X, y = problem(entry.make())
    names = np.array(["Zoë", "кот", "猫"])
    predicted = entry.make().fit(X, container(names[y].tolist())).predict(X)
    assert list(predicted) == list(names[entry.make().fit(X, y).predict(X)])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_mapped_file_is_not_copied_by_python(entry, dtype, tmp_path):
    if entry.encodes_numbers:
        pytest.skip("encodes X")
    X, y = problem(entry.make(), n=1000, d=500, dtype=dtype)
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    tracemalloc.start()
    raw_outputs(entry.make().fit(mapped, y), mapped)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_arrays_and_lists_get_the_same_error(entry, value):
    model = entry.make()
    if np.isnan(value) and get_tags(model).input_tags.allow_nan:
        pytest.skip("takes missing values")
    if np.isinf(value) and entry.takes_infinities:
        pytest.skip("takes infinities")
    X, y = problem(model)
    X[7, 2] = value
    for form in (X, X.tolist()):
        with pytest.raises(ValueError, match=r"Input X contains (NaN|infinity).* row 7, column 2"):
            model.fit(form, y)


@pytest.mark.parametrize(
    ("part", "index", "value"), [("indptr", 3, 10**6), ("indices", 9, 77), ("indices", 0, -1)]
)
def test_malformed_csr_is_refused(entry, part, index, value):
    if not get_tags(entry.make()).input_tags.sparse:
        pytest.skip("takes no sparse input")
    X, y = problem(entry.make())
    X = sparse.csr_array(X)
    getattr(X, part)[index] = value
    with pytest.raises(ValueError, match="Malformed CSR"):
        entry.make().fit(X, y)


# Instruction sets. The promises about threads are in tests/runtime.


@pytest.mark.parametrize("level", ["avx2", "baseline"])
def test_every_instruction_set_agrees(run_script, level, tmp_path):
    found = run_script(
        f"""
        import joblib, mlrs, numpy as np
        from tests.support.registry import ESTIMATORS, blurred, outputs, problem

        answers = []
        for entry in ESTIMATORS:
            for d, dtype in (3, np.float64), (70, np.float32):
                X, y = problem(entry.make(), d=d, dtype=dtype)
                X = blurred(entry.make(), X)
                answers.append((entry.name, X, y, outputs(entry.make().fit(X, y), X)))
        joblib.dump(answers, {str(tmp_path / "answers")!r})
        print(mlrs._core.simd_level())
        """,
        MLRS_SIMD=level,
    )
    if mlrs._core.simd_level().startswith("avx"):
        assert found == level
    for name, X, y, answer in joblib.load(tmp_path / "answers"):
        # Solvers stop at different points within their tolerance.
        assert_same(answer, fit_and_answer(BY_NAME[name].make(), X, y), tolerance=5e-3)


# Interrupts, errors and progress


def test_ctrl_c_stops_a_fit_and_leaves_no_model(entry, rng, request):
    if entry.slow is None:
        pytest.skip("has no slow fit")
    params, shape = entry.slow
    X = rng.normal(size=shape)
    y = rng.integers(2, size=shape[0])
    model = entry.make(**params)
    if entry.is_lazy:
        model.fit(X, y)
    # A shell starts its background jobs with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # The timer can only fire if the fit has released the GIL.
    timer = threading.Timer(0.2, signal.raise_signal, [signal.SIGINT])
    # If the fit ends too soon, the signal must not reach a later test.
    request.addfinalizer(timer.cancel)
    start = time.perf_counter()
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        outputs(model, X) if entry.is_lazy else model.fit(X, y)
    # Far more than the promised half second, for a busy machine; far less than the fit.
    assert time.perf_counter() - start < 3
    if not entry.is_lazy:
        with pytest.raises(NotFittedError):
            check_is_fitted(model)


@pytest.mark.parametrize("algorithm", ["kd_tree", "brute"])
def test_a_single_long_query_can_be_stopped(algorithm, rng):
    """The query is one item of a parallel loop, so only a check inside it sees the request."""

    def stop(_):
        raise InterruptedError

    X = rng.normal(size=(100_000, 24))
    index = mlrs.NearestNeighbors(algorithm=algorithm, p=2.5).fit(X)._search.index
    with pytest.raises(InterruptedError):
        index.nearest(X, X[:16], 5, {"threads": 1, "progress": stop})


def test_a_failed_fit_keeps_the_last_model(entry):
    X, y = problem(entry.make())
    model = entry.make().fit(X, y)
    before = outputs(model, X)
    needs_weights = entry.takes_infinities and has_fit_parameter(model, "sample_weight")
    weights = {"sample_weight": np.inf} if needs_weights else {}
    with pytest.raises(ValueError, match="infinity"):
        model.fit(np.full((len(y), 3), np.inf), y[::-1], **weights)
    assert_same(outputs(model, X), before)


def test_a_bad_parameter_is_named(entry):
    X, y = problem(entry.make())
    # An imputer may fill with any object.
    for name in entry.make().get_params(deep=False).keys() - {"fill_value"}:
        with pytest.raises(
            (ValueError, TypeError), match=f"The '{name}' parameter of {entry.name}"
        ):
            entry.make(**{name: object()}).fit(X, y)


@pytest.mark.parametrize(("n", "d", "cause"), [(0, 2, "0 sample"), (4, 0, "0 feature")])
def test_an_empty_table_is_refused(entry, n, d, cause):
    X, y = problem(entry.make())
    with pytest.raises(ValueError, match=cause):
        entry.make().fit(X[:n, :d], y[:n])


def fair_refusals(model, n, scale):
    """Phrases of the only errors that `n` rows of about this `scale` deserve."""
    params = model.get_params()
    phrases = []
    if n == 1:
        phrases += ["1 class", "one class", "1 sample", "n_samples=1"]
    phrases += [name for name in ("n_clusters", "n_neighbors") if n < params.get(name, 0)]
    phrases += ["min_samples"] * (n < params.get("min_cluster_size", 0))
    if scale > 1e150 or 0 < scale < 1e-140:  # Squares overflow or vanish.
        phrases += ["rescale", "diverged"]
    return phrases


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("scale", [0, 1e-320, 1e-200, 1e-30, 1, 1e30, 1e200, 1e307])
@pytest.mark.parametrize(("n", "d"), [(1, 1), (4, 1), (40, 60)])
def test_degenerate_input_gives_finite_output_or_a_clear_error(entry, scale, n, d):
    model = entry.make()
    X, y = problem(model, n=n, d=d)
    try:
        answers = fit_and_answer(model, X * scale, y)
    except ValueError as error:
        if not any(phrase in str(error) for phrase in fair_refusals(model, n, scale)):
            raise
    else:
        assert all(np.isfinite(answer).all() for answer in answers)
        assert len(answers[0]) == n


def test_verbose_shows_progress(entry, capsys):
    if "verbose" not in entry.make().get_params():
        pytest.skip("has no verbose")
    entry.make(verbose=1).fit(*problem(entry.make()))
    if entry.has_parts:
        assert "(1 of 1) Processing" in capsys.readouterr().out
    else:
        assert f"{entry.name}: 100%" in capsys.readouterr().err


@linux_only
def test_many_small_fits_keep_memory_flat(entry):
    X, y = problem(entry.make(), n=30)
    readings = []
    for count in (200, 2000):
        for _ in range(count):
            entry.make().fit(X, y)
        readings.append(resident())
    assert readings[1] - readings[0] < 2


# Pickles and model files


def test_unpickles_from_misaligned_buffers(entry):
    X, y = problem(entry.make())
    model = entry.make().fit(X, y)
    buffers = []
    pickled = pickle.dumps(model, protocol=5, buffer_callback=buffers.append)
    shifted = [memoryview(b"." + buffer.raw())[1:] for buffer in buffers]
    assert_same(outputs(pickle.loads(pickled, buffers=shifted), X), outputs(model, X))


@pytest.mark.parametrize("form", [np.float32, pd.DataFrame, sparse.csr_array])
def test_round_trips_through_a_model_file(entry, form, tmp_path):
    if form is sparse.csr_array and not get_tags(entry.make()).input_tags.sparse:
        pytest.skip("takes no sparse input")
    X, y = problem(entry.make())
    X = form(X).add_prefix("列") if form is pd.DataFrame else form(X)
    model = entry.make().fit(X, y)
    mlrs.save(model, tmp_path / "model")
    copy = mlrs.load(tmp_path / "model")
    assert vars(copy).keys() == vars(model).keys()
    # Estimators are equal only to themselves, so parts are compared as text.
    shown = repr if entry.has_parts else dict
    assert shown(copy.get_params()) == shown(model.get_params())
    assert_same(outputs(copy, X), outputs(model, X))
    if hasattr(model, "partial_fit"):
        assert_same(outputs(copy.partial_fit(X, y), X), outputs(model.partial_fit(X, y), X))


def test_pickles(entry, tmp_path):
    X, y = problem(entry.make())
    model = entry.make().fit(X, y)
    joblib.dump(model, tmp_path / "model")
    for copy in pickle.loads(pickle.dumps(model)), joblib.load(tmp_path / "model", mmap_mode="r"):
        assert_same(outputs(copy, X), outputs(model, X))
