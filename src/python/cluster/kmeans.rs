//! Bindings for K-means on rows in memory, and for prediction from its centres.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::cluster::kmeans::{self, Init, predict};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, into_int32, matrix, optional_values,
};
use crate::python::error::unknown_option;
use crate::python::runner::Runner;
use crate::{Matrix, Metric, memory};

/// [`kmeans::Params`], with the method of initialisation by name.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct KMeansParams<'py> {
    n_clusters: usize,
    init: String,
    /// The number of runs, unless `init` is "given".
    n_init: usize,
    /// The initial centres of each run, if `init` is "given".
    initial_centers: Vec<NumpyMatrix<'py, f64>>,
    metric: Metric,
    max_iter: usize,
    tol: f64,
    seed: u64,
}

impl KMeansParams<'_> {
    pub fn into_params(self) -> PyResult<kmeans::Params> {
        let Self { n_clusters, metric, max_iter, tol, seed, .. } = self;
        let init = match self.init.as_str() {
            "k-means++" => Init::KMeansPlusPlus(self.n_init),
            "random" => Init::Random(self.n_init),
            "given" => Init::Given(
                self.initial_centers.iter().map(owned_centers).collect::<PyResult<_>>()?,
            ),
            other => Err(unknown_option("init", other))?,
        };
        Ok(kmeans::Params { n_clusters, init, metric, max_iter, tol, seed })
    }
}

#[derive(IntoPyObject)]
pub(super) struct FittedKMeans {
    centers: Matrix<f64>,
    labels: Array<i32>,
    inertia: f64,
    n_iter: usize,
    converged: bool,
}

#[pyfunction]
pub(super) fn kmeans_fit(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    params: KMeansParams,
    runner: Runner,
) -> PyResult<FittedKMeans> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let params = params.into_params()?;
    let kmeans::Model { centers, labels, inertia, n_iter, converged, .. } =
        runner.run(py, |ctx| kmeans::fit(x, weights, &params, ctx))?;
    Ok(FittedKMeans { centers, labels: into_int32(labels), inertia, n_iter, converged })
}

/// The index of the nearest centre to each row.
#[pyfunction]
pub(super) fn kmeans_predict(
    py: Python,
    x: NumpyData,
    centers: NumpyData,
    metric: Metric,
    runner: Runner,
) -> PyResult<Array<i32>> {
    let x = x.data()?;
    let centers = centers.data()?;
    runner.run(py, |ctx| predict::labels(x, centers, metric, ctx)).map(into_int32)
}

/// The nearest centre to each row, and the total cost of that assignment.
#[derive(IntoPyObject)]
pub(super) struct Assignment {
    labels: Array<i32>,
    inertia: f64,
}

#[pyfunction]
pub(super) fn kmeans_score(
    py: Python,
    x: NumpyData,
    weights: Option<NumpyVector<f64>>,
    centers: NumpyData,
    metric: Metric,
    runner: Runner,
) -> PyResult<Assignment> {
    let x = x.data()?;
    let weights = optional_values(&weights)?;
    let centers = centers.data()?;
    let (labels, inertia) =
        runner.run(py, |ctx| predict::labels_and_inertia(x, weights, centers, metric, ctx))?;
    Ok(Assignment { labels: into_int32(labels), inertia })
}

/// The distance from each row to each centre, in the precision of `x`.
#[pyfunction]
pub(super) fn kmeans_transform(
    py: Python,
    x: NumpyData,
    centers: NumpyData,
    metric: Metric,
    runner: Runner,
) -> PyResult<Py<PyAny>> {
    let x = x.data()?;
    let centers = centers.data()?;
    if x.is_f32() {
        runner.run(py, |ctx| predict::distances::<f32>(x, centers, metric, ctx))?.into_py_any(py)
    } else {
        runner.run(py, |ctx| predict::distances::<f64>(x, centers, metric, ctx))?.into_py_any(py)
    }
}

/// Extracts a field of a struct that also goes back to Python, and so owns its matrix.
pub(super) fn copy_matrix(array: &Bound<PyAny>) -> PyResult<Matrix<f64>> {
    owned_centers(&array.extract()?)
}

/// A copy of some centres, which can be many megabytes.
fn owned_centers(array: &NumpyMatrix<f64>) -> PyResult<Matrix<f64>> {
    let centers = matrix(array)?;
    let mut values = memory::with_capacity(centers.values().len())?;
    memory::prefer_huge_pages(values.spare_capacity_mut());
    values.extend_from_slice(centers.values());
    Ok(Matrix::new(values, centers.n_rows(), centers.n_cols())?)
}
