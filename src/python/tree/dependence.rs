//! The partial dependence of a sum of trees.

use pyo3::prelude::*;

use super::fitted::Tree;
use crate::Matrix;
use crate::error::require_size;
use crate::python::convert::{NumpyMatrix, NumpyVector, matrix, values};
use crate::python::runner::Runner;
use crate::tree::model::{Aggregation, Ensemble};

/// The partial dependence on `features` of the sum of the `trees` times their `scales`, with a row
/// for each row of `grid`.
#[pyfunction]
pub(super) fn partial_dependence(
    py: Python,
    trees: Vec<PyRef<Tree>>,
    scales: NumpyVector<f64>,
    features: Vec<usize>,
    grid: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let scales = values(&scales)?;
    let grid = matrix(&grid)?;
    require_size("the number of scales", scales.len(), trees.len())?;

    let mut ensemble = Ensemble::mean_of(trees.iter().map(|tree| tree.0.tree()))?;
    ensemble.aggregation = Aggregation::Sum;
    for (member, &scale) in ensemble.members.iter_mut().zip(scales) {
        member.scale = scale;
    }
    runner.run(py, |ctx| ensemble.partial_dependence(&features, grid, ctx))
}
