"""The results of a comparison: how one is measured, saved and judged."""

from __future__ import annotations

import json
import time
import warnings
from pathlib import Path
from typing import Any, NamedTuple

from processes import peak_during

from workloads.cases import CASES, Case
from workloads.datasets import Data

MOST_RUNS = 7


class Result(NamedTuple):
    seconds: float
    #: The peak memory of the first run, above its input. That of a script is not seen.
    mib: float
    quality: dict[str, float]

    def __str__(self) -> str:
        quality = ", ".join(f"{name} {value:.7g}" for name, value in self.quality.items())
        return f"{self.seconds:9.4f} s {self.mib:6.0f} MiB  {quality}"


#: By case, and then by library.
Results = dict[str, dict[str, Result]]


class Row(NamedTuple):
    case: Case
    results: dict[str, Result]
    #: The fastest peer whose answer counts.
    peer: str
    #: That peer's time divided by mlrs's, or None if mlrs's answer does not count.
    lead: float | None


def measure(case: Case, library: str, data: Data, seconds: float) -> Result:
    """Repeats for `seconds`. The first two runs may be cold, and get twice that long."""
    warnings.simplefilter("ignore")
    work = case.job(library, data)
    times = []

    def timed() -> Any:
        start = time.perf_counter()
        output = work()
        times.append(time.perf_counter() - start)
        return output

    output, mib = peak_during(timed)
    while len(times) < MOST_RUNS and sum(times) < (2 if len(times) <= 2 else 1) * seconds:
        timed()
    return Result(min(times), mib, case.quality(data, output))


def judge(case: Case, results: dict[str, Result]) -> Row | None:
    """None unless mlrs and the fastest peers all ran, since a lead over the rest would flatter."""
    if not {"mlrs", *case.fastest} <= set(results):
        return None
    reference = results[case.fastest[0]].quality
    counted = [name for name in results if case.counts(results[name].quality, reference)]
    peer = min(set(counted) - {"mlrs"}, key=lambda peer: results[peer].seconds)
    lead = results[peer].seconds / results["mlrs"].seconds if "mlrs" in counted else None
    return Row(case, results, peer, lead)


def save(results: Results, path: Path) -> None:
    plain = {
        name: {library: result._asdict() for library, result in own.items()}
        for name, own in results.items()
    }
    path.write_text(json.dumps(plain, indent=1) + "\n")


def load(path: Path) -> Results:
    return {
        name: {library: Result(**fields) for library, fields in own.items()}
        for name, own in json.loads(path.read_text()).items()
        if name in CASES
    }
