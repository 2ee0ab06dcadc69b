//! Bindings for PCA.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{Array, Samples, Table, Vector, fields, matrix, values};
use super::runner::Runner;
use crate::decomposition::{self, Components, Model, Params, Projection};
use crate::linalg::statistics::SufficientStatistics;
use crate::{Context, Data, Float, Matrix};

/// `None`, a count, a share or `"mle"`.
impl FromPyObject<'_, '_> for Components {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        if object.is_none() {
            Ok(Self::All)
        } else if object.eq("mle")? {
            Ok(Self::MostLikely)
        } else {
            object.extract().map(Self::Count).or_else(|_| object.extract().map(Self::Share))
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
            explained_variance: Array(self.variances),
            explained_variance_ratio: Array(self.shares),
            noise_variance: self.noise_variance,
            var: Array(self.feature_variances),
            mean_suits_float32: self.mean_suits_f32,
            components_suit_float32: self.components_suit_f32,
            n_samples: self.n_rows,
            converged: self.converged,
            scatter: self.scatter,
        )
    }
}

#[pyfunction]
pub(super) fn pca_fit(
    py: Python,
    x: Samples,
    components: Components,
    full_svd: bool,
    runner: Runner,
) -> PyResult<Model> {
    let x = x.data()?;
    runner.run(py, |ctx| decomposition::fit(x, &Params { components, full_svd }, ctx))
}

#[pyfunction]
pub(super) fn pca_solve(
    py: Python,
    scatter: SufficientStatistics,
    components: Components,
    full_svd: bool,
    is_final: bool,
    runner: Runner,
) -> PyResult<Model> {
    runner.run(py, |ctx| {
        decomposition::solve(scatter, &Params { components, full_svd }, is_final, ctx)
    })
}

/// `(mean, components, variances, noise_variance, whiten)`.
#[derive(FromPyObject)]
pub(super) struct Parts<'py>(Vector<'py, f64>, Table<'py, f64>, Vector<'py, f64>, f64, bool);

impl Parts<'_> {
    fn projection(&self) -> PyResult<Projection<'_>> {
        let mean = values(&self.0)?;
        let components = matrix(&self.1)?;
        let variances = values(&self.2)?;
        Ok(Projection { mean, components, variances, noise_variance: self.3, whiten: self.4 })
    }
}

/// The result has the type of `x`.
#[pyfunction]
pub(super) fn pca_transform(
    py: Python,
    model: Parts,
    x: Samples,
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

#[pyfunction]
pub(super) fn pca_covariance(
    py: Python,
    model: Parts,
    inverse: bool,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let model = model.projection()?;
    runner.run(py, |ctx| model.covariance(inverse, ctx))
}

#[pyfunction]
pub(super) fn pca_log_densities(
    py: Python,
    model: Parts,
    x: Samples,
    runner: Runner,
) -> PyResult<Array<f64>> {
    let model = model.projection()?;
    let x = x.data()?;
    runner.run(py, |ctx| model.log_densities(x, ctx)).map(Array)
}
