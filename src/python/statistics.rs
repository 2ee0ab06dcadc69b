//! Bindings for the sufficient statistics of least squares and PCA.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use super::convert::{Array, Samples, Table, Vector, matrix, optional, owned_matrix, values};
use super::runner::Runner;
use crate::linear::SufficientStatistics;
use crate::{Context, memory};

/// `(n_rows, weight, n_features, epsilon, origin, offset, matrix, noise)`.
impl<'py> FromPyObject<'_, 'py> for SufficientStatistics {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        type Parts<'py> = (
            usize,
            f64,
            usize,
            f64,
            Vector<'py, f64>,
            Vector<'py, f64>,
            Table<'py, f64>,
            Option<Vector<'py, f64>>,
        );
        let (n_rows, weight, n_features, epsilon, origin, offset, matrix, noise): Parts =
            object.extract()?;
        let origin = memory::copy(values(&origin)?)?;
        let offset = memory::copy(values(&offset)?)?;
        let matrix = owned_matrix(&matrix)?;
        let noise = optional(&noise)?.map(<[f64]>::to_vec);
        let scatter = Self { n_rows, weight, n_features, epsilon, origin, offset, matrix, noise };
        Ok(scatter.check().map(|()| scatter)?)
    }
}

impl<'py> IntoPyObject<'py> for SufficientStatistics {
    type Target = PyTuple;
    type Output = Bound<'py, PyTuple>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let Self { n_rows, weight, n_features, epsilon, origin, offset, matrix, noise } = self;
        (
            n_rows,
            weight,
            n_features,
            epsilon,
            Array(origin),
            Array(offset),
            matrix,
            noise.map(Array),
        )
            .into_pyobject(py)
    }
}

#[pyfunction]
pub(super) fn scatter_of(
    py: Python,
    x: Samples,
    y: Option<Table<f64>>,
    weights: Option<Vector<f64>>,
    runner: Runner,
) -> PyResult<SufficientStatistics> {
    let x = x.data()?;
    let y = y.as_ref().map(matrix).transpose()?;
    let weights = optional(&weights)?;
    runner.run(py, |ctx| SufficientStatistics::of(x, y, weights, ctx))
}

#[pyfunction]
pub(super) fn scatter_merge(
    py: Python,
    first: SufficientStatistics,
    second: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    Ok(py.detach(|| memory::catch(|| first.merged(second, Context::with_threads(1))))?)
}

#[pyfunction]
pub(super) fn scatter_of_collinear(
    py: Python,
    gram: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    Ok(py.detach(|| memory::catch(|| gram.into_collinear()))?)
}
