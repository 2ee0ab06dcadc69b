//! Borrowing a dense table that is stored by columns, or that holds integers.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::convert::{NumpyData, NumpyMatrix};
use super::runner::Runner;

/// An [`Unconverted`](crate::data::Unconverted) table whose array is NumPy's.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct UnconvertedArray<'py> {
    pub stored: Numbers<'py>,
    pub is_by_column: bool,
}

/// Rows to predict, which the core may have to convert.
pub(super) enum Queries<'py> {
    Ready(NumpyData<'py>),
    Unconverted(UnconvertedArray<'py>),
}

impl<'py> FromPyObject<'_, 'py> for Queries<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if object.is_instance_of::<PyDict>() && object.contains("stored")? {
            object.extract().map(Self::Unconverted)
        } else {
            object.extract().map(Self::Ready)
        }
    }
}

pub(super) enum Numbers<'py> {
    F64(NumpyMatrix<'py, f64>),
    F32(NumpyMatrix<'py, f32>),
    I64(NumpyMatrix<'py, i64>),
    I32(NumpyMatrix<'py, i32>),
    U8(NumpyMatrix<'py, u8>),
}

impl<'py> FromPyObject<'_, 'py> for Numbers<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let array = object.extract().map(Self::F64);
        let array = array.or_else(|_| object.extract().map(Self::F32));
        let array = array.or_else(|_| object.extract().map(Self::I64));
        let array = array.or_else(|_| object.extract().map(Self::I32));
        array.or_else(|_| object.extract().map(Self::U8))
    }
}

/// Evaluates an expression with the table of an [`UnconvertedArray`], whatever its type.
macro_rules! with_table {
    ($array:expr, $table:ident => $body:expr) => {
        with_table!($array, $table => $body, F64 F32 I64 I32 U8)
    };
    ($array:expr, $table:ident => $body:expr, $($variant:ident)*) => {
        match &$array.stored {$(
            $crate::python::unconverted::Numbers::$variant(stored) => {
                let stored = $crate::python::convert::matrix(stored)?;
                let is_by_column = $array.is_by_column;
                let $table = $crate::data::Unconverted { stored, is_by_column };
                $body
            }
        )*}
    };
}
pub(super) use with_table;

/// A copy of the table, as floats in C order.
#[pyfunction]
pub(super) fn converted(py: Python, x: UnconvertedArray, runner: Runner) -> PyResult<Py<PyAny>> {
    with_table!(x, table => runner.run(py, |ctx| table.converted(ctx))?.into_py_any(py))
}
