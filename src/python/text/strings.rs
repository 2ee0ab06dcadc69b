//! Python's strings to and from bytes, lone surrogates included.

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::python::convert::Array;
use crate::text::Texts;

/// The strings between two checks for Ctrl-C.
const STRINGS_PER_CHECK: usize = 1 << 16;

/// [`Texts`] as two arrays.
#[derive(FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(super) struct PackedTerms {
    bytes: Array<u8>,
    offsets: Array<usize>,
}

impl PackedTerms {
    pub fn into_texts(self) -> crate::Result<Texts> {
        Texts::from_parts(self.bytes.0, self.offsets.0)
    }
}

impl From<Texts> for PackedTerms {
    fn from(texts: Texts) -> Self {
        let (bytes, offsets) = texts.into_parts();
        Self { bytes: Array(bytes), offsets: Array(offsets) }
    }
}

/// The bytes of a string. Borrowing them would leave a copy inside each string that is not ASCII.
pub(super) fn encode<'py>(string: &Bound<'py, PyString>) -> PyResult<Bound<'py, PyBytes>> {
    string.encode_utf8().or_else(|_| {
        let arguments = (string, "utf-8", "surrogatepass");
        Ok(string.py().get_type::<PyString>().call_method1("encode", arguments)?.cast_into()?)
    })
}

fn decode<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyAny>> {
    PyString::from_bytes(py, bytes)
        .map(Bound::into_any)
        .or_else(|_| PyBytes::new(py, bytes).call_method1("decode", ("utf-8", "surrogatepass")))
}

/// Packs some terms, unless one of them is not a string.
#[pyfunction]
pub(super) fn pack(terms: &Bound<PyAny>) -> PyResult<Option<PackedTerms>> {
    let mut texts = Texts::default();
    for term in terms.try_iter()? {
        let Ok(term) = term?.cast_into::<PyString>() else { return Ok(None) };
        texts.push(encode(&term)?.as_bytes())?;
    }
    Ok(Some(texts.into()))
}

/// The inverse of [`pack`].
#[pyfunction]
pub(super) fn unpack(py: Python<'_>, terms: PackedTerms) -> PyResult<Bound<'_, PyList>> {
    let texts = terms.into_texts()?;
    let list = PyList::empty(py);
    for i in 0..texts.len() {
        if i % STRINGS_PER_CHECK == 0 {
            py.check_signals()?;
        }
        list.append(decode(py, texts.get(i))?)?;
    }
    Ok(list)
}
