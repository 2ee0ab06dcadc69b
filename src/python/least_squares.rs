//! Bindings for least squares.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Array, Samples, Table, Vector, fields, matrix, optional};
use super::error::unknown;
use super::runner::Runner;
use crate::linear::{SufficientStatistics, least_squares};
use crate::{Context, memory};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SquaresSettings {
    alphas: Vec<f64>,
    fit_intercept: bool,
    positive: bool,
    solver: String,
    learning_rate: Option<f64>,
    rank_tol: f64,
    tol: f64,
    max_iter: usize,
}

impl SquaresSettings {
    fn params(self) -> PyResult<least_squares::Params> {
        use least_squares::Solver;
        let Self {
            alphas,
            fit_intercept,
            positive,
            solver,
            learning_rate,
            rank_tol,
            tol,
            max_iter,
        } = self;
        let solver = match solver.as_str() {
            "auto" => Solver::Auto,
            "normal" => Solver::Normal,
            "qr" => Solver::Qr,
            "gd" => Solver::Descent { learning_rate },
            other => Err(unknown("solver", other))?,
        };
        Ok(least_squares::Params {
            alphas,
            fit_intercept,
            positive,
            solver,
            rank_tol,
            tol,
            max_iter,
        })
    }
}

impl<'py> IntoPyObject<'py> for least_squares::Model {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        fields!(py,
            coef: self.weights,
            intercept: Array(self.intercepts),
            suits_float32: self.suits_f32,
            rank: self.rank,
            singular: self.singular_values.map(Array),
            n_iter: self.n_iter,
            converged: self.converged,
            loss_curve: self.loss_curve,
            scatter: self.scatter,
        )
    }
}

#[pyfunction]
pub(super) fn least_squares_fit(
    py: Python,
    x: Samples,
    y: Table<f64>,
    weights: Option<Vector<f64>>,
    settings: SquaresSettings,
    runner: Runner,
) -> PyResult<least_squares::Model> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional(&weights)?;
    let params = settings.params()?;
    runner.run(py, |ctx| least_squares::fit(x, y, weights, &params, ctx))
}

#[pyfunction]
pub(super) fn least_squares_singular(
    py: Python,
    scatter: SufficientStatistics,
    is_centred: bool,
) -> PyResult<Array<f64>> {
    let serial = Context::with_threads(1);
    let find = || least_squares::singular_values(scatter, is_centred, serial);
    Ok(Array(py.detach(|| memory::catch(find))?))
}

#[pyfunction]
pub(super) fn least_squares_solve(
    py: Python,
    scatter: SufficientStatistics,
    settings: SquaresSettings,
    runner: Runner,
) -> PyResult<least_squares::Model> {
    let params = settings.params()?;
    runner.run(py, |ctx| least_squares::solve(scatter, &params, ctx))
}
