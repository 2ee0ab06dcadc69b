//! Bindings for linear support vector machines.

use pyo3::prelude::*;

use crate::Matrix;
use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values, values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::svm::linear::regression::{self, Loss};
use crate::svm::linear::{self, Objective};

/// [`linear::Params`] with the objective by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LinearSvcParams {
    objective: String,
    c: f64,
    class_weights: Option<Vec<f64>>,
    intercept_scaling: f64,
    tol: f64,
    max_iter: usize,
    seed: u64,
}

/// A [`linear::Model`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct LinearSvcModel {
    coef: Matrix<f64>,
    intercept: Array<f64>,
    n_iter: usize,
    converged: bool,
}

/// Fits the `labels`, which are the indices of classes.
#[pyfunction]
pub(super) fn fit_linear_svc(
    py: Python,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    params: LinearSvcParams,
    runner: Runner,
) -> PyResult<LinearSvcModel> {
    let LinearSvcParams { objective, c, class_weights, intercept_scaling, tol, max_iter, seed } =
        params;
    let objective = match objective.as_str() {
        "squared_hinge" => Objective::SquaredHinge,
        "hinge" => Objective::Hinge,
        "l1_squared_hinge" => Objective::L1SquaredHinge,
        "crammer_singer" => Objective::CrammerSinger,
        other => Err(unknown_option("objective", other))?,
    };
    let params =
        linear::Params { objective, c, class_weights, intercept_scaling, tol, max_iter, seed };

    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let model = runner.run(py, |ctx| linear::fit(x, labels, weights, &params, ctx))?;
    Ok(LinearSvcModel {
        coef: model.coefficients,
        intercept: Array(model.intercepts),
        n_iter: model.n_iter,
        converged: model.converged,
    })
}

/// [`regression::Params`] with the loss by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LinearSvrParams {
    loss: String,
    epsilon: f64,
    c: f64,
    intercept_scaling: f64,
    tol: f64,
    max_iter: usize,
    seed: u64,
}

/// A [`regression::Regressor`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct LinearSvrModel {
    coef: Array<f64>,
    intercept: f64,
    n_iter: usize,
    converged: bool,
}

/// Fits the targets `y`.
#[pyfunction]
pub(super) fn fit_linear_svr(
    py: Python,
    x: NumpyData,
    y: NumpyVector<f64>,
    weights: Option<NumpyVector<f64>>,
    params: LinearSvrParams,
    runner: Runner,
) -> PyResult<LinearSvrModel> {
    let LinearSvrParams { loss, epsilon, c, intercept_scaling, tol, max_iter, seed } = params;
    let loss = match loss.as_str() {
        "epsilon_insensitive" => Loss::EpsilonInsensitive,
        "squared_epsilon_insensitive" => Loss::SquaredEpsilonInsensitive,
        other => Err(unknown_option("loss", other))?,
    };
    let params = regression::Params { loss, epsilon, c, intercept_scaling, tol, max_iter, seed };

    let x = x.data()?;
    let y = values(&y)?;
    let weights = optional_values(&weights)?;
    let model = runner.run(py, |ctx| regression::fit(x, y, weights, &params, ctx))?;
    Ok(LinearSvrModel {
        coef: Array(model.coefficients),
        intercept: model.intercept,
        n_iter: model.n_iter,
        converged: model.converged,
    })
}
