"""The public comparison: its sources of data, its verdicts, and one small run."""

import gzip
import json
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


def judged(workloads, name, *found):
    """The verdict on the (seconds, accuracy, dual sum) of mlrs and of each peer in turn."""
    case = workloads.cases.CASES[name]
    results = {
        library: workloads.results.Result(seconds, 1, {"accuracy": x, "score": x, "dual_sum": dual})
        for library, (seconds, x, dual) in zip(["mlrs", *case.peers], found, strict=False)
    }
    return workloads.results.judge(case, results)


def test_only_good_answers_count_and_losses_show(workloads):
    rows = [
        judged(workloads, "svm/adult", (2, 0.9, 5), (8, 0.9, 5), (1, 0.95, 5)),
        judged(workloads, "svm/adult", (2, 0.9, 5), (16, 0.9, 5), (1, 0.9, 6)),
        judged(workloads, "svm/adult", (2, 0.8, 5), (8, 0.9, 5), (4, 0.9, 5)),
        judged(workloads, "script/census", (2, 0.9, 0), (4, 0.9, 0)),
    ]
    verdicts = [("aoclda", 0.5), ("intelex", 8), ("aoclda", None), ("scikit-learn", 2)]
    assert [row[2:] for row in rows] == verdicts
    _, scripts, jobs, losses, summary = workloads.report.page(rows, ["pca/fashion"]).split("## ")
    assert "| 2 s | scikit-learn | 4 s | 2.0x |" in scripts
    assert jobs.count("svm/adult") == 3
    assert losses.count("svm/adult") == 2
    assert losses.index("| a worse answer |") < losses.index("| 0.50x |")
    for words in "3 leads over the fastest peer: 2.0x", "2.0x to 2.0x", "result: pca/fashion":
        assert words in summary


def test_there_is_no_lead_without_the_fastest_peers(workloads):
    assert judged(workloads, "svm/adult", (2, 0.9, 5), (8, 0.9, 5)) is None


@linux_only
def test_a_run_adds_to_saved_results_and_writes_tables_and_a_chart(rng, tmp_path):
    words = rng.choice(["free", "prize", "lunch"], 30)
    rows = "".join(f"{word},{word == 'lunch'}\n" for word in words) * 151
    (tmp_path / "sms_spam.csv.gz").write_bytes(gzip.compress(f"text,label\n{rows}".encode()))
    result = {"seconds": 1, "mib": 1, "quality": {"checksum": 1}}
    earlier = {"prepare/scale": {"mlrs": result, "scikit-learn": result}}
    (tmp_path / "results.json").write_text(json.dumps(earlier))
    command = [sys.executable, BENCHES / "compare.py", "bayes/multinomial", "tree/adult"]
    options = ["--data", tmp_path, "--out", tmp_path, "--seconds", "0", "--update"]
    printed = subprocess.check_output(command + options, text=True)
    assert "adult.csv.gz" in printed
    saved = json.loads((tmp_path / "results.json").read_text())
    assert saved["bayes/multinomial-sms"]["mlrs"]["quality"] == {"accuracy": 1}
    for words in "| bayes/multinomial-sms |", "| prepare/scale |", "result: tree/adult":
        assert words in (tmp_path / "tables.md").read_text()
    assert (tmp_path / "leads.png").read_bytes().startswith(b"\x89PNG")
