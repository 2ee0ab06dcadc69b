"""The random draws of the benchmark: what they cover, and how their steps are judged."""

from importlib import import_module
from pathlib import Path

import pytest


@pytest.fixture
def trials(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benches")
    import_module("trials.contest")
    import_module("trials.sampling")
    return import_module("trials")


def test_every_shared_estimator_is_in_the_catalogue(trials, monkeypatch):
    assert trials.catalogue.uncovered() == []
    monkeypatch.delitem(trials.catalogue.CATALOGUE, "TfidfVectorizer")
    assert trials.catalogue.uncovered() == ["TfidfVectorizer"]


def test_one_round_draws_every_estimator_and_a_draw_repeats_alone(trials):
    catalogue = trials.catalogue.CATALOGUE
    drawn = [trials.sampling.draw(0, number) for number in range(len(catalogue))]
    assert {trial.estimator for trial in drawn} == set(catalogue)
    assert trials.sampling.draw(0, 41) == drawn[41] != trials.sampling.draw(1, 41)


def test_every_kind_of_data_has_the_rows_asked_for(trials):
    for kind in trials.data.DENSE | trials.data.TEXT:
        X, labels, targets = trials.data.Shape(20, 13, kind, classes=4, targets=2).generate()
        assert (X.shape[0] if hasattr(X, "shape") else len(X)) == 20
        assert set(labels) == {0, 1, 2, 3}
        assert targets.shape == (20, 2)


def test_best_times_count_and_only_errors_that_a_peer_avoids(trials):
    timings = trials.worker.Timings
    ours = [
        timings({"fit": 4, "predict": 2, "apply": 5}, {"score": "ours", "gibbs": "both"}, "apply"),
        timings({"fit": 1}),
    ]
    theirs = [timings({"fit": 2, "predict": 1, "score": 1, "apply": 5}, {"gibbs": "both"}, "apply")]
    outcome = trials.contest.judge(trials.sampling.draw(0, 0), ours, theirs)
    assert {step.name: step.lead for step in outcome.steps} == {"fit": 2, "predict": 0.5}
    assert [step.name for step in outcome.losses] == ["predict"]
    assert outcome.errors == {"score": "ours"}
    assert outcome.obstacle == "both were cut off in apply"
