"""What a case is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from workloads.datasets import Data, Source
from workloads.jobs.common import Work
from workloads.quality import Measure, shortfall

SKLEARN = "scikit-learn"
INTELEX = "intelex"
AOCLDA = "aoclda"


@dataclass(frozen=True)
class Case:
    name: str
    about: str
    load: Callable[[Source], Data]
    job: Callable[[str, Data], Work]
    #: By each measure, the fraction by which an answer may be worse than the first peer's.
    slack: dict[Measure, float]
    #: The peers that run by default: the reference for quality, and those known to be fastest.
    fastest: list[str]
    #: The peers that are known to be slower.
    others: list[str]

    @property
    def peers(self) -> list[str]:
        return self.fastest + self.others

    @property
    def is_script(self) -> bool:
        return self.name.startswith("script/")

    def quality(self, data: Data, output: object) -> dict[str, float]:
        return {measure.__name__: float(measure(data, output)) for measure in self.slack}

    def counts(self, quality: dict[str, float], reference: dict[str, float]) -> bool:
        return all(
            shortfall(measure, quality[measure.__name__], reference[measure.__name__]) <= slack
            for measure, slack in self.slack.items()
        )
