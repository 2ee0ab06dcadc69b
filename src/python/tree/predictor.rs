//! Prediction with one tree or many.

use pyo3::prelude::*;

use super::fitted::Tree;
use crate::python::convert::{Array, NumpyData};
use crate::python::runner::Runner;
use crate::tree::model::{self, Ensemble};
use crate::{Data, Matrix, memory};

/// A prediction of at most this many rows times trees is too brief to release the GIL for. The
/// value is a heuristic.
const MAX_BRIEF_TRAVERSALS: usize = 1000;

/// The mean of some trees, packed for prediction.
#[pyclass(frozen, module = "mlrs._core.tree")]
pub(in crate::python) struct Predictor(pub model::Predictor);

#[pymethods]
impl Predictor {
    #[new]
    fn new(py: Python, trees: Vec<PyRef<Tree>>, runner: Runner) -> PyResult<Self> {
        let ensemble = Ensemble::mean_of(trees.iter().map(|tree| tree.0.tree()))?;
        runner.run(py, |ctx| model::Predictor::new(&ensemble, ctx)).map(Self)
    }

    /// For each row, the mean of the values of the leaves that it reaches.
    fn predict(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Matrix<f64>> {
        let x = x.data()?;
        runner.run_unless_brief(py, is_brief(x, self.0.n_trees()), |ctx| self.0.predict(x, ctx))
    }

    /// The predicted classes, in one list: each row's outputs in turn.
    fn predict_classes(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Array<i64>> {
        let x = x.data()?;
        let classes = runner.run_unless_brief(py, is_brief(x, self.0.n_trees()), |ctx| {
            self.0.predict_class(x, ctx)
        })?;
        Ok(Array(memory::collect(classes.values().iter().map(|&class| class.into()))?))
    }

    /// The index of the leaf that each row reaches in each tree.
    fn apply(&self, py: Python, x: NumpyData, runner: Runner) -> PyResult<Matrix<i64>> {
        let x = x.data()?;
        runner.run(py, |ctx| self.0.apply(x, ctx))
    }
}

/// Whether taking `x` down `n_trees` trees is too brief to release the GIL for.
pub(in crate::python) fn is_brief(x: Data, n_trees: usize) -> bool {
    x.n_rows() * n_trees <= MAX_BRIEF_TRAVERSALS
}
