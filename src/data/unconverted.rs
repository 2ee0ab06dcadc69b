//! A dense table that the kernels cannot read as it lies: it is stored by columns, as a data frame
//! is, or it holds integers.
//!
//! A job that reads each row once need not copy the whole table, which would take longer than the
//! job. It converts a block of rows at a time, and reads that while it is in cache.

use std::ops::Range;

use bytemuck::Zeroable;

use super::transpose::{MAX_LANES, Prefetch, Strip};
use crate::parallel::chunks;
use crate::simd::{Aligned, vectorized};
use crate::{Context, Data, Float, Matrix, MatrixView, Result};

/// The values in a block, which stays in the second-level cache. A heuristic.
const BLOCK_VALUES: usize = 1 << 15;

/// The rows of a block are a multiple of this, so that each column gives it whole cache lines.
const MIN_BLOCK_ROWS: usize = 64;

/// A type of value in a table.
pub(crate) trait Number: Copy + Sync {
    /// The type that it is read as.
    type Float: Float;

    fn to_float(self) -> Self::Float;
}

macro_rules! numbers {
    ($($number:ty => $float:ty),*) => {$(
        impl Number for $number {
            type Float = $float;

            #[inline(always)]
            fn to_float(self) -> $float {
                self as $float
            }
        }
    )*};
}
numbers!(f32 => f32, f64 => f64, i64 => f64, i32 => f64, u8 => f64);

/// Makes the same number of results for each row of a block.
type MapBlock<'a, O> = dyn Fn(Data) -> Result<Vec<O>> + Sync + 'a;

/// A borrowed table of numbers, in either order.
#[derive(Clone, Copy)]
pub(crate) struct Unconverted<'a, I> {
    /// The table, or its transpose if it `is_by_column`.
    pub stored: MatrixView<'a, I>,
    pub is_by_column: bool,
}

impl<I: Number> Unconverted<'_, I> {
    pub fn n_rows(&self) -> usize {
        if self.is_by_column { self.stored.n_cols() } else { self.stored.n_rows() }
    }

    pub fn n_cols(&self) -> usize {
        if self.is_by_column { self.stored.n_rows() } else { self.stored.n_cols() }
    }

    /// The `out_width` results that `map` makes of each row. Unless it is the whole table, a block
    /// has at least `min_rows`.
    pub fn map_blocks<O: Copy + Zeroable + Send>(
        &self,
        min_rows: usize,
        out_width: usize,
        map: &MapBlock<O>,
        ctx: Context,
    ) -> Result<Matrix<O>> {
        let n_rows = self.n_rows();
        let n_cols = self.n_cols();
        let block_rows = (BLOCK_VALUES / n_cols.max(1)).max(min_rows).max(1);
        let block_rows = block_rows.next_multiple_of(MIN_BLOCK_ROWS);
        let mut out = Matrix::for_results(n_rows, out_width)?;

        let map_rows = |buffer: &mut Aligned<I::Float>, rows: Range<usize>| {
            let block = buffer.prefix_mut(rows.len() * n_cols);
            self.read_rows(rows.clone(), block);
            map(MatrixView::from_prefix(block, rows.len(), n_cols).into())
        };
        let tasks = chunks(n_rows, block_rows).zip(out.chunks_mut(block_rows));
        let work = self.stored.values().len().saturating_mul(4 + out_width);
        let outcome =
            ctx.for_work(work).for_each_with(tasks, Aligned::default, |buffer, (rows, out)| {
                // A short last block reaches back into the one before it.
                let first = rows.start.min(rows.end.saturating_sub(min_rows));
                let results = map_rows(buffer, first..rows.end)?;
                out.copy_from_slice(&results[(rows.start - first) * out_width..]);
                Ok(())
            });
        outcome.map(|()| out)
    }

    /// The whole table as floats in row-major order.
    pub fn converted(&self, ctx: Context) -> Result<Matrix<I::Float>> {
        let n_rows = self.n_rows();
        let n_cols = self.n_cols();
        let mut out = Matrix::zeros(n_rows, n_cols, "A copy of X", "Pass floats in C order.")?;
        let ctx = ctx.for_work(4 * n_rows * n_cols);
        let block_rows = (BLOCK_VALUES / n_cols.max(1)).max(1).next_multiple_of(MIN_BLOCK_ROWS);
        // A few long rows are shared among the threads too, in whole squares of a transposition.
        let thread_rows = n_rows.div_ceil(ctx.threads()).max(1).next_multiple_of(MAX_LANES);
        let block_rows = block_rows.min(thread_rows);
        let tasks = chunks(n_rows, block_rows).zip(out.chunks_mut(block_rows));
        ctx.for_each(tasks, |(rows, out)| {
            self.read_rows(rows, out);
            Ok(())
        })?;
        Ok(out)
    }

    fn read_rows(&self, rows: Range<usize>, out: &mut [I::Float]) {
        let values = self.stored.values();
        if out.is_empty() {
            return;
        }
        if self.is_by_column {
            let strip = Strip { values, n_rows: self.n_cols(), columns: rows };
            vectorized!(simd => strip.transpose(simd, I::to_float, Prefetch::NextRows, out));
        } else {
            vectorized!(_simd => convert(&values[rows.start * self.n_cols()..], out));
        }
    }
}

#[inline(always)]
fn convert<I: Number>(values: &[I], out: &mut [I::Float]) {
    for (out, value) in out.iter_mut().zip(values) {
        *out = value.to_float();
    }
}
