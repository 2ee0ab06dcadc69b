//! Products of the kernel matrix with a vector, by which the solver updates its residuals.
//!
//! They cost a kernel value for each row and column. A linear kernel goes by way of the weights on
//! the features instead, and reads each row and each column once. A stored table is just read.

use super::dual::{Dual, ROUNDING};
use super::kernel_matrix::{KernelMatrix, MAX_COLUMNS, StripScratch};
use super::strips::{STRIP_HEIGHT, Strips};
use crate::data::block::Block;
use crate::data::{RowSelection, typed, values_at};
use crate::parallel::{chunks, rows_per_task};
use crate::simd::{Simd, vector, vectorized};
use crate::{Context, Data, Float, MatrixView, Result, memory};

/// A product is cut into at least this many tasks for each thread, so that they end together. The
/// value is a heuristic. A row's sum does not depend on its task.
const TASKS_PER_THREAD: usize = 12;

/// A task reads at least this much of each stored row, for the sake of the processor's prefetcher.
const MIN_STORED_TASK_ROWS: usize = 512;

/// An error of this fraction of the tolerance is negligible.
const MAX_ERROR_FRACTION: f64 = 1e-3;

/// The cost of reading a stored value by its index, in multiply-adds. The value is a heuristic.
pub(super) const GATHER_WORK: usize = 4;

