"""The table of a fit's standard errors and tests."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from mlrs._input import Array
from mlrs._tools.linear import LinearModel

if TYPE_CHECKING:
    from mlrs._core.linear import FittedCoefficients, SummaryColumns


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
        tail = (1 - self.confidence) / 2
        symbol = self.distribution
        headings = ["coef", "std err", symbol, f"P>|{symbol}|", f"[{tail:.4g}", f"{1 - tail:.4g}]"]
        columns = self.coef, self.std_errors, self.statistics, self.p_values, self.intervals
        width = max(map(len, self.names))
        lines = [" " * width + "".join(f"{heading:>12}" for heading in headings)]
        for name, row in zip(self.names, np.column_stack(columns), strict=True):
            lines.append(name.ljust(width) + "".join(f"{value:12.5g}" for value in row))
        freedom = f"{self.degrees_of_freedom} degrees of freedom"
        return "\n".join([*lines, f"log-likelihood {self.log_likelihood:.7g}, {freedom}"])


def refuse(why: str) -> ValueError:
    """The error for a fit that has no valid standard errors."""
    return ValueError(f"Standard errors would be invalid: {why}.")


def fitted_coefficients(model: LinearModel) -> FittedCoefficients:
    """A model as the core takes it for a summary."""
    coef, intercept = model._coefficients()
    epsilon = np.finfo(getattr(model.coef_, "dtype", np.float64)).eps
    return {
        "coef": coef,
        "intercept": intercept if model.fit_intercept else None,
        "epsilon": float(epsilon),
    }


def tabulate(
    model: LinearModel,
    columns: SummaryColumns,
    groups: Sequence[Any],
    distribution: str,
    confidence: float,
) -> Summary:
    """Names the rows of the `columns`. `groups` are the targets or classes that have terms."""
    features = getattr(model, "feature_names_in_", (f"x{j}" for j in range(model.n_features_in_)))
    names = ["intercept", *features] if model.fit_intercept else list(features)
    if len(groups) > 1:
        names = [f"{group}: {name}" for group in groups for name in names]
    return Summary(
        names=names,
        coef=columns["estimates"],
        std_errors=columns["standard_errors"],
        statistics=columns["statistics"],
        p_values=columns["p_values"],
        intervals=columns["intervals"],
        confidence=confidence,
        distribution=distribution,
        degrees_of_freedom=columns["degrees_of_freedom"],
        log_likelihood=columns["log_likelihood"],
    )
