//! Matrices laid out for the tiles of [`product`](crate::simd::product), and those products.

use std::ops::Range;

use super::Span;
use crate::data::{Row, RowSelection, typed};
use crate::parallel::chunks;
use crate::simd::product::{Strided, multiply_all, padded};
use crate::simd::{Aligned, load, masked, prefetch, store, vectorized};
use crate::{Data, Float, Matrix, Result, memory};

/// Columns of a left operand for which a strip of the right one stays in the first cache.
const DEPTH: usize = 400;

/// Rows that are an odd number of cache lines apart, so that a column does not crowd into a few sets.
/// Past its columns a row has whole vectors of padding, which starts as zeros.
#[derive(Default)]
pub(super) struct Grid<T> {
    values: Aligned<T>,
    pub n_rows: usize,
    pub n_cols: usize,
    pub pitch: usize,
}

fn pitch<T>(n_cols: usize) -> usize {
    let line = 64 / size_of::<T>();
    (n_cols.div_ceil(line) | 1) * line
}

impl<T: Float> Grid<T> {
    pub fn zeros(n_rows: usize, n_cols: usize) -> Result<Self> {
        // With room for the few tables of its size that come with it.
        let bytes = 4.0 * n_rows as f64 * (n_cols as f64 + 32.0) * size_of::<T>() as f64;
        memory::ensure_room(bytes, "The network", "Use smaller layers or batches.")?;
        let mut grid =
            Self { values: Aligned::default(), n_rows, n_cols, pitch: pitch::<T>(n_cols) };
        grid.values_mut();
        Ok(grid)
    }

    pub fn from_fn(n_rows: usize, n_cols: usize, f: impl Fn(usize, usize) -> T) -> Result<Self> {
        let mut grid = Self::zeros(n_rows, n_cols)?;
        for (i, row) in grid.rows_mut().enumerate() {
            row.iter_mut().enumerate().for_each(|(j, value)| *value = f(i, j));
        }
        Ok(grid)
    }

    /// Takes another shape, with leftovers in it. It allocates only to grow past all that it has been.
    pub fn reshape(&mut self, n_rows: usize, n_cols: usize) {
        self.n_rows = n_rows;
        self.n_cols = n_cols;
        self.pitch = pitch::<T>(n_cols);
        self.values_mut();
    }

    /// All rows, with their padding.
    #[inline(always)]
    pub fn values(&self) -> &[T] {
        &self.values.values()[..self.n_rows * self.pitch]
    }

    #[inline(always)]
    pub fn values_mut(&mut self) -> &mut [T] {
        self.values.reserve(self.n_rows * self.pitch)
    }

    #[inline(always)]
    pub fn row(&self, i: usize) -> &[T] {
        &self.values()[i * self.pitch..][..self.n_cols]
    }

    #[inline(always)]
    pub fn rows_mut(&mut self) -> impl Iterator<Item = &mut [T]> {
        let pitch = self.pitch;
        let n_cols = self.n_cols;
        self.values_mut().chunks_exact_mut(pitch).map(move |row| &mut row[..n_cols])
    }

