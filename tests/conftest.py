import subprocess
import sys
from os import environ
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from mlrs._runtime import threads
from threadpoolctl import threadpool_limits

from tests.support.replay import record_calls


@pytest.fixture(autouse=True, scope="session")
def _one_blas_thread():
    """Test processes share the cores, and BLAS threads spin while they wait for one."""
    with threadpool_limits({"blas": 1, "openmp": 1}):
        yield


@pytest.fixture
def core_calls(monkeypatch):
    return record_calls(monkeypatch)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def set_cores(monkeypatch):
    """Makes mlrs act as on a machine with so many cores, which may be more than this one has."""
    return lambda cores: monkeypatch.setattr(threads, "default_threads", lambda: cores)


@pytest.fixture
def run_script():
    """Runs Python source in a new process that can import the tests, and returns what it prints."""

    def run(source, **variables):
        done = subprocess.run(
            [sys.executable, "-c", dedent(source)],
            cwd=Path(__file__).parents[1],
            env=environ | variables,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    return run
