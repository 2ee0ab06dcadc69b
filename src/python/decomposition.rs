//! Bindings for PCA.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, fields, matrix, values};
use super::runner::Runner;
use crate::decomposition::pca::{self, Components, Model, Params, Projection};
use crate::linalg::statistics::SufficientStatistics;
use crate::{Context, Data, Float, Matrix};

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

impl<'py> IntoPyObject<'py> for Model {
    type Target = PyDict;
    type Output = Bound<'py, PyDict>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        fields!(py,
            mean: Array(self.mean),
            components: self.components,
            singular_values: Array(self.singular_values),
            explained_variance: Array(self.explained_variance),
            explained_variance_ratio: Array(self.explained_variance_ratio),
            noise_variance: self.noise_variance,
            var: Array(self.feature_variances),
            mean_suits_float32: self.suits_f32.mean,
            components_suit_float32: self.suits_f32.components,
            n_samples: self.n_samples,
            converged: self.converged,
            scatter: self.statistics,
        )
    }
}

/// Finds the principal components of `x`.
#[pyfunction]
pub(super) fn pca_fit(
    py: Python,
    x: NumpyData,
    components: Components,
    full_svd: bool,
    runner: Runner,
) -> PyResult<Model> {
    let x = x.data()?;
    let params = Params { n_components: components, full_svd, ..Params::default() };
    runner.run(py, |ctx| pca::fit(x, &params, ctx))
}

/// Fits the rows that some statistics summarise. Unless `is_final`, more rows may follow.
#[pyfunction]
pub(super) fn pca_solve(
    py: Python,
    scatter: SufficientStatistics,
    components: Components,
    full_svd: bool,
    is_final: bool,
    runner: Runner,
) -> PyResult<Model> {
    let params = Params { n_components: components, full_svd, ..Params::default() };
    let fit = if is_final { pca::fit_statistics } else { pca::fit_statistics_so_far };
    runner.run(py, |ctx| fit(scatter, &params, ctx))
}

/// `(mean, components, explained_variance, noise_variance, whiten)`.
#[derive(FromPyObject)]
pub(super) struct ProjectionParts<'py>(
    NumpyVector<'py, f64>,
    NumpyMatrix<'py, f64>,
    NumpyVector<'py, f64>,
    f64,
    bool,
);

impl ProjectionParts<'_> {
    fn projection(&self) -> PyResult<Projection<'_>> {
        let Self(mean, components, explained_variance, noise_variance, whiten) = self;
        Ok(Projection {
            mean: values(mean)?,
            components: matrix(components)?,
            explained_variance: values(explained_variance)?,
            noise_variance: *noise_variance,
            whiten: *whiten,
        })
    }
}

/// The coordinates of `x`, or with `inverse` the rows that have them, in the type of `x`.
#[pyfunction]
pub(super) fn pca_transform(
    py: Python,
    model: ProjectionParts,
    x: NumpyData,
    inverse: bool,
    runner: Runner,
) -> PyResult<Py<PyAny>> {
    fn apply<O: Float>(
        model: Projection,
        x: Data,
        inverse: bool,
        ctx: Context,
    ) -> crate::Result<Matrix<O>> {
        if inverse { model.inverse_transform(x, ctx) } else { model.transform(x, ctx) }
    }
    let model = model.projection()?;
    let x = x.data()?;
    if x.is_f32() {
        runner.run(py, |ctx| apply::<f32>(model, x, inverse, ctx))?.into_py_any(py)
    } else {
        runner.run(py, |ctx| apply::<f64>(model, x, inverse, ctx))?.into_py_any(py)
    }
}

/// The covariance of the fitted Gaussian, or with `inverse` its precision.
#[pyfunction]
pub(super) fn pca_covariance(
    py: Python,
    model: ProjectionParts,
    inverse: bool,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = model.projection()?;
    runner.run(py, |ctx| if inverse { model.precision(ctx) } else { model.covariance(ctx) })
}

/// The log density of each row under the fitted Gaussian.
#[pyfunction]
pub(super) fn pca_log_densities(
    py: Python,
    model: ProjectionParts,
    x: NumpyData,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let model = model.projection()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.score_samples(x, ctx)).map(Array)
}

#[pymodule(submodule, name = "decomposition")]
pub(super) mod module {
    #[pymodule_export]
    use super::{pca_covariance, pca_fit, pca_log_densities, pca_solve, pca_transform};
}
