//! Prediction with one tree or many.

use pyo3::prelude::*;

use super::fitted::Tree;
use crate::python::convert::Array;
use crate::python::runner::Runner;
use crate::python::unconverted::{Queries, with_table};
use crate::tree::model::{self, Ensemble};
use crate::{Context, Data, Matrix, Result, memory};

/// A prediction of at most this many rows times trees is too brief to release the GIL for. The
/// value is a heuristic.
const MAX_BRIEF_TRAVERSALS: usize = 1000;

/// Nor may it check more values than this, which take some tens of microseconds.
const MAX_BRIEF_VALUES: usize = 1 << 18;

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
    fn predict(&self, x: Queries, make_runner: &Bound<PyAny>) -> PyResult<Matrix<f64>> {
        run_on_queries(&self.0, x, make_runner, model::Predictor::predict)
    }

    /// The logarithms of what [`predict`](Self::predict) gives.
    fn predict_log(&self, x: Queries, make_runner: &Bound<PyAny>) -> PyResult<Matrix<f64>> {
        run_on_queries(&self.0, x, make_runner, model::Predictor::predict_log)
    }

    /// The predicted classes, in one list: each row's outputs in turn.
    fn predict_classes(&self, x: Queries, make_runner: &Bound<PyAny>) -> PyResult<Array<i64>> {
        let classes = run_on_queries(&self.0, x, make_runner, model::Predictor::predict_class)?;
        Ok(Array(memory::collect(classes.values().iter().map(|&class| class.into()))?))
    }

    /// The index of the leaf that each row reaches in each tree.
    fn apply(&self, x: Queries, make_runner: &Bound<PyAny>) -> PyResult<Matrix<i64>> {
        run_on_queries(&self.0, x, make_runner, model::Predictor::apply)
    }
}

/// Calls a `method` of `predictor` on rows of any kind. `make_runner` returns a [`Runner`], and is
/// not called for a brief prediction, to which it would add much.
pub(in crate::python) fn run_on_queries<R: Send>(
    predictor: &model::Predictor,
    x: Queries,
    make_runner: &Bound<PyAny>,
    method: fn(&model::Predictor, Data, Context) -> Result<R>,
) -> PyResult<R> {
    match x {
        Queries::Ready(x) => {
            let x = x.data()?;
            if is_brief(x, predictor.n_trees()) {
                return Ok(memory::catch(|| method(predictor, x, Context::with_threads(1)))?);
            }
            run_made(make_runner, &|ctx| method(predictor, x, ctx))
        }
        Queries::Unconverted(x) => with_table!(x, x => run_made(make_runner, &|ctx| {
            predictor.with_converted(x, ctx, &|predictor, x| method(predictor, x, ctx))
        })),
    }
}

fn run_made<R: Send>(
    make_runner: &Bound<PyAny>,
    job: &(dyn Fn(Context) -> Result<R> + Sync),
) -> PyResult<R> {
    make_runner.call0()?.extract::<Runner>()?.run(make_runner.py(), job)
}

/// Whether taking `x` down `n_trees` trees is too brief to release the GIL for.
pub(in crate::python) fn is_brief(x: Data, n_trees: usize) -> bool {
    x.n_rows() * n_trees <= MAX_BRIEF_TRAVERSALS && x.n_rows() * x.row_cost() <= MAX_BRIEF_VALUES
}
