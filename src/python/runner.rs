//! Runs a computation without the GIL, while Ctrl-C and progress still reach Python.

use std::sync::OnceLock;

use pyo3::prelude::*;

use crate::{Context, Monitor, Result, memory, parallel};

/// How to run one call.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(super) struct Runner<'py> {
    /// The number of threads, which the Python layer has already limited, or `None` for all.
    threads: Option<usize>,
    /// A callable that takes the fraction done.
    progress: Option<Bound<'py, PyAny>>,
}

impl Runner<'_> {
    /// Runs `job` with the GIL released.
    ///
    /// If a signal handler or the progress callable raises an exception, the job is stopped and
    /// that exception is returned.
    pub fn run<R: Send>(
        self,
        py: Python,
        job: impl FnOnce(Context) -> Result<R> + Send,
    ) -> PyResult<R> {
        let threads = parallel::projected_cores().or(self.threads);
        let ctx = threads.map_or_else(Context::default, Context::with_exactly);
        let progress = self.progress.map(Bound::unbind);
        let exception = OnceLock::new();
        let goes_on = |done: f64| match poll_python(progress.as_ref(), done) {
            Ok(()) => true,
            Err(raised) => {
                exception.get_or_init(|| raised);
                false
            }
        };

        let result = py.detach(|| memory::catch(|| job(ctx.monitored(&Monitor::new(&goes_on)))));
        match exception.into_inner() {
            Some(raised) => Err(raised),
            None => Ok(result?),
        }
    }

    /// As [`run`](Self::run), but a job that `is_brief` keeps the GIL and runs on this thread.
    /// It takes microseconds, and another thread might take milliseconds to give the GIL back.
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
}

/// Takes the GIL to run Python's signal handlers, and to report the fraction `done`.
fn poll_python(progress: Option<&Py<PyAny>>, done: f64) -> PyResult<()> {
    let polled = Python::try_attach(|py| {
        py.check_signals()?;
        if let Some(progress) = progress {
            progress.call1(py, (done,))?;
        }
        Ok(())
    });
    // A daemon thread may outlive the interpreter, and then there is nothing to poll.
    polled.unwrap_or(Ok(()))
}
