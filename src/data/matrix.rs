//! Dense row-major matrices, owned and borrowed.

use std::ops::Range;

use bytemuck::Zeroable;

use super::transpose::{Prefetch, Strip};
use crate::error::require_size;
use crate::parallel::{chunks, rows_per_task};
use crate::simd::product::Strided;
use crate::simd::vectorized;
use crate::{Context, Float, Result, memory};

/// The columns that are transposed together. The value is a heuristic: the lines that are being
/// written, one for each column, should stay in the L1 cache.
const STRIP_COLUMNS: usize = 64;

/// A borrowed dense matrix in row-major (C) order.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct MatrixView<'a, T> {
    values: &'a [T],
    n_rows: usize,
    n_cols: usize,
}

impl<'a, T> MatrixView<'a, T> {
    /// Fails unless there are `n_rows` times `n_cols` values.
    pub fn new(values: &'a [T], n_rows: usize, n_cols: usize) -> Result<Self> {
        require_size("the number of values", values.len(), n_rows.saturating_mul(n_cols))?;
        Ok(Self { values, n_rows, n_cols })
    }

    /// A view of the first `n_rows` times `n_cols` values of `buffer`. Panics if it has fewer.
    #[inline(always)]
    pub(crate) fn from_prefix(buffer: &'a [T], n_rows: usize, n_cols: usize) -> Self {
        Self { values: &buffer[..n_rows * n_cols], n_rows, n_cols }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn n_cols(&self) -> usize {
        self.n_cols
    }

    /// All values, row after row.
    #[inline(always)]
    pub fn values(&self) -> &'a [T] {
        self.values
    }

    /// Row `i`. Panics if there is none.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &'a [T] {
        &self.values[i * self.n_cols..][..self.n_cols]
    }

    /// The rows, in order.
    #[inline(always)]
    pub fn rows(&self) -> std::slice::ChunksExact<'a, T> {
        self.values.chunks_exact(self.n_cols.max(1))
    }

    /// The matrix as an operand of a product.
    #[inline(always)]
    pub(crate) fn strided(self) -> Strided<'a, T> {
        let Self { values, n_rows, n_cols } = self;
        Strided { values, n_rows, n_cols, row_stride: n_cols, col_stride: 1 }
    }
}

impl<'a, T: Float> MatrixView<'a, T> {
    /// The same matrix, for generic code that has found `T` to be `U`.
    pub(super) fn cast<U: Float>(self) -> MatrixView<'a, U> {
        assert_eq!(T::IS_F32, U::IS_F32);
        let Self { values, n_rows, n_cols } = self;
        MatrixView { values: bytemuck::cast_slice(values), n_rows, n_cols }
    }
}

impl<T: Copy> MatrixView<'_, T> {
    /// A copy of column `j`.
    pub(crate) fn column(&self, j: usize) -> Vec<T> {
        memory::or_unwind(memory::collect(self.rows().map(|row| row[j])))
    }
}

impl<T: Float> MatrixView<'_, T> {
    /// The transpose, computed on the calling thread.
    pub(crate) fn transposed(&self) -> Matrix<T> {
        let mut values = memory::or_unwind(memory::zeros(self.values.len()));
        let strips = values.chunks_mut(STRIP_COLUMNS * self.n_rows.max(1));
        for (columns, out) in chunks(self.n_cols, STRIP_COLUMNS).zip(strips) {
            self.transpose_strip(columns, out);
        }
        Matrix { values, n_rows: self.n_cols, n_cols: self.n_rows }
    }

    /// The transpose, computed in parallel.
    ///
    /// Fails if the copy does not fit in memory.
    pub(crate) fn par_transposed(&self, ctx: Context) -> Result<Matrix<T>> {
        let mut out =
            Matrix::zeros(self.n_cols, self.n_rows, "A copy in C order", "Pass X in C order.")?;
        // The factor is a heuristic, which keeps a task's strip narrow.
        let task_columns = rows_per_task(16 * self.n_rows).max(STRIP_COLUMNS);
        let tasks = chunks(self.n_cols, task_columns).zip(out.chunks_mut(task_columns));
        ctx.for_work(2 * self.values.len()).for_each(tasks, |(columns, out)| {
            self.transpose_strip(columns, out);
            Ok(())
        })?;
        Ok(out)
    }

    /// Writes each of `columns` as a row of `out`.
    fn transpose_strip(&self, columns: Range<usize>, out: &mut [T]) {
        if !out.is_empty() {
            let strip = Strip { values: self.values, n_rows: self.n_rows, columns };
            vectorized!(simd => strip.transpose(simd, |value| value, Prefetch::NextRows, out));
        }
    }
}

