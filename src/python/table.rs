//! Reads columns of Python objects (arrays of dtype `object`) without a Python loop over the cells.

use numpy::PyReadonlyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyDict, PyFloat, PyInt, PyList, PyString};

use super::convert::Array;
use crate::memory;

/// Above this magnitude, not every integer is exactly an `f64`.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

/// The number of cells between two checks for Ctrl-C, which take some milliseconds to read.
const CELLS_PER_SIGNAL_CHECK: usize = 1 << 16;

/// The most slots in the cache of codes by address, which then fits the L2 cache. File readers use
/// one object for all copies of a string, so most cells hit the cache and need no hashing.
const MAX_CACHE_SLOTS: usize = 1 << 14;

/// The code of a cell that is `None` or NaN.
const MISSING_CODE: i64 = -1;

/// A column of objects, with any stride.
type Cells<'py> = PyReadonlyArray1<'py, Py<PyAny>>;

/// What a cell holds. `Content` in `_table/columns.py` has the same values.
#[derive(Clone, Copy, PartialEq)]
#[repr(u8)]
enum Content {
    Missing,
    Number,
    Boolean,
    /// Text that spells a number.
    NumericText,
    /// Any other text.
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
        && let Ok(integer) = cell.extract::<i64>()
        && integer.unsigned_abs() <= MAX_EXACT_INTEGER
    {
        (Content::Number, integer as f64)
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

/// Cells as floats, with NaN for those that are missing, and the types that they had.
#[derive(IntoPyObject)]
pub(super) struct NumericCells {
    values: Array<f64>,
    has_boolean: bool,
    has_number: bool,
}

/// Returns `None` unless every cell is missing, a boolean, or a number that an `f64` holds exactly.
#[pyfunction]
pub(super) fn as_numbers(py: Python, cells: Cells) -> PyResult<Option<NumericCells>> {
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
    Ok(Some(NumericCells { values: Array(values), has_boolean, has_number }))
}

/// A dictionary encoding of some cells.
#[derive(IntoPyObject)]
pub(super) struct Factorized<'py> {
    /// Each cell's index in `uniques`, or -1 for `None` and NaN.
    codes: Array<i64>,
    /// The distinct cells, in order of first appearance.
    uniques: Bound<'py, PyList>,
}

/// Encodes cells as `pandas.factorize` does.
#[pyfunction]
pub(super) fn factorize<'py>(py: Python<'py>, cells: Cells<'py>) -> PyResult<Factorized<'py>> {
    let known_codes = PyDict::new(py);
    let codes = encode(py, cells, |cell| {
        let is_missing =
            !cell.is_exact_instance_of::<PyString>() && read_number(cell).0 == Content::Missing;
        if is_missing { Ok(MISSING_CODE) } else { code_of(cell, &known_codes).map(i64::from) }
    })?;
    Ok(Factorized { codes: Array(codes), uniques: known_codes.keys() })
}

/// A dictionary encoding in which missing values are values too.
#[derive(IntoPyObject)]
pub(super) struct DistinctCells<'py> {
    /// Each cell's index in `values`.
    codes: Array<u32>,
    /// The distinct cells, in order of first appearance.
    values: Bound<'py, PyList>,
}

/// Encodes cells by Python's equality, except that every float that is NaN becomes `nan`.
#[pyfunction]
pub(super) fn distinct_cells<'py>(
    cells: Cells<'py>,
    nan: Bound<'py, PyAny>,
) -> PyResult<DistinctCells<'py>> {
    let known_codes = PyDict::new(nan.py());
    let codes = encode(nan.py(), cells, |cell| {
        let is_nan = cell.cast::<PyFloat>().is_ok_and(|float| float.value().is_nan());
        code_of(if is_nan { &nan } else { cell }, &known_codes)
    })?;
    Ok(DistinctCells { codes: Array(codes), values: known_codes.keys() })
}

/// The code of each cell. An object that was met recently is not passed to `new_code` again.
fn encode<'py, Code: Copy + Default>(
    py: Python<'py>,
    cells: Cells<'py>,
    new_code: impl Fn(&Bound<'py, PyAny>) -> PyResult<Code>,
) -> PyResult<Vec<Code>> {
    let cells = cells.as_array();
    let mut codes = memory::with_capacity(cells.len())?;
    let mut cache =
        vec![CachedCode::default(); MAX_CACHE_SLOTS.min(cells.len().next_power_of_two())];
    let mask = cache.len() - 1;

    for (row, cell) in cells.iter().enumerate() {
        if row % CELLS_PER_SIGNAL_CHECK == 0 {
            py.check_signals()?;
        }
        // Objects are at least 16 bytes apart, so the hash drops four bits. It folds in the bits
        // above those that index the largest cache.
        let address = cell.as_ptr().addr();
        let slot = &mut cache[((address >> 4) ^ (address >> 18)) & mask];
        if slot.address != address {
            let code = new_code(&cell.bind(py).clone())?;
            *slot = CachedCode { address, code };
        }
        codes.push(slot.code);
    }
    Ok(codes)
}

/// The code of the object at an address. An empty slot has the address 0.
#[derive(Clone, Copy, Default)]
struct CachedCode<Code> {
    address: usize,
    code: Code,
}

/// The code of `cell` in `known_codes`, to which it is added if it is new.
fn code_of(cell: &Bound<PyAny>, known_codes: &Bound<PyDict>) -> PyResult<u32> {
    if let Some(code) = known_codes.get_item(cell)? {
        return code.extract();
    }
    let code = u32::try_from(known_codes.len())?;
    known_codes.set_item(cell, code)?;
    Ok(code)
}

/// The [`Content`] of each cell, and its numeric value or else NaN.
#[derive(IntoPyObject)]
pub(super) struct ParsedCells {
    contents: Array<u8>,
    numbers: Array<f64>,
}

/// Classifies each cell, and reads the number that it is or spells.
#[pyfunction]
pub(super) fn parse(cells: Bound<PyList>) -> PyResult<ParsedCells> {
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
    Ok(ParsedCells { contents: Array(contents), numbers: Array(values) })
}

#[pymodule(submodule, name = "table")]
pub(super) mod module {
    #[pymodule_export]
    use super::{as_numbers, distinct_cells, factorize, parse};
}
