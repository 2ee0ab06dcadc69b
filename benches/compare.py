"""Time mlrs beside the fastest known peers, and write the results, their tables and a chart.

    python benches/compare.py --data FOLDER                  all cases
    python benches/compare.py svm knn                        some, on data from OpenML
    python benches/compare.py --data FOLDER --update pca     some again, keeping the other results
    python benches/compare.py --report                       only write the tables and the chart

Each library runs in a process of its own on all cores, and its best time counts if its answer is
good enough. A case that lacks its data or a peer is reported, and left out. Linux only.
"""

from __future__ import annotations

import argparse
import sys
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any

from processes import Failure, apart
from workloads import report
from workloads.cases import CASES, Case, starting_with
from workloads.datasets import Source
from workloads.results import Result, Results, judge, load, measure, save


def measure_quietly(*arguments: Any) -> Result:
    """Some peers print their progress, and have no setting to stop it."""
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        return measure(*arguments)


def run(case: Case, options: argparse.Namespace) -> dict[str, Result]:
    """Loads the data once, and forks for each library."""
    data = case.load(Source(options.data))
    results = {}
    for library in ["mlrs", *(case.peers if options.all_peers else case.fastest)]:
        try:
            results[library] = apart(measure_quietly, case, library, data, options.seconds)
            print(f"  {library:30}{results[library]}", flush=True)
        except Failure as failure:
            print(f"  {library:30}no result: {failure}", flush=True)
    return results


def publish(results: Results, folder: Path) -> None:
    judged = {name: judge(CASES[name], results[name]) for name in CASES if name in results}
    rows = [row for row in judged.values() if row]
    unjudged = [name for name, row in judged.items() if not row]
    if not rows:
        sys.exit("No case had results to compare.")
    (folder / "tables.md").write_text(report.page(rows, unjudged), encoding="utf-8")
    report.draw(rows, folder / "leads.png")
    print(f"{report.summary(rows, unjudged)}\nThe tables and the chart are in {folder}.")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("prefixes", nargs="*", default=[""], help="how the cases' names start")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="default: OpenML")
    parser.add_argument("--out", type=Path, default=Path("comparison"), metavar="FOLDER")
    parser.add_argument("--all-peers", action="store_true", help="run the slower peers too")
    parser.add_argument("--seconds", type=float, default=1.5, help="a library repeats for so long")
    parser.add_argument("--update", action="store_true", help="keep the other cases' results")
    parser.add_argument("--report", action="store_true", help="time nothing; use the saved results")
    options = parser.parse_args()
    if options.data and not options.data.is_dir():
        parser.error(f"{options.data} is not a folder")
    if (options.update or options.report) and not (options.out / "results.json").is_file():
        parser.error(f"{options.out} has no results.json from an earlier run")
    return options


def main() -> None:
    options = parse()
    cases = [] if options.report else starting_with(options.prefixes)
    options.out.mkdir(parents=True, exist_ok=True)
    path = options.out / "results.json"
    results = load(path) if options.update or options.report else {}
    for case in cases:
        print(f"{case.name}: {case.about}", flush=True)
        try:
            results[case.name] = apart(run, case, options)
        except Failure as failure:
            results[case.name] = {}
            print(f"  no data: {failure}", flush=True)
        if row := judge(case, results[case.name]):
            print(f"  lead over {row.peer}: {report.ratio(row.lead)}", flush=True)
        save(results, path)
    publish(results, options.out)


if __name__ == "__main__":
    main()
