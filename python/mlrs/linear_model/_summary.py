"""The table of a fit's standard errors and tests."""

from __future__ import annotations

import copy
import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import Bunch

from mlrs import _core, _input, _table
from mlrs._checks import rules
from mlrs._input import Array, Table
from mlrs._runtime import runner
from mlrs._tools.linear import LinearModel
from mlrs._tools.text import one_line

if TYPE_CHECKING:
    from mlrs._core.linear import FittedCoefficients, IntervalModel, SummaryColumns, SummaryParams

_COV_TYPES = rules.one_of("nonrobust", "HC0", "HC1", "HC2", "HC3")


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
    cov_type : str
        How the standard errors were estimated: "nonrobust", or from "HC0" to "HC3".
    r_squared : float or ndarray of shape (n_targets,)
        The weighted R² of each target, which is measured about zero if there is no intercept, and
        is NaN if there is nothing to explain. For logistic regression it is McFadden's.
    adjusted_r_squared : float or ndarray of shape (n_targets,)
        The same, adjusted for the number of coefficients.
    aic : float
        Akaike's information criterion. The variance of the noise does not count as a parameter.
    bic : float
        The Bayesian information criterion, with the same count of parameters.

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
    cov_type: str
    r_squared: float | Array
    adjusted_r_squared: float | Array
    aic: float
    bic: float
    #: A copy of the model, by whose columns new samples are read.
    _model: LinearModel
    _interval_model: IntervalModel | None

    def predict_intervals(self, X: Table, sample_weight: Any = None) -> Bunch:
        """Compute predictions for new samples, with intervals at the level of `confidence`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples, with the features that the model was fitted on.
        sample_weight : float or array-like of shape (n_samples,), default=None
            The inverse of each new sample's variance, on the scale of the weights of the fit. It
            affects only the prediction intervals. None gives each a weight of 1.

        Returns
        -------
        predictions : Bunch
            `mean` is the predicted value, or the probability of ``classes_[1]``, and `std_errors`
            has its standard error. Both have the shape of the model's predictions.
            `confidence_intervals` has the bounds of the true mean, along a further axis of length
            2. For least squares, `prediction_intervals` has those of a new observation, whose noise
            is taken to be normal and of one variance whatever the `cov_type`.

        Raises
        ------
        ValueError
            If the model has more than two classes.
        """
        if self._interval_model is None:
            raise ValueError("Intervals for probabilities need a model of two classes.")
        X = _table.samples(self._model, X, reset=False)
        weights = _input.sample_weights(sample_weight, X.shape[0])
        table = _core.linear.predict_intervals(
            self._interval_model, _input.to_core(X), weights, runner()
        )
        is_least_squares = self._interval_model["noise"] is not None
        if is_least_squares and np.ndim(self._model.coef_) == 2:
            table = table.reshape(X.shape[0], -1, table.shape[1])
        result = Bunch(
            mean=table[..., 0], std_errors=table[..., 1], confidence_intervals=table[..., 2:4]
        )
        if is_least_squares:
            result.prediction_intervals = table[..., 4:]
        return result

    def to_frame(self, backend: Any = "pandas") -> Any:
        """Put the table of coefficients in a data frame.

        Parameters
        ----------
        backend : module or {"pandas", "polars", "pyarrow"}, default="pandas"
            The library of the frame, which must be installed.

        Returns
        -------
        frame : data frame
            A row for each term, and the columns "term", "coef", "std_error", "statistic",
            "p_value", "lower" and "upper".
        """
        headings = "coef", "std_error", "statistic", "p_value", "lower", "upper"
        columns = dict(zip(headings, self._rows().T.copy(), strict=True))
        return nw.from_dict({"term": self.names, **columns}, backend=backend).to_native()

    def __repr__(self) -> str:
        names = list(map(one_line, self.names))
        width = max(map(len, names))
        lines = [" " * width + "".join(f"{heading:>12}" for heading in self._headings())]
        for name, row in zip(names, self._rows(), strict=True):
            lines.append(name.ljust(width) + "".join(f"{value:12.5g}" for value in row))
        return "\n".join(lines + self._notes())

    def _repr_html_(self) -> str:
        def cells(tag: str, texts: Sequence[str]) -> str:
            return "".join(f"<{tag}>{html.escape(text)}</{tag}>" for text in texts)

        body = "".join(
            f"<tr>{cells('th', [one_line(name)])}{cells('td', [f'{x:.5g}' for x in row])}</tr>"
            for name, row in zip(self.names, self._rows(), strict=True)
        )
        head = f"<thead><tr>{cells('th', ['', *self._headings()])}</tr></thead>"
        table = f"<table>{head}<tbody>{body}</tbody></table>"
        notes = cells("p", self._notes())
        # These classes stop a notebook from typesetting a name that has dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{notes}</div>'

    def _headings(self) -> list[str]:
        tail = (1 - self.confidence) / 2
        symbol = self.distribution
        return ["coef", "std err", symbol, f"P>|{symbol}|", f"[{tail:.4g}", f"{1 - tail:.4g}]"]

    def _rows(self) -> Array:
        columns = self.coef, self.std_errors, self.statistics, self.p_values, self.intervals
        return np.column_stack(columns)

    def _notes(self) -> list[str]:
        """The lines under the table."""
        plain, adjusted = (
            " ".join(f"{value:.5g}" for value in np.ravel(values))
            for values in (self.r_squared, self.adjusted_r_squared)
        )
        name = "R-squared" if self.distribution == "t" else "McFadden's R-squared"
        robust = "" if self.cov_type == "nonrobust" else f", {self.cov_type} standard errors"
        freedom = f"{self.degrees_of_freedom} degrees of freedom"
        return [
            f"log-likelihood {self.log_likelihood:.7g}, {freedom}{robust}",
            f"{name} {plain}, adjusted {adjusted}, AIC {self.aic:.7g}, BIC {self.bic:.7g}",
        ]


def params(confidence: float, cov_type: str) -> SummaryParams:
    """The settings of a summary as the core takes them."""
    _COV_TYPES.check("cov_type", cov_type, "summary")
    return {"confidence": confidence, "cov_type": cov_type}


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
    settings: SummaryParams,
) -> Summary:
    """Names the rows of the `columns`. `groups` are the targets or classes that have terms."""
    features = getattr(model, "feature_names_in_", (f"x{j}" for j in range(model.n_features_in_)))
    names = ["intercept", *features] if model.fit_intercept else list(features)
    if len(groups) > 1:
        names = [f"{group}: {name}" for group in groups for name in names]

    def by_target(values: Array) -> float | Array:
        return float(values[0]) if len(values) == 1 else values

    return Summary(
        names=names,
        coef=columns["estimates"],
        std_errors=columns["standard_errors"],
        statistics=columns["statistics"],
        p_values=columns["p_values"],
        intervals=columns["intervals"],
        confidence=settings["confidence"],
        distribution=distribution,
        degrees_of_freedom=columns["degrees_of_freedom"],
        log_likelihood=columns["log_likelihood"],
        cov_type=settings["cov_type"],
        r_squared=by_target(columns["r_squared"]),
        adjusted_r_squared=by_target(columns["adjusted_r_squared"]),
        aic=columns["aic"],
        bic=columns["bic"],
        _model=copy.copy(model),
        _interval_model=columns["interval_model"],
    )
