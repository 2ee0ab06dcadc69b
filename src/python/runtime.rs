//! Bindings that serve every family: threads, the instruction set, and checks of input.

use std::collections::HashMap;
use std::num::NonZero;

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;

use super::convert::{NumpyData, NumpyVector, optional_values};
use super::runner::Runner;
use crate::data::Weights;
use crate::{Context, Error, OwnedData};

/// The instruction set in use.
#[pyfunction]
pub(super) fn simd_level() -> &'static str {
    crate::simd::level_name()
}

/// The cores that this process may use, lowered by the variables of an `environment`.
#[pyfunction]
pub(super) fn threads_under(environment: HashMap<String, String>) -> usize {
    crate::parallel::threads_for_environment(|name| environment.get(name).cloned())
}

/// The times of a call, in seconds. `parallel::projection` defines them.
#[derive(IntoPyObject)]
pub(super) struct Projection {
    measured: f64,
    projected: f64,
    serial: f64,
    longest_task: f64,
}

/// Calls `job` on this thread, and projects its time on a machine of `cores` cores.
#[pyfunction]
pub(super) fn project(job: Bound<PyAny>, cores: NonZero<usize>) -> PyResult<Projection> {
    let (result, times) = crate::parallel::project(cores.get(), || job.call0());
    result?;
    Ok(Projection {
        measured: times.measured.as_secs_f64(),
        projected: times.projected.as_secs_f64(),
        serial: times.serial.as_secs_f64(),
        longest_task: times.longest_task.as_secs_f64(),
    })
}

/// threadpoolctl recognises a loaded library by a symbol that it exports.
#[allow(unsafe_code)]
// SAFETY: no other library has a symbol of this name.
#[unsafe(no_mangle)]
extern "C" fn mlrs_threadpoolctl_marker() {}

/// A copy of a CSR matrix with each row's columns in ascending order, and repeats added up.
#[pyfunction]
pub(super) fn sorted_rows(py: Python, x: NumpyData, runner: Runner) -> PyResult<OwnedData> {
    let x = x.unsorted_data()?;
    let is_brief = x.n_rows() * x.row_cost() < 10_000;
    let sorted = runner.run_unless_brief(py, is_brief, |ctx| x.sorted(ctx))?;
    sorted.ok_or_else(|| PyTypeError::new_err("expected a sparse matrix"))
}

/// Whether no value is NaN or infinite.
#[pyfunction]
pub(super) fn all_finite(py: Python, x: NumpyData, runner: Runner) -> PyResult<bool> {
    let x = x.data()?;
    let is_brief = x.n_rows() * x.row_cost() < 10_000;
    runner.run_unless_brief(py, is_brief, |ctx| match x.check_finite("X", ctx) {
        Err(Error::NotFinite { .. }) => Ok(false),
        checked => checked.map(|()| true),
    })
}

/// Fails at an infinite value, or a weight that is not valid.
#[pyfunction]
pub(super) fn check_rows(x: NumpyData, weights: Option<NumpyVector<f64>>) -> PyResult<()> {
    let x = x.data()?;
    x.check_allowing_nan(Context::with_threads(1))?;
    Ok(Weights::allowing_all_zero(optional_values(&weights)?, x.n_rows()).map(drop)?)
}
