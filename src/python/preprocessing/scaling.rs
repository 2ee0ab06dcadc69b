//! The statistics that scalers learn, and the scaling of a sparse matrix.
//!
//! Python holds the moments of the columns as a matrix, with a [`Spread`] in each row.

use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::writer::NumbersBlock;
use crate::data::{Weights, typed};
use crate::error::require_size;
use crate::preprocessing::scaling::min_max::{self, Extrema};
use crate::preprocessing::scaling::spread::Spread;
use crate::preprocessing::scaling::{apply, standard};
use crate::python::convert::{
    Array, NumpyData, NumpyMatrix, NumpyVector, matrix, optional_values, values,
};
use crate::python::runner::Runner;
use crate::{Matrix, Result, Rows, memory};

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

/// The moments of two sets of rows taken together.
#[pyfunction]
pub(super) fn merge_moments(
    first: NumpyMatrix<f64>,
    second: NumpyMatrix<f64>,
) -> PyResult<Matrix<f64>> {
    let first = borrow_moments(&first)?;
    let second = borrow_moments(&second)?;
    require_size("the number of features", second.len(), first.len())?;
    let merged = first.iter().zip(second).map(|(first, &second)| first.merged(second));
    Ok(flatten_moments(memory::collect(merged)?)?)
}

/// A [`standard::Model`] on its way to Python, with the total weight of each column's values.
#[derive(IntoPyObject)]
pub(super) struct Standardization {
    weight: Array<f64>,
    mean: Array<f64>,
    variance: Array<f64>,
    scale: Array<f64>,
}

/// The standardisation that follows from some moments.
#[pyfunction]
pub(super) fn standardization(
    moments: NumpyMatrix<f64>,
    with_mean: bool,
    with_std: bool,
) -> PyResult<Standardization> {
    let moments = borrow_moments(&moments)?;
    let model = standard::Model::of(moments, &standard::Params { with_mean, with_std })?;
    Ok(Standardization {
        weight: Array(memory::collect(moments.iter().map(|column| column.moments.weight))?),
        mean: Array(model.mean),
        variance: Array(model.variance),
        scale: Array(model.scale),
    })
}

/// The stored values of a sparse matrix, divided by their columns' scales or else multiplied.
#[pyfunction]
#[pyo3(signature = (x, scales, runner, *, is_inverse))]
pub(super) fn scale_sparse(
    py: Python,
    x: NumpyData,
    scales: NumpyVector<f64>,
    runner: Runner,
    is_inverse: bool,
) -> PyResult<Py<PyAny>> {
    let x = x.data()?;
    let scales = values(&scales)?;
    typed!(x, rows => {
        let Rows::Sparse(matrix) = rows else {
            return Err(PyValueError::new_err("expected a sparse matrix"));
        };
        let scaled = runner.run(py, |ctx| {
            x.check_allowing_nan(ctx)?;
            apply::sparse(matrix, scales, is_inverse, ctx)
        })?;
        Array(scaled).into_py_any(py)
    })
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
