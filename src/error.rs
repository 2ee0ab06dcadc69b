//! The one error type, and the checks that raise its commonest variants.

use std::fmt::Display;

/// The result of anything in this crate that can fail.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a call failed. Each variant carries the name and the value at fault.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each field is explained by its message")]
pub enum Error {
    /// A parameter lies outside its range.
    #[error("{name} must be {allowed}, got {value}")]
    Parameter { name: &'static str, allowed: &'static str, value: String },

    /// Two sizes that must agree do not.
    #[error("{what} is {found}, but {expected} was expected")]
    Shape { what: &'static str, found: usize, expected: usize },

    /// The input holds a NaN or an infinity.
    #[error(
        "Input {name} contains {}. The first is in row {row}, column {column}.",
        if value.is_nan() { "NaN" } else { "infinity or a value too large for its dtype" }
    )]
    NotFinite { name: &'static str, value: f64, row: usize, column: usize },

    /// The input has the right shape but cannot be used, for the reason given.
    #[error("{0}")]
    Input(String),

    /// A computed value overflowed, although the input was finite.
    #[error(
        "{what} is not finite. The input data may contain large values and need to be rescaled."
    )]
    Overflow { what: &'static str },

    /// Gradient descent diverged, as it does when the learning rate is too high.
    #[error("Gradient descent diverged in {unit} {count}: the loss grows without bound. {advice}")]
    Diverged { unit: &'static str, count: usize, advice: String },

    /// The request cannot fit in memory.
    #[error("{what} needs {}, more memory than is available. {advice}", in_binary_units(*bytes))]
    Memory { what: &'static str, bytes: f64, advice: &'static str },

    /// A [`Monitor`](crate::Monitor) asked for the work to stop.
    #[error("interrupted")]
    Interrupted,
}

/// A number of bytes as a person would write it, such as "1.5 GiB".
fn in_binary_units(bytes: f64) -> String {
    const UNITS: [&str; 3] = ["KiB", "MiB", "GiB"];
    let power = ((bytes.log2() / 10.0) as usize).clamp(1, UNITS.len());
    format!("{:.1} {}", bytes / 1024f64.powi(power as i32), UNITS[power - 1])
}

/// Fails with [`Error::Parameter`] unless `valid`.
#[inline]
pub(crate) fn require(
    valid: bool,
    name: &'static str,
    allowed: &'static str,
    value: impl Display,
) -> Result<()> {
    if valid { Ok(()) } else { Err(Error::Parameter { name, allowed, value: value.to_string() }) }
}

/// Fails with [`Error::Shape`] unless the two sizes agree.
pub(crate) fn require_size(what: &'static str, found: usize, expected: usize) -> Result<()> {
    if found == expected { Ok(()) } else { Err(Error::Shape { what, found, expected }) }
}

/// Whether every value is finite. The loop has no early exit, so that it is vectorised.
fn all_finite(values: &[f64]) -> bool {
    values.iter().fold(true, |all, value| all & value.is_finite())
}

/// Fails with [`Error::Overflow`] unless every computed value is finite.
pub(crate) fn check_overflow(what: &'static str, values: &[f64]) -> Result<()> {
    if all_finite(values) { Ok(()) } else { Err(Error::Overflow { what }) }
}

/// Fails with [`Error::NotFinite`] unless every value of an input vector is finite.
pub(crate) fn check_finite(name: &'static str, values: &[f64]) -> Result<()> {
    if all_finite(values) {
        return Ok(());
    }
    match values.iter().position(|v| !v.is_finite()) {
        Some(row) => Err(Error::NotFinite { name, value: values[row], row, column: 0 }),
        None => Ok(()),
    }
}
