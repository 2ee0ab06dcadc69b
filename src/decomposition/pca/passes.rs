//! Parallel passes over a set of axes, which are the rows of a matrix.

use crate::parallel::chunks;
use crate::simd::vector::{l2_norm, scale};
use crate::{Context, Matrix, MatrixView, Result, memory};

/// The entries of the axes in one task of a pass over them. A heuristic.
const TASK_VALUES: usize = 1 << 15;

/// The result of `task(i, row, scratch)` for each row, where `scratch` is as long as the row.
pub(super) fn map_rows<R: Send + Copy>(
    rows: MatrixView<f64>,
    ctx: Context,
    task: impl Fn(usize, &[f64], &mut [f64]) -> R + Sync,
) -> Result<Vec<R>> {
    let task_rows = (TASK_VALUES / rows.n_cols()).max(1);
    let tasks = chunks(rows.n_rows(), task_rows);
    let parts =
        ctx.for_work(rows.values().len()).map_with(tasks, Vec::new, |scratch, indices| {
            memory::resize(scratch, rows.n_cols(), 0.0)?;
            memory::collect(indices.map(|i| task(i, rows.row(i), scratch)))
        })?;
    memory::concat(&parts)
}

/// Scales each row to a norm of 1.
pub(super) fn normalize_rows(rows: &mut Matrix<f64>, ctx: Context) -> Result<()> {
    ctx.for_work(rows.values().len()).for_each(rows.chunks_mut(1), |row| {
        scale(l2_norm(row).recip(), row);
        Ok(())
    })
}
