//! Covariances that are robust to heteroscedasticity (White, 1980; MacKinnon and White, 1985).
//!
//! Let the classical covariance be Wᵀ W up to a factor, let z = W x be a whitened row, and let e be
//! its residual. The robust covariance is the sandwich Wᵀ (Σ e² z zᵀ) W. If R is the R factor of
//! the rows e z, that is Fᵀ F with F = R W. So no product of X with itself is formed, and no
//! variance is a difference. It costs O(n p²) for p coefficients.

use super::summary::{Covariance, invalid};
use crate::linalg::{matmul, r_factor, tabulate};
use crate::simd::vector::{dot_product, scale};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The rows that are whitened and factorised at once, unless there are more coefficients than
/// that. The value is a heuristic.
const BLOCK_ROWS: usize = 1024;

/// Each task returns an R factor of its own, so this bounds the memory.
const MAX_TASKS: usize = 32;

/// A leverage this near to 1 counts as 1. It is about √ε, so the gap has half its digits at most.
const MIN_LEVERAGE_GAP: f64 = 1e-8;

/// The factor F of the robust `covariance`, from the factor `whitening` of the classical one.
///
/// `read(i, out)` writes row `i` of the design, and returns its residual. Both are multiplied by
/// the square root of the row's weight.
pub(super) fn robust_factor(
    whitening: MatrixView<f64>,
    covariance: Covariance,
    rows: &[u32],
    read: impl Fn(usize, &mut [f64]) -> f64 + Sync,
    ctx: Context,
) -> Result<Matrix<f64>> {
    let n_coefficients = whitening.n_rows();
    let width = whitening.n_cols();
    let inflation = |row: u32, leverage: f64| match covariance {
        Covariance::Classical | Covariance::Hc0 => Ok(1.0),
        Covariance::Hc1 => Ok((rows.len() as f64 / (rows.len() - n_coefficients) as f64).sqrt()),
        _ if 1.0 - leverage < MIN_LEVERAGE_GAP => Err(invalid(format!(
            "row {row} has a leverage of 1, so HC2 and HC3 are not defined; use HC0 or HC1"
        ))),
        Covariance::Hc2 => Ok((1.0 - leverage).sqrt().recip()),
        Covariance::Hc3 => Ok((1.0 - leverage).recip()),
    };
    let scaled_rows = |block: &[u32]| -> Result<Matrix<f64>> {
        let mut design = tabulate(block.len(), width, |_, _| 0.0)?;
        let design_rows = block.iter().zip(design.chunks_mut(1));
        let residuals = memory::collect(design_rows.map(|(&i, out)| read(i as usize, out)))?;
        let transposed = whitening.strided().transposed();
        let mut whitened = matmul(design.view().strided(), transposed, ctx.serial())?;
        for ((z, residual), &row) in whitened.chunks_mut(1).zip(residuals).zip(block) {
            scale(residual * inflation(row, dot_product(z, z))?, z);
        }
        Ok(whitened)
    };

    let block_rows = BLOCK_ROWS.max(n_coefficients);
    let no_rows = || tabulate(n_coefficients, n_coefficients, |_, _| 0.0);
    let tasks = rows.chunks(block_rows.max(rows.len().div_ceil(MAX_TASKS)));
    let parts = ctx.for_work(rows.len() * n_coefficients * width).map(tasks, |task| {
        task.chunks(block_rows).try_fold(no_rows()?, |r, block| {
            ctx.check_interrupt()?;
            add_rows(&r, &scaled_rows(block)?, ctx.serial())
        })
    })?;
    let r = parts.iter().try_fold(no_rows()?, |r, part| add_rows(&r, part, ctx))?;
    matmul(r.view().strided(), whitening.strided(), ctx)
}

/// The R factor of `r` with more `rows` under it.
fn add_rows(r: &Matrix<f64>, rows: &Matrix<f64>, ctx: Context) -> Result<Matrix<f64>> {
    let side = r.n_cols();
    let entry = |i: usize, j: usize| if i < side { r.row(i)[j] } else { rows.row(i - side)[j] };
    r_factor(tabulate(side + rows.n_rows(), side, entry)?.view(), side, ctx)
}
