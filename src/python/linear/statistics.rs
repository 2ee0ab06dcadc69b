//! Bindings that compute and merge the sufficient statistics of least squares and PCA.

use pyo3::prelude::*;

use crate::python::convert::{NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values};
use crate::python::runner::Runner;
use crate::python::statistics::SufficientStatistics;
use crate::{Context, linear, memory};

/// The statistics of one batch of rows.
#[pyfunction]
pub(super) fn compute_statistics(
    py: Python,
    x: NumpyData,
    y: Option<NumpyMatrix<f64>>,
    weights: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<SufficientStatistics> {
    let x = x.data()?;
    let y = y.as_ref().map(matrix).transpose()?;
    let weights = optional_values(&weights)?;
    runner
        .run(py, |ctx| linear::SufficientStatistics::from_data(x, y, weights, ctx))
        .map(Into::into)
}

/// The statistics of two batches together.
#[pyfunction]
pub(super) fn merge_statistics(
    py: Python,
    first: SufficientStatistics,
    second: SufficientStatistics,
    runner: Runner,
) -> PyResult<SufficientStatistics> {
    let first = first.checked()?;
    let second = second.checked()?;
    runner.run(py, |ctx| first.merge(second, ctx)).map(Into::into)
}

/// Converts the Gram matrix of collinear features, as format 1 of a model file stores it, to an R
/// factor.
#[pyfunction]
pub(super) fn assume_collinear(
    py: Python,
    statistics: SufficientStatistics,
) -> PyResult<SufficientStatistics> {
    let statistics = statistics.checked()?;
    let convert = || statistics.assume_collinear(Context::with_threads(1));
    Ok(py.detach(|| memory::catch(convert))?.into())
}
