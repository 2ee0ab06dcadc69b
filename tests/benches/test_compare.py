"""The public comparison: its sources of data, its verdicts, and one small run."""

import gzip
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest

from tests.support.memory import linux_only

BENCHES = Path(__file__).parents[2] / "benches"


@pytest.fixture
def workloads(monkeypatch):
    monkeypatch.syspath_prepend(BENCHES)
    import_module("workloads.report")
    return import_module("workloads")


def test_openml_and_a_folder_give_the_same_data(workloads, rng, tmp_path, monkeypatch):
    X = rng.random((16_010, 2))
    y = rng.choice(["A", "B"], 16_010)
    sets = workloads.datasets
    np.savez(tmp_path / "letter.npz", X=X, y=y)
    served = {6: (X, y.astype(object))}
    monkeypatch.setattr(sets, "fetch_openml", lambda data_id, **_: served[data_id])
    local, fetched = (sets.letter(sets.Source(folder)) for folder in (tmp_path, None))
    np.testing.assert_equal(vars(local), vars(fetched))
    assert local.X_test.shape == (10, 2)
    with pytest.raises(FileNotFoundError, match="pass --data"):
        sets.cities(sets.Source(None))


def test_only_good_answers_count_and_losses_show(workloads):
    report = workloads.report
    case = workloads.cases.CASES["svm/adult"]

    def judged(*found):
        results = (report.Result(seconds, 1, quality) for seconds, quality in found)
        return report.judge(case, dict(zip(("mlrs", *case.peers), results, strict=True)))

    rows = [
        judged((2, 0.9), (8, 0.9), (1, 0.9)),
        judged((2, 0.9), (16, 0.9), (1, 0.8)),
        judged((2, 0.8), (8, 0.9), (4, 0.9)),
    ]
    assert [row[2:] for row in rows] == [("intelex", 0.5), ("scikit-learn", 8), ("intelex", None)]
    for words in "| 0.5x |", "| worse answer |", "2 leads over the fastest peer: 2.0x":
        assert words in report.table(rows)


@linux_only
def test_a_run_writes_a_table_and_a_chart(rng, tmp_path):
    words = rng.choice(["free", "prize", "lunch"], 30)
    rows = "".join(f"{word},{word == 'lunch'}\n" for word in words) * 151
    (tmp_path / "sms_spam.csv.gz").write_bytes(gzip.compress(f"text,label\n{rows}".encode()))
    command = [sys.executable, BENCHES / "compare.py", "bayes/multinomial", "tree/adult"]
    options = ["--data", tmp_path, "--out", tmp_path, "--seconds", "0"]
    printed = subprocess.check_output(command + options, text=True)
    assert "adult.csv.gz" in printed
    assert "**bayes/multinomial-sms**" in (tmp_path / "table.md").read_text()
    assert (tmp_path / "leads.png").read_bytes().startswith(b"\x89PNG")
