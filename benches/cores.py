"""Project the speed-up of each long fit of `compare.py` on more cores than this machine has.

    python benches/cores.py --data FOLDER                  those of over a second on one thread
    python benches/cores.py --all --cores 8 kmeans svm     some cases, however short

The work is cut up as it would be for those cores, but runs on one thread, which times each task.
The projection leaves out the memory bandwidth and the caches that real cores share, so it is an
upper bound. src/parallel/projection.rs has the method. Linux only.
"""

from __future__ import annotations

import argparse
import sys
import timeit
import warnings
from pathlib import Path

import mlrs
from processes import Failure, apart
from workloads.cases import Case, starting_with
from workloads.datasets import Source
from workloads.report import duration

LONG_SECONDS = 1


def row(case: Case, options: argparse.Namespace) -> str | None:
    """The case's row of the table, or None if it is too short to be shown."""
    warnings.simplefilter("ignore")
    work = case.job("mlrs", case.load(Source(options.data)))
    times = []
    with mlrs.thread_limit(1):
        for _ in range(2):  # The first run is cold, and would inflate the speed-up.
            times.append(timeit.timeit(work, number=1))
            if min(times) <= LONG_SECONDS and not options.all:
                return None
    projection = mlrs._core.project(work, options.cores)
    cells = [
        case.name,
        duration(min(times)),
        f"{projection['serial'] / projection['measured']:.1%}",
        duration(projection["longest_task"]),
        f"{min(times) / projection['projected']:.1f}x",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", default=[""], help="how the cases' names start")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="default: OpenML")
    parser.add_argument("--cores", type=int, default=16, help="default: %(default)s")
    parser.add_argument("--all", action="store_true", help="show the short cases too")
    options = parser.parse_args()
    # A script runs in another process, which the projection cannot see.
    cases = [case for case in starting_with(options.prefixes) if not case.is_script]

    speed_up = f"projected speed-up on {options.cores} cores"
    print(f"| case | one thread | outside parallel loops | longest task | {speed_up} |")
    print("| --- | ---: | ---: | ---: | ---: |", flush=True)
    for case in cases:
        try:
            if line := apart(row, case, options):
                print(line, flush=True)
        except Failure as failure:
            print(f"{case.name} has no result: {failure}", file=sys.stderr)


if __name__ == "__main__":
    main()
