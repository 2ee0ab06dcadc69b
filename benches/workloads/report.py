"""Turns the results of a run into a table and a chart."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

from matplotlib.figure import Figure

from workloads.cases import Case


class Result(NamedTuple):
    seconds: float
    mib: float
    quality: float


class Row(NamedTuple):
    case: Case
    results: dict[str, Result]
    #: The fastest peer whose answer counts.
    peer: str
    #: That peer's time divided by mlrs's, or None if mlrs's answer does not count.
    lead: float | None


def judge(case: Case, results: dict[str, Result]) -> Row | None:
    """None unless mlrs and a peer both gave an answer."""
    peers = [peer for peer in case.peers if peer in results]
    if not peers or "mlrs" not in results:
        return None
    reference = results[peers[0]].quality
    counted = [name for name in results if case.counts(results[name].quality, reference)]
    peer = min((peer for peer in peers if peer in counted), key=lambda peer: results[peer].seconds)
    lead = results[peer].seconds / results["mlrs"].seconds if "mlrs" in counted else None
    return Row(case, results, peer, lead)


def cell(result: Result | None) -> str:
    if result is None:
        return ""
    return f"{result.seconds:.3g} s, {result.mib:.0f} MiB, {result.quality:.5g}"


def summary(rows: list[Row]) -> str:
    leads = [row.lead for row in rows if row.lead]
    mean = f"{geometric_mean(leads):.1f}x" if leads else "none"
    return f"Geometric mean of {len(leads)} leads over the fastest peer: {mean}"


def table(rows: list[Row]) -> str:
    """The results as a Markdown table. Each cell has the time, the peak memory and the quality."""
    lines = [["case", "quality", "mlrs", "scikit-learn", "a faster peer", "lead"], ["---"] * 6]
    for case, results, peer, lead in rows:
        lines.append(
            [
                f"**{case.name}** {case.about}",
                case.quality.__name__,
                cell(results["mlrs"]),
                cell(results.get("scikit-learn")),
                "" if peer == "scikit-learn" else f"{peer}: {cell(results[peer])}",
                f"{lead:.1f}x" if lead else "worse answer",
            ]
        )
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{summary(rows)}\n"


def draw(rows: list[Row], path: Path) -> None:
    """A bar for each lead, from 1 on a log scale, so that a loss points the other way."""
    ranked = sorted((row for row in rows if row.lead), key=lambda row: row.lead)
    leads = [row.lead for row in ranked]
    figure = Figure(figsize=(8, 1.2 + 0.22 * len(ranked)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if lead >= 1 else "tab:red" for lead in leads]
    names = [row.case.name for row in ranked]
    bars = axes.barh(names, [lead - 1 for lead in leads], left=1, color=colours)
    axes.bar_label(bars, [f"{row.lead:.1f}x {row.peer}" for row in ranked], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min([1, *leads]) / 1.3, 3 * max([1, *leads])), ymargin=0.01)
    axes.set(title=summary(rows), xlabel="the fastest peer's time over mlrs's")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(labelsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
