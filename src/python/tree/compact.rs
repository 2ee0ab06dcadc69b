//! Arrays that cross to Python in the narrowest type that holds them, for small pickles and files.

use numpy::Element;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::memory;
use crate::python::convert::Array;

/// Numbers that NumPy holds as `uint8`, `uint16` or `uint32` if they are all of that type.
pub(super) struct Compact<T>(pub Vec<T>);

impl<'py, T: Element + Copy + Into<f64>> IntoPyObject<'py> for Compact<T> {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let whole = |&number: &T| number.into() as u32;
        let is_whole =
            |number: &T| f64::from(whole(number)).to_bits() == (*number).into().to_bits();
        if !self.0.iter().all(is_whole) {
            return Array(self.0).into_bound_py_any(py);
        }

        let numbers = self.0.iter().map(whole);
        match numbers.clone().fold(0, u32::max) {
            ..0x100 => narrowed(py, numbers.map(|number| number as u8)),
            0x100..0x1_0000 => narrowed(py, numbers.map(|number| number as u16)),
            _ => narrowed(py, numbers),
        }
    }
}

fn narrowed<N: Element>(py: Python, numbers: impl Iterator<Item = N>) -> PyResult<Bound<PyAny>> {
    Array(memory::collect(numbers)?).into_bound_py_any(py)
}

impl<T: Element + Copy + From<u32>> FromPyObject<'_, '_> for Compact<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(match object.getattr("itemsize")?.extract()? {
            1 => widened::<u8, T>(object)?,
            2 => widened::<u16, T>(object)?,
            4 => widened::<u32, T>(object)?,
            _ => object.extract::<Array<T>>()?.0,
        }))
    }
}

fn widened<N, T>(object: Borrowed<PyAny>) -> PyResult<Vec<T>>
where
    N: Element + Copy + Into<u32>,
    T: From<u32>,
{
    let Array::<N>(numbers) = object.extract()?;
    Ok(memory::collect(numbers.into_iter().map(|number| T::from(number.into())))?)
}
