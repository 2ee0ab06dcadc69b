"""Time mlrs beside scikit-learn and the fastest known peers, and write a table and a chart.

    python benches/compare.py                         all cases, on data from OpenML
    python benches/compare.py --data FOLDER svm knn   cases whose names start so, on your files

Each library runs in a process of its own on all cores, and its best time counts. Peak memory is
that of the first run, above its input. A peer or a data set that is missing is reported, and left
out. Linux only. docs/performance.md describes the folder.
"""

from __future__ import annotations

import argparse
import json
import re
import subprocess
import sys
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from workloads import report
from workloads.cases import CASES, Case
from workloads.datasets import Source

MOST_RUNS = 7


def resident_mib(field: str) -> float:
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def peak_during(work: Callable[[], Any]) -> tuple[Any, float]:
    """What `work` returns, and the most MiB that it adds to this process."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_mib("VmRSS")
    return work(), resident_mib("VmHWM") - before


def measure(case: Case, library: str, source: Source, seconds: float) -> report.Result:
    warnings.simplefilter("ignore")
    data = case.load(source)
    work = case.job(library, data)
    times = []

    def timed() -> Any:
        start = time.perf_counter()
        output = work()
        times.append(time.perf_counter() - start)
        return output

    output, mib = peak_during(timed)
    while len(times) < MOST_RUNS and sum(times) < seconds:
        timed()
    return report.Result(min(times), mib, float(case.quality(data, output)))


def measure_apart(case: Case, library: str) -> report.Result | None:
    command = [sys.executable, *sys.argv, "--worker", case.name, library]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or [f"exit status {done.returncode}"])[-1]
        print(f"{case.name:26}{library:30}no result: {reason}", flush=True)
        return None
    result = report.Result(*json.loads(done.stdout.splitlines()[-1]))
    print(f"{case.name:26}{library:30}{report.cell(result)}", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", default=[""])
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="default: OpenML")
    parser.add_argument("--out", type=Path, default=Path("comparison"), metavar="FOLDER")
    parser.add_argument("--seconds", type=float, default=4, help="a library repeats for so long")
    parser.add_argument("--worker", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.worker:
        name, library = args.worker
        print(json.dumps(measure(CASES[name], library, Source(args.data), args.seconds)))
        return
    chosen = [case for name, case in CASES.items() if name.startswith(tuple(args.prefixes))]
    if not chosen:
        parser.error(f"no such case; there are: {', '.join(CASES)}")
    if args.data and not args.data.is_dir():
        parser.error(f"{args.data} is not a folder")
    args.out.mkdir(parents=True, exist_ok=True)

    rows = []
    for case in chosen:
        results = {"mlrs": measure_apart(case, "mlrs")}
        if results["mlrs"]:
            results |= {peer: found for peer in case.peers if (found := measure_apart(case, peer))}
            rows += filter(None, [report.judge(case, results)])
    if not rows:
        sys.exit("No case had results to compare.")
    (args.out / "table.md").write_text(report.table(rows), encoding="utf-8")
    report.draw(rows, args.out / "leads.png")
    print(f"{report.summary(rows)}. The table and the chart are in {args.out}.")


if __name__ == "__main__":
    main()