/// An owned dense matrix in row-major (C) order.
#[derive(Debug, PartialEq)]
pub struct Matrix<T> {
    values: Vec<T>,
    n_rows: usize,
    n_cols: usize,
}

impl<T: Clone> Clone for Matrix<T> {
    fn clone(&self) -> Self {
        let mut values = memory::or_unwind(memory::with_capacity(self.values.len()));
        values.extend_from_slice(&self.values);
        Self { values, ..*self }
    }
}

impl<T> Matrix<T> {
    /// Fails unless there are `n_rows` times `n_cols` values.
    pub fn new(values: Vec<T>, n_rows: usize, n_cols: usize) -> Result<Self> {
        MatrixView::new(&values, n_rows, n_cols)?;
        Ok(Self { values, n_rows, n_cols })
    }

    /// The matrix with `f(i, j)` in row `i` and column `j`.
    pub(crate) fn from_fn(
        n_rows: usize,
        n_cols: usize,
        mut f: impl FnMut(usize, usize) -> T,
    ) -> Self {
        let mut values = memory::or_unwind(memory::with_capacity(n_rows * n_cols));
        (0..n_rows).for_each(|i| values.extend((0..n_cols).map(|j| f(i, j))));
        Self { values, n_rows, n_cols }
    }

    /// Drops all but the first `n_rows`.
    pub(crate) fn truncate(&mut self, n_rows: usize) {
        self.n_rows = self.n_rows.min(n_rows);
        self.values.truncate(self.n_rows * self.n_cols);
    }

    /// Adds whole rows at the end.
    pub(crate) fn extend(&mut self, rows: &[T])
    where
        T: Copy,
    {
        memory::or_unwind(memory::reserve(&mut self.values, rows.len()));
        self.values.extend_from_slice(rows);
        self.n_rows += rows.len() / self.n_cols.max(1);
    }

    /// A matrix of zeros. If it does not fit in memory, the error names it as `what` and gives
    /// the `advice`.
    pub(crate) fn zeros(
        n_rows: usize,
        n_cols: usize,
        what: &'static str,
        advice: &'static str,
    ) -> Result<Self>
    where
        T: Zeroable,
    {
        Ok(Self { values: memory::matrix_of_zeros(n_rows, n_cols, what, advice)?, n_rows, n_cols })
    }

    /// A matrix of zeros, to hold `n_cols` results for each row of a prediction.
    pub(crate) fn for_results(n_rows: usize, n_cols: usize) -> Result<Self>
    where
        T: Zeroable,
    {
        Self::zeros(n_rows, n_cols, "The result", "Pass the rows in batches.")
    }

    /// The matrix, borrowed.
    #[inline(always)]
    pub fn view(&self) -> MatrixView<'_, T> {
        MatrixView { values: &self.values, n_rows: self.n_rows, n_cols: self.n_cols }
    }

    /// The number of rows.
    #[inline(always)]
    pub fn n_rows(&self) -> usize {
        self.n_rows
    }

    /// The number of columns.
    #[inline(always)]
    pub fn n_cols(&self) -> usize {
        self.n_cols
    }

    /// Row `i`. Panics if there is none.
    #[inline(always)]
    pub fn row(&self, i: usize) -> &[T] {
        self.view().row(i)
    }

    /// All values, row after row.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// All values, row after row.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// Row `i`. Panics if there is none.
    #[inline(always)]
    pub(crate) fn row_mut(&mut self, i: usize) -> &mut [T] {
        &mut self.values[i * self.n_cols..][..self.n_cols]
    }

    /// All values, row after row.
    pub(crate) fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// The values, `n_rows` rows at a time.
    pub(crate) fn chunks_mut(&mut self, n_rows: usize) -> std::slice::ChunksMut<'_, T> {
        self.values.chunks_mut(n_rows * self.n_cols.max(1))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_transpose_swaps_every_index() {
        for (n, d) in [(0, 3), (3, 0), (1, 1), (7, 130), (8, 64), (700, 333)] {
            let matrix = Matrix::from_fn(n, d, |i, j| (1000 * i + j) as f64);
            let expected = Matrix::from_fn(d, n, |j, i| (1000 * i + j) as f64);
            assert_eq!(matrix.view().transposed(), expected);
            assert_eq!(matrix.view().par_transposed(Context::default()), Ok(expected));
        }
    }

    #[test]
    fn indexing_reaches_past_32_bits() {
        let cells = vec![(); 1 << 36];
        let matrix = MatrixView::new(&cells, 1 << 20, 1 << 16).unwrap();
        assert_eq!(matrix.row((1 << 20) - 1).len(), 1 << 16);
        assert!(MatrixView::<f64>::new(&[], 1 << 32, 1 << 32).is_err());
    }
}
