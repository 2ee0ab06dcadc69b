//! Probabilities from counts, with additive (Laplace or Lidstone) smoothing.

use crate::error::{require, require_size};
use crate::{Error, Matrix, MatrixView, Result};

/// Fails unless the parameter `name` is finite and not negative.
pub(super) fn require_non_negative(name: &'static str, value: f64) -> Result<()> {
    require(value.is_finite() && value >= 0.0, name, "finite and non-negative", value)
}

/// The pseudo-count that is added to each column, from one of `alphas` for all or one for each.
pub(super) fn alpha_by_column(alphas: &[f64], n_cols: usize) -> Result<impl Fn(usize) -> f64> {
    if alphas.len() != 1 {
        require_size("the length of alpha", alphas.len(), n_cols)?;
    }
    Ok(|column: usize| alphas[column.min(alphas.len() - 1)])
}

/// The logarithm of each count's fraction of its row, after `alphas` are added to the counts.
///
/// A row that is still all zeros gets the uniform distribution.
pub(crate) fn log_probabilities(counts: MatrixView<f64>, alphas: &[f64]) -> Result<Matrix<f64>> {
    let alpha = alpha_by_column(alphas, counts.n_cols())?;
    let smoothed = |i: usize, j: usize| counts.row(i)[j] + alpha(j);
    let mut out = Matrix::from_fn(counts.n_rows(), counts.n_cols(), smoothed);
    for row in out.chunks_mut(1) {
        if row.iter().all(|&count| count == 0.0) {
            row.fill(1.0);
        }
        let log_total = row.iter().sum::<f64>().ln();
        if !log_total.is_finite() {
            return Err(Error::Overflow { what: "The sum of the counts" });
        }
        map_runs(row, |count| count.ln() - log_total);
    }
    Ok(out)
}

/// Applies `f` in place, once for each run of equal values. Wide data has long runs of features
/// that never occurred.
pub(super) fn map_runs(values: &mut [f64], f: impl Fn(f64) -> f64) {
    for run in values.chunk_by_mut(|a, b| a == b) {
        run.fill(f(run[0]));
    }
}
