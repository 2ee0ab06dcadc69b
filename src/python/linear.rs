//! Bindings for the predictions of linear models.

use pyo3::prelude::*;

use super::convert::{Array, Samples, Table, Vector, matrix, values};
use super::runner::Runner;
use crate::Matrix;
use crate::linear::{self};
use crate::optim::softmax;

#[pyfunction]
pub(super) fn linear_scores(
    py: Python,
    x: Samples,
    coef: Table<f64>,
    intercept: Vector<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let coef = matrix(&coef)?;
    let intercept = values(&intercept)?;
    runner.run(py, |ctx| linear::scores(x, coef, intercept, ctx))
}

#[pyfunction]
pub(super) fn linear_winners(
    py: Python,
    x: Samples,
    coef: Table<f64>,
    intercept: Vector<f64>,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let x = x.data()?;
    let coef = matrix(&coef)?;
    let intercept = values(&intercept)?;
    runner.run(py, |ctx| linear::winners(x, coef, intercept, ctx)).map(Array)
}

#[pyfunction]
pub(super) fn linear_probabilities(
    py: Python,
    scores: Table<f64>,
    logarithms: bool,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let scores = matrix(&scores)?;
    runner.run_unless_brief(py, scores.values().len() < 1000, |ctx| {
        softmax::probabilities(scores, logarithms, ctx)
    })
}
