"""The memory that a large corpus takes, measured in a process of its own."""

import subprocess
import sys

import pytest

PROGRAM = r"""
import re
from pathlib import Path
from mlrs.feature_extraction.text import CountVectorizer

def kib(name):
    return int(re.search(name + r":\s*(\d+)", Path("/proc/self/status").read_text())[1])

documents = [" ".join(f"w{i}" for i in range(100))] * 80_000
vectorizer = CountVectorizer().fit(documents[:2000])
before = kib("VmRSS")
X = vectorizer.fit_transform(documents)
assert X.nnz == X.data.sum() == 8_000_000
print((kib("VmHWM") - before) * 1024 / (X.data.nbytes + X.indices.nbytes))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux is asked to take pages back.")
def test_the_counts_and_the_matrix_are_not_both_held_whole():
    program = f"import mlrs\nwith mlrs.thread_limit(2): exec({PROGRAM!r})"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, check=True)
    # Both together are 5/3 of the matrix.
    assert float(run.stdout) < 1.45
