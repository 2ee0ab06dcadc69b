//! Bindings for the sufficient statistics of least squares and PCA.
//!
//! Python holds them as the tuple `(n_samples, total_weight, n_features, input_epsilon, origin,
//! mean_offset, scatter, gram_errors)`.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::linear::SufficientStatistics;
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, owned_matrix, values,
};
use crate::python::runner::Runner;
use crate::{Context, memory};

type StatisticsTuple<'py> = (
    usize,
    f64,
    usize,
    f64,
    NumpyVector<'py, f64>,
    NumpyVector<'py, f64>,
    NumpyMatrix<'py, f64>,
    Option<NumpyVector<'py, f64>>,
);

/// The tuple may come from a model file, so it is checked.
impl<'py> FromPyObject<'_, 'py> for SufficientStatistics {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let tuple: StatisticsTuple = object.extract()?;
        let (n_samples, total, n_features, input_epsilon, origin, offset, scatter, errors) = tuple;
        let statistics = Self {
            n_samples,
            total_weight: total,
            n_features,
            input_epsilon,
            origin: memory::copy(values(&origin)?)?,
            mean_offset: memory::copy(values(&offset)?)?,
            scatter: owned_matrix(&scatter)?,
            gram_errors: optional_values(&errors)?.map(<[f64]>::to_vec),
        };
        statistics.check()?;
        Ok(statistics)
    }
}

impl<'py> IntoPyObject<'py> for SufficientStatistics {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let tuple = (
            self.n_samples,
            self.total_weight,
            self.n_features,
            self.input_epsilon,
            Array(self.origin),
            Array(self.mean_offset),
            self.scatter,
            self.gram_errors.map(Array),
        );
        tuple.into_pyobject(py)
    }
}

/// The statistics of one batch of rows.
#[pyfunction]
pub(super) fn scatter_of(
    py: Python,
    x: NumpyData,
    y: Option<NumpyMatrix<f64>>,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<SufficientStatistics> {
    let x = x.data()?;
    let y = y.as_ref().map(matrix).transpose()?;
    let weights = optional_values(&weights)?;
    runner.run(py, |ctx| SufficientStatistics::from_data(x, y, weights, ctx))
}

/// The statistics of two batches together.
#[pyfunction]
pub(super) fn scatter_merge(
    py: Python,
    first: SufficientStatistics,
    second: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    Ok(py.detach(|| memory::catch(|| first.merge(second, Context::with_threads(1))))?)
}

/// Converts the Gram matrix of collinear features, as format 1 of a model file stores it, to an R
/// factor.
#[pyfunction]
pub(super) fn scatter_of_collinear(
    py: Python,
    gram: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    Ok(py.detach(|| memory::catch(|| gram.assume_collinear()))?)
}
