//! Bindings for support vector machines.

use pyo3::prelude::*;

use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, into_int32, matrix, optional_values, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::svm::svc::Calibration;
use crate::svm::{self, Kernel, Model, ModelView, Params, Sigmoid, svc, svr};
use crate::{Matrix, OwnedData};

/// `(name, gamma, coef0, degree)`.
impl FromPyObject<'_, '_> for Kernel {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (name, gamma, coef0, degree): (String, f64, f64, u32) = object.extract()?;
        Ok(match name.as_str() {
            "linear" => Self::Linear,
            "poly" => Self::Polynomial { gamma, coef0, degree },
            "rbf" => Self::Gaussian { gamma },
            "sigmoid" => Self::Sigmoid { gamma, coef0 },
            "precomputed" => Self::Precomputed,
            _ => Err(unknown_option("kernel", &name))?,
        })
    }
}

/// `(kernel, C, tol, shrinking, cache_bytes, max_iter)`.
impl FromPyObject<'_, '_> for Params {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let (kernel, c, tol, shrinking, cache_bytes, max_iter) = object.extract()?;
        Ok(Self { kernel, c, tol, shrinking, cache_bytes, max_iter })
    }
}

#[derive(IntoPyObject)]
pub(super) struct Fitted {
    support: Array<i32>,
    vectors: OwnedData,
    n_support: Vec<usize>,
    dual_coef: Matrix<f64>,
    coef: Option<OwnedData>,
    intercept: Array<f64>,
    sigmoids: Vec<(f64, f64)>,
    n_iter: Array<u64>,
    converged: bool,
}

impl Fitted {
    fn new(model: Model, sigmoids: &[Sigmoid]) -> Self {
        Self {
            support: into_int32(model.support),
            vectors: model.support_vectors,
            n_support: model.n_support,
            dual_coef: model.dual_coef,
            coef: model.coef,
            intercept: Array(model.intercepts),
            sigmoids: sigmoids.iter().map(|sigmoid| (sigmoid.a, sigmoid.b)).collect(),
            n_iter: Array(model.n_iter),
            converged: model.converged,
        }
    }
}

/// `(kernel, support, vectors, n_support, dual_coef, coef, intercept)`.
#[derive(FromPyObject)]
pub(super) struct Parts<'py>(
    Kernel,
    NumpyVector<'py, u32>,
    NumpyData<'py>,
    Vec<usize>,
    NumpyMatrix<'py, f64>,
    Option<NumpyData<'py>>,
    NumpyVector<'py, f64>,
);

impl Parts<'_> {
    fn view(&self) -> PyResult<ModelView<'_>> {
        let Self(kernel, support, vectors, n_support, dual_coef, coef, intercepts) = self;
        Ok(ModelView {
            kernel: *kernel,
            support: values(support)?,
            support_vectors: vectors.data()?,
            n_support,
            dual_coef: matrix(dual_coef)?,
            coef: coef.as_ref().map(NumpyData::data).transpose()?,
            intercepts: values(intercepts)?,
        })
    }
}

#[pyfunction]
pub(super) fn scaled_gamma(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<f64> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    runner.run(py, |ctx| svm::scaled_gamma(x, weights, ctx))
}

/// `calibration` is `(seed, frequencies)`.
#[pyfunction]
pub(super) fn svc_fit(
    py: Python,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    params: Params,
    calibration: Option<(u64, Option<NumpyVector<f64>>)>,
    runner: Runner,
) -> PyResult<Fitted> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let calibration = match &calibration {
        Some((seed, frequencies)) => {
            Some(Calibration { seed: *seed, frequencies: optional_values(frequencies)? })
        }
        None => None,
    };
    let classifier =
        runner.run(py, |ctx| svc::fit(x, labels, weights, &params, calibration, ctx))?;
    Ok(Fitted::new(classifier.model, &classifier.sigmoids))
}

#[pyfunction]
pub(super) fn svr_fit(
    py: Python,
    x: NumpyData,
    y: NumpyVector<f64>,
    weights: Option<NumpyVector<f64>>,
    params: Params,
    epsilon: f64,
    runner: Runner,
) -> PyResult<Fitted> {
    let x = x.data()?;
    let y = values(&y)?;
    let weights = optional_values(&weights)?;
    let regressor = runner.run(py, |ctx| svr::fit(x, y, weights, &params, epsilon, ctx))?;
    Ok(Fitted::new(regressor.model, &[]))
}

#[pyfunction]
pub(super) fn svm_predict(
    py: Python,
    machine: Parts,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let model = machine.view()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.predict_class(x, ctx)).map(Array)
}

#[pyfunction]
pub(super) fn svm_evaluate(
    py: Python,
    machine: Parts,
    x: NumpyData,
    output: &str,
    sigmoids: Vec<(f64, f64)>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = machine.view()?;
    let x = x.data()?;
    let sigmoids: Vec<Sigmoid> = sigmoids.into_iter().map(|(a, b)| Sigmoid { a, b }).collect();
    match output {
        "decisions" => runner.run(py, |ctx| model.decision_values(x, ctx)),
        "scores" => runner.run(py, |ctx| model.class_scores(x, ctx)),
        "probabilities" => runner.run(py, |ctx| model.probabilities(x, &sigmoids, ctx)),
        _ => Err(unknown_option("output", output))?,
    }
}
