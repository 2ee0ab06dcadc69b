//! Bindings for linear support vector classification.

use pyo3::prelude::*;

use crate::Matrix;
use crate::python::convert::{Array, NumpyData, NumpyVector, optional_values, values};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::svm::linear::{self, Objective};

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct LinearSvcSettings {
    objective: String,
    c: f64,
    class_weights: Option<Vec<f64>>,
    intercept_scaling: f64,
    tol: f64,
    max_iter: usize,
    seed: u64,
}

/// Returns `(coef, intercept, n_iter, converged)`.
#[pyfunction]
pub(super) fn linear_svc_fit(
    py: Python,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    settings: LinearSvcSettings,
    runner: Runner,
) -> PyResult<(Matrix<f64>, Array<f64>, usize, bool)> {
    let LinearSvcSettings { objective, c, class_weights, intercept_scaling, tol, max_iter, seed } =
        settings;
    let objective = match objective.as_str() {
        "l2 squared_hinge" => Objective::SquaredHinge,
        "l2 hinge" => Objective::Hinge,
        "l1 squared_hinge" => Objective::L1SquaredHinge,
        "crammer_singer" => Objective::CrammerSinger,
        other => Err(unknown_option("objective", other))?,
    };
    let params =
        linear::Params { objective, c, class_weights, intercept_scaling, tol, max_iter, seed };

    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let model = runner.run(py, |ctx| linear::fit(x, labels, weights, &params, ctx))?;
    Ok((model.weights, Array(model.intercepts), model.n_iter, model.converged))
}
