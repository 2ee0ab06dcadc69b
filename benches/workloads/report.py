"""Turns the results of a comparison into Markdown tables and a chart."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean

from matplotlib.figure import Figure

from workloads.results import Row


def duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def ratio(lead: float | None) -> str:
    if lead is None:
        return "a worse answer"
    return f"{lead:.2f}x" if lead < 1.1 else f"{lead:.1f}x" if lead < 20 else f"{lead:.0f}x"


def table(rows: list[Row]) -> str:
    lines = [
        ["case", "work", "mlrs", "fastest peer", "its time", "lead"],
        ["---", "---", "---:", "---", "---:", "---:"],
    ]
    for case, results, peer, lead in rows:
        ours, theirs = (duration(results[library].seconds) for library in ("mlrs", peer))
        lines.append([case.name, case.about, ours, peer, theirs, ratio(lead)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def mean_lead(rows: list[Row]) -> str:
    leads = [row.lead for row in rows if row.lead]
    mean = ratio(geometric_mean(leads)) if leads else "none"
    return f"Geometric mean of {len(leads)} leads over the fastest peer: {mean}"


def summary(rows: list[Row], unjudged: list[str]) -> str:
    sentences = [f"{mean_lead(rows)}."]
    if scripts := [row.lead for row in rows if row.lead and row.case.is_script]:
        sentences.append(f"Whole scripts: {ratio(min(scripts))} to {ratio(max(scripts))}.")
    if worse := [row.case.name for row in rows if row.lead is None]:
        sentences.append(f"Left out for a worse answer: {', '.join(worse)}.")
    if unjudged:
        sentences.append(f"Left out for lack of a result: {', '.join(unjudged)}.")
    return " ".join(sentences)


def page(rows: list[Row], unjudged: list[str]) -> str:
    """The tables of docs/performance.md, and its headline figures."""
    losses = [row for row in rows if (row.lead or 0) < 1]
    sections = {
        "Whole scripts": [row for row in rows if row.case.is_script],
        "Single jobs": [row for row in rows if not row.case.is_script],
        "Losses": sorted(losses, key=lambda row: row.lead or 0),
    }
    parts = [f"## {title}\n\n{table(own) if own else 'None.'}" for title, own in sections.items()]
    return "\n\n".join([*parts, "## Summary", summary(rows, unjudged)]) + "\n"


def draw(rows: list[Row], path: Path) -> None:
    """A bar for each lead, from 1 on a log scale, so that a loss points the other way."""
    ranked = sorted((row for row in rows if row.lead), key=lambda row: row.lead)
    leads = [row.lead for row in ranked]
    figure = Figure(figsize=(8, 1.2 + 0.18 * len(ranked)), layout="constrained")
    axes = figure.subplots()
    colours = ["tab:blue" if lead >= 1 else "tab:red" for lead in leads]
    names = [row.case.name for row in ranked]
    bars = axes.barh(names, [lead - 1 for lead in leads], left=1, color=colours)
    axes.bar_label(bars, [f"{ratio(row.lead)} {row.peer}" for row in ranked], padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set(xscale="log", xlim=(min([1, *leads]) / 1.3, 3 * max([1, *leads])), ymargin=0.01)
    axes.set(title=mean_lead(rows), xlabel="the fastest peer's time over mlrs's")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
