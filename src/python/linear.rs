//! Bindings for linear models.

use pyo3::prelude::*;

use super::convert::{Samples, Table, Vector, matrix, values};
use super::runner::Runner;
use crate::{Matrix, linear};

#[pyfunction]
pub(super) fn linear_scores(
    py: Python,
    x: Samples,
    coef: Table<f64>,
    intercept: Vector<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let (x, coef, intercept) = (x.data()?, matrix(&coef)?, values(&intercept)?);
    runner.run(py, |ctx| linear::scores(x, coef, intercept, ctx))
}
