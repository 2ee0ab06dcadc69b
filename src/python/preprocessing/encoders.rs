//! Bindings for the encoders of categories.

use numpy::ndarray::ArrayView2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::Matrix;
use crate::preprocessing::factorize::{self as encoding, FixedCells};
use crate::preprocessing::{one_hot, ordinal};
use crate::python::convert::{Array, NumpyData, NumpyMatrix, NumpyVector, values};
use crate::python::runner::Runner;

/// A vector of any fixed dtype and any stride, with a row of adjacent bytes for each cell.
struct Bytes<'a>(ArrayView2<'a, u8>);

impl FixedCells for Bytes<'_> {
    #[inline(always)]
    fn cell(&self, row: usize) -> &[u8] {
        self.0.row(row).to_slice().unwrap_or_default()
    }

    fn contiguous(&self) -> Option<&[u8]> {
        self.0.to_slice()
    }
}

/// An [`encoding::Factorization`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct Factorization {
    codes: Array<u32>,
    first_rows: Array<usize>,
}

/// The dictionary encoding of each of some vectors of one length, which are viewed as bytes.
#[pyfunction]
pub(super) fn factorize(
    py: Python,
    columns: Vec<NumpyMatrix<u8>>,
    runner: Runner,
) -> PyResult<Vec<Factorization>> {
    let columns: Vec<_> = columns.iter().map(|column| Bytes(column.as_array())).collect();
    let n_rows = columns.first().map_or(0, |column| column.0.nrows());
    let is_valid = |Bytes(bytes): &Bytes| {
        bytes.nrows() == n_rows && (bytes.ncols() <= 1 || bytes.strides()[1] == 1)
    };
    if !columns.iter().all(is_valid) {
        return Err(PyValueError::new_err("expected equally many cells of adjacent bytes"));
    }
    let encoded = runner.run(py, |ctx| encoding::factorize(&columns, n_rows, ctx))?;
    let to_python = |column: encoding::Factorization| Factorization {
        codes: Array(column.codes),
        first_rows: Array(column.first_rows),
    };
    Ok(encoded.into_iter().map(to_python).collect())
}

/// How many of the `codes` are each of the first `n_codes`.
#[pyfunction]
pub(super) fn count_codes(codes: NumpyVector<u32>, n_codes: usize) -> PyResult<Array<i64>> {
    Ok(Array(encoding::count_codes(values(&codes)?, n_codes)?))
}

/// An [`ordinal::LabelIndices`] on its way to Python.
#[derive(IntoPyObject)]
pub(super) struct LabelIndices {
    indices: Matrix<i64>,
    are_all_found: bool,
}

/// For each ordinal code of `x`, the index of its label among those of all features, or -1.
#[pyfunction]
pub(super) fn label_indices(
    py: Python,
    x: NumpyData,
    starts: NumpyVector<i64>,
    runner: Runner,
) -> PyResult<LabelIndices> {
    let x = x.data()?;
    let starts = values(&starts)?;
    let found = runner.run(py, |ctx| ordinal::label_indices(x, starts, ctx))?;
    Ok(LabelIndices { indices: found.indices, are_all_found: found.are_all_found })
}

/// For each row of `x` and each feature, which of the feature's columns is hot, or -1.
#[pyfunction]
pub(super) fn hot_columns(
    py: Python,
    x: NumpyData,
    widths: Vec<usize>,
    runner: Runner,
) -> PyResult<Matrix<i64>> {
    let x = x.data()?;
    runner.run(py, |ctx| one_hot::hot_columns(x, &widths, ctx))
}
