"""The table of a fit's standard errors and tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mlrs._input import Array
from mlrs._tools.linear import LinearModel


@dataclass(frozen=True, eq=False)
class Summary:
    """What `summary` returns. Print it for a table.

    Each array has an entry for each term: any intercept, and then the features; and all of those
    again for each further target, or for each class after the first, against which it is measured.

    Attributes
    ----------
    names : list of str
    coef : ndarray of shape (n_terms,)
    std_errors : ndarray of shape (n_terms,)
    statistics : ndarray of shape (n_terms,)
        Each coefficient over its standard error.
    p_values : ndarray of shape (n_terms,)
        Two-sided, for the hypothesis that the coefficient is zero.
    intervals : ndarray of shape (n_terms, 2)
    confidence : float
        The level of the intervals.
    distribution : {"t", "z"}
        That of the statistics: Student's, or the normal.
    degrees_of_freedom : int
    log_likelihood : float
    """

    names: list[str]
    coef: Array
    std_errors: Array
    statistics: Array
    p_values: Array
    intervals: Array
    confidence: float
    distribution: str
    degrees_of_freedom: int
    log_likelihood: float

    def __repr__(self) -> str:
        tail, law = (1 - self.confidence) / 2, self.distribution
        heads = ["coef", "std err", law, f"P>|{law}|", f"[{tail:.4g}", f"{1 - tail:.4g}]"]
        columns = self.coef, self.std_errors, self.statistics, self.p_values, self.intervals
        width = max(map(len, self.names))
        lines = [" " * width + "".join(f"{head:>12}" for head in heads)]
        for name, row in zip(self.names, np.column_stack(columns), strict=True):
            lines.append(name.ljust(width) + "".join(f"{value:12.5g}" for value in row))
        freedom = f"{self.degrees_of_freedom} degrees of freedom"
        return "\n".join([*lines, f"log-likelihood {self.log_likelihood:.7g}, {freedom}"])


def refuse(why: str) -> ValueError:
    return ValueError(f"Standard errors would be invalid: {why}.")


def fitted_parts(model: LinearModel) -> tuple[Array, Array | None, float]:
    """A model as the core takes it for a summary."""
    coef, intercept = model._weights()
    epsilon = np.finfo(getattr(model.coef_, "dtype", np.float64)).eps
    return coef, intercept if model.fit_intercept else None, float(epsilon)


def tabulate(
    model: LinearModel,
    found: tuple[Array, float, int],
    groups: Sequence[Any],
    distribution: str,
    confidence: float,
) -> Summary:
    """Names what the core `found`. `groups` are the targets or classes that have terms."""
    features = getattr(model, "feature_names_in_", (f"x{j}" for j in range(model.n_features_in_)))
    names = ["intercept"] * bool(model.fit_intercept) + list(features)
    if len(groups) > 1:
        names = [f"{group}: {name}" for group in groups for name in names]
    table, log_likelihood, freedom = found
    coef, errors, statistics, p_values = table[:, :4].T.copy()
    return Summary(
        names,
        coef,
        errors,
        statistics,
        p_values,
        table[:, 4:].copy(),
        confidence,
        distribution,
        freedom,
        log_likelihood,
    )
