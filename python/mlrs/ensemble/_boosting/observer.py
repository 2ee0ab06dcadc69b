"""Follows a fit stage by stage, for a progress bar, a scorer or a monitor.

Each stage then takes the GIL, so a fit that has none of those has no observer.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from mlrs._input import Array
from mlrs.ensemble._boosting.ensemble import Ensemble

if TYPE_CHECKING:
    from mlrs._core.ensemble import ObserverSpec, StageReport, VerdictSpec


class Judge(Protocol):
    """Has a say in when a fit stops."""

    #: The training rows whose scores it is shown.
    rows: Array

    def __call__(self, ensemble: Ensemble, report: StageReport) -> VerdictSpec:
        """It is given the model so far, before the first new stage and after each."""


@contextmanager
def observer(
    start: Ensemble, judge: Judge | None, bar_title: str | None, max_stages: int
) -> Iterator[ObserverSpec | None]:
    """The observer of a fit from `start`. With a `bar_title`, it draws a progress bar."""
    if judge is None and bar_title is None:
        yield None
        return
    ensemble = start

    def observe(report: StageReport) -> VerdictSpec:
        nonlocal ensemble
        if bar is not None:
            _show(bar, report)
        if judge is None:
            return {"stop": False, "watch": None}
        ensemble = ensemble.extended(report["stages"])
        return judge(ensemble, report)

    with _progress_bar(bar_title, max_stages - start.n_stages) as bar:
        yield {
            "function": observe,
            "rows": np.asarray([] if judge is None else judge.rows, dtype=np.uintp),
            "wants_validation_scores": judge is not None,
        }
        if bar is not None:
            # A fit that has stopped early is complete too.
            bar.total = bar.n


def _progress_bar(title: str | None, n_stages: int) -> Any:
    if title is None:
        return nullcontext()
    from tqdm.auto import tqdm

    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} stages, {elapsed}{postfix}"
    return tqdm(desc=title, total=n_stages, bar_format=layout)


def _show(bar: Any, report: StageReport) -> None:
    stages = report["stages"]
    if len(losses := stages["validation_losses"]):
        bar.set_postfix_str(f"validation loss {losses[-1]:.5g}", refresh=False)
    elif len(losses := stages["train_losses"]):
        bar.set_postfix_str(f"training loss {losses[-1]:.5g}", refresh=False)
    bar.update(len(stages["learning_rates"]))
