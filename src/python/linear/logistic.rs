//! Bindings for logistic regression.

use pyo3::prelude::*;

use crate::Matrix;
use crate::linear::logistic::{self, Intercept, Model, Outcome, Params, Solver};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, optional_values, owned_matrix, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;

/// The coefficients that a fit starts from.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct WarmStart<'py> {
    coef: NumpyMatrix<'py, f64>,
    intercept: Array<f64>,
}

/// [`Params`] with the solver by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LogisticParams<'py> {
    l1: f64,
    l2: f64,
    fit_intercept: bool,
    /// `None` unless the intercept is penalised.
    intercept_scaling: Option<f64>,
    solver: String,
    learning_rate: Option<f64>,
    tol: f64,
    max_iter: usize,
    warm_start: Option<WarmStart<'py>>,
}

impl LogisticParams<'_> {
    pub fn into_params(self) -> PyResult<Params> {
        let Self { l1, l2, learning_rate, tol, max_iter, .. } = self;
        let intercept = if self.fit_intercept {
            self.intercept_scaling.map_or(Intercept::Free, Intercept::Penalized)
        } else {
            Intercept::None
        };
        let solver = match self.solver.as_str() {
            "newton" => Solver::Newton,
            "gd" => Solver::GradientDescent { learning_rate },
            other => Err(unknown_option("solver", other))?,
        };
        let warm_start = match self.warm_start {
            Some(WarmStart { coef, intercept }) => Some(logistic::WarmStart {
                coefficients: owned_matrix(&coef)?,
                intercepts: intercept.0,
            }),
            None => None,
        };
        Ok(Params { l1, l2, intercept, solver, tol, max_iter, warm_start })
    }
}

/// A [`Model`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct LogisticModel {
    coef: Matrix<f64>,
    intercept: Array<f64>,
    n_iter: usize,
    converged: bool,
    separable: bool,
    loss_curve: Vec<f64>,
}

impl From<Model> for LogisticModel {
    fn from(model: Model) -> Self {
        Self {
            coef: model.coefficients,
            intercept: Array(model.intercepts),
            n_iter: model.n_iter,
            converged: model.outcome == Outcome::Converged,
            separable: model.outcome == Outcome::Separable,
            loss_curve: model.loss_curve,
        }
    }
}

/// Fits the `labels`, which are the indices of classes.
#[pyfunction]
pub(super) fn fit_logistic(
    py: Python,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    params: LogisticParams,
    runner: Runner,
) -> PyResult<LogisticModel> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    runner.run(py, |ctx| logistic::fit(x, labels, weights, &params, ctx)).map(Into::into)
}
