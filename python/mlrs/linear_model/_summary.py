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
    """Standard errors, tests and confidence intervals for the coefficients of a linear model.

    The `summary` methods of the linear models return one, and it prints as a table. Each array has
    an entry for each term: the intercept, if there is one, and then the features. The terms repeat
    for each further target, or for each class after the first, against which it is measured.

    Attributes
    ----------
    names : list of str
        The name of each term, after that of its target or class if there are several.
    coef : ndarray of shape (n_terms,)
        The estimated coefficients.
    std_errors : ndarray of shape (n_terms,)
        The standard error of each coefficient.
    statistics : ndarray of shape (n_terms,)
        Each coefficient divided by its standard error.
    p_values : ndarray of shape (n_terms,)
        The two-sided p-value for the hypothesis that the coefficient is zero.
    intervals : ndarray of shape (n_terms, 2)
        The lower and upper end of each confidence interval.
    confidence : float
        The level of the intervals.
    distribution : str
        That of the statistics: "t" (Student's) for least squares, or "z" (normal) for logistic
        regression.
    degrees_of_freedom : int
        The residual degrees of freedom. Samples of weight zero do not count.
    log_likelihood : float
        The log-likelihood of the data at the optimum, summed over the targets.

    Examples
    --------
    >>> from mlrs.linear_model import LinearRegression
    >>> X, y = [[1], [2], [3], [4], [5]], [1.1, 1.9, 3.2, 3.9, 5.1]
    >>> summary = LinearRegression().fit(X, y).summary(X, y)
    >>> summary.names, summary.std_errors.round(3)
    (['intercept', 'x0'], array([0.162, 0.049]))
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
