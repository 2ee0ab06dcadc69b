//! Bindings for least squares.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::linear::SufficientStatistics;
use crate::linear::least_squares::{self, Model, Params, Solver};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, fields, matrix, optional_values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Context, memory};

/// [`Params`] as a dict, with the solver by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LeastSquaresSettings {
    alphas: Vec<f64>,
    fit_intercept: bool,
    positive: bool,
    solver: String,
    learning_rate: Option<f64>,
    rank_tol: f64,
    tol: f64,
    max_iter: usize,
}

impl LeastSquaresSettings {
    fn into_params(self) -> PyResult<Params> {
        let solver = match self.solver.as_str() {
            "auto" => Solver::Auto,
            "normal" => Solver::NormalEquation,
            "qr" => Solver::Qr,
            "gd" => Solver::GradientDescent { learning_rate: self.learning_rate },
            other => Err(unknown_option("solver", other))?,
        };
        Ok(Params {
            alphas: self.alphas,
            fit_intercept: self.fit_intercept,
            positive: self.positive,
            solver,
            rank_tol: self.rank_tol,
            tol: self.tol,
            max_iter: self.max_iter,
        })
    }
}

impl<'py> IntoPyObject<'py> for Model {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        fields!(py,
            coef: self.coefficients,
            intercept: Array(self.intercepts),
            suits_float32: self.suits_f32,
            rank: self.rank,
            singular: self.singular_values.map(Array),
            n_iter: self.n_iter,
            converged: self.converged,
            loss_curve: self.loss_curve,
            scatter: self.statistics,
        )
    }
}

/// Fits each column of `y`.
#[pyfunction]
pub(super) fn least_squares_fit(
    py: Python,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    settings: LeastSquaresSettings,
    runner: Runner,
) -> PyResult<Model> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let params = settings.into_params()?;
    runner.run(py, |ctx| least_squares::fit(x, y, weights, &params, ctx))
}

/// The singular values of the X that some statistics summarise.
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

/// Fits the rows that some statistics summarise.
#[pyfunction]
pub(super) fn least_squares_solve(
    py: Python,
    scatter: SufficientStatistics,
    settings: LeastSquaresSettings,
    runner: Runner,
) -> PyResult<Model> {
    let params = settings.into_params()?;
    runner.run(py, |ctx| least_squares::fit_statistics(scatter, &params, ctx))
}
