"""The package as a whole: its imports, its threads and its input."""

import ast
from pathlib import Path

import mlrs
import numpy as np
import pandas as pd
import pytest
from mlrs import _core
from mlrs._input import encode_labels
from mlrs._runtime import runner
from mlrs._table import samples
from sklearn.utils import check_array

PROTOCOL = (
    "sklearn.base",
    "sklearn.callback",
    "sklearn.compose.make_column_selector",
    "sklearn.config_context",
    "sklearn.exceptions",
    "sklearn.feature_extraction.text.ENGLISH_STOP_WORDS",
    "sklearn.get_config",
    "sklearn.metrics.r2_score",
    "sklearn.metrics.check_scoring",
    "sklearn.metrics.get_scorer",
    "sklearn.model_selection.check_cv",
    "sklearn.pipeline.Pipeline",
    "sklearn.utils",
    "scipy.sparse",
)


def imported_names():
    for path in Path(mlrs.__file__).parent.rglob("*.py"):
        if path.relative_to(Path(mlrs.__file__).parent).parts[0] in ("interop", "plot"):
            continue  # They build a peer's objects, or draw with its displays.
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                yield from (f"{node.module}.{alias.name}" for alias in node.names)
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


def test_no_peer_does_our_work():
    borrowed = [name for name in imported_names() if name.startswith(("sklearn", "scipy"))]
    assert borrowed
    for name in borrowed:
        assert name.startswith(PROTOCOL)
        assert not any(part in name for part in ("._", "linalg", "csgraph", "extmath"))


def test_importing_is_lazy(run_script):
    assert run_script("import sys, mlrs; print('sklearn' in sys.modules)") == "False"


def test_help_works_without_the_extras(run_script):
    found = run_script("""
        import inspect, pydoc, sys

        class NoExtras:
            def find_spec(self, name, path, target=None):
                if name in ("dask", "distributed", "matplotlib", "onnx", "onnxruntime", "skl2onnx"):
                    raise ModuleNotFoundError(name=name)

        sys.meta_path.insert(0, NoExtras())
        import mlrs
        from mlrs import *

        assert {"SVC", "plot", "save", "svm"} <= dict(inspect.getmembers(mlrs)).keys()
        assert "class RandomForestClassifier" in pydoc.plain(pydoc.render_doc("mlrs"))
        assert "decision_boundary" in pydoc.plain(pydoc.render_doc("mlrs.plot"))
        help(mlrs)
        """)
    assert "class SVC" in found


def test_the_core_refuses_fortran_order():
    with pytest.raises(ValueError, match="C-contiguous"):
        _core.svm.scaled_gamma(np.ones((3, 2), order="F"), None, runner())


@pytest.mark.parametrize(
    "labels", [[3, 1, 3, 1], [-1, 1, 1], [10**12, 0], [True, False], [2.0, 0.0], ["b", "a", "b"]]
)
def test_labels_are_encoded_as_numpy_sorts_them(labels):
    y = np.array(labels, dtype=object if isinstance(labels[0], str) else None)
    classes, codes = encode_labels(y)
    assert classes.dtype == y.dtype
    assert (classes.tolist(), classes[codes].tolist()) == (sorted(set(labels)), labels)


@pytest.mark.parametrize("labels", [[0.5, 1.0], ["a", None], np.array(["a", 1], dtype=object)])
def test_labels_that_are_no_classes_are_refused(labels):
    with pytest.raises(ValueError, match="Unknown label type"):
        mlrs.SVC().fit([[0], [1]], labels)


def test_warnings_point_at_the_caller():
    with pytest.warns(Warning, match="distinct clusters") as caught:
        mlrs.KMeans(2).fit([[0], [0]])
    assert caught[0].filename == __file__


@pytest.mark.parametrize("shape", [(5, 3), (3001, 17), (9, 4000)])
@pytest.mark.parametrize(
    "dtypes", [["f8"], ["f4"], ["i8"], ["?"], ["f4", "i1"], ["f4", "i4"], ["f8", "?"]], ids=str
)
def test_columns_become_the_rows_that_scikit_learn_makes(rng, shape, dtypes):
    columns = rng.integers(3, size=shape[::-1])
    frame = pd.DataFrame(
        {f"x{j}": c.astype(dtypes[j % len(dtypes)]) for j, c in enumerate(columns)}
    )
    expected = check_array(frame, dtype=[np.float64, np.float32])
    for X in frame, np.asfortranarray(expected):
        rows = samples(mlrs.PCA(), X, reset=True)
        np.testing.assert_array_equal(rows, expected, strict=True)
        assert rows.flags.c_contiguous
