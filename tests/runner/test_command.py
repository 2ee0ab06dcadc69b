"""The ways to start the runner. Each process takes a second, so each test checks several things."""

import re
import subprocess
import sys

import mlrs
import pytest
from sklearn.svm import SVC

from tests.runner.support import has_twin

PROGRAM = """
import joblib, mlrs, neighbour, sys
from sklearn.linear_model import SGDClassifier
from sklearn.svm._classes import SVC

class Mine(SVC):
    pass

def runs_on_mlrs():
    from mlrs._runner import estimators
    return estimators._TWIN in estimators._own(SVC().fit(X, y))

def in_a_worker():
    return joblib.Parallel(2)([joblib.delayed(runs_on_mlrs)()])[0]

X, y = [[0], [1], [2]], [0, 1, 1]
SVC().fit(X, y, sample_weight=[1, 1, -1])
Mine().fit(X, y)
SGDClassifier().fit(X, y)
print(__name__, sys.argv[1:], runs_on_mlrs(), in_a_worker())
mlrs.uninstall()
print(runs_on_mlrs(), in_a_worker())
sys.exit(3)
"""

FAILING_PROGRAM = """
import atexit, pickle, sys

class Mine:
    size: int

print(sys.argv, __file__, __package__, __builtins__, Mine.__annotations__, sys.path[0])
atexit.register(lambda: print(pickle.dumps(Mine()), sys.argv))
raise KeyError("lost")
"""


def run(*words, cwd=None):
    command = [sys.executable, "-m", "mlrs", *map(str, words)]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=120)


def test_a_script_with_workers_and_a_report(tmp_path):
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "train.py").write_text(PROGRAM)
    done = run("--report", tmp_path / "train.py", "--report", "-m")
    assert done.returncode == 3, done.stderr
    assert done.stdout.splitlines() == ["__main__ ['--report', '-m'] True True", "False False"]

    ours, theirs = done.stderr.split("Ran on scikit-learn")
    assert re.search(r"Ran on mlrs: [\d.]+ s\n +SVC.fit +2 calls +[\d.]+ s\n", ours)
    assert re.search(r"SVC.fit +1 call .*weight", theirs)
    assert re.search(r"Mine.fit .*subclass", theirs)
    assert re.search(r"SGDClassifier.fit .*no such class", theirs)


def test_a_module_that_uses_nothing_of_ours_loads_nothing_heavy(tmp_path):
    source = "import sys; print(sys.argv[1:], {'numpy', 'sklearn', 'joblib'} & set(sys.modules))"
    (tmp_path / "idle.py").write_text(source)
    done = run("-m", "idle", "-h", cwd=tmp_path)
    assert (done.stdout, done.stderr) == ("['-h'] set()\n", "")


@pytest.mark.parametrize("words", [["app/__main__.py"], ["app"], ["-m", "app"]], ids=" ".join)
def test_a_program_starts_and_ends_as_under_python(tmp_path, words):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "__main__.py").write_text(FAILING_PROGRAM)
    command = [sys.executable, *words]
    plain = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    done = run(*words, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (1, plain.stdout, plain.stderr)


def test_a_missing_script_is_named():
    done = run("absent.py")
    assert done.returncode == 2
    assert "'absent.py'" in done.stderr


def test_only_loading_the_extension_patches(data):
    assert not has_twin(SVC().fit(*data))
    mlrs.load_ipython_extension(None)
    try:
        assert has_twin(SVC().fit(*data))
    finally:
        mlrs.unload_ipython_extension(None)
    assert not has_twin(SVC().fit(*data))
