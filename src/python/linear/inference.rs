//! Bindings for the standard errors and tests of linear models.

use pyo3::prelude::*;

use crate::Matrix;
use crate::linear::inference::{self, Coefficient, FittedModel};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::runner::Runner;

/// A [`FittedModel`] whose arrays are NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct FittedCoefficients<'py> {
    coef: NumpyMatrix<'py, f64>,
    intercept: Option<NumpyVector<'py, f64>>,
    /// The machine epsilon of the type in which the model stores its coefficients.
    epsilon: f64,
}

impl FittedCoefficients<'_> {
    fn view(&self) -> PyResult<FittedModel<'_>> {
        Ok(FittedModel {
            coefficients: matrix(&self.coef)?,
            intercepts: optional_values(&self.intercept)?,
            epsilon: self.epsilon,
        })
    }
}

/// An [`inference::Summary`] by columns. Each array has an entry for each coefficient.
#[derive(IntoPyObject)]
pub(super) struct SummaryColumns {
    estimates: Array<f64>,
    standard_errors: Array<f64>,
    statistics: Array<f64>,
    p_values: Array<f64>,
    intervals: Matrix<f64>,
    log_likelihood: f64,
    degrees_of_freedom: usize,
}

impl From<inference::Summary> for SummaryColumns {
    fn from(summary: inference::Summary) -> Self {
        let rows = &summary.coefficients;
        let column = |field: fn(&Coefficient) -> f64| Array(rows.iter().map(field).collect());
        Self {
            estimates: column(|row| row.estimate),
            standard_errors: column(|row| row.standard_error),
            statistics: column(|row| row.statistic),
            p_values: column(|row| row.p_value),
            intervals: Matrix::from_fn(rows.len(), 2, |i, end| rows[i].interval[end]),
            log_likelihood: summary.log_likelihood,
            degrees_of_freedom: summary.degrees_of_freedom,
        }
    }
}

/// The standard errors and t tests of a least-squares fit to `x` and `y`.
#[pyfunction]
pub(super) fn least_squares_summary(
    py: Python,
    model: FittedCoefficients,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryColumns> {
    let model = model.view()?;
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    runner.run(py, |ctx| {
        inference::of_least_squares(model, x, y, weights, confidence, ctx).map(SummaryColumns::from)
    })
}

/// The standard errors and Wald tests of a logistic regression of `labels` on `x`.
#[pyfunction]
pub(super) fn logistic_summary(
    py: Python,
    model: FittedCoefficients,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    confidence: f64,
    runner: Runner,
) -> PyResult<SummaryColumns> {
    let model = model.view()?;
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    runner.run(py, |ctx| {
        inference::of_logistic(model, x, labels, weights, confidence, ctx).map(SummaryColumns::from)
    })
}
