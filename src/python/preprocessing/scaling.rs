//! The statistics that scalers learn, and the scaling of a sparse matrix.
//!
//! Python holds the moments of the columns as a matrix, with a [`Spread`] in each row.

use numpy::PyReadwriteArray2;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use super::writer::NumbersBlock;
use crate::data::Weights;
use crate::error::require_size;
use crate::preprocessing::scaling::min_max::{self, Extrema};
use crate::preprocessing::scaling::spread::Spread;
use crate::preprocessing::scaling::{apply, standard};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, records_mut, values,
};
use crate::python::runner::Runner;
use crate::{Matrix, Result};

const VALUES_PER_MOMENTS: usize = size_of::<Spread>() / size_of::<f64>();

fn borrow_moments<'a>(array: &'a NumpyMatrix<f64>) -> PyResult<&'a [Spread]> {
    let flat = matrix(array)?;
    require_size("the number of moments of a column", flat.n_cols(), VALUES_PER_MOMENTS)?;
    Ok(bytemuck::cast_slice(flat.values()))
}

fn flatten_moments(moments: Vec<Spread>) -> Result<Matrix<f64>> {
    let n_cols = moments.len();
    Matrix::new(bytemuck::cast_vec(moments), n_cols, VALUES_PER_MOMENTS)
}

/// The moments of the columns of a dense table. Every weight may be zero.
#[pyfunction]
pub(super) fn dense_moments(
    py: Python,
    x: NumbersBlock,
    sample_weight: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.view()?;
    let weights = Weights::allowing_all_zero(optional_values(&sample_weight)?, x.grid.n_rows)?;
    runner.run(py, |ctx| flatten_moments(standard::dense_moments(&x, weights, ctx)?))
}

/// As [`dense_moments`], for a sparse matrix.
#[pyfunction]
pub(super) fn sparse_moments(
    py: Python,
    x: NumpyData,
    sample_weight: Option<NumpyVector<f64>>,
    runner: Runner,
) -> PyResult<Matrix<f64>> {
    let x = x.data()?;
    let weights = Weights::allowing_all_zero(optional_values(&sample_weight)?, x.n_rows())?;
    runner.run(py, |ctx| flatten_moments(standard::moments(x, weights, ctx)?))
}

/// Merges the moments of `other` rows into the `total`, in place.
#[pyfunction]
pub(super) fn merge_moments(
    py: Python,
    mut total: PyReadwriteArray2<f64>,
    other: NumpyMatrix<f64>,
    runner: Runner,
) -> PyResult<()> {
    let total = records_mut(&mut total)?;
    let other = borrow_moments(&other)?;
    runner.run(py, |ctx| standard::merge(total, other, ctx))
}

/// A [`standard::Model`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct Standardization {
    mean: Array<f64>,
    variance: Array<f64>,
    scale: Array<f64>,
}

/// The standardisation that follows from some moments.
#[pyfunction]
pub(super) fn standardization(
    py: Python,
    moments: NumpyMatrix<f64>,
    with_mean: bool,
    with_std: bool,
    runner: Runner,
) -> PyResult<Standardization> {
    let moments = borrow_moments(&moments)?;
    let params = standard::Params { with_mean, with_std };
    let model = runner.run(py, |ctx| standard::Model::of(moments, &params, ctx))?;
    Ok(Standardization {
        mean: Array(model.mean),
        variance: Array(model.variance),
        scale: Array(model.scale),
    })
}

/// The stored values of a sparse matrix, in either type of float.
#[derive(FromPyObject)]
pub(super) enum StoredValues<'py> {
    F64(NumpyVector<'py, f64>),
    F32(NumpyVector<'py, f32>),
}

/// Stored values, divided by the scales of their `columns` or else multiplied.
#[pyfunction]
#[pyo3(signature = (stored, columns, scales, runner, *, is_inverse))]
pub(super) fn scale_sparse(
    py: Python,
    stored: StoredValues,
    columns: NumpyVector<u32>,
    scales: NumpyVector<f64>,
    runner: Runner,
    is_inverse: bool,
) -> PyResult<Py<PyAny>> {
    let columns = values(&columns)?;
    let scales = values(&scales)?;
    match &stored {
        StoredValues::F64(stored) => {
            let stored = values(stored)?;
            Array(runner.run(py, |ctx| apply::sparse(stored, columns, scales, is_inverse, ctx))?)
                .into_py_any(py)
        }
        StoredValues::F32(stored) => {
            let stored = values(stored)?;
            Array(runner.run(py, |ctx| apply::sparse(stored, columns, scales, is_inverse, ctx))?)
                .into_py_any(py)
        }
    }
}

/// [`Extrema`] on their way to Python.
#[derive(IntoPyObject)]
pub(super) struct ColumnExtrema {
    min: Array<f64>,
    max: Array<f64>,
}

/// The smallest and the largest value of each column of a dense table.
#[pyfunction]
pub(super) fn column_extrema(
    py: Python,
    x: NumbersBlock,
    runner: Runner,
) -> PyResult<ColumnExtrema> {
    let x = x.view()?;
    let Extrema { min, max } = runner.run(py, |ctx| Extrema::of(&x, ctx))?;
    Ok(ColumnExtrema { min: Array(min), max: Array(max) })
}

/// The factors that stretch columns with these ends to `width`.
#[pyfunction]
pub(super) fn range_factors(
    min: NumpyVector<f64>,
    max: NumpyVector<f64>,
    width: f64,
) -> PyResult<Array<f64>> {
    Ok(Array(min_max::factors(values(&min)?, values(&max)?, width)?))
}

/// Whether `x * scale + intercepts` is still the map that takes each `min` to `low`.
#[pyfunction]
pub(super) fn maps_min_to_low(
    min: NumpyVector<f64>,
    scale: NumpyVector<f64>,
    intercepts: NumpyVector<f64>,
    low: f64,
) -> PyResult<bool> {
    Ok(min_max::maps_min_to_low(values(&min)?, values(&scale)?, values(&intercepts)?, low))
}
