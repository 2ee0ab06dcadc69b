//! Bindings for quantile regression forests.

use pyo3::prelude::*;

use crate::Matrix;
use crate::ensemble::forest::{self, LeafTargets};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::runner::Runner;
use crate::python::tree::{Predictor, Tree};

/// See [`forest::LeafRows`].
#[derive(IntoPyObject)]
pub(super) struct LeafRows {
    first_nodes: Array<i64>,
    indptr: Array<i64>,
    rows: Array<u32>,
}

/// See [`LeafTargets`].
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LeafTargetsSpec<'py> {
    first_nodes: NumpyVector<'py, i64>,
    indptr: NumpyVector<'py, i64>,
    rows: NumpyVector<'py, u32>,
    targets: NumpyMatrix<'py, f64>,
    weights: Option<NumpyVector<'py, f64>>,
}

/// The rows of `x` in each leaf of the `trees` that `forest` has packed.
#[pyfunction]
pub(super) fn leaf_rows(
    py: Python,
    trees: Vec<PyRef<Tree>>,
    forest: &Predictor,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<LeafRows> {
    let trees: Vec<_> = trees.iter().map(|tree| tree.0.tree()).collect();
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let forest::LeafRows { first_nodes, indptr, rows } =
        runner.run(py, |ctx| forest::LeafRows::new(&trees, &forest.0, x, weights, ctx))?;
    Ok(LeafRows { first_nodes: Array(first_nodes), indptr: Array(indptr), rows: Array(rows) })
}

/// For each row, the quantile at each of `levels`, of each output in turn.
#[pyfunction]
pub(super) fn predict_quantiles(
    py: Python,
    forest: &Predictor,
    leaves: LeafTargetsSpec,
    x: NumpyData,
    levels: Vec<f64>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let leaves = LeafTargets {
        first_nodes: values(&leaves.first_nodes)?,
        indptr: values(&leaves.indptr)?,
        rows: values(&leaves.rows)?,
        targets: matrix(&leaves.targets)?,
        weights: optional_values(&leaves.weights)?,
    };
    let x = x.data()?;
    runner.run(py, |ctx| leaves.quantiles(&forest.0, x, &levels, ctx))
}
