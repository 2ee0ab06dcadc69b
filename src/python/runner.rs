//! Runs a computation without the GIL, while Ctrl-C and progress still reach Python.

use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::{Context, Monitor, Result, memory};

/// `(threads, progress)`: the number of threads, which the Python layer has already limited, and a
/// callable that takes the fraction done.
#[derive(FromPyObject)]
pub(super) struct Runner<'py>(Option<usize>, Option<Bound<'py, PyAny>>);

impl Runner<'_> {
    /// A job of microseconds keeps the GIL, which other threads might take milliseconds to return.
    pub fn run_unless_brief<R: Send>(
        self,
        py: Python,
        is_brief: bool,
        job: impl FnOnce(Context) -> Result<R> + Send,
    ) -> PyResult<R> {
        if is_brief {
            Ok(memory::catch(|| job(Context::with_threads(1)))?)
        } else {
            self.run(py, job)
        }
    }

    pub fn run<R: Send>(
        self,
        py: Python,
        job: impl FnOnce(Context) -> Result<R> + Send,
    ) -> PyResult<R> {
        let ctx = self.0.map_or_else(Context::default, Context::with_exactly);
        let progress = self.1.map(Bound::unbind);
        let raised = OnceLock::new();
        let poll = |done: f64| {
            // A daemon thread may outlive the interpreter, and then has nobody to answer to.
            let polled = Python::try_attach(|py| {
                py.check_signals()?;
                progress.as_ref().map_or(Ok(()), |progress| progress.call1(py, (done,)).map(drop))
            });
            polled.unwrap_or(Ok(())).map_err(|error| raised.set(error)).is_ok()
        };
        let result = py.detach(|| memory::catch(|| job(ctx.monitored(&Monitor::new(&poll)))));
        match raised.into_inner() {
            Some(error) => Err(error),
            None => Ok(result?),
        }
    }
}
