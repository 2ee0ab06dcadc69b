//! The one place where errors become exceptions.

use pyo3::PyErr;
use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};

use crate::Error;

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Memory { .. } => PyMemoryError::new_err(error.to_string()),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            _ => PyValueError::new_err(error.to_string()),
        }
    }
}

/// The error for a `value` of the option `name` that the Python layer should have refused.
pub(super) fn unknown_option(name: &'static str, value: &str) -> Error {
    Error::Parameter { name, allowed: "a known name", value: value.into() }
}