impl KernelMatrix<'_> {
    /// Computes the residuals of `dual` afresh from its `targets`, which discards the rounding of
    /// earlier steps.
    ///
    /// A linear machine predicts from its weights. So its residuals come from those and not from a
    /// table, unless the two are sure to agree to far within `tol`.
    pub fn recompute_residuals(
        &self,
        dual: &mut Dual,
        targets: &[f64],
        tol: f64,
        ctx: Context,
    ) -> Result<()> {
        let support = dual.support()?;
        let columns = values_at(&dual.rows, &support);
        let coefficients = values_at(&dual.beta, &support);
        let Dual { rows, residual, .. } = dual;
        residual.copy_from_slice(targets);
        let table_agrees = |table: Data| {
            let diagonal = |&i: &u32| typed!(table, x => x.row(i as usize).get(i as usize));
            let max_value = rows.iter().map(diagonal).fold(0.0, f64::max);
            let total: f64 = coefficients.iter().map(|beta| beta.abs()).sum();
            ROUNDING * total * max_value <= MAX_ERROR_FRACTION * tol
        };
        if self.linear_data().is_some() && !self.table().is_some_and(table_agrees) {
            let weights = self.primal_weights(&columns, &coefficients);
            return self.subtract_linear(&RowSelection::List(rows), &weights, residual, ctx);
        }
        self.subtract_product(&Strips::of(rows), &columns, &coefficients, residual, ctx)
    }

    /// `residuals[i] -= Σ K(rows[i], columns[j]) coefficients[j]`, for the matrix's own rows.
    ///
    /// A linear kernel is that of the centred rows: see [`Self::dot_with_origin`].
    pub fn subtract_product(
        &self,
        rows: &Strips,
        columns: &[u32],
        coefficients: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        if let Some(table) = self.table() {
            return subtract_stored(table, &rows.selection, columns, coefficients, residuals, ctx);
        }
        if self.linear_data().is_some() {
            let weights = self.primal_weights(columns, coefficients);
            return self.subtract_linear(&rows.selection, &weights, residuals, ctx);
        }

        let mut scratch = StripScratch::default();
        let batches = columns.chunks(MAX_COLUMNS).zip(coefficients.chunks(MAX_COLUMNS));
        for (columns, coefficients) in batches {
            let packed = self.pack_own_columns(columns, &mut scratch);
            let work_per_row = self.work(columns.len());
            let even_size = rows.selection.len().div_ceil(TASKS_PER_THREAD * ctx.threads());
            let task_size = rows_per_task(work_per_row).min(even_size.max(1));
            let task_size = task_size.next_multiple_of(STRIP_HEIGHT);
            let tasks = rows.chunks(task_size).zip(residuals.chunks_mut(task_size));

            let ctx = ctx.for_work(rows.selection.len() * work_per_row);
            ctx.for_each_with(tasks, StripScratch::default, |scratch, (rows, residuals)| {
                self.for_each_strip(&rows, &packed, scratch, &mut |first, strip| {
                    let residuals = &mut residuals[first..];
                    vectorized!(simd => subtract_strip(simd, strip, coefficients, residuals));
                });
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The weights on the features of a linear machine: `Σ coefficients[j] (x[rows[j]] - origin)`.
    /// The origin cancels if the coefficients add up to zero.
    pub fn primal_weights(&self, rows: &[u32], coefficients: &[f64]) -> Vec<f64> {
        let mut weights = memory::or_unwind(memory::zeros(self.data().n_cols()));
        let mut block = Block::<f64>::default();
        let height = self.block_height();
        for (rows, coefficients) in rows.chunks(height).zip(coefficients.chunks(height)) {
            self.read(self.data(), &RowSelection::List(rows), &mut block);
            vectorized!(_simd => add_scaled_rows(&block, coefficients, &mut weights));
        }
        weights
    }

    /// `residuals[i] -= (x[rows[i]] - origin) · weights`.
    pub fn subtract_linear(
        &self,
        rows: &RowSelection,
        weights: &[f64],
        residuals: &mut [f64],
        ctx: Context,
    ) -> Result<()> {
        let task_size = self.block_height();
        let tasks = chunks(rows.len(), task_size).zip(residuals.chunks_mut(task_size));
        let ctx = ctx.for_work(rows.len() * self.data().row_cost());
        ctx.for_each_with(tasks, Block::<f64>::default, |block, (range, residuals)| {
            self.read(self.data(), &rows.slice(range), block);
            vectorized!(simd => subtract_dots(simd, block, weights, residuals));
            Ok(())
        })
    }
}

/// The product for a `table` that has a row for each column of the kernel matrix.
fn subtract_stored(
    table: Data,
    rows: &RowSelection,
    columns: &[u32],
    coefficients: &[f64],
    residuals: &mut [f64],
    ctx: Context,
) -> Result<()> {
    let subtract = |rows: &RowSelection, residuals: &mut [f64]| {
        for (&j, &coefficient) in columns.iter().zip(coefficients) {
            typed!(table, x => subtract_at(x.row(j as usize).values(), rows, coefficient, residuals));
        }
        Ok(())
    };
    // In a tiny problem, starting a loop would take longer than the product.
    if rows.len() <= MIN_STORED_TASK_ROWS {
        return subtract(rows, residuals);
    }

    let ctx = ctx.for_work(GATHER_WORK * rows.len() * columns.len());
    let task_size = rows_per_task(GATHER_WORK * columns.len()).max(MIN_STORED_TASK_ROWS);
    let tasks = chunks(rows.len(), task_size).zip(residuals.chunks_mut(task_size));
    ctx.for_each(tasks, |(range, residuals)| subtract(&rows.slice(range), residuals))
}

fn subtract_at<T: Float>(values: &[T], rows: &RowSelection, factor: f64, residuals: &mut [f64]) {
    for (residual, i) in residuals.iter_mut().zip(rows.iter()) {
        *residual -= factor * values[i].f64();
    }
}

#[inline(always)]
fn subtract_strip<S: Simd>(
    simd: S,
    strip: MatrixView<f64>,
    coefficients: &[f64],
    residuals: &mut [f64],
) {
    for (residual, row) in residuals.iter_mut().zip(strip.rows()) {
        *residual -= vector::dot(simd, coefficients, row);
    }
}

#[inline(always)]
fn add_scaled_rows(block: &Block<f64>, coefficients: &[f64], sum: &mut [f64]) {
    for (i, &coefficient) in coefficients.iter().enumerate() {
        block.row(i).add_to(sum, coefficient);
    }
}

#[inline(always)]
fn subtract_dots<S: Simd>(simd: S, block: &Block<f64>, weights: &[f64], residuals: &mut [f64]) {
    for (i, residual) in residuals.iter_mut().enumerate() {
        *residual -= block.row(i).dot(simd, weights);
    }
}
