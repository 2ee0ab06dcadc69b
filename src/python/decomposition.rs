//! Bindings for PCA and the truncated SVD.

use numpy::{Element, PyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, matrix, values};
use super::runner::Runner;
use super::statistics::SufficientStatistics;
use super::unconverted::{Queries, with_table};
use crate::decomposition::pca::{self, Components, Model, Params, Projection, Summary};
use crate::decomposition::truncated_svd;
use crate::{Float, Matrix};

/// `None`, a count, a fraction of the variance, or `"mle"`.
impl FromPyObject<'_, '_> for Components {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if object.is_none() {
            Ok(Self::All)
        } else if object.eq("mle")? {
            Ok(Self::Mle)
        } else {
            object
                .extract()
                .map(Self::Count)
                .or_else(|_| object.extract().map(Self::VarianceFraction))
        }
    }
}

/// The [`Params`] that Python sets.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PcaParams {
    n_components: Components,
    full_svd: bool,
}

impl From<PcaParams> for Params {
    fn from(PcaParams { n_components, full_svd }: PcaParams) -> Self {
        Self { n_components, full_svd, ..Self::default() }
    }
}

/// A [`Model`] on its way to Python.
#[derive(IntoPyObject)]
struct PcaModel {
    mean: Array<f64>,
    feature_variances: Array<f64>,
    components: Matrix<f64>,
    singular_values: Array<f64>,
    explained_variance: Array<f64>,
    explained_variance_ratio: Array<f64>,
    noise_variance: f64,
    mean_suits_float32: bool,
    components_suit_float32: bool,
    n_samples: usize,
    converged: bool,
    statistics: Option<SufficientStatistics>,
}

impl From<Model> for PcaModel {
    fn from(model: Model) -> Self {
        Self {
            mean: Array(model.mean),
            feature_variances: Array(model.feature_variances),
            components: model.components,
            singular_values: Array(model.singular_values),
            explained_variance: Array(model.explained_variance),
            explained_variance_ratio: Array(model.explained_variance_ratio),
            noise_variance: model.noise_variance,
            mean_suits_float32: model.suits_f32.mean,
            components_suit_float32: model.suits_f32.components,
            n_samples: model.n_samples,
            converged: model.converged,
            statistics: model.statistics.map(SufficientStatistics::from),
        }
    }
}

/// A [`Projection`] whose arrays are NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct PcaProjection<'py, C: Element = f64> {
    mean: NumpyVector<'py, f64>,
    components: NumpyMatrix<'py, C>,
    explained_variance: NumpyVector<'py, f64>,
    noise_variance: f64,
    whiten: bool,
}

impl<C: Element> PcaProjection<'_, C> {
    fn view(&self) -> PyResult<Projection<'_, C>> {
        Ok(Projection {
            mean: values(&self.mean)?,
            components: matrix(&self.components)?,
            explained_variance: values(&self.explained_variance)?,
            noise_variance: self.noise_variance,
            whiten: self.whiten,
        })
    }
}

/// Evaluates an expression with the [`Projection`] of a `model`, whose components may be of either
/// precision.
macro_rules! with_projection {
    ($model:expr, $projection:ident => $body:expr) => {
        if $model.get_item("components")?.is_instance_of::<PyArray2<f32>>() {
            let arrays: PcaProjection<f32> = $model.extract()?;
            let $projection = arrays.view()?;
            $body
        } else {
            let arrays: PcaProjection = $model.extract()?;
            let $projection = arrays.view()?;
            $body
        }
    };
}

/// Finds the principal components of `x`.
#[pyfunction]
fn fit_pca(py: Python, x: NumpyData, params: PcaParams, runner: Runner) -> PyResult<PcaModel> {
    let x = x.data()?;
    let params = Params::from(params);
    runner.run(py, |ctx| pca::fit(x, &params, ctx)).map(PcaModel::from)
}

/// Finds the principal components of the rows that some statistics summarise.
#[pyfunction]
fn fit_pca_to_statistics(
    py: Python,
    statistics: SufficientStatistics,
    params: PcaParams,
    runner: Runner,
) -> PyResult<PcaModel> {
    let statistics = statistics.checked()?;
    let params = Params::from(params);
    runner.run(py, |ctx| pca::fit_statistics(statistics, &params, ctx)).map(PcaModel::from)
}

/// As [`fit_pca_to_statistics`], where more rows may follow, so too few rows are no error.
#[pyfunction]
fn fit_pca_to_statistics_so_far(
    py: Python,
    statistics: SufficientStatistics,
    params: PcaParams,
    runner: Runner,
) -> PyResult<PcaModel> {
    let statistics = statistics.checked()?;
    let params = Params::from(params);
    runner.run(py, |ctx| pca::fit_statistics_so_far(statistics, &params, ctx)).map(PcaModel::from)
}

/// Whether a solve for these statistics and others like them can wait, because it will not fail.
#[pyfunction]
fn is_in_safe_range(statistics: SufficientStatistics, params: PcaParams) -> PyResult<bool> {
    Ok(pca::is_in_safe_range(&statistics.checked()?, &params.into())?)
}

