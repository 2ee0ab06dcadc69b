//! Bindings for support vector machines with a kernel.

use pyo3::prelude::*;

use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, into_int32, matrix, optional_values, values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::svm::{self, Kernel, Model, ModelView, Params, Sigmoid, one_class, svc, svr};
use crate::{Matrix, OwnedData};

/// A [`Kernel`] by name. It has every parameter, whether or not that kernel uses it.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct KernelSpec {
    name: String,
    gamma: f64,
    coef0: f64,
    degree: u32,
}

impl KernelSpec {
    fn kernel(&self) -> PyResult<Kernel> {
        let Self { gamma, coef0, degree, .. } = *self;
        Ok(match self.name.as_str() {
            "linear" => Kernel::Linear,
            "poly" => Kernel::Polynomial { gamma, coef0, degree },
            "rbf" => Kernel::Gaussian { gamma },
            "sigmoid" => Kernel::Sigmoid { gamma, coef0 },
            "precomputed" => Kernel::Precomputed,
            other => Err(unknown_option("kernel", other))?,
        })
    }
}

/// [`Params`] with the kernel by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SvmParams {
    kernel: KernelSpec,
    c: f64,
    tol: f64,
    shrinking: bool,
    cache_bytes: usize,
    max_iter: Option<u64>,
}

impl SvmParams {
    fn into_params(self) -> PyResult<Params> {
        let Self { kernel, c, tol, shrinking, cache_bytes, max_iter } = self;
        Ok(Params { kernel: kernel.kernel()?, c, tol, shrinking, cache_bytes, max_iter })
    }
}

/// An [`svc::Calibration`] whose array is NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Calibration<'py> {
    seed: u64,
    frequencies: Option<NumpyVector<'py, f64>>,
}

impl Calibration<'_> {
    fn view(&self) -> PyResult<svc::Calibration<'_>> {
        Ok(svc::Calibration { seed: self.seed, frequencies: optional_values(&self.frequencies)? })
    }
}

/// Platt's [`Sigmoid`] for one pair of classes.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct PlattSigmoid {
    a: f64,
    b: f64,
}

/// A [`Model`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct SvmModel {
    support: Array<i32>,
    support_vectors: OwnedData,
    n_support: Vec<usize>,
    dual_coef: Matrix<f64>,
    coef: Option<OwnedData>,
    intercept: Array<f64>,
    /// Empty unless the model is a calibrated classifier.
    sigmoids: Vec<PlattSigmoid>,
    n_iter: Array<u64>,
    converged: bool,
}

impl SvmModel {
    fn new(model: Model, sigmoids: &[Sigmoid]) -> Self {
        Self {
            support: into_int32(model.support),
            support_vectors: model.support_vectors,
            n_support: model.n_support,
            dual_coef: model.dual_coef,
            coef: model.coef,
            intercept: Array(model.intercepts),
            sigmoids: sigmoids.iter().map(|&Sigmoid { a, b }| PlattSigmoid { a, b }).collect(),
            n_iter: Array(model.n_iter),
            converged: model.converged,
        }
    }
}

/// A [`ModelView`] whose arrays are NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct SvmModelView<'py> {
    kernel: KernelSpec,
    support: NumpyVector<'py, u32>,
    support_vectors: NumpyData<'py>,
    n_support: Vec<usize>,
    dual_coef: NumpyMatrix<'py, f64>,
    coef: Option<NumpyData<'py>>,
    intercept: NumpyVector<'py, f64>,
}

impl SvmModelView<'_> {
    fn view(&self) -> PyResult<ModelView<'_>> {
        Ok(ModelView {
            kernel: self.kernel.kernel()?,
            support: values(&self.support)?,
            support_vectors: self.support_vectors.data()?,
            n_support: &self.n_support,
            dual_coef: matrix(&self.dual_coef)?,
            coef: self.coef.as_ref().map(NumpyData::data).transpose()?,
            intercepts: values(&self.intercept)?,
        })
    }
}

/// The value that `gamma="scale"` stands for.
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

