//! Bindings for the standard errors and tests of linear models.

use pyo3::prelude::*;

use crate::Matrix;
use crate::linear::inference::{self, Coefficient, FittedModel, Summary};
use crate::python::convert::{
    NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::runner::Runner;

/// `(coef, intercept, epsilon)`.
#[derive(FromPyObject)]
pub(super) struct ModelParts<'py>(NumpyMatrix<'py, f64>, Option<NumpyVector<'py, f64>>, f64);

impl ModelParts<'_> {
    fn model(&self) -> PyResult<FittedModel<'_>> {
        let Self(coef, intercept, epsilon) = self;
        Ok(FittedModel {
            weights: matrix(coef)?,
            intercepts: optional_values(intercept)?,
            epsilon: *epsilon,
        })
    }
}

/// `(table, log_likelihood, degrees_of_freedom)`. The table has a row for each coefficient: its
/// estimate, standard error, statistic and p-value, and the two ends of its interval.
type SummaryParts = (Matrix<f64>, f64, usize);

fn summary_parts(summary: Summary) -> SummaryParts {
    let row = |i: usize| {
        let Coefficient { estimate, standard_error, statistic, p_value, interval } =
            summary.coefficients[i];
        [estimate, standard_error, statistic, p_value, interval[0], interval[1]]
    };
    let table = Matrix::from_fn(summary.coefficients.len(), 6, |i, j| row(i)[j]);
    (table, summary.log_likelihood, summary.degrees_of_freedom)
}

#[pyfunction]
pub(super) fn least_squares_summary(
    py: Python,
    fit: ModelParts,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryParts> {
    let model = fit.model()?;
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    runner.run(py, |ctx| {
        inference::of_least_squares(model, x, y, weights, confidence, ctx).map(summary_parts)
    })
}

#[pyfunction]
pub(super) fn logistic_summary(
    py: Python,
    fit: ModelParts,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryParts> {
    let model = fit.model()?;
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    runner.run(py, |ctx| {
        inference::of_logistic(model, x, labels, weights, confidence, ctx).map(summary_parts)
    })
}
