//! Calls from a fit, which has released the GIL, back into Python.

use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::{Error, Result};

/// Carries an exception past the core, whose errors cannot hold one.
#[derive(Default)]
pub(super) struct Callbacks {
    exception: OnceLock<PyErr>,
}

impl Callbacks {
    /// Takes the GIL for `call`. If that raises an exception, the fit is interrupted.
    pub fn attach<R>(&self, call: impl FnOnce(Python) -> PyResult<R>) -> Result<R> {
        // A daemon thread may outlive the interpreter, and then there is nothing to call.
        Python::try_attach(call).ok_or(Error::Interrupted)?.map_err(|raised| {
            self.exception.get_or_init(|| raised);
            Error::Interrupted
        })
    }

    /// The exception that a call raised, if any, and otherwise the fit's `result`.
    pub fn finish<R>(&self, py: Python, result: PyResult<R>) -> PyResult<R> {
        self.exception.get().map_or(result, |raised| Err(raised.clone_ref(py)))
    }
}
