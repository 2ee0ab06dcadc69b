//! The kernel matrix of training data, which is stored whole if it has few rows.
//!
//! A solver computes kernel values as it needs them, many of them several times, and it copies
//! their rows each time. A table of all n² values is cheaper where most would be needed anyway,
//! where the rows are very wide, or where there are thousands of tiny problems.

use super::formula::Formula;
use super::kernel::Kernel;
use super::kernel_matrix::{KernelMatrix, MAX_COLUMNS, StripScratch};
use super::params::Params;
use super::strips::{Strips, copy_columns};
use super::working_set::MAX_UNDIVIDED_SIZE;
use crate::data::tile::panel_width;
use crate::data::{RowSelection, Weights, origin};
use crate::parallel::chunks;
use crate::{Context, Data, Matrix, Result, memory};

/// Dense rows count as wide if they have at least this many columns, and this many for each row.
/// Both are heuristics.
const MIN_WIDE_COLUMNS: usize = 512;
const MIN_COLUMNS_PER_ROW: usize = 8;

/// With more wide rows than this, the tiles are faster. At 400 rows of 5,000 columns they were a
/// third slower in `f64`, and a quarter faster in `f32`.
const MAX_WIDE_ROWS_F64: usize = 512;
const MAX_WIDE_ROWS_F32: usize = 256;

/// Preparing the rows of one small problem takes as long as this many values of a table. The
/// value is a heuristic.
const VALUES_PER_PROBLEM: usize = 2000;

/// How accurate the kernel values must be.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Accuracy {
    /// Enough for a solution within `params.tol`, if its coefficients are at most `params.c`.
    Tolerance,
    /// That of `f64`. A problem with no targets may rest on differences of any size.
    Full,
}

impl<'a> KernelMatrix<'a> {
    /// The kernel matrix of `x`, for `n_problems` problems on its rows.
    pub fn for_training(
        x: Data<'a>,
        weights: Weights,
        params: &Params,
        accuracy: Accuracy,
        n_problems: usize,
        ctx: Context,
    ) -> Result<Self> {
        let kernel = params.kernel;
        let n_rows = x.n_rows();
        let n_values = n_rows.saturating_mul(n_rows);
        let may_store =
            kernel != Kernel::Precomputed && n_values <= params.cache_bytes / size_of::<f64>();

        let is_wide = x.n_cols() >= MIN_WIDE_COLUMNS.max(MIN_COLUMNS_PER_ROW * n_rows);
        let max_rows = if x.is_f32() { MAX_WIDE_ROWS_F32 } else { MAX_WIDE_ROWS_F64 };
        if may_store && is_wide && n_rows <= max_rows && !x.is_sparse() {
            let is_centred = kernel == Kernel::Linear;
            let origin = if is_centred { origin::for_dense_rows(x, weights) } else { Vec::new() };
            let formula = Formula { kernel, rows: x, queries: x, origin: &origin };
            let table = formula.symmetric_table(ctx)?;
            return Ok(Self::about(origin, kernel, x).with_table(table));
        }

        let matrix = match accuracy {
            Accuracy::Tolerance => {
                Self::new(kernel, x, weights, params.c * weights.max() / params.tol, x.is_f32())
            }
            Accuracy::Full => Self::new(kernel, x, weights, 1.0, false),
        };
        let is_small = n_rows <= MAX_UNDIVIDED_SIZE || n_values / VALUES_PER_PROBLEM < n_problems;
        if may_store && is_small {
            let table = matrix.tabulate(ctx)?;
            return Ok(matrix.with_table(table));
        }
        Ok(matrix)
    }

    /// K(a, a) for some of the matrix's own `rows`.
    pub fn diagonal(&self, rows: &[u32]) -> Result<Vec<f64>> {
        let mut diagonal = memory::with_capacity(rows.len())?;
        let scratch = &mut StripScratch::default();
        for rows in rows.chunks(panel_width::<f64>()) {
            let columns = self.pack_own_columns(rows, scratch);
            self.for_each_strip(&Strips::of(rows), &columns, scratch, &mut |first, strip| {
                diagonal.extend(strip.rows().enumerate().map(|(i, row)| row[first + i]));
            });
        }
        Ok(diagonal)
    }

    /// Every value, by the tiled product. Each column becomes a row of the table.
    fn tabulate(&self, ctx: Context) -> Result<Matrix<f64>> {
        let n_rows = self.data().n_rows();
        let mut table = Matrix::zeros(n_rows, n_rows, "The kernel matrix", "Lower cache_size.")?;
        let rows = Strips::unloaded(RowSelection::Range(0..n_rows));

        let ctx = ctx.for_work(self.work(n_rows * n_rows));
        let task_size = n_rows.div_ceil(ctx.threads()).next_multiple_of(self.panel_width());
        let task_size = task_size.min(MAX_COLUMNS);
        let tasks = chunks(n_rows, task_size).zip(table.chunks_mut(task_size));
        ctx.for_each_with(tasks, StripScratch::default, |scratch, (columns, out)| {
            let columns = self.pack_columns(self.data(), RowSelection::Range(columns), scratch);
            let mut outs = Vec::from_iter(out.chunks_exact_mut(n_rows));
            self.for_each_strip(&rows, &columns, scratch, &mut |first, strip| {
                copy_columns(strip, &mut outs, first);
            });
            Ok(())
        })?;
        Ok(table)
    }
}
