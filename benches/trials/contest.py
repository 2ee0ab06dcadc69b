"""Sets mlrs against its peers on a trial, and finds its lead at each step."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from trials.steps import ONE_ROW
from trials.trial import Trial
from trials.worker import Job, Timings, Worker

#: How many seconds a step is repeated for at first, and again if the trial seems lost.
FIRST_SECONDS = 0.004
SECOND_SECONDS = 0.04


class Step(NamedTuple):
    name: str
    ours: float
    theirs: float
    #: Which side met the time limit, if one did.
    remark: str = ""

    @property
    def lead(self) -> float:
        return self.theirs / self.ours

    def __str__(self) -> str:
        times = f"{1e3 * self.ours:.4g} ms against {1e3 * self.theirs:.4g} ms"
        return f"{self.lead:.2f}x {self.name} ({times}{self.remark})"


@dataclass
class Outcome:
    trial: Trial
    steps: list[Step]
    #: What mlrs raised where a peer gave an answer.
    errors: dict[str, str]
    #: Why some or all of the steps could not be compared, if that is so.
    obstacle: str

    @property
    def worst(self) -> Step:
        return min(self.steps, key=lambda step: step.lead)

    @property
    def losses(self) -> list[Step]:
        return sorted((step for step in self.steps if step.lead < 1), key=lambda step: step.lead)

    def __str__(self) -> str:
        found = [f"{step} raised {error}" for step, error in self.errors.items()]
        if self.steps:
            found += [f"fit {self.steps[0].lead:.1f}x", f"least {self.worst}"]
        return f"{self.trial}: {', '.join(filter(None, [*found, self.obstacle]))}"


def judge(trial: Trial, ours: list[Timings], theirs: list[Timings]) -> Outcome:
    """Compares each side's best time, over all its measurements."""

    def best(side: list[Timings], step: str) -> tuple[float, bool] | None:
        times = [(one.seconds[step], one.overrun == step) for one in side if step in one.seconds]
        return min(times, default=None)

    steps = []
    obstacle = ""
    for name in dict.fromkeys(step for timings in ours for step in timings.seconds):
        if not (peer := best(theirs, name)):
            continue
        their_time, they_overran = peer
        our_time, we_overran = best(ours, name)
        if we_overran and they_overran:
            obstacle = f"both were cut off in {name}"
        else:
            remark = ", mlrs cut off" if we_overran else ", the peer cut off" * they_overran
            steps.append(Step(name, our_time, their_time, remark))
    errors = {step: error for step, error in ours[0].errors.items() if best(theirs, step)}
    if not best(theirs, "fit"):
        obstacle = f"no peer takes it ({theirs[0].errors.get('fit', 'no such estimator')})"
    return Outcome(trial, steps, errors, obstacle)


@dataclass
class Contest:
    ours: Worker
    peers: list[Worker]

    def run(self, trial: Trial, baseline: Trial | None = None) -> Outcome:
        """With a `baseline`, the peer is mlrs itself on that other trial."""
        job = job_of(trial)
        rivals, their_job = ([self.ours], job_of(baseline)) if baseline else (self.peers, job)
        ours: list[Timings] = []
        theirs: list[Timings] = []

        def measure(**changes: Any) -> Outcome:
            ours.append(self.ours.measure(job._replace(**changes)))
            theirs.extend(rival.measure(their_job._replace(**changes)) for rival in rivals)
            return judge(trial, ours, theirs)

        outcome = measure()
        if not outcome.losses:
            return outcome
        lost = {step.name.removesuffix(ONE_ROW) for step in outcome.losses}
        methods = tuple(method for method in trial.methods if method in lost)
        return measure(methods=methods, seconds=SECOND_SECONDS)


def job_of(trial: Trial) -> Job:
    return Job(*trial.prepare(), trial.methods, trial.queries, FIRST_SECONDS)


def add_options(parser: argparse.ArgumentParser, limit: float, threads: int | None = None) -> None:
    parser.add_argument("patterns", nargs="*", default=[""], help="parts of the names to run")
    parser.add_argument("--threads", type=int, default=threads, help=f"default: {threads or 'all'}")
    parser.add_argument("--intelex", action="store_true", help="a second peer; the faster counts")
    parser.add_argument(
        "--limit", type=float, default=limit, help="seconds for a step (default: %(default)s)"
    )


@contextmanager
def open_contest(options: argparse.Namespace) -> Iterator[Contest]:
    libraries = ["mlrs", "sklearn", *["sklearnex"] * options.intelex]
    with ExitStack() as stack:
        # This process makes the data, and must leave no threads spinning either.
        stack.enter_context(threadpool_limits(1))
        ours, *peers = (
            stack.enter_context(Worker(library, options.threads, options.limit))
            for library in libraries
        )
        yield Contest(ours, peers)