    /// Some rows, as an operand.
    #[inline(always)]
    pub fn part(&self, rows: Range<usize>) -> Strided<'_, T> {
        let values = &self.values()[rows.start * self.pitch..];
        Strided {
            values,
            n_rows: rows.len(),
            n_cols: self.n_cols,
            row_step: self.pitch,
            col_step: 1,
        }
    }

    #[inline(always)]
    pub fn view(&self) -> Strided<'_, T> {
        self.part(0..self.n_rows)
    }

    pub fn to_matrix(&self, n_rows: usize) -> Matrix<T> {
        Matrix::from_fn(n_rows, self.n_cols, |i, j| self.row(i)[j])
    }

    /// Becomes the `rows` of `x`, with its `span` brought to [0, 1].
    pub fn load(&mut self, x: Data, rows: &RowSelection, span: Span) {
        self.reshape(rows.len(), x.n_cols());
        let low = span.low;
        let scale = span.width.recip();
        typed!(x, x => vectorized!(_simd => for (place, out) in self.rows_mut().enumerate() {
            prefetch(x.row(rows.get((place + 2).min(rows.len() - 1))).values());
            match x.row(rows.get(place)) {
                Row::Dense(values) => {
                    out.iter_mut().zip(values).for_each(|(out, value)| *out = T::of((value.f64() - low) * scale));
                }
                sparse => {
                    out.fill(T::of(-low * scale));
                    sparse.for_each(|j, value| out[j] = T::of((value - low) * scale));
                }
            }
        }));
    }

    /// Becomes `n_rows` copies of `biases`.
    pub fn repeat(&mut self, n_rows: usize, biases: &[T]) {
        self.reshape(n_rows, biases.len());
        let pitch = self.pitch;
        for row in self.values_mut().chunks_exact_mut(pitch) {
            let (row, padding) = row.split_at_mut(biases.len());
            row.copy_from_slice(biases);
            padding.fill(T::zero());
        }
    }

    /// Becomes the transpose of as many rows of `values`, `pitch` apart, as this has columns.
    pub fn reflect(&mut self, values: &[T], pitch: usize) {
        for (i, out) in self.rows_mut().enumerate() {
            out.iter_mut().zip(values.chunks_exact(pitch)).for_each(|(out, row)| *out = row[i]);
        }
    }

    /// Adds the sum of the rows to `sums`, if there are any.
    pub fn add_column_sums(&self, sums: &mut [T]) {
        if !sums.is_empty() {
            vectorized!(_simd => for i in 0..self.n_rows {
                add_scaled(sums, T::one(), self.row(i));
            });
        }
    }

    /// Adds `left` times `right`, which is part of a grid.
    pub fn add_product(&mut self, left: Strided<T>, right: Strided<T>) {
        let pitch = self.pitch;
        for inner in
            chunks(left.n_cols, left.n_cols.div_ceil(left.n_cols.div_ceil(DEPTH).max(1)).max(1))
        {
            let pair = (left.transposed().rows(inner.clone()).transposed(), right.rows(inner));
            add_products(self.values_mut(), pitch, [pair].into_iter());
        }
    }

    /// Adds the `rows` of `x` times `weights`, a value at a time: for sparse rows, or very few.
    pub fn add_rows(&mut self, x: Data, rows: &RowSelection, weights: Strided<T>) {
        typed!(x, x => vectorized!(_simd => for (out, i) in self.rows_mut().zip(rows.iter()) {
            x.row(i).for_each(#[inline(always)] |j, value| add_scaled(out, T::of(value), &weights.values[j * weights.row_step..]));
        }));
    }
}

/// As [`add_products`] for one pair, skipping the zeros of `left`.
pub(super) fn add_masked<T: Float>(
    out: &mut [T],
    pitch: usize,
    left: Strided<T>,
    right: Strided<T>,
) {
    let right = Strided { n_cols: padded::<T>(right.n_cols), ..right };
    vectorized!(simd => masked::add_product(simd, left, right, out, pitch));
}

/// `out += factor * values`.
#[inline(always)]
pub(super) fn add_scaled<T: Float>(out: &mut [T], factor: T, values: &[T]) {
    out.iter_mut().zip(values).for_each(|(out, &value)| *out += factor * value);
}

/// Adds the products of some pairs of operands to `out`, whose rows are `pitch` apart. Each right one
/// is part of a grid. The bits are those of one long product, wherever the pairs divide it.
pub(super) fn add_products<'a, T: Float>(
    out: &mut [T],
    pitch: usize,
    pairs: impl Iterator<Item = (Strided<'a, T>, Strided<'a, T>)> + Clone,
) {
    let Some((left, right)) = pairs.clone().next() else { return };
    let shape = (left.n_rows, padded::<T>(right.n_cols));
    vectorized!(simd => multiply_all(simd, shape, pairs, #[inline(always)] |i, j, sums| {
        let out = &mut out[i * pitch + j..];
        store(load(simd, out) + sums, out);
    }));
}
