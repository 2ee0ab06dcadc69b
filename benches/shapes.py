"""Look for shapes of data on which mlrs is slower than scikit-learn, by drawing them at random.

    python benches/shapes.py                         300 draws from a fresh seed
    python benches/shapes.py --seed 7 --only 41 98   two of that seed's draws, with every step
    python benches/shapes.py --draws 20 PCA hashed   draws whose names contain one of these
    python benches/shapes.py --threads 1 --intelex   on one thread, and beside intelex too

A draw is an estimator, its settings, a shape and a kind of data. Its steps are `fit`, and each
method on all rows and on one. The exit status is 1 if mlrs loses a step or raises. POSIX only.
"""

from __future__ import annotations

import argparse
import secrets
import sys
from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from statistics import median

from trials.catalogue import uncovered
from trials.contest import Outcome, add_options, open_contest
from trials.sampling import draw
from trials.trial import Trial

#: The search for draws that match a pattern ends here.
LAST_NUMBER = 20_000


def chosen(options: argparse.Namespace) -> Iterator[tuple[int, Trial]]:
    trials = ((number, draw(options.seed, number)) for number in options.only or range(LAST_NUMBER))
    matches = (one for one in trials if any(part in str(one[1]) for part in options.patterns))
    return islice(matches, options.draws)


def print_leads(outcomes: list[Outcome]) -> None:
    by_estimator = defaultdict(list)
    for outcome in outcomes:
        if outcome.steps:
            by_estimator[outcome.trial.estimator].append(outcome)
    print("\n| estimator | draws | median lead of `fit` | of all steps | least lead | at |")
    print("| --- | ---: | ---: | ---: | ---: | --- |")
    for estimator, own in sorted(by_estimator.items()):
        fits = median(outcome.steps[0].lead for outcome in own)
        steps = [step for outcome in own for step in outcome.steps]
        worst = min(steps, key=lambda step: step.lead)
        leads = f"{fits:.1f}x | {median(step.lead for step in steps):.1f}x | {worst.lead:.2f}x"
        print(f"| {estimator} | {len(own)} | {leads} | {worst.name} |")


def print_summary(outcomes: dict[int, Outcome], seed: int) -> None:
    lost = [number for number, outcome in outcomes.items() if outcome.losses]
    print(f"\n{len(lost)} of {len(outcomes)} draws have a step under 1x.")
    for number in sorted(lost, key=lambda number: outcomes[number].worst.lead):
        print(f"--seed {seed} --only {number}: {outcomes[number].trial}")
        for step in outcomes[number].losses:
            print(f"    {step}")
    unjudged = {number: one for number, one in outcomes.items() if one.errors or one.obstacle}
    if unjudged:
        print(f"\n{len(unjudged)} raised an error in mlrs, or could not be compared.")
    for number, outcome in unjudged.items():
        print(f"--seed {seed} --only {number}: {outcome}")
    print_leads(list(outcomes.values()))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add_options(parser, limit=5)
    parser.add_argument("--draws", type=int, default=300, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--only", type=int, nargs="+", metavar="NUMBER", help="repeat these draws")
    options = parser.parse_args()
    if missing := uncovered():
        sys.exit(f"Add {', '.join(missing)} to benches/trials/catalogue.py.")

    print(f"Seed {options.seed}", flush=True)
    outcomes = {}
    with open_contest(options) as contest:
        for number, trial in chosen(options):
            outcomes[number] = contest.run(trial)
            print(f"{number:4} {outcomes[number]}", flush=True)
            if options.only:
                print(*(f"       {step}" for step in outcomes[number].steps), sep="\n")
    if not outcomes:
        parser.error("no draw's name contains any of these patterns")
    print_summary(outcomes, options.seed)
    sys.exit(any(outcome.losses or outcome.errors for outcome in outcomes.values()))


if __name__ == "__main__":
    main()