/// Adds the rows of `x` to a model of `n_samples` rows that has kept no statistics.
#[pyfunction]
fn update_pca(
    py: Python,
    model: PcaProjection,
    feature_variances: NumpyVector<f64>,
    n_samples: usize,
    x: NumpyData,
    params: PcaParams,
    runner: Runner,
) -> PyResult<PcaModel> {
    let feature_variances = values(&feature_variances)?;
    let summary = Summary { projection: model.view()?, feature_variances, n_samples };
    let x = x.data()?;
    let params = Params::from(params);
    runner.run(py, |ctx| summary.update(x, &params, ctx)).map(PcaModel::from)
}

/// The coordinates of the rows of `x` along its own leading components, in `f64`.
#[pyfunction]
fn principal_coordinates(
    py: Python,
    x: NumpyData,
    n_components: usize,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let params = Params { n_components: Components::Count(n_components), ..Params::default() };
    runner.run(py, |ctx| pca::fit(x, &params, ctx)?.transform(x, ctx))
}

/// A [`truncated_svd::Model`] on its way to Python, with the coordinates of the training rows.
#[derive(IntoPyObject)]
struct SvdModel {
    components: Matrix<f64>,
    singular_values: Array<f64>,
    explained_variance: Array<f64>,
    explained_variance_ratio: Array<f64>,
    components_suit_float32: bool,
    converged: bool,
    coordinates: Matrix<f64>,
}

/// Finds the leading singular vectors of `x`.
#[pyfunction]
fn fit_truncated_svd(
    py: Python,
    x: NumpyData,
    n_components: usize,
    runner: Runner,
) -> PyResult<SvdModel> {
    let x = x.data()?;
    let params = truncated_svd::Params { n_components };
    let (model, coordinates) =
        runner.run(py, |ctx| truncated_svd::fit_transform(x, &params, ctx))?;
    Ok(SvdModel {
        components: model.components,
        singular_values: Array(model.singular_values),
        explained_variance: Array(model.explained_variance),
        explained_variance_ratio: Array(model.explained_variance_ratio),
        components_suit_float32: model.components_suit_f32,
        converged: model.converged,
        coordinates,
    })
}

/// The coordinates of the rows of `x`, in the type of `x`.
#[pyfunction]
fn transform(model: Bound<PyAny>, x: Queries, runner: Runner) -> PyResult<Py<PyAny>> {
    fn run<C: Float>(
        py: Python,
        model: Projection<C>,
        x: Queries,
        runner: Runner,
    ) -> PyResult<Py<PyAny>> {
        let x = match &x {
            Queries::Ready(x) => x.data()?,
            Queries::Unconverted(x) => {
                return with_table!(x, x => {
                    runner.run(py, |ctx| model.transform_unconverted(x, ctx))?.into_py_any(py)
                });
            }
        };
        if x.is_f32() {
            runner.run(py, |ctx| model.transform::<f32>(x, ctx))?.into_py_any(py)
        } else {
            runner.run(py, |ctx| model.transform::<f64>(x, ctx))?.into_py_any(py)
        }
    }
    with_projection!(model, projection => run(model.py(), projection, x, runner))
}

/// The rows that have the coordinates `x`, in the type of `x`.
#[pyfunction]
fn inverse_transform(model: Bound<PyAny>, x: NumpyData, runner: Runner) -> PyResult<Py<PyAny>> {
    let py = model.py();
    let x = x.data()?;
    with_projection!(model, projection => if x.is_f32() {
        runner.run(py, |ctx| projection.inverse_transform::<f32>(x, ctx))?.into_py_any(py)
    } else {
        runner.run(py, |ctx| projection.inverse_transform::<f64>(x, ctx))?.into_py_any(py)
    })
}

/// The covariance matrix of the fitted Gaussian.
#[pyfunction]
fn covariance(py: Python, model: PcaProjection, runner: Runner) -> PyResult<Matrix<f64>> {
    let model = model.view()?;
    runner.run(py, |ctx| model.covariance(ctx))
}

/// The inverse of the [`covariance`].
#[pyfunction]
fn precision(py: Python, model: PcaProjection, runner: Runner) -> PyResult<Matrix<f64>> {
    let model = model.view()?;
    runner.run(py, |ctx| model.precision(ctx))
}

/// The log density of each row under the fitted Gaussian.
#[pyfunction]
fn score_samples(
    py: Python,
    model: PcaProjection,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let model = model.view()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.score_samples(x, ctx)).map(Array)
}

#[pymodule(submodule, name = "decomposition")]
pub(super) mod module {
    #[pymodule_export]
    use super::{
        covariance, fit_pca, fit_pca_to_statistics, fit_pca_to_statistics_so_far,
        fit_truncated_svd, inverse_transform, is_in_safe_range, precision, principal_coordinates,
        score_samples, transform, update_pca,
    };
}
