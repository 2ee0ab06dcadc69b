//! Bindings for least squares.

use pyo3::prelude::*;

use crate::Matrix;
use crate::linear::least_squares::{self, Model, Params, Solver};
use crate::python::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::python::statistics::SufficientStatistics;

/// [`Params`] with the solver by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LeastSquaresParams {
    alphas: Vec<f64>,
    fit_intercept: bool,
    positive: bool,
    solver: String,
    learning_rate: Option<f64>,
    rank_tol: f64,
    tol: f64,
    max_iter: usize,
}

impl LeastSquaresParams {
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

/// A [`Model`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct LeastSquaresModel {
    coef: Matrix<f64>,
    intercept: Array<f64>,
    suits_float32: bool,
    rank: Option<usize>,
    singular_values: Option<Array<f64>>,
    n_iter: usize,
    converged: bool,
    loss_curve: Vec<f64>,
    statistics: Option<SufficientStatistics>,
}

impl From<Model> for LeastSquaresModel {
    fn from(model: Model) -> Self {
        Self {
            coef: model.coefficients,
            intercept: Array(model.intercepts),
            suits_float32: model.suits_f32,
            rank: model.rank,
            singular_values: model.singular_values.map(Array),
            n_iter: model.n_iter,
            converged: model.converged,
            loss_curve: model.loss_curve,
            statistics: model.statistics.map(SufficientStatistics::from),
        }
    }
}

/// Fits each column of `y`.
#[pyfunction]
pub(super) fn fit_least_squares(
    py: Python,
    x: NumpyData,
    y: NumpyMatrix<f64>,
    weights: Option<NumpyVector<f64>>,
    params: LeastSquaresParams,
    runner: Runner,
) -> PyResult<LeastSquaresModel> {
    let x = x.data()?;
    let y = matrix(&y)?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    runner.run(py, |ctx| least_squares::fit(x, y, weights, &params, ctx)).map(Into::into)
}

/// Fits the rows that some statistics summarise.
#[pyfunction]
pub(super) fn fit_least_squares_to_statistics(
    py: Python,
    statistics: SufficientStatistics,
    params: LeastSquaresParams,
    runner: Runner,
) -> PyResult<LeastSquaresModel> {
    let statistics = statistics.checked()?;
    let params = params.into_params()?;
    runner.run(py, |ctx| least_squares::fit_statistics(statistics, &params, ctx)).map(Into::into)
}

/// The singular values of the X that some statistics summarise, centred first if `is_centred`.
#[pyfunction]
pub(super) fn singular_values(
    py: Python,
    statistics: SufficientStatistics,
    is_centred: bool,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let statistics = statistics.checked()?;
    runner.run(py, |ctx| least_squares::singular_values(statistics, is_centred, ctx)).map(Array)
}
