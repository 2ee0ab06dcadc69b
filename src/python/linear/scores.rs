//! Bindings for the predictions of linear models.

use pyo3::prelude::*;

use crate::linalg::scores::{classes_of_unconverted, scores_of_unconverted};
use crate::optim::softmax;
use crate::python::convert::{Array, NumpyMatrix, NumpyVector, matrix, values};
use crate::python::runner::Runner;
use crate::python::unconverted::{Queries, with_table};
use crate::{Matrix, linear};

/// A softmax of fewer scores than this is too brief to be worth releasing the GIL. A heuristic.
const FEW_SCORES: usize = 1000;

/// X times the transpose of `coef`, plus `intercept`.
#[pyfunction]
pub(super) fn compute_scores(
    py: Python,
    x: Queries,
    coef: NumpyMatrix<f64>,
    intercept: NumpyVector<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let coef = matrix(&coef)?;
    let intercept = values(&intercept)?;
    match x {
        Queries::Ready(x) => {
            let x = x.data()?;
            runner.run(py, |ctx| linear::scores(x, coef, intercept, ctx))
        }
        Queries::Unconverted(x) => with_table!(x, x => runner.run(py, |ctx| {
            scores_of_unconverted(x, coef, intercept, ctx)
        })),
    }
}

/// The index of the predicted class of each row.
#[pyfunction]
pub(super) fn predict_classes(
    py: Python,
    x: Queries,
    coef: NumpyMatrix<f64>,
    intercept: NumpyVector<f64>,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let coef = matrix(&coef)?;
    let intercept = values(&intercept)?;
    let classes = match x {
        Queries::Ready(x) => {
            let x = x.data()?;
            runner.run(py, |ctx| linear::predict_classes(x, coef, intercept, ctx))
        }
        Queries::Unconverted(x) => with_table!(x, x => runner.run(py, |ctx| {
            classes_of_unconverted(x, coef, intercept, ctx)
        })),
    };
    classes.map(Array)
}

/// The class probabilities that each row of `scores` gives. One column stands for two classes.
#[pyfunction]
pub(super) fn probabilities(
    py: Python,
    scores: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    run_softmax(py, &scores, Scale::Linear, runner)
}

/// The logarithms of the [`probabilities`], which stay finite where those round to zero.
#[pyfunction]
pub(super) fn log_probabilities(
    py: Python,
    scores: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    run_softmax(py, &scores, Scale::Logarithmic, runner)
}

#[derive(PartialEq)]
enum Scale {
    Linear,
    Logarithmic,
}

fn run_softmax(
    py: Python,
    scores: &NumpyMatrix<f64>,
    scale: Scale,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let scores = matrix(scores)?;
    runner.run_unless_brief(py, scores.values().len() < FEW_SCORES, |ctx| {
        softmax::probabilities(scores, scale == Scale::Logarithmic, ctx)
    })
}
