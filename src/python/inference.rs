//! Bindings for the standard errors and tests of linear models.

use pyo3::prelude::*;

use super::convert::{Samples, Table, Vector, matrix, optional, values};
use super::runner::Runner;
use crate::Matrix;
use crate::linear::inference;

/// `(coef, intercept, epsilon)`.
#[derive(FromPyObject)]
pub(super) struct FitParts<'py>(Table<'py, f64>, Option<Vector<'py, f64>>, f64);

impl FitParts<'_> {
    fn fit(&self) -> PyResult<inference::Fit<'_>> {
        Ok(inference::Fit {
            weights: matrix(&self.0)?,
            intercepts: optional(&self.1)?,
            epsilon: self.2,
        })
    }
}

/// A row of estimate, standard error, statistic, p-value and the interval's ends for each term; the
/// log-likelihood; and the degrees of freedom.
type SummaryParts = (Matrix<f64>, f64, usize);

fn summary_parts(summary: inference::Summary) -> SummaryParts {
    let row = |t: &inference::Term| {
        [t.estimate, t.standard_error, t.statistic, t.p_value, t.interval[0], t.interval[1]]
    };
    let table = Matrix::from_fn(summary.terms.len(), 6, |i, j| row(&summary.terms[i])[j]);
    (table, summary.log_likelihood, summary.degrees_of_freedom)
}

#[pyfunction]
pub(super) fn least_squares_summary(
    py: Python,
    fit: FitParts,
    x: Samples,
    y: Table<f64>,
    weights: Option<Vector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryParts> {
    let fit = fit.fit()?;
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional(&weights)?;
    runner.run(py, |ctx| {
        inference::of_least_squares(fit, x, y, weights, confidence, ctx).map(summary_parts)
    })
}

#[pyfunction]
pub(super) fn logistic_summary(
    py: Python,
    fit: FitParts,
    x: Samples,
    labels: Vector<u32>,
    weights: Option<Vector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryParts> {
    let fit = fit.fit()?;
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional(&weights)?;
    runner.run(py, |ctx| {
        inference::of_logistic(fit, x, labels, weights, confidence, ctx).map(summary_parts)
    })
}
