"""The cases: a job, its data, what counts as an answer, and the peers."""

from __future__ import annotations

from workloads.cases import pipelines, supervised, trees, unsupervised
from workloads.cases.case import Case

CASES = {
    case.name: case
    for family in (unsupervised, supervised, trees, pipelines)
    for case in family.CASES
}


def starting_with(prefixes: list[str]) -> list[Case]:
    if unknown := [one for one in prefixes if not any(name.startswith(one) for name in CASES)]:
        raise SystemExit(f"No case starts with {unknown[0]!r}. There are: {', '.join(CASES)}")
    return [case for name, case in CASES.items() if name.startswith(tuple(prefixes))]
