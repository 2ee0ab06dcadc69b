//! Columns of Python objects, read without a step of the interpreter for each cell.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use super::convert::Array;
use crate::memory;

/// Past this size, not every whole number is a float.
const MOST_EXACT: u64 = 1 << 53;

/// The cells between two looks for Ctrl-C: some milliseconds.
const SIGNAL_PERIOD: usize = 1 << 16;

/// The objects whose codes are remembered by address. Readers of files use one object for all copies
/// of a string, and this table stays in the second-level cache.
const REMEMBERED: usize = 1 << 14;

/// A vector of objects, with any stride.
type Cells<'py> = PyReadonlyArray1<'py, Py<PyAny>>;

/// What a cell holds. `Content` in `_table/columns.py` has the same values.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Content {
    Missing,
    Number,
    Boolean,
    NumericText,
    Word,
    /// Any other object, which Python has to look at.
    Other,
}

/// The content of a cell that is not text, and its value if that is a float exactly.
fn read_number(cell: &Bound<PyAny>) -> (Content, f64) {
    if let Ok(float) = cell.cast::<PyFloat>() {
        let value = float.value();
        (if value.is_nan() { Content::Missing } else { Content::Number }, value)
    } else if cell.is_none() {
        (Content::Missing, f64::NAN)
    } else if let Ok(boolean) = cell.cast::<PyBool>() {
        (Content::Boolean, boolean.is_true().into())
    } else if cell.is_instance_of::<PyInt>()
        && let Ok(whole) = cell.extract::<i64>()
        && whole.unsigned_abs() <= MOST_EXACT
    {
        (Content::Number, whole as f64)
    } else {
        (Content::Other, f64::NAN)
    }
}

/// The content of some text, and its value if it spells a number. Blank text is missing.
fn read_text(text: &str) -> (Content, f64) {
    let text = text.trim();
    match text.parse::<f64>() {
        // "Nan" is a name, and no program's way to write NaN.
        Ok(_) if text == "Nan" => (Content::Word, f64::NAN),
        Ok(value) if value.is_nan() => (Content::Missing, value),
        Ok(value) => (Content::NumericText, value),
        Err(_) if text.is_empty() => (Content::Missing, f64::NAN),
        // Python knows the digits of other scripts.
        Err(_) if !text.is_ascii() && !text.chars().any(char::is_alphabetic) => {
            (Content::Other, f64::NAN)
        }
        Err(_) => (Content::Word, f64::NAN),
    }
}

/// The cells as floats, if each is missing or is a number that a float holds exactly; and whether any
/// is a boolean and whether any is another number.
#[pyfunction]
pub(super) fn cells_as_numbers(
    py: Python,
    cells: Cells,
) -> PyResult<Option<(Array<f64>, bool, bool)>> {
    let cells = cells.as_array();
    let mut values = memory::with_capacity(cells.len())?;
    let mut has_boolean = false;
    let mut has_number = false;
    for cell in &cells {
        let (content, value) = read_number(cell.bind(py));
        if content == Content::Other {
            return Ok(None);
        }
        has_boolean |= content == Content::Boolean;
        has_number |= content == Content::Number;
        values.push(value);
    }
    Ok(Some((Array(values), has_boolean, has_number)))
}

/// Each cell's index among the distinct ones, which is -1 for None and NaN; and those distinct cells.
#[pyfunction]
pub(super) fn cells_factorize<'py>(
    py: Python<'py>,
    cells: Cells<'py>,
) -> PyResult<(Array<i64>, Bound<'py, PyList>)> {
    let cells = cells.as_array();
    let indices = PyDict::new(py);
    let mut codes = memory::with_capacity(cells.len())?;
    let mut recent = vec![(0, 0); REMEMBERED.min(cells.len().next_power_of_two())];
    let mask = recent.len() - 1;
    for (row, cell) in cells.iter().enumerate() {
        if row % SIGNAL_PERIOD == 0 {
            py.check_signals()?;
        }
        // Objects are at least 16 bytes apart.
        let address = cell.as_ptr().addr();
        let slot = &mut recent[((address >> 4) ^ (address >> 18)) & mask];
        if slot.0 != address {
            *slot = (address, code_of(cell.bind(py).clone(), &indices)?);
        }
        codes.push(slot.1);
    }
    Ok((Array(codes), indices.keys()))
}

/// The index of a `cell` among the distinct ones so far, which it joins if it is new.
fn code_of(cell: Bound<PyAny>, indices: &Bound<PyDict>) -> PyResult<i64> {
    if !cell.is_exact_instance_of::<PyString>() && read_number(&cell).0 == Content::Missing {
        return Ok(-1);
    }
    if let Some(index) = indices.get_item(&cell)? {
        return index.extract();
    }
    let index = indices.len() as i64;
    indices.set_item(cell, index).map(|()| index)
}

/// The content of each cell, and its value as a number, or else NaN.
#[pyfunction]
pub(super) fn cells_parse(cells: Bound<PyList>) -> PyResult<(Array<u8>, Array<f64>)> {
    let mut contents = memory::with_capacity(cells.len())?;
    let mut values = memory::with_capacity(cells.len())?;
    for cell in &cells {
        let (content, value) = match cell.cast_exact::<PyString>() {
            // Text with a lone surrogate has no UTF-8.
            Ok(text) => text.to_str().map_or((Content::Word, f64::NAN), read_text),
            Err(_) => read_number(&cell),
        };
        contents.push(content as u8);
        values.push(value);
    }
    Ok((Array(contents), Array(values)))
}