/// Fits a machine for each pair of classes, and with a `calibration`, a sigmoid for each too.
#[pyfunction]
pub(super) fn fit_svc(
    py: Python,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    params: SvmParams,
    calibration: Option<Calibration>,
    runner: Runner,
) -> PyResult<SvmModel> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let calibration = calibration.as_ref().map(Calibration::view).transpose()?;
    let classifier =
        runner.run(py, |ctx| svc::fit(x, labels, weights, &params, calibration, ctx))?;
    Ok(SvmModel::new(classifier.model, &classifier.sigmoids))
}

/// Fits a machine under the epsilon-insensitive loss.
#[pyfunction]
pub(super) fn fit_svr(
    py: Python,
    x: NumpyData,
    y: NumpyVector<f64>,
    weights: Option<NumpyVector<f64>>,
    params: SvmParams,
    epsilon: f64,
    runner: Runner,
) -> PyResult<SvmModel> {
    let x = x.data()?;
    let y = values(&y)?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let regressor = runner.run(py, |ctx| svr::fit(x, y, weights, &params, epsilon, ctx))?;
    Ok(SvmModel::new(regressor.model, &[]))
}

/// As [`fit_svc`], with at most a fraction `nu` of margin errors in place of a C.
#[pyfunction]
#[allow(clippy::too_many_arguments, reason = "they are those of `fit_svc`, and `nu`")]
pub(super) fn fit_nu_svc(
    py: Python,
    x: NumpyData,
    labels: NumpyVector<u32>,
    weights: Option<NumpyVector<f64>>,
    params: SvmParams,
    nu: f64,
    calibration: Option<Calibration>,
    runner: Runner,
) -> PyResult<SvmModel> {
    let x = x.data()?;
    let labels = values(&labels)?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let calibration = calibration.as_ref().map(Calibration::view).transpose()?;
    let classifier =
        runner.run(py, |ctx| svc::fit_nu(x, labels, weights, &params, nu, calibration, ctx))?;
    Ok(SvmModel::new(classifier.model, &classifier.sigmoids))
}

/// Fits a machine whose tube leaves out at most a fraction `nu` of the rows.
#[pyfunction]
pub(super) fn fit_nu_svr(
    py: Python,
    x: NumpyData,
    y: NumpyVector<f64>,
    weights: Option<NumpyVector<f64>>,
    params: SvmParams,
    nu: f64,
    runner: Runner,
) -> PyResult<SvmModel> {
    let x = x.data()?;
    let y = values(&y)?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let regressor = runner.run(py, |ctx| svr::fit_nu(x, y, weights, &params, nu, ctx))?;
    Ok(SvmModel::new(regressor.model, &[]))
}

/// Fits a boundary that leaves out at most a fraction `nu` of the rows.
#[pyfunction]
pub(super) fn fit_one_class(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    params: SvmParams,
    nu: f64,
    runner: Runner,
) -> PyResult<SvmModel> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let detector = runner.run(py, |ctx| one_class::fit(x, weights, &params, nu, ctx))?;
    Ok(SvmModel::new(detector.model, &[]))
}

/// The index of the class that wins the most votes for each row.
#[pyfunction]
pub(super) fn predict_classes(
    py: Python,
    model: SvmModelView,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Array<u32>> {
    let model = model.view()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.predict_class(x, ctx)).map(Array)
}

/// The value of each machine for each row.
#[pyfunction]
pub(super) fn decision_values(
    py: Python,
    model: SvmModelView,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = model.view()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.decision_values(x, ctx))
}

/// The score of each class against the rest for each row: its votes, and a term that breaks ties.
#[pyfunction]
pub(super) fn class_scores(
    py: Python,
    model: SvmModelView,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = model.view()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.class_scores(x, ctx))
}

/// The probability of each class for each row.
#[pyfunction]
pub(super) fn probabilities(
    py: Python,
    model: SvmModelView,
    x: NumpyData,
    sigmoids: Vec<PlattSigmoid>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = model.view()?;
    let x = x.data()?;
    let sigmoids: Vec<_> = sigmoids.iter().map(|&PlattSigmoid { a, b }| Sigmoid { a, b }).collect();
    runner.run(py, |ctx| model.probabilities(x, &sigmoids, ctx))
}
